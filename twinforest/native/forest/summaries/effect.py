"""The causal forest's leaves: the moments of a regression of the outcome on the treatment."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.summaries.base import excess_term, tree_score
from twinforest.native.jit.compiler import implements, inlined

_WEIGHT, _OUTCOME, _TREATMENT, _PRODUCT, _SQUARE = range(5)
# A solution is these three, then the means.
_EFFECT, _INTERCEPT, _DETERMINANT, _MEANS = range(4)


class EffectSummary(NamedTuple):
    y: Array
    w: Array

    def contributions(self, weights: Array) -> Array:
        y, w = self
        return np.column_stack([weights, weights * y, weights * w, weights * y * w, weights * w * w])

    def solve(self, means: Array) -> Array:
        weight, outcome, treatment, product, square = means.T
        determinant = square * weight - treatment * treatment
        effect = (product * weight - outcome * treatment) / determinant
        return np.column_stack([effect, (outcome - treatment * effect) / weight, determinant, means])

    def residuals(self, solutions: Array, num_votes: Array, rows: slice) -> Array:
        residuals = _residual.py_func(self.y[rows], self.w[rows], *solutions[:, _MEANS:].T)  # type: ignore[attr-defined]
        return np.where(num_votes > 5, residuals, np.nan)


@inlined
def _residual(
    y: float, w: float, weight: float, outcome: float, treatment: float, product: float, square: float
) -> float:
    effect = (product * weight - outcome * treatment) / (square * weight - treatment * treatment)
    return y - (w - treatment / weight) * effect - outcome / weight


@implements(tree_score, EffectSummary)
def _tree_score(summary: EffectSummary, solution: Array, leaf: Array) -> float:
    effect, intercept = solution[_EFFECT], solution[_INTERCEPT]
    slope_moment = leaf[_PRODUCT] - leaf[_SQUARE] * effect - leaf[_TREATMENT] * intercept
    level_moment = leaf[_OUTCOME] - leaf[_TREATMENT] * effect - leaf[_WEIGHT] * intercept
    score = solution[_MEANS + _WEIGHT] * slope_moment - solution[_MEANS + _TREATMENT] * level_moment
    return score / solution[_DETERMINANT]


@inlined
def _without(mean: float, vote: float, num_votes: int) -> float:
    return (num_votes * mean - vote) / (num_votes - 1)


@implements(excess_term, EffectSummary)
def _excess_term(summary: EffectSummary, solution: Array, leaf: Array, num_votes: int, row: int) -> float:
    """A jackknife over trees."""
    y, w, means = summary.y[row], summary.w[row], solution[_MEANS:]
    change = _residual(
        y,
        w,
        _without(means[_WEIGHT], leaf[_WEIGHT], num_votes),
        _without(means[_OUTCOME], leaf[_OUTCOME], num_votes),
        _without(means[_TREATMENT], leaf[_TREATMENT], num_votes),
        _without(means[_PRODUCT], leaf[_PRODUCT], num_votes),
        _without(means[_SQUARE], leaf[_SQUARE], num_votes),
    ) - _residual(y, w, means[_WEIGHT], means[_OUTCOME], means[_TREATMENT], means[_PRODUCT], means[_SQUARE])
    return change * change * (num_votes - 1) / num_votes
