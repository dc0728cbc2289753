"""The calibration test of regression and causal forests."""

from twinforest.core import settings
from twinforest.core.forest.base import BaseForest
from twinforest.core.results import Estimates

VCOV_TYPES = ("HC0", "HC1", "HC2", "HC3")
_TERMS = ["mean_forest_prediction", "differential_forest_prediction"]


class Calibrated(BaseForest):
    def test_calibration(self, vcov_type: str = "HC3") -> Estimates:
        """Regress the target on the mean and the variation of the out-of-bag estimates.

        Coefficients near 1 show good calibration. The p-values are one-sided.
        """
        self._require_votes(self._fitted.predict(None), "estimate", out_of_bag=True)
        table, departures = self._fitted.calibration(settings.one_of("vcov_type", vcov_type, VCOV_TYPES))
        title = f"Calibration test ({vcov_type} standard errors, one-sided p-values)"
        return Estimates.of_regression(title, table, _TERMS, (*self.departures_, *departures))
