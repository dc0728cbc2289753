"""Weighted least squares with the robust covariances of R's sandwich package."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.inference.observations import sum_by_unit


def robust_fit(design: Array, response: Array, weights: Array, clusters: Array | None) -> tuple[Array, Array]:
    """Coefficients and their covariance: HC3 without clusters, HC1 with them.

    Rows of weight 0 are handled as sandwich does, wrongly. Leave them out for the right answer.
    """
    num_rows, num_terms = design.shape
    root = np.sqrt(weights)
    # Columns of equal length keep the solution accurate whatever their units.
    lengths = np.linalg.norm(design * root[:, None], axis=0)
    design = design / lengths
    orthonormal, triangle = np.linalg.qr(design * root[:, None])
    if not np.all(np.abs(np.diag(triangle)) > 1e-7):
        return np.full(num_terms, np.nan), np.full((num_terms, num_terms), np.nan)
    inverse = np.linalg.inv(triangle)
    coefficients = inverse @ (orthonormal.T @ (response * root))
    pulls = weights * (response - design @ coefficients)

    factor = np.mean(weights > 0) ** 2
    if clusters is None:
        leverages = np.sum(orthonormal**2, axis=1)[weights > 0]
        pulls = pulls / (1 - np.resize(leverages, num_rows))
    influence = sum_by_unit(design * pulls[:, None], clusters) @ (inverse @ inverse.T) / lengths
    if clusters is not None:
        factor *= np.divide(len(influence) * (num_rows - 1.0), (len(influence) - 1.0) * (num_rows - num_terms))
    return coefficients / lengths, factor * influence.T @ influence
