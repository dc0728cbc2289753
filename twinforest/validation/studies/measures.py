"""How well an estimator did. Errors within a replication are correlated, so standard errors are over replications.

`results` is replications × points × (estimate, std_error, lower, upper, truth).
"""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.validation.studies.replication import ESTIMATE, LOWER, STD_ERROR, TRUTH, UPPER

# An interval that ends exactly at the truth covers it, even after rounding.
_ROUNDING = 1e-12


class Measure(NamedTuple):
    value: float
    mcse: float


def per_replication(results: Array) -> dict[str, float]:
    """One replication's means over its points."""
    errors = results[:, ESTIMATE] - results[:, TRUTH]
    return {
        "bias": errors.mean(),
        "mse": np.mean(errors**2),
        "coverage": covers(results).mean(),
        "width": np.mean(results[:, UPPER] - results[:, LOWER]),
        "estimated_variance": np.mean(results[:, STD_ERROR] ** 2),
    }


def covers(results: Array) -> Array:
    slack = _ROUNDING * (np.abs(results[..., LOWER]) + np.abs(results[..., UPPER]))
    return (results[..., LOWER] - slack <= results[..., TRUTH]) & (results[..., TRUTH] <= results[..., UPPER] + slack)


def mean_with_error(values: Array) -> Measure:
    return Measure(values.mean(), values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan)


def jackknife_error(left_out: Array) -> float:
    """From a statistic's values with each replication left out in turn."""
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))


def variance_measures(results: Array) -> dict[str, Measure]:
    """The variance of the errors over replications, and the estimated variance as a multiple of it.

    The points must be the same in every replication, and there must be three replications.
    """
    count = len(results)
    errors = results[..., ESTIMATE] - results[..., TRUTH]
    squares = np.mean((errors - errors.mean(axis=0)) ** 2, axis=1)
    empirical = squares.sum() / (count - 1)
    empirical_without = (squares.sum() - squares * count / (count - 1)) / (count - 2)
    estimated = np.mean(results[..., STD_ERROR] ** 2, axis=1)
    estimated_without = (estimated.sum() - estimated) / (count - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = Measure(estimated.mean() / empirical, jackknife_error(estimated_without / empirical_without))
    return {"empirical_variance": Measure(empirical, jackknife_error(empirical_without)), "variance_ratio": ratio}
