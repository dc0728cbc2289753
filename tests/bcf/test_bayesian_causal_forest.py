"""What a user of the Bayesian causal forest sees, mostly by simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

from tests import average_designs, effect_designs
from tests.data import experiment, rmse
from twinforest import BayesianCausalForest, CausalBart, MixingWarning, OverlapWarning, RRandom, validation
from twinforest.core.bcf.scaling import UnitScale

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=1500)
SHORT = {"n_burn": 20, "n_samples": 20, "n_chains": 2, "seed": 1}


def fitted(*data, **arguments):
    return BayesianCausalForest(seed=1).fit(*data, **arguments)


def coverage(table, truth):
    return np.mean((table["lower"] < truth) & (truth < table["upper"]))


@pytest.mark.parametrize(
    "design",
    [
        validation.design("smooth", n=2000),
        validation.design("nie-wager-d", n=1000, test_points=500),
        *(
            validation.Design(name, getattr(effect_designs, name))
            for name in ("linear", "rare_treatment", "many_levels", "unequal_noise", "binary")
        ),
    ],
    ids=lambda design: design.name,
)
def test_it_has_less_error_than_bart_and_its_intervals_cover(design):
    found = []
    for seed in range(3):
        data = design.generate(seed)
        ours = fitted(data.X, data.y, data.w).estimate(data.X_test)
        bart = CausalBart(n_chains=2, seed=1).fit(data.X, data.y, data.w).predict(data.X_test)
        found.append(
            [rmse(ours["estimate"], data.effects) ** 2, rmse(bart, data.effects) ** 2, coverage(ours, data.effects)]
        )
    error, error_of_bart, covered = np.mean(found, axis=0)
    assert error < 0.7 * error_of_bart
    assert covered > 0.88


def test_covariates_that_matter_only_together_are_found():
    sets = [effect_designs.checkerboard(np.random.default_rng(seed)) for seed in range(7, 13)]
    assert (
        np.mean([coverage(fitted(each.X, each.y, each.w).estimate(each.X_test), each.effects) for each in sets]) > 0.85
    )


def test_a_constant_effect_is_not_shrunk_toward_zero():
    plain, moved = (fitted(D.X, D.y + D.w * (size - D.effects), D.w).predict().mean() for size in (0, 0.15))
    assert moved - plain == pytest.approx(0.15, abs=0.015)


def test_the_threads_change_nothing_and_the_seed_does():
    fits = [BayesianCausalForest(**SHORT, n_threads=threads).fit(D.X, D.y, D.w) for threads in (1, 3)]
    np.testing.assert_array_equal(*(fit.draws() for fit in fits))
    assert fits[0].average_treatment_effect() == fits[1].average_treatment_effect()
    assert (pickle.loads(pickle.dumps(fits[0])).predict() == fits[0].predict()).all()
    streamed = BayesianCausalForest(**SHORT | {"seed": RRandom(1)})
    assert streamed.fit(D.X, D.y, D.w).predict()[0] != streamed.fit(D.X, D.y, D.w).predict()[0]
    assert not np.array_equal(*fits[0].draws())


def test_predictions_and_intervals_summarise_the_draws():
    fit = BayesianCausalForest(**SHORT).fit(D.frame, D.y, D.w)
    new = D.frame.iloc[[700, 3, 1499], ::-1]
    draws, table = fit.draws(new).reshape(20, 3), fit.estimate(new, level=0.8)
    expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.1, 0.9], axis=0)]
    np.testing.assert_allclose(table.T, expected, rtol=1e-12)
    np.testing.assert_array_equal(fit.predict(new), fit.predict()[table.index])
    rows = D.X[:, 0] > 0
    average = fit.average_treatment_effect("treated", subset=rows, method="posterior")
    assert average.estimate == pytest.approx(fit.predict()[rows & (D.w == 1)].mean())


def test_each_target_gets_its_own_average():
    rng = np.random.default_rng(1)
    w = rng.random(1500) < expit(D.X[:, 0])
    fit = fitted(D.X, 2 * D.X[:, 0] + w * D.effects + rng.normal(size=1500), w)
    assert rmse(fit.w_hat_, expit(D.X[:, 0])) < 0.04
    for target, subset, rows in [
        ("all", None, ...),
        ("treated", None, w),
        ("control", None, ~w),
        ("all", *[D.X[:, 0] > 1] * 2),
    ]:
        average = fit.average_treatment_effect(target, subset=subset)
        assert abs(average.estimate - D.effects[rows].mean()) < min(0.3, 3 * average.std_error)


@pytest.mark.parametrize("design", [average_designs.varying_effect, average_designs.unequal_noise])
def test_the_averages_standard_error_is_that_of_the_population(design):
    data, estimator = design(np.random.default_rng(1), n=2000), BayesianCausalForest(**SHORT)
    variance = {"varying_effect": 9 + 4, "unequal_noise": 9 / 0.15 + 1 / 0.85}[design.__name__]
    found = estimator.fit(data.X, data.y, data.w).average_treatment_effect()
    assert found.std_error == pytest.approx(np.sqrt(variance / 2000), rel=0.12)


def test_gaps_can_carry_an_effect():
    gaps, X = np.arange(1500) % 4 == 0, D.X.copy()
    X[gaps, 2] = np.nan
    fit = fitted(X, D.y + 2 * D.w * gaps, D.w)
    assert rmse(fit.predict(X), D.effects + 2 * gaps) < 0.2
    assert fit.variable_importance()[["x0", "x2"]].min() > 0.3


def test_a_gap_is_one_more_level_of_a_category():
    codes, sizes = np.arange(1500) % 9, np.array([0, 1, 2, 0, 1, 2, 0, 1, -2])
    X = D.frame.assign(site=pd.Series([*"abcdefgh", None])[codes].to_numpy())
    fit = fitted(X, D.y + D.w * sizes[codes], D.w)
    assert rmse(fit.predict(X[::-1])[::-1], D.effects + sizes[codes]) < 0.25
    assert fit.variable_importance().filter(like="site").sum() > 0.4
    assert fit.average_treatment_effect().estimate == pytest.approx(1 + sizes.mean(), abs=0.2)


def test_weights_that_follow_the_covariates_change_only_the_averages():
    weights = np.where(D.X[:, 0] > 0, 700, 100)
    weighted, plain = fitted(D.X, D.y, D.w, sample_weight=weights), fitted(D.X, D.y, D.w)
    assert not weighted.weighs_rows_
    np.testing.assert_array_equal(weighted.predict(), plain.predict())
    for method in ("AIPW", "posterior"):
        found = weighted.average_treatment_effect(method=method).estimate
        assert found == pytest.approx(np.average(D.effects, weights=weights), abs=0.15)


@pytest.mark.parametrize("is_binary", [False, True])
def test_sampling_by_the_outcome_does_not_bias_the_effects(is_binary):
    rng = np.random.default_rng(2)
    X, w = rng.normal(size=(12_000, 3)), rng.random(12_000) < 0.5
    y = -1.5 + 0.7 * w + (1 if is_binary else 1 + w) * rng.normal(size=12_000)
    chances, truth = np.where(y > 0, 1, 0.15), ndtr(-0.8) - ndtr(-1.5) if is_binary else 0.7
    kept = rng.random(12_000) < chances
    data = X[kept], (y > 0 if is_binary else y)[kept], w[kept]
    fit = fitted(*data, sample_weight=1 / chances[kept])
    assert fit.weighs_rows_
    assert [fit.predict().mean(), fit.average_treatment_effect().estimate] == pytest.approx([truth] * 2, rel=0.25)
    assert coverage(fit.estimate(), truth) > 0.9
    assert fitted(*data).predict().mean() > 1.8 * truth


def test_rows_without_weight_are_left_out():
    kept = np.arange(1500) % 3 > 0
    weighted = BayesianCausalForest(**SHORT).fit(D.X, np.where(kept, D.y, 1e6), D.w, sample_weight=kept)
    without = BayesianCausalForest(**SHORT).fit(D.X[kept], D.y[kept], D.w[kept])
    np.testing.assert_array_equal(weighted.predict(), without.predict(D.X))


def test_clusters_have_effects_of_their_own():
    (intercepts, effects), clusters = np.random.default_rng(3).normal(size=(2, 30)) * [[2], [1]], np.arange(1500) % 30
    fit = fitted(D.X, D.y + intercepts[clusters] + D.w * effects[clusters], D.w, clusters=clusters)
    assert rmse(fit.predict(), D.effects + effects[clusters]) < 0.4
    np.testing.assert_array_equal(fit.predict(D.X, clusters=clusters), fit.predict())
    np.testing.assert_array_equal(fit.predict(D.X, clusters=99), fit.predict(D.X))
    assert rmse(fit.predict(D.X), D.effects + effects.mean()) < 0.2
    spreads = [fit.traces()[f"cluster_{name}_sd"].mean() for name in ("intercept", "effect")]
    assert spreads == pytest.approx([np.std(intercepts + effects / 2), effects.std()], rel=0.15)
    assert fit.average_treatment_effect().std_error == pytest.approx(effects.std() / np.sqrt(30), rel=0.25)


def test_what_confounds_whole_clusters_does_not_bias_the_effect():
    rng, clusters = np.random.default_rng(4), np.arange(3000) // 10
    X, hidden = rng.normal(size=(3000, 2)), rng.normal(size=300)[clusters]
    w = rng.random(3000) < 0.2 + 0.6 * (hidden > 0)
    fit = fitted(X, 1.0 * (hidden > 0) + w + rng.normal(size=3000), w, clusters=clusters)
    assert fit.predict().mean() == pytest.approx(1, abs=0.1)


def test_a_treatment_of_whole_clusters_is_as_uncertain_as_their_number_makes_it():
    rng, clusters = np.random.default_rng(8), np.arange(1500) % 40
    w = clusters % 2
    fit = fitted(D.X, w + rng.normal(size=40)[clusters] + rng.normal(size=1500), w, clusters=clusters)
    assert fit.draws(D.X).mean(axis=2).std() == pytest.approx(2 / np.sqrt(40), rel=0.35)


def test_a_binary_outcome_averages_over_unknown_clusters():
    rng, clusters = np.random.default_rng(5), np.arange(4000) % 100
    X, w, intercepts = rng.normal(size=(4000, 2)), rng.random(4000) < 0.5, 1.5 * rng.normal(size=100)
    y = np.where(intercepts[clusters] + w - 0.5 + rng.normal(size=4000) > 0, "well", "ill")
    fit, truth = fitted(X, y, w, clusters=clusters, event="well"), ndtr(intercepts + 0.5) - ndtr(intercepts - 0.5)
    assert fit.predict(X).mean() == pytest.approx(truth.mean(), abs=0.03)
    assert np.corrcoef(fit.predict(), truth[clusters])[0, 1] > 0.85


def test_an_offset_is_part_of_the_outcome():
    offset = 3 * D.X[:, 3] * D.w
    assert rmse(fitted(D.X, D.y + offset, D.w, offset=offset).predict(), D.effects) < 0.2
    offset, noise = 2 * np.random.default_rng(6).normal(size=1500), np.random.default_rng(7).normal(size=1500)
    fit = fitted(D.X, offset + D.w + noise > 0, D.w, offset=offset)
    assert rmse(fit.predict(), ndtr(offset + 1) - ndtr(offset)) < 0.04


def test_only_a_binary_outcome_needs_the_new_rows_known_propensities():
    w_hat = expit(D.X[:, 2] / 4)
    continuous, binary = (BayesianCausalForest(**SHORT).fit(D.X, y, D.w, w_hat=w_hat) for y in (D.y, D.y > 0))
    np.testing.assert_array_equal(continuous.predict(D.X), continuous.predict())
    np.testing.assert_array_equal(binary.predict(D.X, w_hat=w_hat), binary.predict())
    with pytest.raises(ValueError, match="new rows need their propensities"):
        binary.predict(D.X)


def test_large_values_of_a_skewed_outcome_are_not_taken_for_noise():
    shares = []
    for seed in range(6):
        data = effect_designs.spending(np.random.default_rng(seed))
        fit = fitted(data.X, data.y, data.w, w_hat=0.5)
        shares.append(fit.predict().mean() / (data.y[data.w == 1].mean() - data.y[data.w == 0].mean()))
    assert np.mean(shares) > 0.75


def test_an_outlier_does_not_capture_the_trees():
    data = effect_designs.heavy_tails(np.random.default_rng([2027, 2]))
    assert np.abs(data.y).max() > 150
    for seed in range(2, 5):
        fit = BayesianCausalForest(seed=seed).fit(data.X, data.y, data.w)
        assert rmse(fit.predict(data.X_test), data.effects) < 0.5


def test_units_do_not_matter():
    plain, scaled = (BayesianCausalForest(**SHORT).fit(D.X * each, D.y * each, D.w) for each in (1, 2.0**300))
    np.testing.assert_array_equal(plain.draws() * 2.0**300, scaled.draws())


def test_a_straight_covariate_stays_straight_and_a_crowded_one_is_spread_out():
    X = np.c_[D.X[:, 0], np.exp(4 * D.X[:, 0]), np.ones(1500), D.w]
    straight, spread, constant, flag = UnitScale.of(X).apply(X, range(4))
    np.testing.assert_allclose(straight, (X[:, 0] - X[:, 0].min()) / np.ptp(X[:, 0]), atol=1e-6)
    assert np.ptp(np.quantile(spread, [0.25, 0.75])) == pytest.approx(0.175, abs=0.005)
    assert not constant.any()
    assert (flag == D.w).all()


@pytest.mark.filterwarnings("error")
def test_only_chains_that_have_not_mixed_and_poor_overlap_warn():
    fit = fitted(D.frame, D.y, D.w)
    assert list(fit.diagnostics().index) == ["sigma", "average_effect", "effect_sd"]
    assert fit.effect_diagnostics(D.frame[5:25])["rhat"].loc[5:24].median() < 1.1
    with pytest.warns(MixingWarning, match="median row's effect"):
        hasty = BayesianCausalForest(n_burn=0, n_samples=16, seed=1).fit(
            D.X, D.y + 3 * D.w * np.sin(3 * D.X[:, 2]), D.w
        )
    assert hasty.effect_diagnostics(D.X[:20])["rhat"].median() > 1.1
    with pytest.warns(OverlapWarning):
        fitted(D.X, D.y, D.w, w_hat=np.where(np.arange(1500) < 20, 0.01, 0.5))


@pytest.mark.parametrize(
    "setting", [{"n_effect_trees": 0}, {"likelihood_power": 1.5}, {"n_samples": 1}, {"heteroskedastic": "no"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        BayesianCausalForest(**setting).fit(D.X, D.y, D.w)


def test_covariates_that_say_nothing_give_one_effect():
    for value in (1.0, np.nan):
        fit = BayesianCausalForest(**SHORT).fit(np.full((1500, 1), value), D.y, D.w)
        assert np.ptp(fit.predict()) == 0
        assert fit.average_treatment_effect().estimate == pytest.approx(1, abs=0.2)


def test_it_has_the_properties_of_an_estimator():
    report = validation.check_estimator(BayesianCausalForest(n_chains=2, n_burn=100, n_samples=100), max_examples=3)
    assert set(report.drop("honesty")) == {"passed"}
