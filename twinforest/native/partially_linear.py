"""Residual-on-residual regression (Robinson 1988)."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.partially_linear import BasePartiallyLinear, Residuals, Slope
from twinforest.native.forest.kinds.regression import RegressionForest
from twinforest.native.inference.least_squares import robust_fit


@dataclass(kw_only=True, eq=False, repr=False)
class PartiallyLinear(BasePartiallyLinear):
    """One effect θ in y = θ·w + g(X) + noise."""

    def _new_forest(self) -> RegressionForest:
        return RegressionForest()

    def _regress(self, residuals: Residuals) -> Slope:
        design = np.column_stack([np.ones(len(residuals.w)), residuals.w])
        weights = np.ones(len(design)) if residuals.weights is None else residuals.weights
        kind = "classical" if residuals.classical else "HC3" if residuals.clusters is None else "HC1"
        with np.errstate(all="ignore"):
            coefficients, covariance = robust_fit(design, residuals.y, weights, residuals.clusters, kind)
        return Slope(float(coefficients[1]), float(np.sqrt(covariance[1, 1])))
