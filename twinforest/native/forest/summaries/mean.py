"""The regression forest's leaves: a weighted mean."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.summaries.base import excess_term, tree_score
from twinforest.native.jit.compiler import implements

_WEIGHT, _OUTCOME = range(2)
_ESTIMATE, _MEAN_WEIGHT = range(2)


class MeanSummary(NamedTuple):
    y: Array

    def contributions(self, weights: Array) -> Array:
        return np.column_stack([weights, weights * self.y])

    def solve(self, means: Array) -> Array:
        return np.column_stack([means[:, _OUTCOME] / means[:, _WEIGHT], means[:, _WEIGHT]])

    def residuals(self, solutions: Array, num_votes: Array, rows: slice) -> Array:
        return np.where(num_votes > 1, solutions[:, _ESTIMATE] - self.y[rows], np.nan)


@implements(tree_score, MeanSummary)
def _tree_score(summary: MeanSummary, solution: Array, leaf: Array) -> float:
    return (leaf[_OUTCOME] - solution[_ESTIMATE] * leaf[_WEIGHT]) / solution[_MEAN_WEIGHT]


@implements(excess_term, MeanSummary)
def _excess_term(summary: MeanSummary, solution: Array, leaf: Array, num_votes: int, row: int) -> float:
    score = tree_score(summary, solution, leaf)
    return score * score / (num_votes * (num_votes - 1.0))
