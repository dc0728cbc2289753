"""Smoothing by a Gaussian process, with the model of DiceKriging's defaults: a constant mean, a product of
Matérn 5/2 kernels, a known noise, and ranges and variance by maximum likelihood.
"""

import numpy as np
from scipy import linalg, optimize

from twinforest.core.typing import Array

_STARTS = 20
_SHORTEST_RANGE = 1e-10


def smooth(points: Array, values: Array, noise: float, new_points: Array) -> Array:
    centre, scale = values.mean(), values.std(ddof=1)
    values, noise = (values - centre) / scale, noise / scale**2
    gaps = _gaps(points, points)

    def solve(parameters: Array) -> tuple[Array, Array, float, Array, float]:
        covariance = parameters[-1] * _correlation(gaps / parameters[:-1])
        factor = linalg.cho_factor(covariance + noise * np.eye(len(values)), check_finite=False)
        inverse = linalg.cho_solve(factor, np.eye(len(values)), check_finite=False)
        mean = inverse.sum(axis=0) @ values / inverse.sum()
        return covariance, inverse, mean, inverse @ (values - mean), np.log(np.diag(factor[0])).sum()

    def loss(parameters: Array) -> tuple[float, Array]:
        covariance, inverse, mean, pulls, half_log_determinant = solve(parameters)
        sensitivity, scaled = (inverse - np.outer(pulls, pulls)) * covariance / 2, gaps / parameters[:-1]
        by_range = np.einsum("ij,ijk->k", sensitivity, scaled**2 * (1 + scaled) / (3 + 3 * scaled + scaled**2))
        return half_log_determinant + pulls @ (values - mean) / 2, np.append(by_range, sensitivity.sum()) / parameters

    longest = 2 * np.ptp(points, axis=0)
    starts = np.random.default_rng(0).uniform(
        np.append(0.01 * longest, 0.25), np.append(longest, 0.75), (_STARTS, len(longest) + 1)
    )
    bounds = [*((_SHORTEST_RANGE, limit) for limit in longest), (1e-8, 30)]
    start = min(starts, key=lambda parameters: loss(parameters)[0])
    parameters = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    _, _, mean, pulls, _ = solve(parameters)
    return centre + scale * (mean + parameters[-1] * _correlation(_gaps(new_points, points) / parameters[:-1]) @ pulls)


def _gaps(first: Array, second: Array) -> Array:
    return np.sqrt(5) * np.abs(first[:, None] - second[None])


def _correlation(scaled: Array) -> Array:
    return np.exp(np.sum(np.log1p(scaled + scaled**2 / 3) - scaled, axis=2))
