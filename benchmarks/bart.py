"""Whole BART calls against dbarts: one chain on one thread, with every draw for the training and test rows."""

import argparse
import os

import numpy as np
from common import in_new_process, optional, print_machine, reported_seconds, row, seconds

from twinforest import Bart, bridge

# Rows, trees, test rows and kept draws, after 100 sweeps of burn-in.
CASES = [(500, 50, 0, 1000), (5000, 200, 5000, 1000), (100_000, 200, 0, 100)]
DBARTS = """
loadNamespace("dbarts")
started <- Sys.time()
fit <- dbarts::bart(X, y, test, ntree = trees, ndpost = draws, seed = 1, verbose = FALSE)
as.double(Sys.time() - started, units = "secs")
"""
WELFARE = """
import pandas as pd
from twinforest import CausalBart
table, started = pd.read_csv({path!r}), time.perf_counter()
fit = CausalBart(seed=1).fit(table.drop(columns=["y", "w"]), table["y"], table["w"])
rows, average = fit.estimate(), fit.average_treatment_effect()
peak = peak_megabytes()
elapsed = time.perf_counter() - started
print(json.dumps(f"{{average}}; {{len(rows):,}} intervals; {{elapsed:.0f}} s, peak {{peak:.0f}} MB"))
"""


def friedman(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 10))
    return X, 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[
        :, 4
    ] + rng.normal(size=n)


def ours(X, y, test, trees, draws):
    fit = Bart.classic(n_trees=trees, n_samples=draws, n_threads=1, seed=1).fit(X, y)
    return fit.draws(), fit.draws(test)


def bartz(X, y, test, trees, draws):
    from bartz.BART import gbart

    fit = gbart(X, y, x_test=test if len(test) else None, ntree=trees, ndpost=draws, nskip=100, printevery=None)
    return np.asarray(fit.yhat_train), np.asarray(fit.yhat_test)


def stochtree(X, y, test, trees, draws):
    from stochtree import BARTModel

    sweeps = {"num_gfr": 0, "num_burnin": 100, "num_mcmc": draws}
    settings = {"general_params": {"num_threads": 1}, "mean_forest_params": {"num_trees": trees}}
    BARTModel().sample(X, y, X_test=test if len(test) else None, **sweeps, **settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--welfare", metavar="CSV", help="also measure CausalBart on the welfare extract")
    parser.add_argument("--no-rivals", action="store_true")
    arguments = parser.parse_args()
    print_machine()
    ours(*friedman(100, 0), np.empty((0, 10)), 5, 10)
    row("rows", "trees", "test rows", "draws", "ours, s", "dbarts, s", "ratio", "bartz, s", "stochtree, s", header=True)
    for n, trees, num_test, draws in CASES:
        call = dict(zip("Xy", friedman(n, 0), strict=True), test=friedman(num_test, 1)[0], trees=trees, draws=draws)
        our_time = seconds(lambda call=call: ours(**call))
        their_time = reported_seconds(lambda call=call: bridge.run_r(DBARTS, **call).item())
        skipped = arguments.no_rivals or n > 5000
        rivals = [
            "-" if skipped else optional(lambda rival=rival, call=call: rival(**call)) for rival in (bartz, stochtree)
        ]
        row(f"{n:,}", trees, f"{num_test:,}", draws, our_time, their_time, their_time / our_time, *rivals)
    if arguments.welfare:
        print(f"\n{in_new_process(WELFARE.format(path=os.path.abspath(arguments.welfare)))}")
