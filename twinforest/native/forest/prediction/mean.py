"""Leaves that hold weighted means: of one outcome, of several, or of class indicators."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.prediction.strategy import excess_term
from twinforest.native.jit.compiler import implements


class RegressionPrediction(NamedTuple):
    y: Array
    """rows × outcomes. Forests that predict from their weights have no outcomes here."""

    def contributions(self, weights: Array) -> Array:
        return np.column_stack([weights, weights[:, None] * self.y])

    def estimates(self, means: Array) -> Array:
        return means[:, 1:] / means[:, :1]

    def gradients(self, means: Array) -> tuple[Array, float]:
        count = self.y.shape[1]
        own = np.broadcast_to(np.eye(count), (len(means), count, count))
        return np.concatenate([-self.estimates(means)[:, :, None], own], axis=2) / means[:, :1, None], 1.0

    def for_errors(self) -> "RegressionPrediction":
        return self

    def residuals(self, means: Array, num_trees: Array, rows: slice) -> Array:
        return np.where(num_trees > 1, means[:, 1] / means[:, 0] - self.y[rows, 0], np.nan)


@implements(excess_term, RegressionPrediction)
def _excess_term(prediction: RegressionPrediction, means: Array, leaf: Array, num_trees: int, row: int) -> float:
    score = (leaf[1] - means[1] / means[0] * leaf[0]) / means[0]
    return score * score / (num_trees * (num_trees - 1.0))
