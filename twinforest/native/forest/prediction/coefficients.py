"""Leaves that hold the moments of a regression of several outcomes on several regressors."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.matrices import invert_each


class MultiCausalPrediction(NamedTuple):
    """The moments are 1, y, w, w·yᵀ and w·wᵀ. Within an outcome, and in the estimates, regressors vary fastest."""

    y: Array
    w: Array

    def contributions(self, weights: Array) -> Array:
        weighted = weights[:, None] * self.w
        products = [(weighted[:, None, :] * other[:, :, None]).reshape(len(weights), -1) for other in self]
        return np.column_stack([weights, weights[:, None] * self.y, weighted, *products])

    def estimates(self, means: Array) -> Array:
        return self._solve(means)[0].reshape(len(means), self.y.shape[1] * self.w.shape[1])

    def gradients(self, means: Array) -> tuple[Array, float]:
        """For one outcome."""
        (weight, y, w, _, _), (coefficients, inverse) = self._moments(means), self._solve(means)
        intercept = ((y - np.sum(coefficients * w[:, None, :], axis=2)) / weight)[:, :, None]
        through_mean, through_own = np.sum(inverse * w[:, None, :], axis=2, keepdims=True), weight[:, :, None] * inverse
        squares = (-through_own[:, :, :, None] * coefficients[:, :, None, :]).reshape(
            *inverse.shape[:2], w.shape[1] ** 2
        )
        parts = [
            through_mean * intercept,
            -through_mean,
            through_mean * coefficients - through_own * intercept,
            through_own,
            squares,
        ]
        return np.concatenate(parts, axis=2), 1.0

    def equation(self, means: Array) -> tuple[Array, Array]:
        weight, y, w, wy, ww = self._moments(means)
        covariation = wy * weight[:, :, None] - y[:, :, None] * w[:, None, :]
        return ww * weight[:, :, None] - w[:, :, None] * w[:, None, :], covariation.transpose(0, 2, 1)

    def _moments(self, means: Array) -> list[Array]:
        outcomes, regressors = self.y.shape[1], self.w.shape[1]
        weight, y, w, wy, ww = np.split(means, np.cumsum([1, outcomes, regressors, outcomes * regressors]), axis=1)
        return [
            weight,
            y,
            w,
            wy.reshape(-1, outcomes, regressors),
            ww.reshape(-1, regressors, regressors).transpose(0, 2, 1),
        ]

    def _solve(self, means: Array) -> tuple[Array, Array]:
        """points × outcomes × regressors, and the inverse of the regressors' scatter."""
        scatter, covariation = self.equation(means)
        inverse = invert_each(scatter)
        return np.sum(inverse[:, None, :, :] * covariation.transpose(0, 2, 1)[:, :, None, :], axis=3), inverse
