"""Leaves that hold weighted means: of one outcome, of several, or of class indicators."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.summaries.base import excess_term
from twinforest.native.jit.compiler import implements


class MeanSummary(NamedTuple):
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

    def for_errors(self) -> "MeanSummary":
        return self

    def residuals(self, means: Array, num_votes: Array, rows: slice) -> Array:
        return np.where(num_votes > 1, means[:, 1] / means[:, 0] - self.y[rows, 0], np.nan)


@implements(excess_term, MeanSummary)
def _excess_term(summary: MeanSummary, means: Array, leaf: Array, num_votes: int, row: int) -> float:
    score = (leaf[1] - means[1] / means[0] * leaf[0]) / means[0]
    return score * score / (num_votes * (num_votes - 1.0))
