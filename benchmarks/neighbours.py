"""CausalKNN against FNN on one thread: 10,000 training rows and 1,000 points."""

from pathlib import Path

import numpy as np
from common import print_machine, reported_seconds, row, seconds

from twinforest import CausalKNN, bridge

FNN = """source(bridge_code, local = TRUE); loadNamespace("FNN")
system.time(for (run in 1:runs) knn_effects(X, y, w, k, points))[["elapsed"]] / runs"""
BRIDGE_CODE = str(Path(bridge.__file__).with_name("r") / "simple.R")

if __name__ == "__main__":
    print_machine()
    row("d", "k", "ours, s", "FNN, s", "ratio", header=True)
    rng = np.random.default_rng(0)
    for d, k in ((2, 10), (2, 100), (40, 10), (40, 100)):
        data, points = (
            (rng.random((10_000, d)), rng.normal(size=10_000), rng.integers(2, size=10_000)),
            rng.random((1000, d)),
        )
        ours = seconds(
            lambda k=k, data=data, points=points: CausalKNN(k=k, num_threads=1).fit(*data).estimate(points), 1
        )
        variables = dict(
            zip("Xyw", data, strict=True), k=k, points=points, bridge_code=BRIDGE_CODE, runs=10 if d == 2 else 1
        )
        theirs = reported_seconds(lambda variables=variables: bridge.run_r(FNN, **variables).item(), 0.05)
        row(d, k, ours, theirs, theirs / ours)
