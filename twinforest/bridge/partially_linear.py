"""Residual-on-residual regression by grf and `lm`."""

from dataclasses import dataclass

from twinforest.bridge.forests import RegressionForest
from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core.partially_linear import BasePartiallyLinear, Residuals, Slope


@dataclass(kw_only=True, eq=False, repr=False)
class PartiallyLinear(BasePartiallyLinear):
    """Forests are grown by grf. A scikit-learn model has no twin, so it runs in Python on this side too."""

    r: R | None = None

    def _follows_r(self) -> bool:
        return True

    def _new_forest(self) -> RegressionForest:
        return RegressionForest(r=self.r)

    def _regress(self, residuals: Residuals) -> Slope:
        return Slope(*session_for(self.r).call("residual_slope", **vars(residuals)).tolist())
