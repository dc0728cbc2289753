"""Smoothing by a Gaussian process, as DiceKriging's `km` does by default when it is told the noise.

The model has a constant mean and a product of Matérn 5/2 kernels, whose ranges and variance maximise the likelihood.
That likelihood is flat and has several peaks, so the starts, the bounds and even the units decide the answer.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import distance

from twinforest.core.machine import one_blas_thread
from twinforest.core.typing import Array
from twinforest.native.arithmetic import sums
from twinforest.native.inference.lbfgsb import Box, minimise
from twinforest.native.random.r_random import RRandom

_STARTS = 20
_SHORTEST_RANGE = 1e-10
_LEAST_VARIANCE = 1e-20


class _Solution(NamedTuple):
    covariance: Array
    """Without the noise."""
    factor: Array
    """The lower Cholesky factor of the covariance with the noise."""
    mean: float
    pulls: Array
    """The weight of each point's covariance in a prediction."""
    loss: float
    """Minus the log-likelihood. Its constant term matters, since the search stops at a relative change."""


def smooth(points: Array, values: Array, noise: float, new_points: Array, stream: RRandom) -> Array:
    """The process's mean at `new_points`. An ArithmeticError or a LinAlgError means that it cannot be fitted."""
    gaps = _gaps(points, points)

    def loss(parameters: Array) -> tuple[float, Array]:
        solution = _solve(gaps, values, noise, parameters)
        return solution.loss, _gradient(gaps, solution, parameters)

    with one_blas_thread(), np.errstate(all="raise", under="ignore"):
        box, starts = _box_and_starts(points, values, noise, stream)
        parameters = min(starts, key=lambda start: _solve(gaps, values, noise, start).loss)
        if (box.lower <= box.upper).all():
            parameters = minimise(loss, parameters, box)
        solution = _solve(gaps, values, noise, parameters)
        return solution.mean + _covariance(_gaps(new_points, points), parameters) @ solution.pulls


def _box_and_starts(points: Array, values: Array, noise: float, stream: RRandom) -> tuple[Box, Array]:
    """The parameters are a range for each column, and then the variance."""
    distances = distance.pdist(points)
    far_apart = distance.pdist(values[:, None], "sqeuclidean")[distances > np.median(distances)]
    # These are two estimates of the variance with the noise: the usual one, and the level that the variogram reaches.
    totals = np.array([sums.variance(values), sums.mean(far_apart) / 2])
    signals = totals - noise
    least, most, usual = (
        np.where(signals > _LEAST_VARIANCE, signals, otherwise) for otherwise in (_LEAST_VARIANCE, totals, totals / 2)
    )
    shortest, longest = np.full(points.shape[1], _SHORTEST_RANGE), 2 * np.ptp(points, axis=0)
    ranges = shortest + stream.runif((len(longest), _STARTS)).T * (longest - shortest)
    variances = stream.runif(_STARTS, usual.mean() / 2, 1.5 * usual.mean())
    box = Box(np.append(shortest, least.min() / 10), np.append(longest, 10 * most.max()))
    return box, np.column_stack([ranges, variances])


def _gaps(first: Array, second: Array) -> Array:
    return math.sqrt(5) * np.abs(first[:, None] - second[None])


def _covariance(gaps: Array, parameters: Array) -> Array:
    scaled = gaps / parameters[:-1]
    return parameters[-1] * np.exp(np.sum(np.log(1 + scaled + scaled**2 / 3) - scaled, axis=2))


def _solve(gaps: Array, values: Array, noise: float, parameters: Array) -> _Solution:
    covariance, count = _covariance(gaps, parameters), len(values)
    factor = np.linalg.cholesky(covariance + noise * np.eye(count))
    ones, whitened = linalg.solve_triangular(factor, np.column_stack([np.ones(count), values]), lower=True).T
    mean = ones @ whitened / (ones @ ones)
    residuals = whitened - mean * ones
    loss = (count * math.log(2 * math.pi) + 2 * np.log(np.diag(factor)).sum() + residuals @ residuals) / 2
    return _Solution(covariance, factor, mean, linalg.solve_triangular(factor, residuals, "T", lower=True), loss)


def _gradient(gaps: Array, solution: _Solution, parameters: Array) -> Array:
    inverse, scaled = linalg.cho_solve((solution.factor, True), np.eye(len(gaps))), gaps / parameters[:-1]
    sensitivity = (inverse - np.outer(solution.pulls, solution.pulls)) * solution.covariance / 2
    by_range = np.einsum("ij,ijk->k", sensitivity, scaled**2 * (1 + scaled) / (3 + 3 * scaled + scaled**2))
    return np.append(by_range, sensitivity.sum()) / parameters
