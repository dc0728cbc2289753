import numpy as np
import pytest

from tests.data import changed
from twinforest import CausalForest, RegressionForest, bridge, validation

SETTINGS = {"num_trees": 100, "seed": 1}


def test_the_twins_agree_and_share_a_fresh_seed(data):
    estimator = CausalForest(num_trees=100)
    report = validation.compare(estimator, data.X, data.y, data.w, clusters=np.arange(400) // 4)
    assert report.agrees
    assert report.table.index.tolist() == ["nuisances", "effects", "variances", "average effect"]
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
    assert "Not compared, average effect: The propensity" in report.verdict
