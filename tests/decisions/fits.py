"""One experiment, and a small fit to it of every estimator that has the analyses."""

import functools

import numpy as np
import pandas as pd

import twinforest
from twinforest import bridge

_rng = np.random.default_rng(5)
N = 600
X = pd.DataFrame(_rng.normal(size=(N, 3)), [f"r{row}" for row in range(N)], ["x1", "x2", "x3"])
X["city"] = _rng.choice(["Oslo", "Köln", "Lyon"], N)
W, EFFECTS = 1.0 * (_rng.random(N) < 0.5), 1 + 1.5 * X["x1"].to_numpy()
Y = 2 * X["x2"].to_numpy() + W * EFFECTS + _rng.normal(size=N)
WEIGHTS, CLUSTERS, CHANCES = _rng.uniform(0.5, 2, N), np.arange(N) // 10, _rng.uniform(0.45, 0.55, N)
ARMS = np.where(W == 0, "none", _rng.choice(["low", "high"], N))
FOREST, SAMPLER = {"num_trees": 200, "seed": 1}, {"n_chains": 1, "n_burn": 60, "n_samples": 60, "seed": 1}
_MAKERS = {
    "forest": lambda: twinforest.CausalForest(**FOREST).fit(X, Y, W),
    "clustered": lambda: twinforest.CausalForest(**FOREST).fit(X, Y, W, clusters=CLUSTERS, sample_weight=WEIGHTS),
    "instrumental": lambda: twinforest.InstrumentalForest(**FOREST).fit(X, Y, W * (np.arange(N) % 9 > 0), W),
    "survival": lambda: twinforest.CausalSurvivalForest(**FOREST, horizon=18).fit(
        X, (Y + 12).round(), W, np.arange(N) % 9 > 0
    ),
    "multi-arm": lambda: twinforest.MultiArmCausalForest(**FOREST).fit(X, Y, ARMS, reference="none"),
    "double-sample": lambda: twinforest.DoubleSampleForest(**FOREST).fit(X, Y, W),
    "propensity": lambda: twinforest.PropensityForest(**FOREST, sample_size=200).fit(X, Y, W),
    "bart": lambda: twinforest.CausalBart(**SAMPLER, n_trees=20).fit(X, Y, W),
    "binary bart": lambda: twinforest.CausalBart(**SAMPLER, n_trees=20).fit(
        X, Y > 0, W, w_hat=CHANCES, clusters=CLUSTERS
    ),
    "bcf": lambda: twinforest.BayesianCausalForest(**SAMPLER).fit(X, Y, W, w_hat=CHANCES),
    "grf": lambda: bridge.CausalForest(**FOREST).fit(X, Y, W),
    "knn": lambda: twinforest.CausalKNN().fit(X, Y, W),
    "partially linear": lambda: twinforest.PartiallyLinear(**FOREST).fit(X, Y, W),
    "dose": lambda: twinforest.CausalForest(**FOREST).fit(X, Y + EFFECTS * WEIGHTS, W + WEIGHTS),
}
WITH_SCORES, EVERY_KIND = list(_MAKERS)[:-3], list(_MAKERS)


@functools.cache
def fitted(name):
    return _MAKERS[name]()


def contrast_of(name):
    return {"contrast": "high - none"} if name == "multi-arm" else {}
