"""Leaves that hold the moments of a regression on one treatment, with or without an instrument."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.prediction.strategy import excess_term
from twinforest.native.jit.compiler import implements, inlined

_WEIGHT, _OUTCOME, _TREATMENT, _PRODUCT, _SQUARE = range(5)


class CausalPrediction(NamedTuple):
    y: Array
    w: Array

    def contributions(self, weights: Array) -> Array:
        y, w = self
        return np.column_stack([weights, weights * y, weights * w, weights * y * w, weights * w * w])

    def estimates(self, means: Array) -> Array:
        return InstrumentalPrediction.estimates(_as_own_instrument(means))

    def gradients(self, means: Array) -> tuple[Array, float]:
        gradients, _ = InstrumentalPrediction.gradients(_as_own_instrument(means))
        gradients[:, :, [_TREATMENT, _SQUARE]] += gradients[:, :, _SQUARE + 1 :]
        return gradients[:, :, : _SQUARE + 1], 1.0

    def equation(self, means: Array) -> tuple[Array, Array]:
        return InstrumentalPrediction.equation(_as_own_instrument(means))

    def for_errors(self) -> "CausalPrediction":
        return self

    def residuals(self, means: Array, num_trees: Array, rows: slice) -> Array:
        residuals = _residual.py_func(self.y[rows], self.w[rows], *means.T[: _SQUARE + 1])  # type: ignore[attr-defined]
        return np.where(num_trees > 5, residuals, np.nan)


class InstrumentalPrediction(NamedTuple):
    """The moments of y on z, whose error is the one that grf reports, and then w and w·z."""

    y: Array
    w: Array
    z: Array

    def contributions(self, weights: Array) -> Array:
        return np.column_stack([self.for_errors().contributions(weights), weights * self.w, weights * self.w * self.z])

    @staticmethod
    def estimates(means: Array) -> Array:
        first_stage, reduced_form = InstrumentalPrediction.equation(means)
        return (reduced_form / first_stage)[:, 0]

    @staticmethod
    def equation(means: Array) -> tuple[Array, Array]:
        weight, y, z, yz, _, w, wz = means.T[:, :, None, None]
        return wz * weight - w * z, yz * weight - y * z

    @staticmethod
    def gradients(means: Array) -> tuple[Array, float]:
        weight, y, z, _, _, w, wz = means.T
        effect = InstrumentalPrediction.estimates(means)[:, 0]
        intercept = (y - w * effect) / weight
        terms = [z * intercept, -z, -weight * intercept, weight, np.zeros(len(y)), z * effect, -weight * effect]
        return (np.array(terms) / (wz * weight - w * z)).T[:, None, :], 1.0

    def for_errors(self) -> CausalPrediction:
        return CausalPrediction(self.y, self.z)


class CausalSurvivalPrediction(NamedTuple):
    """The effect is a ratio of two weighted means."""

    numerators: Array
    denominators: Array

    def contributions(self, weights: Array) -> Array:
        return np.column_stack([weights, weights * self.numerators, weights * self.denominators])

    def estimates(self, means: Array) -> Array:
        return means[:, 1:2] / means[:, 2:]

    def equation(self, means: Array) -> tuple[Array, Array]:
        return means[:, 2, None, None], means[:, 1, None, None]

    def gradients(self, means: Array) -> tuple[Array, Array]:
        ones = np.ones((len(means), 1))
        return np.stack([0 * ones, ones, -self.estimates(means)], axis=2), means[:, 2:] ** 2


def _as_own_instrument(means: Array) -> Array:
    return means[:, [_WEIGHT, _OUTCOME, _TREATMENT, _PRODUCT, _SQUARE, _TREATMENT, _SQUARE]]


@inlined
def _residual(
    y: float, w: float, weight: float, outcome: float, treatment: float, product: float, square: float
) -> float:
    effect = (product * weight - outcome * treatment) / (square * weight - treatment * treatment)
    return y - (w - treatment / weight) * effect - outcome / weight


@inlined
def _without(mean: float, own: float, num_trees: int) -> float:
    return (num_trees * mean - own) / (num_trees - 1)


@implements(excess_term, CausalPrediction)
def _excess_term(prediction: CausalPrediction, means: Array, leaf: Array, num_trees: int, row: int) -> float:
    """A jackknife over trees."""
    y, w = prediction.y[row], prediction.w[row]
    change = _residual(
        y,
        w,
        _without(means[_WEIGHT], leaf[_WEIGHT], num_trees),
        _without(means[_OUTCOME], leaf[_OUTCOME], num_trees),
        _without(means[_TREATMENT], leaf[_TREATMENT], num_trees),
        _without(means[_PRODUCT], leaf[_PRODUCT], num_trees),
        _without(means[_SQUARE], leaf[_SQUARE], num_trees),
    ) - _residual(y, w, means[_WEIGHT], means[_OUTCOME], means[_TREATMENT], means[_PRODUCT], means[_SQUARE])
    return change * change * (num_trees - 1) / num_trees
