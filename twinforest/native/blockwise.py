"""Summaries of a posterior's draws at many rows. Rows go through in blocks, which bounds the memory."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from twinforest.core.bart.engine import Query, Result
from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import ROWS_PER_BLOCK
from twinforest.native.parallel import run_tasks

_BLOCKS_PER_ROUND = 32
_ROWS_PER_TILE = 16
_PREDICTIVE_TOLERANCE = 1e-12


class BlockwiseDraws:
    """The methods of a `Draws`, for a subclass that can evaluate one block."""

    sigma: Array

    def draws(self, query: Query) -> Array:
        draws = np.empty((self.sigma.size, len(query.X)))

        def copy(block: Array, rows: slice) -> None:
            draws[:, rows] = block

        self._read_blocks(query, copy)
        return draws.reshape(*self.sigma.shape, len(query.X))

    def means(self, query: Query) -> Array:
        return np.concatenate([np.empty(0), *self._read_blocks(query, _means)])

    def summaries(self, query: Query, level: float, predictive: bool) -> Array:
        def summarise(block: Array, _: slice) -> Array:
            by_row = _by_row(block)
            return _predictive_summary(by_row, self.sigma.ravel(), level) if predictive else _summary(by_row, level)

        return np.concatenate([np.empty((0, 4)), *self._read_blocks(query, summarise)])

    def average(self, query: Query, level: float, weights: Array | None = None) -> tuple[Array, Array]:
        total, weights = np.zeros(self.sigma.size), np.ones(len(query.X)) if weights is None else weights
        # In rounds, so that the blocks' sums do not pile up either.
        for start in range(0, len(query.X), _BLOCKS_PER_ROUND * ROWS_PER_BLOCK):
            rows = slice(start, start + _BLOCKS_PER_ROUND * ROWS_PER_BLOCK)
            sums = self._read_blocks(query.part(rows), functools.partial(_weighted_sums, weights[rows]))
            total += np.sum(sums, axis=0)
        draws = total / weights.sum()
        return draws.reshape(self.sigma.shape), _summary(draws[None].copy(), level)[0]

    def _evaluator(self, query: Query) -> Callable[[Query], Array]:
        """What turns a part of this query, of at most ROWS_PER_BLOCK rows, into a new array of draws × rows."""
        raise NotImplementedError

    def _read_blocks(self, query: Query, read: Callable[[Array, slice], Result]) -> list[Result]:
        evaluate = self._evaluator(query)

        def read_block(start: int) -> Result:
            rows = slice(start, start + ROWS_PER_BLOCK)
            return read(evaluate(query.part(rows)), rows)

        return run_tasks(read_block, range(0, len(query.X), ROWS_PER_BLOCK), query.num_threads, "Predicting")


def _weighted_sums(weights: Array, block: Array, rows: slice) -> Array:
    block *= weights[rows]
    return block.sum(axis=1)


def _by_row(block: Array) -> Array:
    """With each row's draws adjacent, sums run in one order whatever else is in the block."""
    return np.array(block.T, order="C")


def _means(block: Array, _: slice) -> Array:
    """A few rows at a time, since fresh memory for a whole block would take longer than the sums."""
    firsts = range(0, block.shape[1], _ROWS_PER_TILE)
    return np.concatenate([_by_row(block[:, first : first + _ROWS_PER_TILE]).mean(axis=1) for first in firsts])


def _summary(by_row: Array, level: float) -> Array:
    """Sorts its argument."""
    num_draws = by_row.shape[1]
    moments = by_row.mean(axis=1), by_row.std(axis=1, ddof=min(1, num_draws - 1))
    by_row.sort(axis=1)
    limits = []
    for share in ((1 - level) / 2, (1 + level) / 2):
        below, fraction = divmod(share * (num_draws - 1), 1)
        lower, upper = by_row[:, int(below)], by_row[:, min(int(below) + 1, num_draws - 1)]
        limits.append(lower + fraction * (upper - lower))
    return np.column_stack([*moments, *limits])


def _predictive_summary(by_row: Array, sigma: Array, level: float) -> Array:
    """The posterior predictive is a mixture of normals, so its quantiles need no further random numbers."""
    mean, spread = by_row.mean(axis=1), np.sqrt(by_row.var(axis=1) + np.mean(sigma**2))
    centred = by_row - mean[:, None]
    limits = [mean + sign * _mixture_quantile(sign * centred, sigma, spread, (1 + level) / 2) for sign in (-1, 1)]
    return np.column_stack([mean, spread, *limits])


def _mixture_quantile(centres: Array, sigma: Array, spread: Array, share: float) -> Array:
    """Newton's method, falling back on bisection between the components' own quantiles."""
    own = centres + special.ndtri(share) * sigma
    low, high = own.min(axis=1), own.max(axis=1)
    quantile = np.clip(special.ndtri(share) * spread, low, high)
    rows = np.arange(len(centres))
    while len(rows):
        guess = quantile[rows]
        scores = (guess[:, None] - centres[rows]) / sigma
        excess = special.ndtr(scores).mean(axis=1) - share
        low[rows], high[rows] = np.where(excess < 0, guess, low[rows]), np.where(excess < 0, high[rows], guess)
        density = (np.exp(-scores * scores / 2) / sigma).mean(axis=1) / np.sqrt(2 * np.pi)
        newton = guess - excess / np.maximum(density, 1e-300)
        inside = (newton == guess) | ((low[rows] < newton) & (newton < high[rows]))
        quantile[rows] = np.where(inside, newton, (low[rows] + high[rows]) / 2)
        rows = rows[np.abs(quantile[rows] - guess) > _PREDICTIVE_TOLERANCE * spread[rows]]
    return quantile
