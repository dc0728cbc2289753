"""Checks of propensities: that they are probabilities, that they fit the treatment, and that the arms overlap."""

import numpy as np
from scipy import special

from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.treatment import Treatment
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar
from twinforest.core.weighting import Weighted, mean_and_error

POOR_OVERLAP = 0.05
_BEYOND_CHANCE = 1e-4
# A mean that is off by d shrinks a doubly robust average by the share d² / variance.
_HARMLESS_SHRINKAGE = 0.02


def check_propensities(given: Vector, num_rows: int, treatment: Treatment | None, name: str = "w_hat") -> Array:
    """Without a `treatment`, it is known to have two values."""
    values = check_numbers_or_scalar(given, name, num_rows)
    outside = np.count_nonzero((values < 0) | (values > 1))
    if outside and (treatment is None or treatment.is_binary):
        arm = "the treated value" if treatment is None else repr(treatment.treated)
        raise ValueError(
            f"{name} is outside [0, 1] in {counted(outside)}. For a treatment with two values, "
            f"pass the probability that {name[0]} is {arm}."
        )
    return values


def refuse_contradicted(rows: Weighted, values: Array, means: Array, name: str, what: str) -> None:
    """Refuse supplied means that are too high or too low on the whole, or that run against the values.

    `what` describes `values`, as in "the share of treated rows".
    """
    if rows.num_units < 2:
        return
    centre, scale = np.average(values, weights=rows.weights), np.ptp(values)
    surprises, spread = (values - means) / scale, (means - np.average(means, weights=rows.weights)) / scale
    deviations = (values - centre) / scale
    found, errors = mean_and_error(rows, np.column_stack([surprises, deviations * spread]))
    is_real = np.abs(found) > -special.stdtrit(rows.num_units - 1, _BEYOND_CHANCE / 2) * errors
    harmless = _HARMLESS_SHRINKAGE * np.average(deviations**2, weights=rows.weights)
    way_on = "Correct it, or leave it out to have it estimated."
    if is_real[0] and found[0] ** 2 > harmless:
        raise ValueError(f"{name} averages {centre - found[0] * scale:.3g}, but {what} is {centre:.3g}. {way_on}")
    if is_real[1] and found[1] < -harmless:
        raise ValueError(f"{name} is high where {what} is low, as if it belonged to another arm. {way_on}")


def refuse_certain_arms(w_hat: Array, target_sample: str = "all", advice: str = "Use") -> None:
    """The effect on the treated never divides by a propensity of 0, nor that on the controls by 1 - 1."""
    certain = ((w_hat <= 0) & (target_sample != "treated")) | ((w_hat >= 1) & (target_sample != "control"))
    if certain.any():
        raise ValueError(
            f"The propensity w_hat is 0 or 1 in {counted(certain.sum())}, so their effect cannot be "
            f"estimated. {advice} a subset without those rows."
        )


def warn_of_poor_overlap(w_hat: Array, limit: float = POOR_OVERLAP) -> None:
    if extreme := np.count_nonzero(np.minimum(w_hat, 1 - w_hat) <= limit):
        warn(
            f"Poor overlap: w_hat is within {limit} of 0 or 1 in {counted(extreme)}, so results may be unstable.",
            OverlapWarning,
        )
