"""The estimators computed here, in numba. Nothing in this package needs R."""

from twinforest.native.forest.causal import CausalForest
from twinforest.native.forest.regression import RegressionForest

__all__ = ["CausalForest", "RegressionForest"]
