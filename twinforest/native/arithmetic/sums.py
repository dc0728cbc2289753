"""Sums, means and variances as R takes them: from left to right, rounding to 64 bits after each term."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.arithmetic.pairs import (
    Pair,
    add,
    add_double,
    binade,
    bits_of,
    divide,
    exact_sum,
    rounding_shift,
    square,
)
from twinforest.native.jit.arrays import read_only
from twinforest.native.jit.compiler import helper, inlined, kernel

_TOTAL, _AVERAGE, _MEAN, _VARIANCE = range(4)
_BLOCK = 1024
# A sum of so few terms passes a power of two at most of its steps.
_SHORT = 32
# Within a block, the part of a sum that its leading double leaves out stays below this many of that double's last bits.
_DRIFT = np.uint64(2 * _BLOCK)
_BINADE_WITHOUT_DRIFT = np.uint64(2**52 - 4 * _BLOCK)
# The error that a term leaves, and its own low part, add up exactly if it is at least this share of the sum.
_LEAST_SHARE = 2.0**-40


def total(values: Array, axis: int = -1, skip_missing: bool = False) -> Any:
    """R's `sum`, `rowSums` and `colSums`."""
    return _reduce(_TOTAL, values, axis, np.sum, skip_missing)


def average(values: Array, axis: int = -1, skip_missing: bool = False) -> Any:
    """R's `rowMeans` and `colMeans`, and its `mean` of integers: the sum over the count."""
    return _reduce(_AVERAGE, values, axis, np.mean, skip_missing)


def mean(values: Array, axis: int = -1) -> Any:
    """R's `mean` of doubles, which corrects the average by a second pass."""
    return _reduce(_MEAN, values, axis, np.mean)


def variance(values: Array, axis: int = -1) -> Any:
    return _reduce(_VARIANCE, values, axis, lambda vectors, axis: np.var(vectors, axis, ddof=1))


def running_totals(vector: Array) -> Array:
    """R's `cumsum`."""
    running = np.empty(len(vector))
    _accumulate(read_only(vector), running)
    if len(vector) and not np.isfinite(running[-1]):
        with np.errstate(all="ignore"):
            return np.where(np.isfinite(running), running, np.cumsum(vector))
    return running


def _reduce(statistic: int, values: Array, axis: int, plainly: Callable[..., Any], skip_missing: bool = False) -> Any:
    moved = np.asarray(values).swapaxes(axis, -1)
    results = np.empty(moved.shape[:-1])
    vectors, flat = moved.reshape(results.size, moved.shape[-1]), results.reshape(-1)
    counts = np.full(len(vectors), float(vectors.shape[1]))
    if skip_missing:
        counts, vectors = counts - np.isnan(vectors).sum(axis=1), np.where(np.isnan(vectors), 0, vectors)
    if not _summarise(statistic, read_only(vectors), counts, np.empty((2, _BLOCK)), flat):
        # Pairs turn an infinite term into NaN. Such a result has no last bit to get right.
        redone = ~np.isfinite(flat) & (counts > (statistic == _VARIANCE))
        with np.errstate(all="ignore"):
            flat[redone] = plainly(vectors[redone], axis=1) if redone.any() else 0
    return results[()]


@kernel
def _summarise(statistic: int, vectors: Array, counts: Array, workspace: Array, results: Array) -> bool:
    """Return whether every result is finite."""
    is_finite = True
    for row, count in enumerate(counts):
        vector, result = vectors[row], (0.0, 0.0)
        for start in range(0, len(vector), _BLOCK):
            result = _add_terms(result, vector[start : start + _BLOCK], None, None)
        if statistic != _TOTAL:
            result = divide(result, (count, 0.0))
        if statistic >= _MEAN:
            result = add(result, divide(_sum_deviations(vector, result, False, workspace), (count, 0.0)))
        if statistic == _VARIANCE:
            result = divide(_sum_deviations(vector, (result[0], 0.0), True, workspace), (count - 1, 0.0))
        results[row] = np.nan if statistic == _VARIANCE and count < 2 else result[0]
        is_finite &= np.isfinite(result[0])
    return is_finite


@kernel
def _accumulate(vector: Array, running: Array) -> None:
    so_far = (0.0, 0.0)
    for start in range(0, len(vector), _BLOCK):
        so_far = _add_terms(so_far, vector[start : start + _BLOCK], None, running[start : start + _BLOCK])


@helper
def _sum_deviations(vector: Array, centre: Pair, is_squared: bool, workspace: Array) -> Pair:
    """The terms of a block are found first, in loops that the compiler can run on several at once."""
    highs, lows, so_far = workspace[0], workspace[1], (0.0, 0.0)
    for start in range(0, len(vector), _BLOCK):
        block = vector[start : start + _BLOCK]
        for place in range(len(block)):
            highs[place], lows[place] = add_double((-centre[0], -centre[1]), block[place])
        if is_squared:
            for place in range(len(block)):
                highs[place], lows[place] = square((highs[place], lows[place]))
        so_far = _add_terms(so_far, highs[: len(block)], lows, None)
    return so_far


@inlined
def _add_terms(so_far: Pair, highs: Array, lows: Array | None, running: Array | None) -> Pair:
    """Add at most a block of pairs, or of doubles if there are no `lows`. `running` gets the sum after each."""
    place = 0
    while place < len(highs):
        if len(highs) > _SHORT:
            so_far, place = _add_within_binade(so_far, highs, lows, running, place)
        if place < len(highs):
            so_far = add_double(so_far, highs[place]) if lows is None else add(so_far, (highs[place], lows[place]))
            if running is not None:
                running[place] = so_far[0]
            place += 1
    return so_far


@inlined
def _add_within_binade(
    so_far: Pair, highs: Array, lows: Array | None, running: Array | None, first: int
) -> tuple[Pair, int]:
    """Add terms for as long as the sum stays between the same two powers of two. Return it, and the next place.

    The 64th bit is then worth the same throughout. So a plain sum can run ahead, and its errors can be gathered in a
    double that is shifted to round at that very bit.
    """
    head, size = so_far[0], binade(so_far[0])
    # Comparing bits leaves the processor's adders to the sums.
    shift, nearest_zero = rounding_shift(size), bits_of(np.copysign(size, head)) + _DRIFT
    shifted_tail, place = so_far[1] + shift, np.uint64(first)
    if shifted_tail - shift != so_far[1]:
        return so_far, first  # The sum lies just below the power of two that is its nearest double.
    while place < np.uint64(len(highs)):
        following = head + highs[place]
        error = highs[place] - (following - head)
        tail = error if lows is None else error + lows[place]
        if bits_of(following) - nearest_zero >= _BINADE_WITHOUT_DRIFT and highs[place] != 0:
            break
        if lows is not None and abs(highs[place]) < _LEAST_SHARE * size and lows[place] != 0:
            break
        head, shifted_tail = following, shifted_tail + tail
        if running is not None:
            running[place] = head + (shifted_tail - shift)
        place += np.uint64(1)
    return (exact_sum(head, shifted_tail - shift) if np.int64(place) > first else so_far), int(np.int64(place))
