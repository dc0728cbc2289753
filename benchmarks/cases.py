"""The cases of `everything.py`: every public estimator and analysis, on every kind of data that it takes."""

import contextlib
import functools
import inspect
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

import twinforest
from benchmarks.common import experiment
from twinforest import bridge
from twinforest.cli.main import main

VARIANTS = ("plain", "weighted", "clustered", "gaps", "ties", "categories")
SMALL, LARGE = 400, 4000


class Case(NamedTuple):
    family: str
    name: str
    variant: str
    rows: int
    prepare: Callable
    """From the side, `twinforest` or `bridge`, and the data to the call that is timed. It may return R's own time."""
    has_twin: bool = True
    columns: int = 8
    grows: str = "rows"


def make_data(variant, rows, columns):
    (X, y, w), rng = experiment(rows, columns, seed=19), np.random.default_rng(rows)
    data = SimpleNamespace(X=X, y=y, w=w, given={}, dose=w + rng.normal(size=rows), arms=rng.integers(3, size=rows))
    data.times, data.events = rng.exponential(np.exp(X[:, 0] / 2)), rng.random(rows) < 0.8
    data.classes = lambda count: np.digitize(y, np.quantile(y, np.arange(1, count) / count))
    if variant == "weighted":
        data.given = {"sample_weight": rng.uniform(0.3, 3, rows)}
    if variant == "clustered":
        data.given = {"clusters": rng.integers(rows // 10, size=rows)}
    if variant == "gaps":
        data.X = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    if variant == "ties":
        data.X = X.round().clip(-1, 1)
    if variant in ("categories", "frame"):
        data.X = pd.DataFrame(X).add_prefix("x")
        data.X[["x6", "x7"]] = rng.choice(list("abcde"), (rows, 2))
    return data


def build(side, name, **settings):
    kind = getattr(side, name)
    offered = {"seed": 1, "num_threads": 1, "n_threads": 1, "n_chains": 1} | settings
    return kind(**{key: value for key, value in offered.items() if key in kind().get_params()})


def fitting(name, columns, settings=None, then=lambda fit, data: None):
    """R's time is its own for the fit, which has the out-of-bag predictions, and ours for whatever follows."""

    def prepare(side, data, rows):
        size = {} if rows <= SMALL else {"num_trees": 100, "n_burn": 200, "n_samples": 200}
        model = build(side, name, **size | (settings or {}))

        def run():
            fit = model.fit(data.X, *columns(data), **data.given)
            started = time.perf_counter()
            then(fit, data)
            return fit.r_seconds + time.perf_counter() - started if hasattr(fit, "r_seconds") else None

        return run

    return prepare


def predicting(fit, data):
    return fit.predict()


def estimating(fit, data):
    return fit.estimate()


def analysing(analysis, name="CausalForest", columns=lambda d: (d.y, d.w)):
    def prepare(side, data, rows):
        fit = build(side, name, num_trees=200, n_burn=100, n_samples=200).fit(data.X, *columns(data), **data.given)
        # A copy of the record has none of the results that analyses keep with a fit.
        return lambda: analysis(fit._keep(type(fit._fitted)(**vars(fit._fitted))), data) and None

    return prepare


def from_the_command_line(method, suffix):
    def prepare(side, data, rows):
        folder = tempfile.TemporaryDirectory()
        table, path = data.X.assign(y=data.y, w=data.w), Path(folder.name, f"data.{suffix}")
        getattr(table, f"to_{suffix}")(path, index=False)
        options = f"--outcome y --treatment w --method {method} --seed 1 --threads 1 --num-trees 100".split()

        def run(folder=folder):
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                assert main(["fit", str(path), *options]) == 0

        code = """d <- read.csv(path); X <- model.matrix(~ . - y - w + 0, d)
            forest <- grf::causal_forest(X, d$y, d$w, num.trees = 100, num.threads = 1, seed = 1)
            predict(forest, estimate.variance = TRUE, num.threads = 1); grf::average_treatment_effect(forest); NULL"""
        return run if side is twinforest else lambda folder=folder: bridge.run_r(code, path=str(path))

    return prepare


FORESTS = {
    "causal": ("CausalForest", lambda d: (d.y, d.w)),
    "regression": ("RegressionForest", lambda d: (d.y,)),
    "instrumental": ("InstrumentalForest", lambda d: (d.y, d.dose, d.w)),
    "probability, 2 classes": ("ProbabilityForest", lambda d: (d.classes(2),)),
    "probability, 7 classes": ("ProbabilityForest", lambda d: (d.classes(7),)),
    "quantile": ("QuantileForest", lambda d: (d.y,), {"compute_oob_predictions": True}),
    "survival": ("SurvivalForest", lambda d: (d.times, d.events)),
    "causal survival": ("CausalSurvivalForest", lambda d: (d.times, d.w, d.events), {"horizon": 2}),
    "multi-arm": ("MultiArmCausalForest", lambda d: (d.y, d.arms)),
    "multi-regression, 4 outcomes": ("MultiRegressionForest", lambda d: (np.c_[d.y, d.dose, d.times, d.w],)),
    "linear model": ("LMForest", lambda d: (d.y, np.c_[d.w, d.dose])),
    "local linear": ("LocalLinearForest", lambda d: (d.y,), {}, predicting),
    "boosted": ("BoostedRegressionForest", lambda d: (d.y,)),
}
BARTS = {
    "BART": ("Bart", lambda d: (d.y,)),
    "probit BART": ("Bart", lambda d: (d.y > 0,), {"k": 2}),
    "random effects": ("RandomEffectsBart", lambda d: (d.y,), {"n_thin": 5}),
}
OTHERS = {
    "causal BART": ("CausalBart", lambda d: (d.y, d.w), {}, predicting),
    "k-NN": ("CausalKNN", lambda d: (d.y, d.w), {}, estimating),
    "partially linear": ("PartiallyLinear", lambda d: (d.y, d.w)),
    "Bayesian causal forest": ("BayesianCausalForest", lambda d: (d.y, d.w), {}, estimating),
    "double-sample": ("DoubleSampleForest", lambda d: (d.y, d.w), {}, estimating),
    "propensity": ("PropensityForest", lambda d: (d.y, d.w), {}, estimating),
}
IN_R = {
    "estimate": lambda fit, d: fit.estimate(d.X).size,
    "average effect": lambda fit, d: fit.average_treatment_effect("treated"),
    "projection": lambda fit, d: fit.best_linear_projection(d.dose),
    "calibration": lambda fit, d: fit.test_calibration(),
    "ranking": lambda fit, d: fit.rank_average_treatment_effect(d.dose),
    "forest weights": lambda fit, d: fit.get_forest_weights(d.X[:500]).size,
}
OUR_OWN = {
    "heterogeneity": lambda fit, d: fit.test_heterogeneity(),
    "groups": lambda fit, d: fit.group_effects(0),
    "balance": lambda fit, d: fit.covariate_balance().size,
    "Shapley values of 100 rows": lambda fit, d: fit.shap_values(d.X[:100]),
    "policy": lambda fit, d: fit.learn_policy(0.4),
    "Qini curve": lambda fit, d: twinforest.maq(d.dose, 1, fit.get_scores(), R=200, num_threads=1, **d.given),
    "R-loss": lambda fit, d: twinforest.RLoss(d.X, d.y, d.w, num_threads=1, seed=1, **d.given).compare({"": fit}).size,
    "report": lambda fit, d: fit.report(),
}


def variants_of(name):
    """dbarts drops the rows with gaps, so its time there would be for other work."""
    offered = inspect.signature(getattr(twinforest, name).fit).parameters
    takes_gaps = name not in ("CausalKNN", "LocalLinearForest") and "Bart" not in name
    is_taken = {"weighted": "sample_weight" in offered, "clustered": "clusters" in offered, "gaps": takes_gaps}
    return ["clustered"] if name == "RandomEffectsBart" else [each for each in VARIANTS if is_taken.get(each, True)]


@functools.cache
def all_cases():
    cases = [
        Case(family, label, variant, rows, fitting(*model), hasattr(bridge, model[0]))
        for family, models in (("forest", FORESTS), ("BART", BARTS), ("other", OTHERS))
        for label, model in models.items()
        for variant in variants_of(model[0])
        for rows in (SMALL, LARGE)
    ]
    cases += [
        Case("analysis", label, variant, LARGE, analysing(analysis), label in IN_R)
        for label, analysis in (IN_R | OUR_OWN).items()
        for variant in ("plain", "clustered")
    ]
    wide = fitting(*FORESTS["causal"], {"num_trees": 400}, then=lambda fit, data: fit.predict(data.X))
    return [
        *cases,
        Case("other", "k-NN in two dimensions", "plain", 10 * LARGE, narrowed(fitting(*OTHERS["k-NN"]))),
        Case("other", "causal, 1,000 columns", "frame", SMALL, wide, columns=1000, grows="columns"),
        Case("other", "command line, CSV", "frame", LARGE, from_the_command_line("forest", "csv")),
        Case("other", "command line, Parquet", "frame", LARGE, from_the_command_line("forest", "parquet"), False),
    ]


def narrowed(prepare):
    return lambda side, data, rows: prepare(side, SimpleNamespace(**vars(data) | {"X": data.X[:, :2]}), rows)
