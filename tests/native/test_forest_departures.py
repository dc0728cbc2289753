"""Each test shows R's answer beside ours, and that match_r=True gives R's."""

from pathlib import Path

import numpy as np
import pytest

from tests.data import assert_close, experiment, rmse
from twinforest import CausalForest, Departure, RegressionForest, bridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SETTINGS = {"num_trees": 200, "seed": 1}


def ours_and_rs(*columns, settings=SETTINGS, **arguments):
    native, in_r = (
        (CausalForest, bridge.CausalForest) if len(columns) == 3 else (RegressionForest, bridge.RegressionForest)
    )
    ours, matched, rs = (
        estimator.fit(*columns, **arguments)
        for estimator in (native(**settings), native(**settings, match_r=True), in_r(**settings))
    )
    np.testing.assert_array_equal(matched.predict(), rs.predict())
    assert matched.departures_ == rs.departures_ == ()
    return ours, matched, rs


def averages(fits, **options):
    ours, matched, rs = (fit.average_treatment_effect(**options) for fit in fits)
    assert_close(matched.to_frame(), rs.to_frame())
    return ours, rs


def test_a_tiny_outcome_keeps_its_variances(data):
    ours, matched, rs = ours_and_rs(data.X, data.y * 1e-6, data.w)
    assert ours.departures_ == ("units",)
    assert (rs.estimate()["std_error"] == 0).all()
    assert (matched.estimate()["std_error"] == 0).all()
    assert 0.15e-6 < ours.estimate()["std_error"].median() < 0.4e-6


def test_a_tiny_effect_per_unit_of_a_large_treatment_keeps_its_variances(data):
    dollars = 1e6 * (data.w + data.rng.normal(size=400))
    ours, _, rs = ours_and_rs(data.X, data.y, dollars)
    assert (rs.estimate()["std_error"] == 0).all()
    assert (ours.estimate()["std_error"] > 1e-8).all()


def test_a_tiny_continuous_treatment_still_splits(data):
    dose = data.rng.normal(size=400) / 2
    y = data.effects * dose + data.rng.normal(size=400)
    ours, _, rs = ours_and_rs(data.X, y, dose * 1e-6)
    assert ours.departures_ == ("units",)
    assert rs.predict().std() * 1e-6 < 0.45 < 0.6 < ours.predict().std() * 1e-6


def test_tiny_weights_still_split(data):
    ours, _, rs = ours_and_rs(data.X, data.y, data.w, sample_weight=np.full(400, 1e-12))
    assert ours.departures_ == ("units",)
    assert rs.predict().std() < 0.1 < 0.6 < ours.predict().std()


@pytest.mark.parametrize("stabilize", [True, False])
@pytest.mark.parametrize(("y_unit", "w_unit", "weight_unit"), [(2**-20, 1, 1), (1, 2**-20, 1), (2**-30, 4, 2**-40)])
def test_results_scale_exactly_with_the_units(data, stabilize, y_unit, w_unit, weight_unit):
    dose, weights = data.w + data.rng.normal(size=400), data.rng.uniform(1, 2, 400)
    supplied = {"y_hat": 0, "w_hat": 0}
    penalty_unit = weight_unit * (y_unit * w_unit) ** 2 * (weight_unit * w_unit**2 if stabilize else 1)
    settings = {**SETTINGS, "stabilize_splits": stabilize}
    plain = CausalForest(**settings, imbalance_penalty=30).fit(data.X, data.y, dose, sample_weight=weights, **supplied)
    scaled = CausalForest(**settings, imbalance_penalty=30 * penalty_unit)
    scaled.fit(data.X, data.y * y_unit, dose * w_unit, sample_weight=weights * weight_unit, **supplied)
    assert (plain.departures_, scaled.departures_) == ((), ("units",))
    assert scaled.estimate().equals(plain.estimate() * y_unit / w_unit)
    assert scaled.oob_errors().equals(plain.oob_errors() * y_unit**2)


def test_a_regression_scales_exactly_with_the_units(data):
    plain = RegressionForest(**SETTINGS, imbalance_penalty=3).fit(data.X, data.y)
    scaled = RegressionForest(**SETTINGS, imbalance_penalty=3 * 2.0**-60).fit(data.X, data.y * 2.0**-30)
    assert scaled.estimate().equals(plain.estimate() * 2.0**-30)


def test_a_huge_offset_costs_no_accuracy(data):
    truth = data.effects / 2 + data.X[:, 1]
    without = rmse(RegressionForest(**SETTINGS).fit(data.X, data.y).predict(), truth)
    ours, _, rs = ours_and_rs(data.X, data.y + 1e9)
    assert ours.departures_ == ("offset",)
    assert rmse(ours.predict() - 1e9, truth) < 1.05 * without
    assert rmse(rs.predict() - 1e9, truth) > 1.5 * without


def test_a_huge_offset_does_not_harm_a_causal_forest(data):
    plain, shifted = (CausalForest(**SETTINGS).fit(data.X, data.y + offset, data.w) for offset in (0, 1e9))
    assert shifted.departures_ == ("offset",)
    assert rmse(shifted.y_hat_ - 1e9, plain.y_hat_) < 0.05
    assert rmse(shifted.predict(), data.effects) < 1.1 * rmse(plain.predict(), data.effects)


@pytest.mark.parametrize(("values", "w_hat", "share_in_r"), [((1, 2), 0.5, 0.3), ((-1, 1), None, 0.6)])
def test_two_treatment_values_are_two_arms(data, values, w_hat, share_in_r):
    fits = ours_and_rs(data.X, data.y, np.take(values, data.w.astype(int)), w_hat=w_hat)
    ours, rs = averages(fits)
    coded = CausalForest(**SETTINGS).fit(data.X, data.y, data.w, w_hat=w_hat).average_treatment_effect()
    assert (ours.estimate, ours.treated, ours.departures) == (coded.estimate, values[1], ("treatment_coding",))
    assert ours.estimate == pytest.approx(1, abs=0.25)
    assert rs.estimate < share_in_r * ours.estimate


@pytest.mark.parametrize("clusters", [None, np.arange(400) // 5])
def test_zero_weights_do_not_shrink_the_overlap_effects_standard_error(data, clusters):
    kept = np.arange(400) < 200
    fits = ours_and_rs(data.X, data.y, data.w, sample_weight=kept, clusters=clusters)
    ours, rs = averages(fits, target_sample="overlap")
    on_subset = fits[2].average_treatment_effect("overlap", subset=kept)
    assert ours.departures == ("zero_weights",)
    assert_close(ours.to_frame(), on_subset.to_frame())
    assert rs.std_error == pytest.approx(ours.std_error / 2, rel=0.05)


def clustered_effects(seed):
    """Forty clusters whose effects, with mean 1, show in a covariate."""
    rng = np.random.default_rng(seed)
    clusters = np.arange(800) // 20
    X = np.column_stack([rng.normal(size=40)[clusters], rng.normal(size=800)])
    w = rng.integers(2, size=800)
    return (X, (1 + X[:, 0]) * w + rng.normal(size=800) / 2, w), clusters


@pytest.mark.parametrize("target_sample", ["treated", "control"])
def test_the_effect_on_one_arm_covers_with_clusters(target_sample):
    columns, clusters = clustered_effects(0)
    ours, rs = averages(ours_and_rs(*columns, clusters=clusters), target_sample=target_sample)
    assert ours.departures == ("clustered_target",)
    assert ours.estimate == pytest.approx(rs.estimate, abs=1e-12)

    covered = {False: [], True: []}
    for seed in range(200):
        columns, clusters = clustered_effects(seed)
        for match_r, hits in covered.items():
            forest = CausalForest(num_trees=60, seed=seed * 10_000, match_r=match_r)
            effect = forest.fit(*columns, clusters=clusters, w_hat=0.5).average_treatment_effect(target_sample)
            hits.append(effect.lower < 1 < effect.upper)
    assert np.mean(covered[True]) < 0.8
    assert 0.9 <= np.mean(covered[False]) <= 0.985


@pytest.mark.parametrize("target_sample", ["treated", "control"])
def test_tmle_on_one_arm_survives_a_wrong_outcome_model(target_sample):
    data = experiment(n=1000)
    wrong_y_hat = data.effects / 2 + data.X[:, 1] + 1
    fits = ours_and_rs(data.X, data.y, data.w, y_hat=wrong_y_hat, w_hat=0.5)
    ours, rs = averages(fits, target_sample=target_sample, method="TMLE")
    assert ours.departures == ("tmle_target",)
    assert abs(ours.estimate - 1) < 0.2 < 0.7 < abs(rs.estimate - 1)


@pytest.mark.parametrize(
    ("options", "ignored"),
    [
        ({"target_sample": "treated"}, {"debiasing_weights": np.ones(400)}),
        ({"target_sample": "overlap"}, {"debiasing_weights": np.ones(400)}),
        ({"method": "TMLE"}, {"debiasing_weights": np.ones(400)}),
        ({"target_sample": "overlap"}, {"method": "TMLE"}),
    ],
)
def test_an_argument_that_r_ignores_is_refused(data, options, ignored):
    ours, matched, rs = ours_and_rs(data.X, data.y, data.w)
    for fit in (matched, rs):
        assert (
            fit.average_treatment_effect(**options, **ignored).estimate
            == fit.average_treatment_effect(**options).estimate
        )
    with pytest.raises(ValueError, match=f"{next(iter(ignored))}.* effect"):
        ours.average_treatment_effect(**options, **ignored)


def test_every_departure_has_a_row_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "departures.md").read_text()
    assert [departure for departure in Departure if f"| `{departure}` |" not in page] == []
