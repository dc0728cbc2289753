"""Small fits that store what the plain fit of each kind does not: weights, clusters, streams, dates and so on."""

import datetime
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

import twinforest
from tests.storage.kinds import ARMS, FOREST, SAMPLER, D, X
from twinforest import RRandom, bridge

WEIGHTS, CLUSTERS = 0.5 + np.arange(90) % 4, np.arange(90) // 3
DAYS = pd.date_range("2020-03-01", periods=90, tz="Europe/Oslo", name="day")
DATED = X.set_axis(DAYS).assign(
    wave=pd.Categorical(np.resize([datetime.date(2020, 1, 1), datetime.date(2021, 6, 30)], 90)),
    visit=pd.Categorical(np.resize(pd.date_range("2019-01-01", periods=3), 90)),
    entry=np.resize(["2018-01-05", "2018-02-05", "2018-03-05", "2018-04-05", "2018-05-05"], 90),
)
R_FUNCTION = """function(X, y, w, X_new) {
  slope <- coef(summary(lm(y ~ w)))[2, ]
  list(estimate = slope[1] + X_new[, 1], std_error = rep(slope[2], nrow(X_new)),
       average = slope[1], average_std_error = slope[2])
}"""


def merged(side):
    parts = [side.CausalForest(**{**FOREST, "seed": seed}).fit(X, D.y, D.w) for seed in (1, 5000)]
    return twinforest.merge_forests(parts)


def imported(side, code):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "fit.rds"))
        data = {"a": X["x1"].to_numpy(), "b": X["x2"].to_numpy(), "y": D.y, "w": D.w}
        bridge.run_r(f"X <- cbind(x1 = a, x2 = b); {code}; saveRDS(fit, path); NULL", path=path, **data)
        return side.read_rds(path)


def calibrated():
    forest = twinforest.DoubleSampleForest(num_trees=40, seed=1).fit(X, D.y, D.w)
    forest.estimate()
    return forest


def causal_forest(side=twinforest, settings=None, **data):
    return side.CausalForest(**{**FOREST, **(settings or {})}).fit(X, D.y, D.w, **data)


GRF = "fit <- grf::causal_forest(X, y, w, num.trees = 40, min.node.size = 2, seed = 1)"
DBARTS = """fit <- dbarts::bart2(X, y, n.trees = 4, n.burn = 10, n.samples = 10, n.chains = 1, n.threads = 1,
    seed = 1L, keepTrees = TRUE, verbose = FALSE); invisible(fit$fit$state)"""
TUNING = {"tune_parameters": ["alpha", "mtry"], "tune_num_reps": 12, "tune_num_trees": 30}
VARIATIONS = {
    "weighted-CausalForest": lambda: causal_forest(sample_weight=WEIGHTS),
    "weighted-bridge.CausalForest": lambda: causal_forest(bridge, sample_weight=WEIGHTS, clusters=CLUSTERS),
    "weighted-Bart": lambda: twinforest.Bart(**SAMPLER).fit(X, D.y, sample_weight=WEIGHTS - 0.5, offset=1.0),
    "weighted-CausalBart": lambda: twinforest.CausalBart(**SAMPLER).fit(X, D.y, D.w, sample_weight=WEIGHTS),
    "weighted-PartiallyLinear": lambda: twinforest.PartiallyLinear(num_trees=40, seed=1).fit(
        X, D.y, D.w, sample_weight=WEIGHTS, clusters=CLUSTERS
    ),
    "clustered-CausalForest": lambda: causal_forest(settings={"equalize_cluster_weights": True}, clusters=CLUSTERS),
    "clustered-MultiArmCausalForest": lambda: twinforest.MultiArmCausalForest(**FOREST).fit(
        X, D.y, ARMS, clusters=CLUSTERS, reference="b"
    ),
    "rescaled-CausalForest": lambda: twinforest.CausalForest(**FOREST).fit(X, D.y * 1e-6, 2 * D.w - 1),
    "tuned-CausalForest": lambda: causal_forest(settings=TUNING, y_hat=0, w_hat=0.5),
    "tuned-bridge.CausalForest": lambda: causal_forest(bridge, TUNING, y_hat=0, w_hat=0.5),
    "merged-CausalForest": lambda: merged(twinforest),
    "merged-bridge.CausalForest": lambda: merged(bridge),
    "imported-CausalForest": lambda: imported(twinforest, GRF),
    "imported-bridge.CausalForest": lambda: imported(bridge, GRF),
    "imported-bridge.Bart": lambda: imported(bridge, DBARTS),
    "calibrated-DoubleSampleForest": calibrated,
    "streamed-Bart": lambda: twinforest.Bart(**{**SAMPLER, "seed": RRandom(1)}).fit(X, D.y),
    "streamed-CausalBart": lambda: twinforest.CausalBart(**{**SAMPLER, "seed": RRandom(1)}).fit(X, D.y, D.w, w_hat=0.5),
    "streamed-bridge.Bart": lambda: bridge.Bart(**{**SAMPLER, "seed": RRandom(1)}).fit(X, D.y),
    "bridge.RFunction": lambda: bridge.RFunction(R_FUNCTION, seed=1).fit(X, D.y, D.w),
    "scikit-learn-PartiallyLinear": lambda: twinforest.PartiallyLinear(
        y_model=Ridge(alpha=3), w_model=LogisticRegression(), seed=1
    ).fit(X, D.y, D.w),
    "dated-CausalForest": lambda: twinforest.CausalForest(**FOREST).fit(DATED, D.y, D.w, clusters=DAYS[CLUSTERS]),
}


SITES = np.array([f"site {row // 10}" for row in range(90)])


def stepped(side):
    sampler = side.BartSampler(GAPPY, D.y, test=GAPPY[:3], offset=1.0, keep_trees=True, **SAMPLER | {"n_samples": 2})
    sampler.run(5, 2)
    sampler.set_weights(WEIGHTS)
    sampler.sample_trees_from_prior()
    return sampler


def bartc(side, clusters=SITES, **settings):
    table = X.assign(y=np.where(np.arange(90) % 11, D.y, np.nan), z=D.w)
    return side.CausalBart.bartc(**SAMPLER, **settings).fit(
        "y ~ scale(x1) + z + x2 + city", table, "z", clusters=clusters
    )


GAPPY = X.assign(x1=X["x1"].mask(np.arange(90) % 7 == 3))
SOFT = {"n_prognostic_trees": 4, "n_effect_trees": 4, "n_burn": 10, "n_samples": 20, "n_chains": 2, "seed": 1}
SINCE_FORMAT_1 = {
    "PolicyTree": lambda: twinforest.PolicyTree().fit(X, pd.DataFrame({"wait": 0, "call": D.y}, X.index)),
    "BayesianCausalForest": lambda: twinforest.BayesianCausalForest(**SOFT).fit(X, D.y, D.w),
    "clustered-BayesianCausalForest": lambda: twinforest.BayesianCausalForest(**SOFT).fit(
        GAPPY, D.y > 0, D.w, clusters=SITES, sample_weight=WEIGHTS - 0.5, w_hat=0.5, offset=0.1
    ),
    "RandomEffectsBart": lambda: twinforest.RandomEffectsBart(**SAMPLER).fit(GAPPY, D.y, clusters=SITES),
    "bridge.RandomEffectsBart": lambda: bridge.RandomEffectsBart(**SAMPLER).fit(X, D.y, clusters=ARMS),
    "BartSampler": lambda: stepped(twinforest),
    "bartc": lambda: bartc(twinforest),
    "bridge.bartc": lambda: bartc(bridge),
    "glm-bartc": lambda: bartc(twinforest, None, method_trt="glm"),
    "clustered-CausalBart": lambda: twinforest.CausalBart(**SAMPLER).fit(GAPPY, D.y > 0, D.w, clusters=SITES),
}
