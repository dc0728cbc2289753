"""Whether two sets of answers differ by more than the reference's answers differ from one seed to the next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from twinforest.core.typing import Array
from twinforest.validation.agreement.verdicts import Cell
from twinforest.validation.sameness import Cells, Mismatch
from twinforest.validation.studies.measures import jackknife_means, jackknife_variances, jackknifed

ROUNDING = 1e-8
FEWEST_SEEDS = 3
# A table this short holds unlike numbers, such as an estimate and its standard error, and not one for each point.
_FEW_ROWS = 4


def noise_cell(
    quantity: str, columns: Sequence[tuple[Array, Array]], margin: float, rounding: float = ROUNDING
) -> Cell:
    """The root mean squared distance between the sides, over that between two seeds of the reference.

    Each of `columns` is our values and theirs, as seeds × values, and is held against its own noise, so that a small
    one counts as much as a large one. Rounding sets a floor under both distances.
    """
    count = len(columns[0][0])
    seeds_kept = np.append(np.full(count, count - 1), count)
    ratios = []
    for ours, theirs in columns:
        floor = (rounding * max(np.abs(ours).max(), np.abs(theirs).max())) ** 2 or 1.0
        gap = np.mean(jackknife_means(ours - theirs) ** 2, axis=1)
        noises = jackknife_variances(ours), jackknife_variances(theirs)
        between = gap + sum(noises) * (seeds_kept - 1) / seeds_kept
        ratios.append((between + floor) / (2 * noises[1] + floor))
    log_ratio = jackknifed(np.log(np.mean(ratios, axis=0)) / 2)
    return Cell(quantity, *log_ratio[:2], (-math.inf, math.log(margin)), count, "log")


def paired_columns(ours: Sequence[Any], theirs: Sequence[Any]) -> Iterator[tuple[Array, Array]]:
    """From one quantity's value under each seed. A `Mismatch` says why the sides cannot be paired."""
    first = theirs[0]
    if isinstance(first, Mapping):
        if any(not isinstance(value, Mapping) or first.keys() - value.keys() for value in (*ours, *theirs)):
            raise Mismatch("a part of it is missing")
        for name in first:
            yield from paired_columns([value[name] for value in ours], [value[name] for value in theirs])
        return
    pattern = Cells.of(first)
    values = np.array([Cells.of(value).matched_to(pattern).numbers for value in (*ours, *theirs)])
    if pattern.columns is not None:
        # A small p-value varies by orders of magnitude from seed to seed, but its normal quantile does not.
        is_p_value = pattern.columns == "p_value"
        values[..., is_p_value] = special.ndtri(values[..., is_p_value].clip(1e-300, 1 - 1e-15))
    is_finite = np.isfinite(values)
    gaps = np.where(is_finite, 0, values)
    if not np.array_equal(gaps[1:], gaps[:-1], equal_nan=True):
        raise Mismatch("values are missing or infinite in different places")
    values = np.where(is_finite, values, 0).reshape(
        len(values), len(pattern.numbers) if pattern.numbers.ndim else 1, -1
    )
    if values.shape[1] <= _FEW_ROWS:
        values = values.reshape(len(values), 1, -1)
    for column in values.transpose(2, 0, 1):
        yield column[: len(ours)], column[len(ours) :]
