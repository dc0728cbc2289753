"""Weighted least squares with the robust covariances of R's sandwich package."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.core.weighting import sum_by_unit

_COLLINEAR = 1e-7
_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}


def independent_columns(design: Array) -> tuple[list[int], Array]:
    """As R's `lm` does, keep each column that the earlier ones do not explain. Also return what those kept
    leave of the last column, which is not a candidate, in some orthonormal basis.
    """
    triangle = np.asarray(np.linalg.qr(design, mode="r"))
    lengths, kept = np.linalg.norm(triangle, axis=0), []
    for column in range(triangle.shape[1] - 1):
        remainder = np.linalg.norm(triangle[:, column])
        if remainder > _COLLINEAR * lengths[column]:
            direction = triangle[:, column] / remainder
            triangle -= np.outer(direction, direction @ triangle)
            kept.append(column)
    return kept, triangle[:, -1]


def robust_fit(
    design: Array, response: Array, weights: Array, clusters: Array | None, kind: str, by_term: bool = False
) -> tuple[Array, Array]:
    """Coefficients and their covariance, of the kind "HC0" to "HC3" or "classical". NaN if there are none.

    Rows of weight 0 are handled as sandwich does, wrongly. Leave them out for the right answer. `by_term` chooses
    how vcovCL misplaces their leverages over how vcovHC does.
    """
    num_rows, num_terms = design.shape
    root = np.sqrt(weights)
    # Columns of equal length keep the solution accurate whatever their units.
    lengths = np.linalg.norm(design * root[:, None], axis=0)
    design = design / lengths
    orthonormal, triangle = np.linalg.qr(design * root[:, None])
    if num_rows <= num_terms or not np.all(np.abs(np.diag(triangle)) > _COLLINEAR):
        return np.full(num_terms, np.nan), np.full((num_terms, num_terms), np.nan)
    inverse = np.linalg.inv(triangle)
    coefficients = inverse @ (orthonormal.T @ (response * root))
    residuals, bread = response - design @ coefficients, inverse @ inverse.T
    if kind == "classical":
        variance = weights @ residuals**2 / (np.count_nonzero(weights) - num_terms)
        return coefficients / lengths, variance * bread / np.outer(lengths, lengths)

    power, pulls = _LEVERAGE_POWERS[kind], weights * residuals
    scores = sum_by_unit(design * pulls[:, None], clusters)
    if power and len(scores) == num_rows:
        leverages = np.sum(orthonormal**2, axis=1)[weights > 0]
        scores = (
            design * pulls[:, None] / (1 - np.resize(leverages, (num_terms if by_term else 1, num_rows)).T) ** power
        )
    elif power and clusters is not None:
        scores = _scores_without_leverage(design @ inverse, weights, pulls, clusters, power) @ triangle
    factor = np.mean(weights > 0) ** 2
    if not power:
        factor *= np.divide(len(scores), len(scores) - 1) * (
            (num_rows - 1) / (num_rows - num_terms) if kind == "HC1" else 1
        )
    influence = scores @ bread / lengths
    return coefficients / lengths, factor * influence.T @ influence


def _scores_without_leverage(basis: Array, weights: Array, pulls: Array, clusters: Array, power: float) -> Array:
    """Z'(I - H)^-power·u for each cluster, where H = Z·Z'·diag(w), through matrices of the terms' size only."""
    order = np.argsort(clusters, kind="stable")
    scores = []
    for rows in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        block, weighted = basis[rows], basis[rows] * weights[rows, None]
        leverages, directions = np.linalg.eigh(weighted.T @ block)
        remaining = np.where(leverages < 1 - 1e-10, 1 - leverages, np.nan)
        # (remaining^-power - 1) / leverage, in a form that is accurate near a leverage of 0.
        growth = 1 / remaining if power == 1 else 1 / (remaining + np.sqrt(remaining))
        correction = directions @ (growth * (directions.T @ (weighted.T @ pulls[rows])))
        scores.append(block.T @ (pulls[rows] + block @ correction))
    return np.array(scores)
