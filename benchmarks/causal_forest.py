"""A whole default causal forest fit, ours against grf's and EconML's, with the same threads in the same run."""

import argparse

import numpy as np
import pandas as pd
from common import experiment, optional, print_machine, reported_seconds, row, seconds

from twinforest import CausalForest, bridge

# Rows, columns and settings. Both sides get fewer trees where grf is slow.
SIMULATED = [
    (500, 5, {}),
    (2000, 10, {}),
    (20_000, 20, {"num_trees": 200}),
    (100_000, 10, {"num_trees": 100}),
    (1000, 200, {"num_trees": 1000}),
    (1000, 200, {"mtry": 3}),
]


def cases(welfare):
    for n, p, settings in SIMULATED:
        yield (
            f"{n:,} × {p}" + (f", mtry {settings['mtry']}" if "mtry" in settings else ""),
            experiment(n, p),
            None,
            settings,
        )
    for name, num_trees in (("attentionrct", 1000), ("schoolrct", 400)):
        example = bridge.load_example(name)
        table = example.table
        data = (
            table[example.covariates].to_numpy(),
            table[example.outcome].to_numpy(),
            table[example.treatment].to_numpy(),
        )
        yield name, data, table.get(example.cluster), {"num_trees": num_trees}
    if welfare:
        table = pd.read_csv(welfare)
        yield (
            "welfare",
            (table.drop(columns=["y", "w"]).to_numpy(), table["y"].to_numpy(), table["w"].to_numpy()),
            None,
            {"num_trees": 400},
        )


def econml(data, clusters, settings):
    from econml.dml import CausalForestDML

    X, y, w = data
    forest = CausalForestDML(
        discrete_treatment=True,
        n_estimators=settings.get("num_trees", 2000),
        max_features=settings.get("mtry", int(min(np.ceil(np.sqrt(X.shape[1]) + 20), X.shape[1]))),
        n_jobs=settings["num_threads"],
        random_state=1,
    )
    forest.fit(y, w, X=X, groups=clusters)


def measure(name, data, clusters, settings, rivals):
    ours, theirs = CausalForest(**settings), bridge.CausalForest(**settings)
    our_time = seconds(lambda: ours.fit(*data, clusters=clusters), budget=6)
    their_time = reported_seconds(lambda: theirs.fit(*data, clusters=clusters).r_seconds)
    rival = optional(lambda: econml(data, clusters, settings)) if rivals else "-"
    equal = "yes" if np.array_equal(ours.predict(), theirs.predict()) else "NO"
    row(name, ours.num_trees, our_time, their_time, their_time / our_time, equal, rival)
    return their_time / our_time


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--welfare", metavar="CSV", help="the welfare extract, with the columns y and w")
    parser.add_argument("--no-rivals", action="store_true")
    arguments = parser.parse_args()
    print_machine()
    CausalForest(num_trees=50).fit(*experiment(500, 5))
    row("data", "trees", "ours, s", "grf, s", "ratio", "equal", "EconML, s", header=True)
    ratios = [
        measure(
            name, data, clusters, {**settings, "num_threads": arguments.threads, "seed": 1}, not arguments.no_rivals
        )
        for name, data, clusters, settings in cases(arguments.welfare)
    ]
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.1f}; lowest: {min(ratios):.1f}")
