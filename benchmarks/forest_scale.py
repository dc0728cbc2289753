"""Prediction, threads, memory, very large fits and start-up of the causal forest."""

import argparse
import tempfile

import numpy as np
from common import experiment, in_new_process, print_machine, row, seconds

from twinforest import CausalForest, bridge

PEAK = """
from twinforest import CausalForest
CausalForest(num_trees=50).fit(*experiment(200, 3)).estimate()
before = peak_megabytes()
data = experiment({n}, {p})
started = time.perf_counter()
forest = CausalForest(num_trees={trees}, seed=1).fit(*data)
if {variances}:
    forest.estimate()
elapsed, peak = time.perf_counter() - started, peak_megabytes()
print(json.dumps([elapsed, before, peak, sum(part.nbytes for part in forest._fit.forest.trained.forest.trees) / 1e6]))
"""
GRF_SIZE = """
fit <- grf::causal_forest(X, y, w, Y.hat = 0, W.hat = 0.5, num.trees = trees, compute.oob.predictions = FALSE, seed = 1)
as.double(object.size(fit[startsWith(names(fit), "_")])) / 1e6
"""
START = "from twinforest import CausalForest; CausalForest(num_trees=200).fit(*experiment(200, 3)); print(0)"


def prediction():
    data, new = experiment(5000, 10), experiment(5000, 10, seed=1)[0]
    ours = CausalForest(seed=1).fit(*data, y_hat=0, w_hat=0.5)
    theirs = bridge.CausalForest(seed=1).fit(*data, y_hat=0, w_hat=0.5)
    row("with variances, 5,000 × 10", "ours, s", "grf, s", "ratio", header=True)
    for name, points in (("5,000 new rows", new), ("out of bag", None), ("one row", new[:1])):
        times = [seconds(lambda fit=fit, points=points: fit.estimate(points), 0.5) for fit in (ours, theirs)]
        row(name, *times, times[1] / times[0])


def threads():
    data = experiment(20_000, 20)
    # Taking turns keeps a slow spell of the machine from falling on one side.
    turns = [
        [
            seconds(lambda count=count: CausalForest(num_trees=200, num_threads=count).fit(*data), 0.1)
            for count in (1, 2)
        ]
        for _ in range(9)
    ]
    one, two = np.median(turns, axis=0)
    print(f"\n20,000 × 20: one thread {one:.2f} s, two {two:.2f} s, ratio {one / two:.2f}")


def memory():
    _, before, peak, kept = in_new_process(PEAK.format(n=50_000, p=10, trees=500, variances=False))
    X, y, w = experiment(50_000, 10)
    # grf's forest is the same size per tree, so a tenth of the trees are enough to measure it.
    theirs = 10 * bridge.run_r(GRF_SIZE, X=X, y=y - y.mean(), w=w, trees=50).item()
    print(f"50,000 × 10, 500 trees: forest {kept:.0f} MB, grf's {theirs:.0f} MB; peak +{peak - before:.0f} MB")


def growth():
    sizes = (100_000, 100_000, 1_000_000, 100_000)
    runs = [in_new_process(PEAK.format(n=n, p=20, trees=200, variances=True)) for n in sizes]
    large, small = runs.pop(2), np.median(runs, axis=0)
    print(
        f"20 columns, 200 trees, with variances: 100,000 rows {small[0]:.1f} s; 1,000,000 rows {large[0]:.0f} s, ",
        end="",
    )
    print(f"{large[0] / small[0]:.1f} times as long, peak {large[2]:,.0f} MB")


def start():
    with tempfile.TemporaryDirectory() as cache:
        first, later = (seconds(lambda: in_new_process(START, TWINFOREST_CACHE_DIR=cache), 4) for _ in range(2))
    print(f"A new process with a small fit: {first:.1f} s the first time, {later:.2f} s later")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (prediction, threads, memory, growth, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    print_machine()
    CausalForest(num_trees=50).fit(*experiment(500, 5)).estimate(experiment(5, 5)[0])
    for name in parser.parse_args().parts or parts:
        parts[name]()
