"""Screening may only save time. Whichever way it looks at a node, the tree is that of the exact search."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twinforest
from tests.native.forest_cases import forest_options, samples
from tests.native.twins import assert_same, fit_both
from twinforest.native.forest import workspace
from twinforest.native.forest.screening.workspace import new_screening

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# With no bits for a label, screening rules nothing out.
BLIND = {"spare_bits": 1, "most_sorted": 2**31}
WAYS = [{}, {"most_sorted": 0}, {"spare_bits": 6}, {"spare_bits": 16, "most_sorted": 2**31}]
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(2, size=n).astype(float),
    "heavy": lambda rng, n: rng.standard_cauchy(n),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
}


def responses(kind, rng, signal, noise, continuous):
    """The columns and the nuisances for `fit`."""
    n = len(signal)
    w = rng.random(n) < 0.3 + signal / 8
    w = signal + rng.standard_t(4, n) if continuous and kind == "CausalForest" else w
    y = NOISES[noise](rng, n) + signal * (1 + w) * (noise != "tied")
    return {
        "RegressionForest": ([y], {}),
        "CausalForest": ([y, w], {"y_hat": 0.0, "w_hat": rng.uniform(0.2, 0.4, n)}),
        "MultiRegressionForest": ([np.column_stack([y, *rng.normal(size=(rng.integers(1, 7) * continuous, n))])], {}),
        "ProbabilityForest": ([(y.argsort().argsort() * (rng.integers(4, 11) if continuous else 3)) // n], {}),
        "SurvivalForest": ([np.abs(y).round(3 if continuous else 0), rng.random(n) < 0.7], {}),
    }.get(kind, ([y, w], {}))


def grown_with(screening_fields, estimator, X, columns, arguments):
    with mock.patch.object(
        workspace, "new_screening", lambda *given: new_screening(*given)._replace(**screening_fields)
    ):
        forest = estimator.fit(X, *columns, **arguments)._fit.forest
    return forest.trained.forest.trees if hasattr(forest, "trained") else forest.trees


GRF_KINDS = ["RegressionForest", "CausalForest", "MultiRegressionForest", "ProbabilityForest", "SurvivalForest"]


@pytest.mark.parametrize("kind", [*GRF_KINDS, "DoubleSampleForest", "PropensityForest"])
@given(data=st.data())
def test_neither_the_method_nor_the_precision_changes_a_tree(kind, data):
    sample, estimator = data.draw(samples(weights=kind in GRF_KINDS)), getattr(twinforest, kind)
    if kind in GRF_KINDS:
        options = data.draw(forest_options(sample, estimator)) | {"compute_oob_predictions": False}
    else:
        options, sample.X = {"num_trees": 100, "seed": 1}, np.clip(sample.X, -9, 9)
    if kind == "SurvivalForest":
        options["fast_logrank"] = data.draw(st.booleans())
    noise, continuous = data.draw(st.sampled_from(list(NOISES))), data.draw(st.booleans())
    columns, arguments = responses(kind, sample.rng, sample.signal, noise, continuous)
    arguments |= {name: values for name, values in sample.fit.items() if name == "sample_weight"}
    problem = estimator(**options), sample.X, columns, arguments
    expected = grown_with(BLIND, *problem).splits
    for way in WAYS:
        assert np.array_equal(grown_with(way, *problem).splits, expected), way


@pytest.mark.parametrize("kind", GRF_KINDS[:-1])
@settings(max_examples=settings().max_examples // 10)
@given(st.integers(0, 2**31), st.sampled_from(list(NOISES)), st.booleans(), st.sampled_from([0.05, 0.0, 0.2]))
def test_large_nodes_are_split_as_grf_splits_them(kind, seed, noise, continuous, alpha):
    rng, n = np.random.default_rng(seed), 20_000
    X = rng.normal(size=(n, 10))
    X[:, 2], X[:, 3], X[:, 4], X[:, 5] = X[:, 0] + X[:, 2] / 50, -X[:, 1], X[:, 4].round(), np.maximum(X[:, 5], 0)
    columns, nuisances = responses(kind, rng, np.tanh(X[:, 0]) * rng.choice([0, 1]), noise, continuous)
    nuisances |= {"sample_weight": rng.lognormal(size=n)} if seed % 2 else {}
    X[:, [1, 4, 6]] = np.where(rng.random((n, 3)) < 0.1, np.nan, X[:, [1, 4, 6]])
    options = {"num_trees": 4, "alpha": alpha, "seed": seed, "compute_oob_predictions": False, "match_r": True}
    fits = fit_both(kind, options, X, *columns, **nuisances)
    assert assert_same(fits, lambda fit: fit.predict(X[:2000]))
