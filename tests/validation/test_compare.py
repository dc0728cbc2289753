import dataclasses
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.data import changed
from twinforest import CausalForest, RegressionForest, bridge, validation

SETTINGS = {"num_trees": 100, "seed": 1}


def test_the_twins_agree_and_share_a_fresh_seed(data):
    estimator = CausalForest(num_trees=100)
    report = validation.compare(estimator, data.X, data.y, data.w, clusters=np.arange(400) // 4)
    assert report.agrees
    assert {"nuisances", "intervals", "new points", "average effect (overlap)", "scores"} < set(report.table.index)
    assert all(name in report.verdict for name in report.table.index)
    assert isinstance(report.reference.fit, bridge.CausalForest)
    assert estimator.seed is None
    assert not hasattr(estimator, "seed_")


def test_regression_forests_can_be_compared_on_new_rows(data):
    report = validation.compare(RegressionForest(**SETTINGS), data.X, data.y, X_new=data.X[:7] + 0.1)
    assert report.agrees
    assert report.reference.readings.quantities["predictions"].values.shape == (7,)


@pytest.mark.parametrize(
    ("change", "first"), [({"seed": 2}, "nuisances"), ({"alpha": 0.2}, "nuisances"), ({"min_node_size": 6}, "effects")]
)
def test_a_changed_setting_is_found_where_it_first_shows(data, change, first):
    reference = bridge.CausalForest(**{**SETTINGS, **change})
    report = validation.compare(CausalForest(**SETTINGS), data.X, data.y, data.w, reference=reference)
    assert not report.agrees
    assert f"first difference is in the {first}" in report.verdict


class WiderIntervals(CausalForest):
    def estimate(self, X=None, level=0.95):
        return super().estimate(X, level) * (1 + 1e-8)


class WrongTarget(CausalForest):
    def average_treatment_effect(self):
        return super().average_treatment_effect("treated")


class NoIntervals(CausalForest):
    def estimate(self, X=None, level=0.95):
        raise ValueError("none today")


class LastBit(CausalForest):
    def predict(self, X=None):
        return np.nextafter(super().predict(X), np.inf)


@pytest.mark.parametrize(
    ("faulty", "first"),
    [(LastBit, "effects"), (WiderIntervals, "variances"), (NoIntervals, "variances"), (WrongTarget, "average effect")],
)
def test_a_fault_in_one_quantity_is_found(data, faulty, first):
    assert validation.compare(faulty(**SETTINGS), data.X, data.y, data.w).first_difference == first


def test_a_departure_is_named_and_shown_to_explain_the_difference(data):
    report = validation.compare(CausalForest(**SETTINGS), data.X, data.y * 1e-6, data.w)
    assert (report.agrees, report.first_difference, report.departures) == (False, "variances", ("units",))
    assert report.explained_by_departures
    assert "Departure 'units'" in report.verdict


def test_a_departure_does_not_excuse_another_difference(data):
    reference = bridge.CausalForest(**SETTINGS, min_node_size=6)
    report = validation.compare(CausalForest(**SETTINGS), data.X, data.y * 1e-6, data.w, reference=reference)
    assert not report.explained_by_departures
    assert "does not explain it" in report.verdict


def test_what_neither_side_can_give_is_reported_as_not_compared(data):
    w_hat = changed(np.full(400, 0.5), 0, 1)
    report = validation.compare(CausalForest(**SETTINGS), data.X, data.y, data.w, w_hat=w_hat)
    assert report.agrees
    assert re.search("Not compared, average effect.*: The propensity", report.verdict)


def off(method, only=lambda **keywords: True):
    """A forest in which one method is off by a thousandth."""

    def faulty(self, *arguments, **keywords):
        found = getattr(CausalForest, method)(self, *arguments, **keywords)
        if not only(**keywords):
            return found
        if hasattr(found, "table"):
            return dataclasses.replace(found, table=found.table * 1.001)
        return dataclasses.replace(found, upper=found.upper + 0.001) if hasattr(found, "upper") else found * 1.001

    return type("Off", (CausalForest,), {method: faulty})(**SETTINGS)


@pytest.mark.parametrize(
    ("faulty", "quantity"),
    [
        (off("average_treatment_effect"), "average's intervals"),
        (off("average_treatment_effect", lambda **k: k.get("target_sample") == "control"), "average effect (control)"),
        (off("get_scores"), "scores"),
        (off("best_linear_projection"), "linear projection"),
        (off("test_calibration"), "calibration test"),
        (off("variable_importance"), "variable importance"),
        (off("split_frequencies"), "split frequencies"),
        (off("oob_errors"), "out-of-bag errors"),
        (off("rank_average_treatment_effect"), "rank-weighted average"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_fault_in_any_analysis_is_found(data, faulty, quantity):
    report = validation.compare(faulty, data.X, data.y, data.w, reference=CausalForest(**SETTINGS))
    assert (report.first_difference, bool(report)) == (quantity, False)


def test_an_analysis_that_departs_on_purpose_is_named_and_compared_without_the_departure(data):
    report = validation.compare(CausalForest(**SETTINGS), data.X, data.y, data.w, clusters=np.arange(400) // 4)
    assert report.agrees
    assert "average effect (treated) with match_r" in report.table.index
    assert "average effect (treated), average effect (control) differ from R on purpose" in report.verdict
    faulty = off("average_treatment_effect", lambda **keywords: keywords.get("target_sample") == "treated")
    assert not validation.compare(faulty, data.X, data.y, data.w, clusters=np.arange(400) // 4).agrees


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_new_points_are_made_for_tables_with_categories_gaps_and_labels(data, container):
    X = pd.DataFrame({"x": changed(data.X[:, 0], 3, np.nan), "site": np.array(["a", "b", "c"])[np.arange(400) % 3]})
    X = container(X.set_axis(np.arange(400)[::-1]))
    report = validation.compare(CausalForest(**SETTINGS), X, data.y, data.w)
    assert report.agrees
    assert report.ours.readings.quantities["new points"].values["predict"].shape == (100,)
    # A baseline has only the fit, from which it takes the table back.
    assert "new points / predict" in validation.Baseline.of(report.ours.fit).quantities
    schema, matrix = report.ours.fit._sample.schema, report.ours.fit._sample.X
    np.testing.assert_array_equal(schema.encode(schema.decode(matrix))[0], matrix)


def test_estimates_that_are_nan_on_both_sides_are_not_agreement(data):
    forest = RegressionForest(num_trees=4, sample_fraction=1, ci_group_size=1, seed=1, match_r=True)
    comparison = validation.compare(forest, data.X, data.y)
    assert "new points" in comparison.table.index
    assert comparison.not_compared["predictions"] == "Every value is NaN on both sides."
    assert f"no out-of-bag estimate for {len(data.y)} rows" in str(forest.fit(data.X, data.y).summary())
