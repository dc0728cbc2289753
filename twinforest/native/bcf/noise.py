"""The noise's precision: one over sigma squared, times a product of stumps (Pratola et al. 2020)."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bcf.prior import accepts, draw_place
from twinforest.native.bcf.trees import TILE, padded
from twinforest.native.jit.compiler import helper
from twinforest.native.jit.lanes import LANES, spread, sum_lanes, where
from twinforest.native.jit.memory import load, store
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import gamma

EMPTY = -1
_STUMP = np.dtype([("column", np.int64), ("cut", np.float64), ("left", np.float64), ("right", np.float64)])
_STUMP_ODDS = 0.2 / 0.8
_ON_TREATMENT = 0.2
_SHAPE = 5.0
"""A multiplier is gamma with this shape and rate."""
_LOG_CONSTANT = _SHAPE * math.log(_SHAPE) - math.lgamma(_SHAPE)
_SIGMA_SHAPE, _SIGMA_SCALE = 1.5, 0.05
# With less, outliers would be left to the trees, which would bend far to reach them.
_LEAST_TRUST = 0.1
_FARTHEST = 8.0
"""In standard deviations. A row that lies further out gets a variance of its own, which brings it back to this."""


class Noise(NamedTuple):
    chances: Array
    """That a stump is on each column."""
    stumps: Array
    variance: Array
    """One number."""
    trust: Array
    """One number: the power of the likelihood in the stumps' update."""
    dampings: Array
    """A further factor of each row's precision, which is 1 unless the row is an outlier."""
    weights: Array
    """The power of each row's likelihood. It is padded, as are the next two."""
    multipliers: Array
    squares: Array
    """Workspace: each weighted, squared residual over its variance."""


def plain_noise(num_slots: int, shares: Array, treatment: int | None, weights: Array) -> Noise:
    chances = np.where(np.arange(len(shares)) == treatment, _ON_TREATMENT, shares * (1 - _ON_TREATMENT))
    stumps = np.array([(EMPTY, 0, 1, 1)] * num_slots, _STUMP)
    return Noise(
        chances,
        stumps,
        np.ones(1),
        np.ones(1),
        np.ones(len(weights)),
        padded(weights),
        padded(np.ones(len(weights))),
        padded(weights),
    )


@helper
def update_noise(
    generator: Array, noise: Noise, covariates: Array, residuals: Array, moves_stumps: bool, precisions: Array
) -> float:
    """Set the rows' weighted precisions, and return the root of their mean variance."""
    for row in range(len(residuals)):
        noise.squares[row] = residuals[row] ** 2 * noise.weights[row] * noise.multipliers[row]
    count, squares = _sums_above(noise, covariates[0], -1.0)
    count, squares = count / noise.trust[0], squares / noise.trust[0]
    noise.variance[0] = (_SIGMA_SCALE + squares / 2) / gamma(generator, _SIGMA_SHAPE + count / 2, 1.0)
    _multiply(noise.squares, covariates[0], -1.0, 1.0, 1 / noise.variance[0])
    for row in range(len(residuals)):
        noise.multipliers[row] = noise.dampings[row]
    for slot in range(len(noise.stumps)):
        if moves_stumps:
            _update_stump(generator, noise, slot, covariates)
        stump = noise.stumps[slot]
        if stump.column != EMPTY:
            _multiply(noise.multipliers, covariates[stump.column], stump.cut, stump.left, stump.right)
    total, precision = 0.0, 1 / noise.variance[0]
    for row in range(len(residuals)):
        precisions[row] = precision * noise.weights[row] * noise.multipliers[row]
        total += noise.weights[row] / noise.multipliers[row]
    return math.sqrt(noise.variance[0] * total / count)


@helper
def adapt_to_tails(noise: Noise, residuals: Array) -> None:
    """Trust the squared residuals as much as their own variance warrants, which for normal noise is fully.

    Otherwise stumps would single out a skewed outcome's large values, and the trees would then ignore those.
    Also damp the outliers, which trees would otherwise reach with enormous leaves, and never leave.
    """
    count = squares = fourth_powers = 0.0
    for row in range(len(residuals)):
        weight, square = noise.weights[row], residuals[row] ** 2 * noise.multipliers[row]
        count, squares, fourth_powers = count + weight, squares + weight * square, fourth_powers + weight * square**2
        noise.dampings[row] = min(1.0, noise.dampings[row] * _FARTHEST**2 * noise.variance[0] / square)
    kurtosis = count * fourth_powers / squares**2
    noise.trust[0] = max(_LEAST_TRUST, 2 / (kurtosis - 1)) if kurtosis > 3 else 1.0


@helper
def _update_stump(generator: Array, noise: Noise, slot: int, covariates: Array) -> None:
    """Propose an empty slot or a stump from the prior, with the multipliers integrated out."""
    stump, cut = noise.stumps[slot], uniform(generator)
    column = EMPTY if uniform(generator) < 0.5 else draw_place(generator, noise.chances)
    if stump.column == EMPTY and column == EMPTY:
        return
    if stump.column != EMPTY:
        _multiply(noise.squares, covariates[stump.column], stump.cut, 1 / stump.left, 1 / stump.right)
    whole = _sums_above(noise, covariates[0], -1.0)
    right = (0.0, 0.0) if stump.column == EMPTY else _sums_above(noise, covariates[stump.column], stump.cut)
    proposed = (0.0, 0.0) if column == EMPTY else _sums_above(noise, covariates[column], cut)
    if accepts(generator, _log_weight(column, whole, proposed) - _log_weight(stump.column, whole, right)):
        stump.column, stump.cut, right = column, cut, proposed
    if stump.column != EMPTY:
        stump.left = _draw_multiplier(generator, whole[0] - right[0], whole[1] - right[1])
        stump.right = _draw_multiplier(generator, right[0], right[1])
        _multiply(noise.squares, covariates[stump.column], stump.cut, stump.left, stump.right)


@helper
def _log_weight(column: int, whole: tuple[float, float], right: tuple[float, float]) -> float:
    if column == EMPTY:
        return -whole[1] / 2
    total = math.log(_STUMP_ODDS)
    for count, squares in ((whole[0] - right[0], whole[1] - right[1]), right):
        total += _LOG_CONSTANT + math.lgamma(_SHAPE + count / 2) - (_SHAPE + count / 2) * math.log(_SHAPE + squares / 2)
    return total


@helper
def _draw_multiplier(generator: Array, count: float, squares: float) -> float:
    return gamma(generator, _SHAPE + count / 2, 1 / (_SHAPE + squares / 2))


@helper
def _sums_above(noise: Noise, values: Array, cut: float) -> tuple[float, float]:
    """Those of the weights and of the squares. Values are never negative, so a cut of -1 takes every row."""
    count = squares = 0.0
    for first in range(0, len(values), TILE):
        tile_count = tile_squares = spread(np.float32(0))
        for row in range(first, min(first + TILE, len(values)), LANES):
            is_above = load(values, row) > cut
            tile_count += where(is_above, load(noise.weights, row), 0.0)
            tile_squares += where(is_above, load(noise.squares, row), 0.0)
        count, squares = count + sum_lanes(tile_count), squares + sum_lanes(tile_squares)
    return noise.trust[0] * count, noise.trust[0] * squares


@helper
def _multiply(products: Array, values: Array, cut: float, left: float, right: float) -> None:
    for row in range(0, len(values), LANES):
        store(products, row, load(products, row) * where(load(values, row) > cut, spread(np.float32(right)), left))
