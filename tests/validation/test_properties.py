from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.validation.estimators import Difference, intervals
from tests.validation.planted import BaggedLeastSquares
from twinforest import CausalBart, CausalForest, bridge, validation


@pytest.mark.parametrize(
    ("estimator", "honesty"),
    [
        (CausalForest(num_trees=100), "passed"),
        (bridge.CausalForest(num_trees=50), "passed"),
        (CausalBart.classic(n_trees=20, n_samples=200), "not available"),
        (lambda seed: Difference(seed, jitter=0.3), "not available"),
        (Difference, "not available"),
    ],
    ids=["forest", "grf", "bart", "function", "class"],
)
def test_sound_estimators_pass(estimator, honesty):
    statuses = validation.check_estimator(estimator, max_examples=3)
    assert statuses.pop("honesty") == honesty
    assert set(statuses) == {"passed"}


class Broken(Difference):
    def __init__(self, fault, seed=0, jitter=0.0):
        super().__init__(seed, jitter)
        self.fault = fault

    def fit(self, X, y, w):
        super().fit(X, y, w)
        self.effect += {
            "determinism": np.random.default_rng().normal(),
            "scale": 0.01,
            "shift": y.mean() / 50,
            "swap_arms": y.std(),
        }.get(self.fault, 0)

    def predict(self, X):
        return super().predict(X) + (X.mean() if self.fault == "batch_independence" else 0)

    def estimate(self, X, level=0.95):
        level = {"nested_levels": 1 - level, "intervals": -level}.get(self.fault, level)
        return intervals(self.predict(X), self.error, level)


@pytest.mark.parametrize("jitter", [0.0, 0.3])
@pytest.mark.parametrize(
    "fault", ["intervals", "determinism", "nested_levels", "batch_independence", "scale", "shift", "swap_arms"]
)
def test_each_fault_raises_one_error_with_the_smallest_data(fault, jitter):
    with pytest.raises(
        AssertionError, match=rf"(?s)fails '{fault}'.*Experiment\(rows=60, columns={'.' if jitter else 1}"
    ):
        validation.check_estimator(Broken(fault, jitter=jitter))


def test_a_false_claim_of_honesty_is_caught():
    with pytest.raises(AssertionError, match="fails 'honesty'"):
        validation.check_estimator(CausalForest(num_trees=100, honesty=False), honest=True, max_examples=1)


def test_a_crash_is_shrunk_to_the_data_that_causes_it():
    class Narrow(Difference):
        def fit(self, X, y, w):
            super().fit(X, y + [0, 0, 0][X.shape[1]], w)

    with pytest.raises(AssertionError, match=r"(?s)IndexError.*rows=60, columns=3"):
        validation.check_estimator(Narrow(), max_examples=20)


class Scaled(Difference):
    """Multiplies the estimates and standard errors of either the points or the average."""

    def __init__(self, part, effect=1, error=1, seed=0):
        super().__init__(seed)
        self.factors = {"points": (1, 1), "average": (1, 1), part: (effect, error)}

    def predict(self, X):
        return self.factors["points"][0] * super().predict(X)

    def estimate(self, X, level=0.95):
        return intervals(self.predict(X), self.factors["points"][1] * self.error, level)

    def average_treatment_effect(self):
        effect, error = self.factors["average"]
        return SimpleNamespace(estimate=effect * self.effect, std_error=error * self.error)


@pytest.mark.parametrize("part", ["points", "average"])
@pytest.mark.parametrize("fault", [{"effect": -1}, {"effect": 0.5}, {"effect": 0}, {"error": 0}], ids=str)
def test_a_plain_strong_effect_must_be_recovered(part, fault):
    with pytest.raises(AssertionError, match=f"fails 'recovery': the {part}"):
        validation.check_estimator(Scaled(part, **fault))


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("the average raises", "IndexError"),
        ("the average's interval ignores the level", "the average's interval does not"),
    ],
)
def test_the_average_has_to_meet_the_same_demands(bug, message):
    with pytest.raises(AssertionError, match=message):
        validation.check_estimator(BaggedLeastSquares(bug))


class SinglePrecision:
    def fit(self, X, y, w):
        X, y, w = (values.astype(np.float32) for values in (X, y, w))
        design = np.column_stack([w, np.ones_like(w), X])
        inverse = np.linalg.inv(design.T @ design)
        coefficients = inverse @ (design.T @ y)
        self.effect, self.error = coefficients[0], np.sqrt(inverse[0, 0]) * (y - design @ coefficients).std()

    def predict(self, X):
        return np.full(len(X), self.effect)

    def estimate(self, X, level=0.95):
        return intervals(self.predict(X), self.error, level)


class TwoColumns(Difference):
    def fit(self, X, y, w):
        super().fit(X, y - 0 * X[:, 1], w)


class Simulated(Difference):
    """Its random numbers go on from call to call, or start again in each."""

    def __init__(self, goes_on, seed=0):
        super().__init__(seed)
        self.goes_on = goes_on

    def fit(self, X, y, w):
        super().fit(X, y, w)
        self.rng = np.random.default_rng(self.seed)

    def estimate(self, X, level=0.95):
        rng = self.rng if self.goes_on else np.random.default_rng(self.seed)
        draws = rng.normal(self.effect, self.error, (200, len(X)))
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return pd.DataFrame(
            {"estimate": self.predict(X), "std_error": draws.std(axis=0), "lower": lower, "upper": upper}
        )


@pytest.mark.parametrize(
    "estimator",
    [SinglePrecision(), TwoColumns(), Simulated(True), Simulated(False)],
    ids=["single precision", "two columns", "simulated", "simulated anew"],
)
@pytest.mark.parametrize("seed", range(3))
def test_correct_estimators_of_other_kinds_pass(estimator, seed):
    assert set(validation.check_estimator(estimator, seed=seed).drop("honesty")) == {"passed"}
