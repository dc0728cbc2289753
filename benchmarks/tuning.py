"""How often a tuned forest has grf's bits, on 100 varied cases. An argument chooses another 100."""

import sys

import numpy as np
import pandas as pd
from common import print_machine, row

import twinforest
from twinforest import bridge
from twinforest.core.forest.tuning import TUNABLE

SIGNALS = {"weak": 0.2, "strong": 2.0}


def compare(series, case):
    """The nuisance forests of a causal forest are tuned too, so it has three chances to differ."""
    rng = np.random.default_rng([series, case])
    name, signal = ("RegressionForest", "CausalForest")[case % 2], [*SIGNALS][case // 2 % 2]
    X = rng.normal(size=(round(10 ** rng.uniform(2, 3)), rng.integers(2, 9)))
    w = rng.random(len(X)) < 0.4 + 0.2 * (X[:, 1] > 0)
    y = SIGNALS[signal] * (np.maximum(X[:, 0], 0) * w + X[:, 0] * X[:, 1]) + rng.normal(size=len(X))
    y = 1.0 * (y > 0) if case % 5 == 0 else y * 10 ** rng.uniform(-1, 2)
    parameters = rng.permutation(TUNABLE)[: 1 + case % 7].tolist()
    settings = {"num_trees": 200, "tune_parameters": parameters, "seed": int(rng.integers(2**31)), "match_r": True}
    columns = (y, w) if name == "CausalForest" else (y,)
    ours, theirs = (getattr(side, name)(**settings).fit(X, *columns) for side in (twinforest, bridge))
    is_same, is_tuned = np.array_equal(ours.predict(), theirs.predict()), theirs.tuning_output_.status == "tuned"
    if not is_same:
        print(f"Case {case} differs: {name} on {len(X)} rows, tuning {parameters}", flush=True)
    return {"forest": name, "signal": signal, "cases": 1, "tuned": is_tuned, "same": is_same}


if __name__ == "__main__":
    print_machine()
    series = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    totals = pd.DataFrame([compare(series, case) for case in range(100)]).groupby(["forest", "signal"]).sum()
    row("Forest", "Signal", "Cases", "grf kept the tuned setting", "Same bits", header=True)
    for labels, counts in [*totals.iterrows(), (("All", ""), totals.sum())]:
        row(*labels, *counts)
