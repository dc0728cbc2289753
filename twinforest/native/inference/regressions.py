"""The projection of effects on covariates, and the calibration test."""

import numpy as np
from scipy import special

from twinforest.core.departures import Departure
from twinforest.core.results import Coefficients
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, few_cluster_degrees
from twinforest.native.inference.least_squares import independent_columns, robust_fit


def projection(
    rows: Weighted, scores: Array, terms: Array, vcov_type: str, match_r: bool
) -> tuple[Coefficients, list[int]]:
    """The table, and which of the terms it has after the intercept."""
    design = np.column_stack([np.ones(len(scores)), terms])
    kept, _ = independent_columns(np.column_stack([design, np.ones(len(scores))]) * np.sqrt(rows.weights)[:, None])
    found = _tested(rows, design[:, kept], scores, vcov_type, match_r, one_sided=False)
    return found, [column - 1 for column in kept[1:]]


def calibration(
    rows: Weighted, target: Array, estimates: Array, exposure: Array, vcov_type: str, match_r: bool
) -> Coefficients:
    mean = np.average(estimates, weights=rows.weights)
    return _tested(
        rows,
        np.column_stack([exposure * mean, exposure * (estimates - mean)]),
        target,
        vcov_type,
        match_r,
        one_sided=True,
    )


def _tested(
    rows: Weighted, design: Array, response: Array, vcov_type: str, match_r: bool, one_sided: bool
) -> Coefficients:
    """Estimates, standard errors, t and p. As in grf, the degrees of freedom count rows, unless clusters are few."""
    few = few_cluster_degrees(rows, match_r)
    kept = (rows.weights > 0) | match_r
    clusters = None if rows.clusters is None else rows.clusters[kept]
    with np.errstate(all="ignore"):
        estimates, covariance = robust_fit(
            design[kept], response[kept], rows.weights[kept], clusters, vcov_type, by_term=True
        )
        std_errors = np.sqrt(np.diag(covariance))
        t, degrees = estimates / std_errors, few or np.count_nonzero(rows.weights) - design.shape[1]
    p = special.stdtr(degrees, -t) if one_sided else 2 * special.stdtr(degrees, -np.abs(t))
    applied = {Departure.ZERO_WEIGHTS: not kept.all(), Departure.FEW_CLUSTERS: few is not None}
    return Coefficients(np.column_stack([estimates, std_errors, t, p]), tuple(filter(applied.get, applied)))
