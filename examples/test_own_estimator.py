"""Your own estimator under test. Run `pytest examples/test_own_estimator.py`."""

import numpy as np
import pandas as pd
from scipy import stats

from twinforest import validation


class InteractedLeastSquares:
    """One linear regression in each arm."""

    def fit(self, X, y, w):
        self.arms = [(np.c_[np.ones(len(X)), X][w == arm], y[w == arm]) for arm in (0, 1)]

    def predict(self, X):
        return self.estimate(X)["estimate"].to_numpy()

    def estimate(self, X, level=0.95):
        effect = variance = 0
        for sign, (design, y) in zip((-1, 1), self.arms, strict=True):
            inverse = np.linalg.pinv(design)
            weights = np.c_[np.ones(len(X)), X] @ inverse
            effect += sign * weights @ y
            variance += weights**2 @ (y - design @ inverse @ y) ** 2
        margin = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance)
        return pd.DataFrame(
            {"estimate": effect, "std_error": np.sqrt(variance), "lower": effect - margin, "upper": effect + margin}
        )


def test_properties():
    validation.check_estimator(InteractedLeastSquares())


def test_results_have_not_drifted(baseline):
    study = validation.Study(["smooth", "nie-wager-b"], {"mine": InteractedLeastSquares()}, replications=50)
    baseline.check(study.run(workers=1))
