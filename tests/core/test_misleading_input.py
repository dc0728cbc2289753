"""Input from which R gives a confident wrong answer is refused or corrected, and its honest relatives still fit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import twinforest
from tests.data import changed, experiment, rmse
from twinforest import Bart, CausalBart, CausalForest, CausalKNN, MixingWarning, OverlapWarning, bridge
from twinforest.estimators.names import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=1000)
FOREST, SAMPLER = {"num_trees": 200, "seed": 1}, {"n_burn": 100, "n_samples": 100, "n_chains": 1, "seed": 1}
RNG = np.random.default_rng(1)
BINARY = 1.0 * (D.y > 0.5)


def fit_any(name, X, y, w, **more):
    if name == "InstrumentalForest":
        more["z"] = D.w
    if name == "CausalSurvivalForest":
        return twinforest.CausalSurvivalForest(horizon=20).fit(X, y + 10, w, np.ones(len(y)), **more)
    return getattr(twinforest, name)().fit(X, y, w, **more)


CAUSAL = [*METHODS.values(), "InstrumentalForest", "CausalSurvivalForest", "MultiArmCausalForest", "LMForest"]


@pytest.mark.parametrize("name", [name for name in CAUSAL if "Arm" not in name])
def test_one_stray_code_does_not_make_a_dose(name):
    with pytest.raises(ValueError, match=r"^w .*99"):
        fit_any(name, D.X, D.y, changed(D.w, 5, 99))


def test_r_takes_a_stray_code_as_a_dose():
    w = changed(D.w, 5, 99)
    matched, rs = (
        kind.fit(D.X, D.y, w) for kind in (CausalForest(**FOREST, match_r=True), bridge.CausalForest(**FOREST))
    )
    np.testing.assert_array_equal(matched.predict(), rs.predict())
    assert rs.average_treatment_effect("overlap").estimate < 0.2


@pytest.mark.parametrize(("code", "count"), [(99, 1), (9, 20), (-9, 3), (999, 200), (-1, 2), (2, 1)])
def test_stray_codes_are_named_in_a_treatment_an_instrument_and_an_outcome(code, count):
    message = f"is 0 or 1 in {1000 - count:,} rows, but {code} in {count} row"
    with pytest.raises(ValueError, match=f"^w {message}"):
        CausalForest().fit(D.X, D.y, changed(D.w, range(count), code))
    with pytest.raises(ValueError, match=f"^z {message}"):
        twinforest.InstrumentalForest().fit(D.X, D.y, D.w, changed(D.w, range(count), code))
    if abs(code) > 2:
        for estimator, data in (
            (CausalForest(), [D.w]),
            (CausalKNN(), [D.w]),
            (Bart(), []),
            (twinforest.RegressionForest(), []),
        ):
            with pytest.raises(ValueError, match=f"^y {message}"):
                estimator.fit(D.X, changed(BINARY, range(count), code), *data)


@pytest.mark.parametrize(
    "dose",
    [
        RNG.poisson(0.25, 1000),
        RNG.choice([0, 1, 2], 1000, p=[0.5, 0.46, 0.04]),
        RNG.choice([0, 1, 10], 1000),
        RNG.choice([0, 5, 10, 50], 1000, p=[0.88, 0.04, 0.04, 0.04]),
        RNG.exponential(size=1000) * (RNG.random(1000) < 0.1),
    ],
)
def test_a_real_dose_still_fits(dose):
    y = dose + D.X[:, 0] + np.random.default_rng(2).normal(size=1000)
    assert CausalForest(**FOREST).fit(D.X, y, dose).average_treatment_effect("overlap").estimate == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize("name", CAUSAL)
def test_no_causal_estimator_takes_the_outcome_or_the_treatment_as_a_covariate(name):
    with pytest.raises(ValueError, match=r"^y is the covariate 'leak'"):
        fit_any(name, D.frame.assign(leak=3 - D.y / 1000), D.y, D.w)
    with pytest.raises(ValueError, match=r"^w is the covariate 'leak'"):
        fit_any(name, D.frame.assign(leak=np.where(D.w, "drug", "none")), D.y, D.w)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"leak": (D.y * 2.54).round(1)}, "y is the covariate 'leak'"),
        ({"leak": np.exp(D.y)}, "y is the covariate 'leak'"),
        ({"leak": changed(D.y, range(0, 1000, 3), np.nan)}, "y is the covariate 'leak'"),
        ({"after": D.y + D.X[:, 2]}, "y is an exact combination of the covariates 'x3' and 'after'"),
        ({"after": changed(D.y + 50 * D.X[:, 2], range(100), np.nan).astype(np.float32)}, "'x3' and 'after'"),
        ({"copy": D.X[:, 2], "after": D.y + D.X[:, 2]}, "y is an exact combination"),
        ({"total": D.y + D.X[:, 0] - 2 * D.X[:, 2]}, "covariates 'x1' and 'x3' and 'total'"),
        ({"year": np.arange(1000) % 7, "end": np.arange(1000) % 7 + D.w}, "w is an exact combination"),
    ],
)
def test_a_leak_is_found_however_it_is_disguised(columns, message):
    with pytest.raises(ValueError, match=message):
        CausalForest().fit(D.frame.assign(**columns), D.y, D.w)


def test_an_outcome_that_was_cut_from_a_covariate_or_is_its_own_y_hat_is_refused():
    with pytest.raises(ValueError, match="y is the covariate 'score', or that recoded"):
        CausalForest().fit(D.frame.assign(score=D.y), BINARY, D.w)
    with pytest.raises(ValueError, match="y_hat is y itself"):
        CausalForest().fit(D.X, D.y, D.w, y_hat=D.y)


def test_r_loses_the_effect_to_a_leak_but_a_close_predictor_is_no_leak():
    assert bridge.CausalForest(**FOREST).fit(np.c_[D.X, D.y], D.y, D.w).average_treatment_effect().estimate < 0.2
    before = 30 * D.X[:, 3]
    X = np.c_[D.X, before, D.X[:, 0] > 0, np.zeros(1000)]
    assert CausalForest(**FOREST).fit(X, D.y + before, D.w).average_treatment_effect().estimate == pytest.approx(
        1, abs=0.6
    )


RARE = 1.0 * (RNG.random(1000) < 0.1)


@pytest.mark.parametrize("name", ["CausalForest", "CausalBart", "PartiallyLinear", "CausalSurvivalForest", "LMForest"])
def test_a_propensity_that_the_data_contradict_is_refused(name):
    with pytest.raises(ValueError, match=r"w_hat averages 0\.5, but the share of .* is 0\.087"):
        fit_any(name, D.X, D.y, RARE, w_hat=0.5)


def test_r_halves_the_effect_with_such_a_propensity_and_sound_ones_pass():
    y, chance = RARE + D.X[:, 1] / 2, expit(D.X[:, 0])
    assert bridge.CausalForest(**FOREST).fit(D.X, y, RARE, w_hat=0.5).average_treatment_effect().estimate < 0.6
    assert CausalForest(**FOREST).fit(D.X, y, RARE, w_hat=0.1).average_treatment_effect().estimate == pytest.approx(
        1, abs=0.1
    )
    clusters = np.arange(1000) // 100
    CausalForest(**FOREST).fit(D.X, D.y, 1.0 * (clusters < 3), w_hat=0.5, clusters=clusters)
    with pytest.raises(ValueError, match="as if it belonged to another arm"):
        CausalForest().fit(D.X, D.y, np.random.default_rng(3).random(1000) < chance, w_hat=1 - chance)
    with pytest.raises(ValueError, match=r"z_hat averages 0\.5"):
        twinforest.InstrumentalForest().fit(D.X, D.y, D.w, RARE, z_hat=0.5)
    with pytest.raises(ValueError, match="but the mean of w is"):
        CausalForest(**FOREST).fit(D.X, D.y, 3 + D.w + D.X[:, 3], w_hat=0).average_treatment_effect()


def test_a_rule_is_not_judged_on_the_rows_that_made_it():
    y = D.w + D.y - D.effects * D.w
    forest = CausalForest(**FOREST).fit(D.X, y, D.w)
    in_sample, out_of_bag = forest.predict(D.X), forest.predict()
    rs = bridge.CausalForest(**FOREST).fit(D.X, y, D.w).rank_average_treatment_effect(in_sample)
    assert rs.lower > 0
    for own in (in_sample, out_of_bag):
        for rule in (own, np.exp(own), pd.qcut(own, 4), own > np.median(own), np.c_[D.X[:, 0], own.round(2)]):
            with pytest.raises(ValueError, match="as this fit's own predictions do"):
                forest.rank_average_treatment_effect(rule, subset=np.arange(100, 1000))
    other = experiment(seed=9)
    sound = forest.rank_average_treatment_effect(CausalForest(**FOREST).fit(other.X, other.y, other.w).predict(D.X))
    assert sound.lower < 0 < sound.upper


def test_a_rule_that_the_predictions_rightly_follow_is_judged():
    X = 1.0 * (D.X[:, :2] > 0)
    forest = CausalForest(**FOREST).fit(X, D.w * 4 * X.sum(axis=1) + D.X[:, 3], D.w)
    for rule in (X[:, 0], X.sum(axis=1)):
        assert forest.rank_average_treatment_effect(rule).lower > 0


def test_text_priorities_need_an_order():
    forest = CausalForest(**FOREST).fit(D.X, D.y, D.w)
    ordered = pd.qcut(D.X[:, 0], 3, ["low", "medium", "high"])
    for rule in (np.asarray(ordered), pd.Categorical(np.asarray(ordered))):
        with pytest.raises(ValueError, match=r"'medium'.*which have no order"):
            forest.rank_average_treatment_effect(rule)
    assert (
        forest.rank_average_treatment_effect(ordered).estimate
        == forest.rank_average_treatment_effect(ordered.codes).estimate
    )


def test_an_irrelevant_column_in_large_units_does_not_choose_the_neighbours():
    X, w = D.X[:, :2] * [1, 10_000], np.random.default_rng(4).random(1000) < expit(D.X[:, 0])
    y = 2 * D.X[:, 0] + np.random.default_rng(5).normal(size=1000)
    ours, matched, rs = (kind.fit(X, y, w) for kind in (CausalKNN(), CausalKNN(match_r=True), bridge.CausalKNN()))
    np.testing.assert_allclose(matched.predict(), rs.predict())
    assert (ours.departures_, CausalKNN().fit(D.X, y, w).departures_) == (("unequal_scales",), ())
    assert abs(ours.predict(X).mean()) < 0.3 < 1.4 < rs.predict().mean()


@pytest.mark.parametrize("name", ["MultiRegressionForest", "MultiArmCausalForest", "LMForest"])
def test_a_large_second_outcome_does_not_choose_every_split(name):
    is_causal = name != "MultiRegressionForest"
    truth, noise = 2 * D.X[:, 0], np.random.default_rng(5).normal(size=(1000, 2))
    y = np.c_[truth * (D.w if is_causal else 1), D.X[:, 1] * (D.w if is_causal else 1)] + noise

    def fitted(side, unit):
        return getattr(side, name)(**FOREST).fit(D.X, y * [1, unit], *[D.w] * is_causal)

    plain, ours, rs = fitted(twinforest, 1), fitted(twinforest, 1000), fitted(bridge, 1000)
    assert (plain.departures_, ours.departures_) == ((), ("unequal_scales",))
    errors = [rmse(fit.predict()[:, 0], truth) for fit in (plain, ours, rs)]
    assert errors[1] < 1.3 * errors[0] < errors[2] / 1.5
    assert rmse(ours.predict()[:, 1] / 1000, D.X[:, 1]) < 0.6


def test_a_regressor_in_small_units_does_not_choose_every_split():
    w = np.random.default_rng(6).normal(size=(1000, 2))
    y = D.X[:, 0] * w[:, 0] + w[:, 1] + D.X[:, 3]
    ours, rs = (side.LMForest(**FOREST).fit(D.X[:, :3], y, w * [1, 0.01]) for side in (twinforest, bridge))
    assert rmse(ours.predict()[:, 0], D.X[:, 0]) < rmse(rs.predict()[:, 0], D.X[:, 0]) / 1.5


def test_the_scale_of_probit_weights_does_not_matter():
    plain, ours, rs = (
        kind(**SAMPLER).fit(np.c_[D.X, D.w], BINARY, sample_weight=weights)
        for kind, weights in ((Bart, None), (Bart, np.full(1000, 50)), (bridge.Bart, np.full(1000, 50)))
    )
    assert set(ours.departures_) - set(plain.departures_) == {"probit_weights"}
    np.testing.assert_allclose(ours.predict(), plain.predict(), atol=1e-8)
    assert rs.predict().std() < plain.predict().std() / 2


def test_probit_weights_are_sampling_weights():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(4000, 1))
    y = rng.random(4000) < 0.2
    by_covariate = Bart(**SAMPLER).fit(X, y, sample_weight=np.where(X[:, 0] > 0, 9, 1)).predict()
    assert [by_covariate[X[:, 0] > 0].mean(), by_covariate[X[:, 0] < 0].mean()] == pytest.approx([0.2, 0.2], abs=0.025)
    assert Bart(**SAMPLER).fit(X, y, sample_weight=np.where(y, 4, 1)).predict().mean() == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("method", ["AIPW", "posterior"])
@pytest.mark.parametrize("binary", [False, True])
def test_causal_barts_average_follows_its_sampling_weights_at_any_scale(method, binary):
    high, noise = D.X[:, 0] > 0, np.random.default_rng(8).random(1000)
    y, truth = (noise < 0.2 + 0.6 * D.w * high, 0.6) if binary else (2 * D.w * high + noise, 2)
    small, large = (
        CausalBart(**SAMPLER)
        .fit(D.X, y, D.w, sample_weight=unit * np.where(high, 7, 1))
        .average_treatment_effect(method=method)
        for unit in (0.001, 50)
    )
    assert small.estimate == pytest.approx(truth * 7 / 8, abs=0.12)
    assert (small.estimate, small.std_error) == pytest.approx((large.estimate, large.std_error))


@pytest.mark.parametrize("propensity", [True, False])
def test_causal_bart_judges_overlap(propensity):
    with pytest.warns(OverlapWarning, match="Poor overlap"):
        CausalBart(**SAMPLER, propensity=propensity).fit(D.X, D.y, D.X[:, 1] > 0)


def test_causal_bart_judges_mixing_on_the_effect_where_sigma_has_mixed():
    rng = np.random.default_rng(0)
    w = rng.random(4000) < 0.5
    x = 2.0 * w + (rng.random(4000) < 0.5)
    with pytest.warns(MixingWarning, match=r"mixed: R-hat of the average effect is [\d.]+, above"):
        CausalBart(n_trees=20, n_burn=200, n_samples=100, propensity=False, seed=2).fit(
            x, 20 * w + rng.normal(size=4000), w
        )
