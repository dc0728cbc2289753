"""Logistic regression as R's `glm` fits it, for propensities and for targeting."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from twinforest.core.bart.layout import Layout, lay_out_columns
from twinforest.core.typing import Array

_MOST_ITERATIONS = 25
_CONVERGED = 1e-8
_COLLINEAR = 1e-12


def logistic_regression(design: Array, y: Array, weights: Array, offset: Array | float = 0.0) -> Array:
    """The coefficients, by reweighted least squares. `design` is rows × terms, or a stack of such matrices.

    y may be fractional. Under collinearity the coefficients are the shortest that give the fit.
    """
    logits, deviance = special.logit((weights * y + 0.5) / (weights + 1)), np.inf
    for _ in range(_MOST_ITERATIONS):
        chances = special.expit(logits)
        precision = weights * chances * (1 - chances)
        pull = precision * (logits - offset) + weights * (y - chances)
        information = np.swapaxes(design, -1, -2) @ (precision[..., None] * design)
        score = np.swapaxes(design, -1, -2) @ pull[..., None]
        coefficients = np.linalg.pinv(information, _COLLINEAR, hermitian=True) @ score
        logits = (design @ coefficients)[..., 0] + offset
        misfit = np.logaddexp(0, logits) - y * logits - special.entr(y) - special.entr(1 - y)
        before, deviance = deviance, 2 * np.sum(weights * misfit, axis=-1)
        if (np.abs(deviance - before) < _CONVERGED * (np.abs(deviance) + 0.1)).all():
            break
    return coefficients[..., 0]


@dataclass(frozen=True)
class LogisticModel:
    layout: Layout
    centres: Array
    intercept: float
    slopes: Array

    @classmethod
    def fit(cls, encoded: Array, names: list[str], y: Array, weights: Array) -> Self:
        layout = lay_out_columns(encoded, names, weights > 0, True)
        X = layout.expand(encoded)
        centres, spreads = X.mean(axis=0), np.where(np.ptp(X, axis=0), X.std(axis=0), 1.0)
        coefficients = logistic_regression(np.column_stack([np.ones(len(X)), (X - centres) / spreads]), y, weights)
        return cls(layout, centres, float(coefficients[0]), coefficients[1:] / spreads)

    def chances(self, encoded: Array) -> Array:
        return special.expit(self.intercept + (self.layout.expand(encoded) - self.centres) @ self.slopes)
