"""Departures, each with R's answer beside ours, and the input that BART accepts and refuses."""

import numpy as np
import pandas as pd
import pytest

from tests.data import changed, experiment, rmse
from twinforest import Bart, CausalBart, Chi, OverlapWarning, bridge

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning", "ignore::twinforest.bridge.RWarning")
SHORT = {"n_trees": 50, "n_burn": 100, "n_samples": 200, "n_chains": 1, "seed": 1}
D = experiment()


def ours_and_rs(*columns, settings=SHORT, **arguments):
    native, in_r = (CausalBart, bridge.CausalBart) if len(columns) == 3 else (Bart, bridge.Bart)
    ours, matched, rs = (
        estimator.fit(*columns, **arguments)
        for estimator in (native(**settings), native(**settings, match_r=True), in_r(**settings))
    )
    np.testing.assert_allclose(matched.predict(), rs.predict(), atol=1e-8)
    assert matched.departures_ == rs.departures_ == ()
    return ours, rs


@pytest.mark.parametrize("first", [changed(D.X[:, 0], 0, 999), np.exp(3 * D.X[:, 0])], ids=["999", "heavy tail"])
def test_an_outlier_or_a_heavy_tail_does_not_hide_the_effects(first):
    ours, rs = ours_and_rs(np.c_[first, D.X[:, 1:]], D.y, D.w, settings={"seed": 1})
    assert ours.departures_ == ("crowded_cuts",)
    assert ours.predict().std() == pytest.approx(1, abs=0.2)
    assert rmse(ours.predict(), D.effects) < 0.45 < 0.6 < rmse(rs.predict(), D.effects)


def test_rows_of_weight_zero_are_as_if_absent():
    kept = np.arange(400) % 2 == 0
    ours, rs = ours_and_rs(D.X, D.y, D.w, settings={**SHORT, "start": "leaves"}, sample_weight=kept)
    without = CausalBart(**SHORT, start="leaves").fit(D.X[kept], D.y[kept], D.w[kept])
    assert ours.departures_ == ("zero_weights",)
    np.testing.assert_allclose(ours.draws(), without.draws(D.X), atol=1e-10)
    assert ours.average_treatment_effect().upper == pytest.approx(without.average_treatment_effect().upper)
    assert rs.sigma_.mean() < 0.7 * ours.sigma_.mean()
    assert np.isfinite(Bart(**SHORT).fit(D.X, D.y > 0, sample_weight=kept).predict()).all()
    with pytest.raises(ValueError, match="NaN for a binary outcome"):
        bridge.Bart(**SHORT).fit(D.X, D.y > 0, sample_weight=kept)


def test_k_does_not_run_away_for_a_binary_outcome():
    noise = D.w[::-1]
    assert ours_and_rs(D.X, noise)[0].departures_ == ("binary_k",)
    long = {**SHORT, "n_burn": 3000}
    assert (Bart(**long).fit(D.X, noise).k_ == 2).all()
    assert bridge.Bart(**long).fit(D.X, noise).k_.min() > 100
    asked = Bart(**SHORT, k=Chi(3, 2)).fit(D.X, noise)
    assert (asked.departures_, asked.k_.std() > 0) == ((), True)


@pytest.mark.parametrize("values", [(1, 2), ("no", "yes")])
def test_any_two_values_make_a_probit_model(values):
    y = np.take(values, (D.y > 0).astype(int))
    ours, rs = ours_and_rs(D.X, y, settings={**SHORT, "k": 2})
    assert (ours.departures_, ours.event_, rs.event_) == (("outcome_coding",), values[1], None)
    np.testing.assert_array_equal(ours.predict(), Bart(**SHORT, k=2).fit(D.X, D.y > 0).predict())
    assert rs.predict().max() > 2
    assert np.corrcoef(Bart(**SHORT).fit(D.X, y, event=values[0]).predict(), ours.predict())[0, 1] < -0.9


def test_a_constant_column_with_quantile_cuts_fits_on_several_threads():
    X, settings = np.c_[D.X, np.ones(400)], {**SHORT, "n_chains": 2, "use_quantiles": True}
    ours = CausalBart(**settings).fit(X, D.y, D.w)
    assert ours.departures_ == ("constant_column",)
    assert rmse(ours.predict(), D.effects) < 0.45
    with pytest.raises(ValueError, match="hangs or crashes"):
        bridge.CausalBart(**settings).fit(X, D.y, D.w)


def test_more_columns_than_rows_start_from_the_outcomes_spread():
    wide = experiment(n=40, p=60)
    ours = Bart(**SHORT).fit(wide.X, wide.y)
    assert (ours.departures_, ours.sigest_) == (("wide_sigest",), pytest.approx(wide.y.std(ddof=1)))
    with pytest.raises(bridge.RError, match="sigma"):
        bridge.Bart(**SHORT).fit(wide.X, wide.y)
    with pytest.raises(ValueError, match="Pass sigest"):
        Bart(**SHORT, match_r=True).fit(wide.X, wide.y)


def test_units_and_offsets_change_nothing():
    plain = CausalBart(**SHORT).fit(D.X, D.y, D.w).estimate()
    assert CausalBart(**SHORT).fit(D.X, D.y * 2.0**-20, D.w).estimate().equals(plain * 2.0**-20)
    np.testing.assert_allclose(CausalBart(**SHORT).fit(D.X, D.y + 1e9, D.w).estimate(), plain, atol=1e-4)
    np.testing.assert_allclose(
        CausalBart(**SHORT).fit(D.X, D.y, D.w, sample_weight=np.full(400, 1e-12)).estimate(), plain, atol=1e-8
    )


def test_containers_codings_and_column_order_give_the_same_numbers():
    plain = CausalBart(**SHORT).fit(D.X, D.y, D.w).predict()
    named = CausalBart(**SHORT).fit(D.frame.astype("Float64"), list(D.y), np.where(D.w, "drug", "none"), treated="drug")
    np.testing.assert_array_equal(named.predict(D.frame.iloc[:, ::-1].assign(extra="a")), plain)
    np.testing.assert_array_equal(
        CausalBart(**SHORT).fit(np.asfortranarray(D.X), D.y[:, None], D.w + 1).predict(), plain
    )
    assert named.average_treatment_effect().treated == "drug"
    assert named.estimate(D.frame.iloc[[7]]).index.tolist() == [7]
    assert named.estimate(D.frame.iloc[:0]).shape == (0, 4)


def test_levels_are_matched_by_label():
    groups = pd.DataFrame({"g": np.random.default_rng(1).choice(list("ABC"), 400)})
    fit = Bart(**SHORT).fit(groups, groups["g"].map({"A": 0, "B": 5, "C": 10}) + D.y / 10)
    reordered = pd.DataFrame({"g": pd.Categorical(["C", "B"], ["C", "B"])})
    assert fit.predict(reordered) == pytest.approx([10, 5], abs=0.2)
    assert fit.partial_dependence("g")["estimate"].to_dict() == pytest.approx({"A": 0, "B": 5, "C": 10}, abs=0.2)
    with pytest.raises(ValueError, match="never saw"):
        fit.predict(pd.DataFrame({"g": ["Z"]}))


@pytest.mark.parametrize("kind", [CausalBart, bridge.CausalBart])
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"X": D.frame.assign(x3=changed(D.X[:, 1], 3, np.inf))}, r"infinite values in 1 row, in 'x3'"),
        ({}, {"y": changed(D.y, 1, np.nan)}, "y is missing"),
        ({}, {"y": np.ones(400)}, "y is constant"),
        ({}, {"w": np.ones(400)}, "w is constant"),
        ({}, {"w": changed(np.zeros(400), 0, 1)}, "Each arm needs at least two"),
        ({}, {"w": D.y}, "compares two arms"),
        ({}, {"sample_weight": -np.ones(400)}, "negative"),
        ({}, {"sample_weight": np.zeros(400)}, "zero in all"),
        ({}, {"w_hat": 1.5}, r"outside \[0, 1\]"),
        ({}, {"offset": [1, 2]}, "offset has 2 values"),
        ({}, {"event": 1}, "needs an outcome with two values"),
        ({"n_trees": 0}, {}, "n_trees must"),
        ({"n_thin": 600}, {}, "keeps no draw"),
        ({"base": 1}, {}, "base must"),
        ({"split_probs": [1, 2]}, {}, "split_probs has 2 values"),
        ({"split_probs": {"age": 2}}, {}, "names 'age'"),
        ({"proposal_probs": {"swap": 0.3}}, {}, "must sum to 1"),
        ({"seed": 2**31}, {}, "seed must"),
        ({"n_samples": 10**9}, {}, "GB of memory"),
    ],
)
def test_bad_input_is_refused(kind, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(**settings).fit(**{"X": D.X, "y": D.y, "w": D.w, **arguments})


def test_new_rows_must_be_complete():
    fit = CausalBart(**SHORT).fit(
        D.X, D.y > 0, D.w, w_hat=np.random.default_rng(2).uniform(0.3, 0.7, 400), offset=D.X[:, 1]
    )
    for X, arguments, message in [
        (changed(D.X, (0, 0), np.nan), {"w_hat": 0.5, "offset": 0}, "missing"),
        (D.X, {"offset": 0}, "Pass w_hat="),
        (D.X, {"w_hat": 0.5}, "Pass offset="),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(X, **arguments)
    with pytest.raises(ValueError, match="no row"):
        fit.average_treatment_effect("treated", subset=D.w == 0)


def test_poor_overlap_warns_and_endless_trees_are_refused():
    with pytest.warns(OverlapWarning):
        CausalBart(**SHORT, propensity=True).fit(D.X, D.y, D.X[:, 1] > 0)
    with pytest.raises(ValueError, match="over 1,024 nodes"):
        Bart(power=1e-9, base=0.999, n_trees=1, seed=1).fit(experiment(p=30).X, D.y)
