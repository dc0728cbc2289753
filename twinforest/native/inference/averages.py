"""Average treatment effects, as `grf::average_treatment_effect` defines them."""

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.results import Average
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, few_cluster_degrees, variance_of_mean, with_error
from twinforest.native.inference.least_squares import robust_fit
from twinforest.native.inference.observations import Observations


def on_one_arm(rows: Observations, target_sample: str, match_r: bool) -> Average:
    """The target arm's mean effect, corrected by the residuals of both arms reweighted to look like it."""
    target = _target_rows(rows, target_sample)
    plug_in, plug_in_variance = _plug_in(rows, target)
    balance = np.where(target, 1.0, _odds(rows, target_sample))
    signed_residuals = (2 * rows.w - 1) * rows.residuals
    centred = np.empty_like(balance)
    for arm in (target, ~target):
        balance[arm] *= rows.weights.sum() / (rows.weights[arm] @ balance[arm])
        centred[arm] = signed_residuals[arm] - np.average(
            signed_residuals[arm], weights=rows.weights[arm] * balance[arm]
        )
    corrections = balance * signed_residuals
    estimate = plug_in + np.average(corrections, weights=rows.weights)
    if match_r or rows.clusters is None:
        return Average(estimate, float(np.sqrt(plug_in_variance + variance_of_mean(rows, corrections))))
    influence = balance * (centred + target * (rows.effects - plug_in))
    return with_error(estimate, rows, influence, match_r, (Departure.CLUSTERED_TARGET,))


def on_overlap(rows: Observations, match_r: bool) -> Average:
    kept = (rows.weights > 0) | match_r
    used = Weighted(rows.weights[kept], None if rows.clusters is None else rows.clusters[kept])
    average = residual_slope(used, rows.centred_y[kept], rows.centred_w[kept], match_r)
    return average if kept.all() else average.departing(Departure.ZERO_WEIGHTS)


def residual_slope(
    rows: Weighted, centred_y: Array, centred_w: Array, match_r: bool, classical: bool = False
) -> Average:
    """The slope of the centred outcome on the centred treatment, which is the overlap-weighted effect."""
    design = np.column_stack([np.ones(len(centred_w)), centred_w])
    kind = "classical" if classical else "HC3" if rows.clusters is None else "HC1"
    coefficients, covariance = robust_fit(design, centred_y, rows.weights, rows.clusters, kind)
    if few_cluster_degrees(rows, match_r) is None:
        return Average(coefficients[1], np.sqrt(covariance[1, 1]))
    # A cluster's pull on a slope is its share of the treatment's variance, and not of the weight alone.
    spread = centred_w - np.average(centred_w, weights=rows.weights)
    pulls = Weighted(rows.weights * spread**2, rows.clusters)
    deviations = np.divide(centred_y - design @ coefficients, spread, out=np.zeros(len(spread)), where=spread != 0)
    std_error = float(np.sqrt(variance_of_mean(pulls, deviations, jackknife=True)))
    return Average(coefficients[1], std_error, (Departure.FEW_CLUSTERS,), rows.num_units - 1)


def by_tmle(rows: Observations, target_sample: str, match_r: bool) -> Average:
    target = _target_rows(rows, target_sample)
    estimate, variance = _plug_in(rows, target)
    for arm, sign, chance in ((rows.w == 1, 1, rows.w_hat), (rows.w == 0, -1, 1 - rows.w_hat)):
        residuals = rows.residuals[arm]
        if np.array_equal(arm, target):
            estimate += 0.0 if match_r else sign * residuals.mean()
            variance += residuals.var(ddof=1) / len(residuals)
        else:
            clever = 1 / chance if target_sample == "all" else _odds(rows, target_sample)
            slope, covariance = robust_fit(clever[arm, None], residuals, np.ones(len(residuals)), None, "HC3")
            estimate += sign * slope[0] * clever[target].mean()
            variance += covariance[0, 0] * clever[target].mean() ** 2
    departs = target_sample != "all" and not match_r
    return Average(estimate, np.sqrt(variance), (Departure.TMLE_TARGET,) if departs else ())


def _target_rows(rows: Observations, target_sample: str) -> Array:
    return np.ones(len(rows.w), bool) if target_sample == "all" else rows.w == (target_sample == "treated")


def _odds(rows: Observations, target_sample: str) -> Array:
    """Of being in the target arm."""
    return rows.w_hat / (1 - rows.w_hat) if target_sample == "treated" else (1 - rows.w_hat) / rows.w_hat


def _plug_in(rows: Observations, target: Array) -> tuple[float, float]:
    """The target rows' mean effect, and its variance were they independent."""
    shares = rows.weights[target] / rows.weights[target].sum()
    mean = shares @ rows.effects[target]
    return mean, np.sum((shares * (rows.effects[target] - mean)) ** 2)
