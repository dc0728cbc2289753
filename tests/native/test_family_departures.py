"""Each test shows R's answer beside ours."""

import numpy as np
import pytest

import twinforest
from tests.data import changed, experiment, rmse
from twinforest import bridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment()
TIMES, EVENTS = D.rng.exponential(size=400), D.rng.random(400) < 0.8
ARMS = D.rng.integers(3, size=400)


def ours_and_rs(name, settings, *columns, **arguments):
    return [
        getattr(side, name)(num_trees=200, seed=1, **settings).fit(D.X, *columns, **arguments)
        for side in (twinforest, bridge)
    ]


def root_share(fit, column):
    roots = fit.split_frequencies(1).iloc[0]
    return roots.iloc[column] / roots.sum()


def test_local_linear_splits_use_the_chosen_columns():
    y = 10 * D.X[:, 0] + np.abs(D.X[:, 2]) + np.random.default_rng(1).normal(size=400) / 4
    ours, rs = ours_and_rs(
        "LocalLinearForest", {"enable_ll_split": True, "ll_split_variables": [0], "ll_split_lambda": 0}, y
    )
    assert ours.departures_ == ("ll_split_columns",)
    # Once the trend in the first column is regressed away, only the third is left to split on.
    assert root_share(ours, 2) > 0.7
    assert root_share(rs, 0) > 0.7


def test_unsorted_quantiles_are_answered_as_asked():
    ours, rs = ours_and_rs("QuantileForest", {"quantiles": [0.9, 0.1, 0.5]}, D.y)
    in_order = bridge.QuantileForest(num_trees=200, seed=1).fit(D.X, D.y).predict()
    assert ours.departures_ == ("unsorted_quantiles",)
    np.testing.assert_array_equal(ours.predict(), in_order[:, [2, 0, 1]])
    assert not np.ptp(rs.predict(), axis=1).any()


def test_events_before_the_grid_count():
    ours, rs = ours_and_rs("SurvivalForest", {"failure_times": [1, 1.001, 3]}, TIMES, np.ones(400))
    assert ours.departures_ == ("early_events",)
    assert ours.predict()[:, 0].mean() == pytest.approx(np.mean(TIMES > 1), abs=0.02)
    assert rs.predict()[:, 0].mean() > 0.95


def test_mean_survival_stops_at_the_horizon():
    ours, rs = ours_and_rs(
        "CausalSurvivalForest", {"horizon": 1, "failure_times": np.linspace(0, 5, 101)}, TIMES, D.w, EVENTS
    )
    cut_off = ours_and_rs(
        "CausalSurvivalForest", {"horizon": 1, "failure_times": np.linspace(0, 1, 21)}, TIMES, D.w, EVENTS
    )[1]
    assert ours.departures_ == ("grid_past_horizon",)
    np.testing.assert_allclose(ours.y_hat_, cut_off.y_hat_, atol=1e-9)
    assert ours.y_hat_.max() < 1 < rs.y_hat_.mean()


def test_weights_alone_do_not_draw_the_splits_between_classes():
    weights = np.where(D.X[:, 0] > 0, 3, 1)
    ours, rs = ours_and_rs("ProbabilityForest", {}, ARMS, sample_weight=weights)
    assert ours.departures_ == ("weighted_classes",)
    assert root_share(ours, 0) < 0.4 < 0.65 < root_share(rs, 0)
    assert ours_and_rs("MultiArmCausalForest", {}, D.y, ARMS, sample_weight=weights)[0].departures_ == (
        "weighted_classes",
    )


def test_local_linear_variances_keep_to_their_groups():
    ours, rs = ours_and_rs("LocalLinearForest", {"sample_fraction": 0.2, "ci_group_size": 2}, D.y)
    assert ours.departures_ == ("ll_variance_groups",)
    for fit in (ours, rs):
        np.testing.assert_allclose(fit.estimate(D.X[:9], ll_lambda=1), rs.estimate(D.X[:9], ll_lambda=1), atol=1e-9)
    # With a huge penalty the correction vanishes, and the plain forest's variance, with the right groups, must remain.
    plain = bridge.RegressionForest(num_trees=200, seed=1, sample_fraction=0.2).fit(D.X, D.y).estimate()["std_error"]
    assert (
        rmse(ours.estimate(ll_lambda=1e9)["std_error"], plain)
        < rmse(rs.estimate(ll_lambda=1e9)["std_error"], plain) / 5
    )


def test_small_regressors_and_weights_still_split():
    rng = np.random.default_rng(2)
    w = rng.normal(size=(400, 3))
    y = D.effects * w[:, 0] + rng.normal(size=400)
    for name, columns, arguments in (
        ("LMForest", (y, w * 1e-3), {}),
        ("MultiArmCausalForest", (D.effects * (ARMS == 1) + D.X[:, 1], ARMS), {"sample_weight": np.full(400, 1e-7)}),
    ):
        ours, rs = ours_and_rs(name, {}, *columns, **arguments)
        assert ours.departures_ == ("units",)
        assert rs.split_frequencies().sum(axis=None) == 0
        assert np.corrcoef(ours.predict()[:, 0], D.effects)[0, 1] > 0.8


def test_small_weights_keep_the_causal_survival_variances():
    ours, rs = ours_and_rs("CausalSurvivalForest", {"horizon": 1}, TIMES, D.w, EVENTS, sample_weight=np.full(400, 1e-4))
    unweighted = ours_and_rs("CausalSurvivalForest", {"horizon": 1}, TIMES, D.w, EVENTS)[1]
    assert ours.departures_ == ("units",)
    assert (rs.estimate()["std_error"] == 0).all()
    assert ours.estimate()["std_error"].median() == pytest.approx(unweighted.estimate()["std_error"].median(), rel=0.1)


@pytest.mark.parametrize(
    ("name", "settings", "columns"),
    [
        ("InstrumentalForest", {}, (D.y, D.w + D.X[:, 3], D.w)),
        ("MultiRegressionForest", {}, (np.c_[D.y, D.effects],)),
        ("MultiArmCausalForest", {}, (D.y, ARMS)),
        ("BoostedRegressionForest", {}, (D.y,)),
        ("LocalLinearForest", {"enable_ll_split": True}, (D.y,)),
    ],
)
def test_results_scale_with_the_outcomes_units(name, settings, columns):
    plain, tiny = (
        getattr(twinforest, name)(num_trees=100, seed=1, **settings).fit(D.X, columns[0] * unit, *columns[1:])
        for unit in (1, 2.0**-30)
    )
    read = "estimate" if hasattr(plain, "estimate") else "predict"
    np.testing.assert_allclose(getattr(tiny, read)() * 2.0**30, getattr(plain, read)(), rtol=1e-9)


def test_the_ridge_is_tuned_although_a_row_is_never_out_of_bag():
    ours, rs = (side.LocalLinearForest(num_trees=6, seed=1).fit(D.X, D.y) for side in (twinforest, bridge))
    assert np.isfinite(ours.predict(D.X[:5])).all()
    with pytest.raises(bridge.RError):
        rs.predict(D.X[:5])
    for side in (twinforest, bridge):
        forest = side.CausalForest(num_trees=50, seed=1).fit(changed(D.X, (3, 1), np.nan), D.y, D.w)
        with pytest.raises(ValueError, match=r"missing .* in 1 row, in 'x1'"):
            forest.predict(linear_correction_variables=[0, 1])


@pytest.mark.parametrize("side", [twinforest, bridge])
@pytest.mark.parametrize(
    ("name", "settings", "columns", "message"),
    [
        ("InstrumentalForest", {}, (D.y, D.w, np.ones(400)), "z is constant"),
        ("InstrumentalForest", {"reduced_form_weight": 2}, (D.y, D.w, D.w), "reduced_form_weight must"),
        ("ProbabilityForest", {}, (D.y,), "two or more classes"),
        ("QuantileForest", {"quantiles": [0.5, 1]}, (D.y,), "quantiles must"),
        ("SurvivalForest", {}, (D.y, EVENTS), "is negative in"),
        ("SurvivalForest", {}, (TIMES, ARMS), "d must be 1 for an event"),
        ("SurvivalForest", {"failure_times": [2, 1]}, (TIMES, EVENTS), "strictly rising"),
        ("CausalSurvivalForest", {}, (TIMES, D.w, EVENTS), "horizon must"),
        (
            "CausalSurvivalForest",
            {"horizon": 2, "failure_times": [0.5, 1, 2]},
            (TIMES, D.w, EVENTS),
            "start at or before",
        ),
        ("MultiArmCausalForest", {}, (D.y, changed(D.w, 0, 7)), "Each arm needs at least two"),
        ("LMForest", {}, (D.y, np.c_[D.w, 1 - D.w]), "collinear"),
        ("LMForest", {"gradient_weights": [1, 1]}, (D.y, D.w), "gradient_weights must"),
        ("MultiRegressionForest", {}, (np.c_[D.y, changed(D.y, 2, np.nan)],), "y is missing"),
        ("LocalLinearForest", {"ll_split_variables": ["age"]}, (D.y,), "'age' is not a column"),
        ("BoostedRegressionForest", {"boost_steps": 0}, (D.y,), "boost_steps must"),
        ("RegressionForest", {"tune_parameters": ["depth"]}, (D.y,), "tune_parameters must"),
    ],
)
def test_bad_input_is_refused(side, name, settings, columns, message):
    with pytest.raises(ValueError, match=message):
        getattr(side, name)(**settings).fit(D.X, *columns)


def test_arms_and_classes_keep_their_labels():
    labels = np.array(["placebo", "low", "high"])[ARMS]
    forest = twinforest.MultiArmCausalForest(num_trees=200, seed=1).fit(
        D.frame, 2.0 * ARMS + D.X[:, 1], labels, reference="placebo"
    )
    assert forest.average_treatment_effect().estimate.to_dict() == pytest.approx(
        {"high - placebo": 4, "low - placebo": 2}, abs=0.2
    )
    assert list(forest.estimate(D.frame.iloc[:2])["lower"]) == ["high - placebo", "low - placebo"]
    classes = twinforest.ProbabilityForest(num_trees=50, seed=1).fit(D.X, np.where(D.X[:, 0] > 0, "up", "down"))
    assert (classes.classes_, classes.predict([3, 0, 0, 0]).argmax()) == (["down", "up"], 1)
    assert forest.predict(D.frame.iloc[:0]).shape == classes.predict(D.X[:0]).shape == (0, 2)
