"""Calls at the edge of what makes sense, which grf answers and so we do too."""

import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import assert_close, experiment
from tests.native.twins import assert_same, average, fit_both
from twinforest import RRandom, bridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=150, p=3)
SMALL = {"num_trees": 60, "seed": 1}
ARMS, TIMES, EVENTS = np.arange(150) % 3, np.exp(D.y / 3), D.rng.random(150) < 0.8
CENTRED = {"y_hat": 0, "w_hat": 0.5}
# Each forest with its data, and the nuisances that spare it any estimate out of bag.
FORESTS = {
    "RegressionForest": ({}, (D.y,), {}),
    "CausalForest": ({}, (D.y, D.w), CENTRED),
    "InstrumentalForest": ({}, (D.y, D.w + D.X[:, 2] ** 2, D.w), {"y_hat": 0, "w_hat": 1.5, "z_hat": 0.5}),
    "ProbabilityForest": ({}, (ARMS,), {}),
    "QuantileForest": ({}, (D.y,), {}),
    "SurvivalForest": ({}, (TIMES, EVENTS), {}),
    "MultiArmCausalForest": ({}, (D.y, ARMS), {"y_hat": 0, "w_hat": [1 / 3] * 3}),
    "MultiRegressionForest": ({}, (np.c_[D.y, D.effects],), {}),
    "LMForest": ({"stabilize_splits": True}, (D.y, D.w + D.X[:, 2]), CENTRED),
    "LocalLinearForest": ({}, (D.y,), {}),
    "BoostedRegressionForest": ({"boost_steps": 1}, (D.y,), {}),
    "CausalSurvivalForest": ({"horizon": 1.5, "target": "survival_probability"}, (TIMES, D.w, EVENTS), {}),
}


def both(name, **settings):
    own, columns, nuisances = FORESTS[name]
    offered = getattr(twinforest, name)().get_params()
    settings = {key: value for key, value in {"seed": 1, **own, **settings}.items() if key in offered}
    return fit_both(name, settings, D.X, *columns, **nuisances)


def asking(name):
    """The options of `predict`, and the tolerance for its result."""
    return ({"ll_lambda": 0.1}, 1e-9) if name == "LocalLinearForest" else ({}, 0)


@pytest.mark.parametrize("priorities", [D.X[:, 0], D.X[:, :2]])
def test_a_ranking_without_half_samples_has_rs_estimates_and_no_intervals(priorities):
    stream, fits = RRandom(1), fit_both("CausalForest", SMALL, D.X, D.y, D.w)
    of_forests = [fit.rank_average_treatment_effect(priorities, R=0, seed=stream) for fit in fits]
    of_scores = [side.rank_average_treatment_effect(D.y, priorities, R=0) for side in (twinforest, bridge)]
    for results in (of_forests, of_scores):
        assert assert_same(results, lambda found: np.r_[found.table, found.toc[found.table.columns]], 1e-9)
        assert results[0].table[["lower", "upper"]].isna().all(axis=None)
    assert stream.runif(1) == RRandom(1).runif(1)
    with pytest.raises(ValueError, match="R=1 gives no standard error"):
        fits[0].rank_average_treatment_effect(priorities, R=1)


@pytest.mark.parametrize("name", [name for name in FORESTS if name != "CausalSurvivalForest"])
def test_one_tree_on_all_rows_predicts_new_rows_as_in_grf(name, tmp_path):
    fits, (options, tolerance) = (
        both(name, num_trees=1, sample_fraction=1, ci_group_size=1, honesty=False),
        asking(name),
    )
    assert fits[0].departures_ == ()
    fits[0].save(tmp_path / "model")
    fits[0] = twinforest.load(tmp_path / "model")
    assert assert_same(fits, lambda fit: fit.predict(D.X, **options), tolerance)
    with pytest.raises(ValueError, match=r"no out-of-bag estimate for 150 rows.*smaller sample_fraction"):
        fits[0].predict(**options)
    assert np.isnan(fits[1].predict(**options)).all()


def test_what_needs_rows_out_of_bag_still_refuses_trees_on_all_rows():
    whole = {"sample_fraction": 1, "ci_group_size": 1, **SMALL}
    for fit in (
        lambda: twinforest.CausalSurvivalForest(horizon=1, **whole).fit(D.X, TIMES, D.w, EVENTS, w_hat=0.5),
        lambda: twinforest.BoostedRegressionForest(**whole).fit(D.X, D.y),
        lambda: twinforest.RegressionForest(**whole, tune_parameters=["alpha"]).fit(D.X, D.y),
    ):
        with pytest.raises(ValueError, match="leaves none of the 150 rows out of bag"):
            fit()
    with pytest.raises(ValueError, match="ll_lambda cannot be tuned"):
        twinforest.LocalLinearForest(**whole).fit(D.X, D.y).predict(D.X)
    tuned = fit_both("RegressionForest", {**whole, "tune_parameters": ["sample_fraction"]}, D.X, D.y)
    assert assert_same(tuned, lambda fit: fit.predict())


@pytest.mark.parametrize("name", FORESTS)
def test_rows_that_are_never_out_of_bag_are_nan_under_match_r_and_else_an_error(name):
    few = {"num_trees": 8 if "ci_group_size" in getattr(twinforest, name)().get_params() else 4}
    fits, (options, tolerance) = both(name, **few, match_r=True), asking(name)
    assert 0 < np.isnan(fits[0].predict(**options)).mean() < 0.5
    assert assert_same(fits, lambda fit: fit.predict(**options), tolerance)
    questions = {
        "estimate": lambda fit: fit.estimate(**options)["std_error"] ** 2,
        "oob_errors": lambda fit: fit.oob_errors(),
        "get_scores": lambda fit: fit.get_scores(),
        "get_forest_weights": lambda fit: fit.get_forest_weights().toarray(),
    }
    for method, question in questions.items():
        assert not hasattr(fits[0], method) or assert_same(fits, question, 1e-9)
    if name == "SurvivalForest":
        assert assert_same(fits, lambda fit: fit.predict(failure_times=[0.01, 1]))
    with pytest.raises(ValueError, match="no out-of-bag estimate"):
        both(name, **few)[0].predict(**options)


@pytest.mark.parametrize("side", [twinforest, bridge])
def test_an_analysis_of_rows_that_are_never_out_of_bag_stays_an_error(side):
    fit = side.CausalForest(num_trees=8, seed=1, match_r=True).fit(D.X, D.y, D.w)
    for analyse in (
        fit.average_treatment_effect,
        fit.best_linear_projection,
        fit.test_calibration,
        lambda: fit.rank_average_treatment_effect(D.X[:, 0]),
        lambda: side.PartiallyLinear(num_trees=8, seed=1, match_r=True).fit(D.X, D.y, D.w),
    ):
        with pytest.raises(ValueError, match="no out-of-bag estimate"):
            analyse()
    assert np.isfinite(fit.average_treatment_effect(subset=~np.isnan(fit.predict())).estimate)


SEVERAL_OUTCOMES = {"MultiRegressionForest": (), "MultiArmCausalForest": (ARMS,), "LMForest": (D.w,)}


@pytest.mark.parametrize("name", SEVERAL_OUTCOMES)
@pytest.mark.parametrize("level", [0, 0.1, 7])
def test_a_constant_outcome_among_others_gives_grfs_forest(name, level):
    fits = fit_both(name, SMALL, D.X, np.c_[np.full(150, level), D.y], *SEVERAL_OUTCOMES[name])
    assert fits[0].departures_ == ()
    assert assert_same(fits, lambda fit: fit.predict())
    if name == "MultiArmCausalForest":
        assert assert_same(fits, average(), 1e-9)


@pytest.mark.parametrize("name", SEVERAL_OUTCOMES)
def test_a_huge_constant_outcome_does_not_drown_the_others(name):
    huge, zero = (
        getattr(twinforest, name)(**SMALL).fit(D.X, np.c_[D.y, np.full(150, level)], *SEVERAL_OUTCOMES[name])
        for level in (1e12 + 0.1, 0)
    )
    assert huge.departures_ == ("offset",)
    assert_close(huge.predict()[:, 0], zero.predict()[:, 0])


def test_the_rounding_errors_of_a_constant_outcome_are_not_taken_for_confounding():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 3))
    w, y = rng.random(300) < 0.25 + 0.5 * (X[:, 0] > 0), 2 * (X[:, 0] > 0) + rng.normal(size=300)
    fit = twinforest.MultiArmCausalForest(num_trees=100, seed=1).fit(X, np.c_[y, np.full(300, 0.1)], w)
    assert fit.average_treatment_effect().departures == ()


def test_outcomes_that_are_all_constant_and_a_constant_regressor_are_refused():
    with pytest.raises(ValueError, match="y's column 'y0' is constant"):
        twinforest.MultiRegressionForest().fit(D.X, np.ones((150, 2)))
    with pytest.raises(ValueError, match="w's column 'w1' is constant"):
        twinforest.LMForest().fit(D.X, D.y, np.c_[D.w, np.ones(150)])


@pytest.mark.parametrize("w_hat", [[0.33] * 3, [0.17] * 6, [0.12] * 8])
def test_propensities_that_were_rounded_give_grfs_effects(w_hat):
    fits = fit_both("MultiArmCausalForest", SMALL, D.X, D.y, np.arange(150) % len(w_hat), w_hat=w_hat)
    assert assert_same(fits, average(), 1e-9)


def test_propensities_that_miss_one_by_more_than_rounding_need_match_r():
    with pytest.raises(ValueError, match="sum to 1"):
        twinforest.MultiArmCausalForest(**SMALL).fit(D.X, D.y, ARMS, w_hat=[0.32] * 3)
    fits = fit_both("MultiArmCausalForest", {**SMALL, "match_r": True}, D.X, D.y, ARMS, w_hat=[0.32] * 3)
    assert assert_same(fits, average(), 1e-9)


UNUSED = """
fit <- grf::probability_forest(X, factor(unlist(y), unlist(levels)), num.trees = 60, seed = 1)
saveRDS(fit, path)
unname(predict(fit)$predictions)
"""


@pytest.mark.parametrize("side", [twinforest, bridge])
def test_unused_levels_keep_their_columns(side, tmp_path):
    levels, path = ["first", "c", "unused", "a", "b", "last"], str(tmp_path / "fit.rds")
    y = pd.Categorical(np.array(list("abc"))[np.digitize(D.y, [0, 1])], levels)
    expected = np.asarray(bridge.run_r(UNUSED, X=D.X, y=list(y), levels=levels, path=path))
    fit = side.ProbabilityForest(**SMALL).fit(D.X, y)
    fit.save(tmp_path / "model")
    for each in (fit, twinforest.load(tmp_path / "model"), side.read_rds(path)):
        assert each.classes_ == levels
        np.testing.assert_array_equal(each.predict(), expected)
        assert not each.estimate(D.X)["std_error"]["unused"].any()
