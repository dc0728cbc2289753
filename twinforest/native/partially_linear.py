"""Residual-on-residual regression (Robinson 1988)."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.partially_linear import BasePartiallyLinear, Residuals, Slope
from twinforest.core.weighting import Weighted
from twinforest.native.forest.kinds.regression import RegressionForest
from twinforest.native.inference.averages import residual_slope


@dataclass(kw_only=True, eq=False, repr=False)
class PartiallyLinear(BasePartiallyLinear):
    """One effect θ in y = θ·w + g(X) + noise."""

    def _new_forest(self) -> RegressionForest:
        return RegressionForest()

    def _regress(self, residuals: Residuals) -> Slope:
        rows = Weighted(
            np.ones(len(residuals.w)) if residuals.weights is None else residuals.weights, residuals.clusters
        )
        with np.errstate(all="ignore"):
            slope = residual_slope(rows, residuals.y, residuals.w, self._follows_r(), residuals.classical)
        return Slope(float(slope.estimate), float(slope.std_error), slope.degrees_of_freedom)
