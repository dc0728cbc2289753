import numpy as np
import pytest

from tests.validation.estimators import Difference, intervals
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
