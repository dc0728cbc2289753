"""Each of grf's other forests at 5,000 × 10 with 200 trees: a fit and its out-of-bag predictions."""

import sys
import time

import numpy as np
from common import experiment, print_machine, row, seconds

import twinforest
from twinforest import bridge

X, y, w = experiment(5000, 10)
rng = np.random.default_rng(1)
arms, times, events = rng.integers(3, size=5000), rng.exponential(np.exp(X[:, 0] / 2)), rng.random(5000) < 0.8
CASES = {
    "InstrumentalForest": ({}, (y, w + rng.normal(size=5000), w)),
    "ProbabilityForest": ({}, (np.digitize(y, [-1, 1]),)),
    "QuantileForest": ({"compute_oob_predictions": True}, (y,)),
    "SurvivalForest": ({}, (times, events)),
    "CausalSurvivalForest": ({"horizon": 2}, (times, w, events)),
    "MultiArmCausalForest": ({}, (y, arms)),
    "MultiRegressionForest": ({}, (np.c_[y, X[:, 0] + rng.normal(size=5000)],)),
    "LMForest": ({}, (y, np.c_[w, rng.normal(size=5000)])),
    "LocalLinearForest": ({}, (y,)),
    "BoostedRegressionForest": ({}, (y,)),
}

if __name__ == "__main__":
    print_machine()
    row("forest", "ours, s", "grf, s", "ratio", header=True)
    for name in sys.argv[1:] or CASES:
        settings, columns = CASES[name]
        ours, theirs = (getattr(side, name)(num_trees=200, seed=1, **settings) for side in (twinforest, bridge))
        ours.fit(X[:500], *(column[:500] for column in columns)).predict()
        our_time = seconds(lambda ours=ours, columns=columns: ours.fit(X, *columns).predict(), 1)
        their_time = theirs.fit(X, *columns).r_seconds
        if name == "LocalLinearForest":  # The others predict out of bag within the fit.
            started = time.perf_counter()
            theirs.predict()
            their_time += time.perf_counter() - started
        row(name, our_time, their_time, their_time / our_time)
