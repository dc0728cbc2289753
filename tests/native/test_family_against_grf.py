"""The forests beyond regression and causal, on drawn data and options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twinforest
from tests.data import experiment
from tests.native.forest_cases import forest_options, samples
from tests.native.twins import assert_same, assert_same_forest, average, fit_both
from twinforest import bridge, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
fewer = settings(max_examples=settings().max_examples // 3)


def draw_case(data, name, **kinds):
    sample = data.draw(samples(**kinds))
    return sample, sample.rng, data.draw(forest_options(sample, getattr(twinforest, name)))


def assert_same_trees(fits, X_new, tolerance=0, **options):
    assert assert_same(fits, lambda fit: fit.split_frequencies(12))
    for points in (None, X_new):
        assert_same(fits, lambda fit, points=points: fit.predict(points, **options), tolerance)
        if hasattr(fits[0], "estimate"):
            assert_same(fits, lambda fit, points=points: fit.estimate(points, **options)["std_error"] ** 2, 1e-9)


@fewer
@given(st.data())
def test_instrumental_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "InstrumentalForest")
    options |= {
        "stabilize_splits": data.draw(st.booleans()),
        "reduced_form_weight": data.draw(st.sampled_from([0, 0.3])),
    }
    z = rng.random(sample.n) < 0.5
    w = data.draw(st.sampled_from([rng.random(sample.n) < 0.15 + 0.7 * z, 2 * z + rng.normal(size=sample.n)]))
    y = (1 + sample.signal) * w + rng.normal(size=sample.n)
    fits = fit_both(
        "InstrumentalForest", options, sample.X, y, w, z, z_hat=data.draw(st.sampled_from([None, 0.5])), **sample.fit
    )
    assert assert_same(fits, lambda fit: [fit.y_hat_, fit.w_hat_, fit.z_hat_])
    assert_same_forest(fits, sample.X_new)
    scoring = {
        "num_trees_for_weights": 80,
        "compliance_score": data.draw(st.sampled_from([None, rng.uniform(0.5, 1, sample.n)])),
    }
    assert_same(fits, lambda fit: fit.get_scores(**scoring), 1e-9)
    assert_same(fits, average(**scoring), 1e-9)
    A = rng.normal(size=sample.n)
    assert_same(fits, lambda fit: fit.best_linear_projection(A, **scoring).table, 1e-8)


@fewer
@given(st.data())
def test_probability_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "ProbabilityForest")
    classes = (sample.signal + rng.normal(size=sample.n)).argsort().argsort() * data.draw(st.integers(2, 6)) // sample.n
    assert_same_trees(fit_both("ProbabilityForest", options, sample.X, classes, **sample.fit), sample.X_new)


@fewer
@given(st.data())
def test_multi_regression_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "MultiRegressionForest")
    y = sample.signal[:, None] + rng.normal(size=(sample.n, data.draw(st.sampled_from([1, 2, 4, 7, 10]))))
    assert_same_trees(fit_both("MultiRegressionForest", options, sample.X, y, **sample.fit), sample.X_new)


@fewer
@given(st.data())
def test_quantile_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "QuantileForest", weights=False)
    quantiles = data.draw(
        st.sampled_from([(0.1, 0.5, 0.9), (0.5,), (0.05, 0.2, 0.21, 0.5, 0.7, 0.99), (0.9, 0.1, 0.5, 0.3)])
    )
    options |= {"quantiles": quantiles, "regression_splitting": data.draw(st.sampled_from([False, False, True]))}
    y = (sample.signal + rng.normal(size=sample.n)).round(data.draw(st.sampled_from([9, 0])))
    fits = fit_both("QuantileForest", options, sample.X, y, **sample.fit)
    assert_same_trees(fits, sample.X_new)
    assert_same(fits, lambda fit: fit.predict(quantiles=[0.25, 0.3, 0.999]))


def draw_times(data, sample):
    times = sample.rng.exponential(np.exp(sample.signal / 2)).round(data.draw(st.sampled_from([9, 1])))
    return times, sample.rng.random(sample.n) < data.draw(st.sampled_from([0.8, 0.5, 1]))


@fewer
@given(st.data())
def test_survival_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "SurvivalForest")
    options |= {
        "fast_logrank": data.draw(st.booleans()),
        "prediction_type": data.draw(st.sampled_from(["Kaplan-Meier", "Nelson-Aalen"])),
        "failure_times": data.draw(st.sampled_from([None, np.linspace(0, 3, 14), [0.3, 1, 2]])),
    }
    fits = fit_both("SurvivalForest", options, sample.X, *draw_times(data, sample), **sample.fit)
    assert_same_trees(fits, sample.X_new)
    assert_same_trees(fits, sample.X_new, failure_times=[0, 0.45, 1, 50], prediction_type="Nelson-Aalen")
    own_times = rng.exponential(size=sample.n)
    assert_same(fits, lambda fit: fit.predict(failure_times=own_times, prediction_times="time"))


@fewer
@given(st.data())
def test_causal_survival_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "CausalSurvivalForest")
    options |= {
        "horizon": 1.0,
        "target": data.draw(st.sampled_from(["RMST", "survival_probability"])),
        "stabilize_splits": data.draw(st.booleans()),
        "fast_logrank": data.draw(st.booleans()),
        "failure_times": data.draw(st.sampled_from([None, np.linspace(0, 1.5, 16)])),
        "imbalance_penalty": options["imbalance_penalty"] / 1000,
        "num_trees": 200,
    }
    (times, events), w = (
        draw_times(data, sample),
        data.draw(st.sampled_from([rng.integers(2, size=sample.n), rng.random(sample.n)])),
    )
    # With this option, grf's sums do not depend on the processor.
    twinforest.bridge.run_r('options(matprod = "internal"); NULL')
    try:
        fits = fit_both("CausalSurvivalForest", options, sample.X, times, w, events, **sample.fit)
    finally:
        twinforest.bridge.run_r('options(matprod = "default"); NULL')
    assert assert_same(fits, lambda fit: [fit.y_hat_, fit.w_hat_])
    assert_same_trees(fits, sample.X_new)
    assert_same(fits, lambda fit: fit.get_scores(num_trees_for_weights=60), 1e-9)
    assert_same(fits, average(num_trees_for_weights=60), 1e-9)


@fewer
@given(st.data())
def test_multi_arm_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "MultiArmCausalForest")
    w = rng.permutation(sample.n) % data.draw(st.integers(2, 4))
    y = (sample.signal * w)[:, None] + rng.normal(size=(sample.n, data.draw(st.sampled_from([1, 1, 2]))))
    fits = fit_both(
        "MultiArmCausalForest", {**options, "stabilize_splits": data.draw(st.booleans())}, sample.X, y, w, **sample.fit
    )
    assert assert_same(fits, lambda fit: np.c_[fit.y_hat_, fit.w_hat_])
    assert_same_trees(fits, sample.X_new)
    assert_same(fits, lambda fit: fit.get_scores(), 1e-9)
    assert_same(fits, average(subset=np.arange(sample.n) % 5 > 0), 1e-9)


@fewer
@given(st.data())
def test_lm_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "LMForest")
    w = rng.normal(size=(sample.n, data.draw(st.integers(1, 3))))
    y = sample.signal[:, None] * w[:, :1] + rng.normal(size=(sample.n, data.draw(st.sampled_from([1, 1, 2]))))
    options |= {
        "stabilize_splits": data.draw(st.booleans()),
        "gradient_weights": data.draw(st.sampled_from([None, rng.random(w.shape[1])])),
    }
    fits = fit_both("LMForest", options, sample.X, y, w, **sample.fit)
    assert assert_same(fits, lambda fit: np.c_[fit.y_hat_, fit.w_hat_])
    assert_same_trees(fits, sample.X_new)


@fewer
@given(st.data())
def test_boosted_forests_equal_grf(data):
    sample, rng, options = draw_case(data, "BoostedRegressionForest")
    options |= {
        "boost_steps": data.draw(st.sampled_from([None, None, 3])),
        "boost_error_reduction": 0.99,
        "boost_trees_tune": 20,
    }
    fits = fit_both(
        "BoostedRegressionForest", options, sample.X, 5 * sample.signal + rng.normal(size=sample.n), **sample.fit
    )
    assert assert_same(fits, lambda fit: fit.errors_, 1e-9)
    assert assert_same(fits, lambda fit: fit.predict())
    assert_same(fits, lambda fit: [fit.predict(sample.X_new), fit.predict(sample.X_new, boost_predict_steps=1)])


@fewer
@given(st.data())
def test_local_linear_prediction_equals_grf(data):
    name = data.draw(st.sampled_from(["LocalLinearForest", "RegressionForest", "CausalForest"]))
    sample, rng, options = draw_case(data, name, missing=False, weights=False)
    # A singular local design gives rounding noise on both sides, so the corrected columns are continuous.
    X, X_new = (np.c_[rng.normal(size=(len(part), 2)), part] for part in (sample.X, sample.X_new))
    w = rng.integers(2, size=sample.n)
    columns = (X[:, 0] + sample.signal * w + rng.normal(size=sample.n), w)[: 2 if name == "CausalForest" else 1]
    correction = {
        "linear_correction_variables": data.draw(st.sampled_from([[0], [1, 0]])),
        "ll_lambda": data.draw(st.sampled_from([None, 0.1, 2])),
        "ll_weight_penalty": data.draw(st.booleans()),
    }
    assert_same_trees(fit_both(name, options, X, *columns, **sample.fit), X_new, 1e-9, **correction)


@fewer
@given(st.data())
def test_local_linear_splits_equal_grf_where_every_node_has_its_own_regression(data):
    sample, rng, options = draw_case(data, "LocalLinearForest", missing=False, weights=False)
    options |= {
        "enable_ll_split": True,
        "ll_split_cutoff": 0,
        "ll_split_variables": rng.permutation(sample.p)[: data.draw(st.integers(1, 14))].tolist(),
        "ll_split_lambda": data.draw(st.sampled_from([0.1, 0.001, 3])),
        "ll_split_weight_penalty": data.draw(st.booleans()),
    }
    fits = fit_both("LocalLinearForest", options, sample.X, sample.signal + rng.normal(size=sample.n), **sample.fit)
    assert assert_same(fits, lambda fit: fit.split_frequencies(12))
    assert assert_same(fits, lambda fit: fit.get_forest_weights(sample.X_new).toarray(), 1e-12)


@pytest.mark.parametrize("num_columns", [2, 3, 5, 10])
def test_local_linear_splits_equal_grf_where_small_nodes_share_one_regression(num_columns):
    data = experiment(n=300, p=num_columns)
    settings = {"enable_ll_split": True, "num_trees": 100, "seed": 1, "match_r": True}
    fits = fit_both("LocalLinearForest", settings, data.X, data.y)
    assert assert_same(fits, lambda fit: fit.split_frequencies(12))
    assert assert_same(fits, lambda fit: fit.predict(), 1e-9)


def test_local_linear_splits_bear_collinear_columns_without_a_ridge(data):
    forest = twinforest.LocalLinearForest(enable_ll_split=True, ll_split_lambda=0, num_trees=100, seed=1)
    y = 10 * data.X[:, 0] + np.abs(data.X[:, 2])
    for cutoff in (0, 400):
        forest.set_params(ll_split_cutoff=cutoff).fit(np.c_[data.X, data.X[:, 0], np.zeros(400)], y)
        assert forest.variable_importance().idxmax() == "x2"


def test_the_local_linear_forests_defaults_equal_grf(data):
    report = validation.compare(twinforest.LocalLinearForest(num_trees=100, seed=1), data.X, data.y)
    assert (report.agrees, report.not_compared) == (True, {})


def test_where_grfs_bits_depend_on_the_processor_we_agree_within_seed_noise():
    data = experiment(n=200)
    times, events = np.exp(data.y / 3), data.rng.random(200) < 0.8
    for estimator, columns in [
        (twinforest.CausalSurvivalForest(horizon=2, stabilize_splits=False), (times, data.w, events)),
        (twinforest.LMForest(), (data.y, data.rng.normal(size=(200, 6)))),
    ]:
        estimator.set_params(num_trees=100, seed=1)
        agreement = validation.check_seed_noise(
            estimator, validation.r_twin(estimator), data.X, *columns, replications=40
        )
        assert agreement.verdict == "agree", agreement
        # With one seed most trees are the same, so the sides are far closer than that.
        same, other = (validation.r_twin(estimator, seed=seed).fit(data.X, *columns).predict() for seed in (1, 10**6))
        assert np.std(estimator.fit(data.X, *columns).predict() - same) < np.std(other - same) / 2


@pytest.mark.parametrize("name", ["ProbabilityForest", "MultiRegressionForest"])
def test_large_nodes_equal_grf_though_their_labels_are_packed_coarsely(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4))
    outcomes = X[:, :2] / 10 + rng.normal(size=(20_000, 2)) * [1, 100]
    y = (outcomes > 0) @ [1, 2] if name == "ProbabilityForest" else outcomes
    ours, theirs = (
        getattr(side, name)(num_trees=10, seed=1, match_r=True).fit(X, y).predict(X[:2000])
        for side in (twinforest, bridge)
    )
    np.testing.assert_array_equal(ours, theirs)
