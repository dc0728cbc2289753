"""The kept trees, and summaries of what they predict. Rows go through in blocks, which bounds the memory."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from twinforest.core.bart.engine import ANY_CLUSTER, Nodes, Query, Result
from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.native.bart.cuts import Cuts
from twinforest.native.bart.ensemble import rows_of
from twinforest.native.bart.evaluation import describe_nodes, evaluate_draws, trees_that_use
from twinforest.native.bart.rowsets import ROWS_PER_BLOCK
from twinforest.native.bart.sampler import KeptTrees
from twinforest.native.bart.trees import LEAF
from twinforest.native.parallel import run_tasks

_BLOCKS_PER_ROUND = 32
_ROWS_PER_TILE = 16
_PREDICTIVE_TOLERANCE = 1e-12


@dataclass(kw_only=True)
class SampledPosterior:
    cuts: Cuts
    rules: Array
    """`rules`, `values` and `ends` are as in `sampler.KeptTrees`, with values in the outcome's units."""
    values: Array
    ends: Array
    centres: Array
    """Each chain's fit when its trees are 0. Chains differ only if random intercepts have moved their scales."""
    spans: Array | None
    """The size of each chain's working unit. A fit from a format 1 file does not know it."""
    probit: bool
    sigma: Array
    k: Array
    sigest: float
    tau: Array | None = None
    intercepts: Array | None = None
    stream_state: Array | None = None
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of(cls, cuts: Cuts, trees: KeptTrees, scales: Array, **fields: Any) -> Self:
        """From all chains' trees in working units, which are scaled in place, and their records of `sampler.SCALES`."""
        spans, ends = scales["span"].copy(), trees.ends[:, 1].reshape(len(scales), -1)[:, -1]
        for values, span in zip(np.split(trees.values, ends[:-1]), spans, strict=True):
            values *= span
        return cls(cuts=cuts, **trees._asdict(), centres=scales["lowest"] + spans / 2, spans=spans, **fields)

    def split_counts(self) -> Array:
        columns, num_columns = self.cuts.columns, len(self.cuts.cutless)
        draws = np.split(self.rules, self.ends[:-1, 0])
        counts = [np.bincount(columns[rules[rules != LEAF]], minlength=num_columns) for rules in draws]
        return np.reshape(counts, (*self.sigma.shape, num_columns))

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

    def nodes(self, X: Array) -> Nodes:
        if self.spans is None:
            raise ValueError("This fit was saved by twinforest 0.1.0 without its trees' scale. Fit it again.")
        rules, is_leaf = self.rules, self.rules == LEAF
        order, depths, counts = describe_nodes(rules, self.ends, rows_of(self.cuts, X))
        trees = np.cumsum(depths[order] == 0) - 1
        chains, draws, trees = np.unravel_index(trees, (*self.sigma.shape, (trees[-1] + 1) // self.sigma.size))
        values = self.cuts.values[rules]
        values[is_leaf] = self.values / self.spans[chains[is_leaf]]
        columns = np.where(is_leaf, LEAF, self.cuts.columns[rules])
        return Nodes(chains, draws, trees, counts[order], columns[order], values[order])

    def _read_blocks(self, query: Query, read: Callable[[Array, slice], Result]) -> list[Result]:
        # Trees that never split on the treatment cancel in a difference of means.
        model = self._moved_by(query.treatment) if query.quantity == "effect" and not self.probit else self

        def read_block(start: int) -> Result:
            rows = slice(start, start + ROWS_PER_BLOCK)
            part = query.part(rows)
            if query.quantity != "effect":
                return read(self._evaluate(part), rows)
            treated, control = (model._evaluate(part.in_arm(arm), cancels=not self.probit) for arm in (1.0, 0.0))
            return read(np.subtract(treated, control, out=treated), rows)

        return run_tasks(read_block, range(0, len(query.X), ROWS_PER_BLOCK), query.num_threads, "Predicting")

    def _moved_by(self, column: int) -> Self:
        """With only the trees that split on the column."""
        first, end = self.cuts.starts[column % len(self.cuts.cutless) :][:2]
        return replace(self, **trees_that_use(KeptTrees(self.rules, self.values, self.ends), first, end)._asdict())

    def _evaluate(self, query: Query, cancels: bool = False) -> Array:
        """draws × rows. Where constants cancel they are left out, so that a large one costs no precision."""
        baseline = np.zeros(len(query.X)) if cancels else self.centres[0] + query.offset
        fits = evaluate_draws(self.rules, self.values, self.ends, self.cuts.rows_above(query.X), baseline)
        as_chance = self.probit and query.quantity == "mean"
        if self.tau is not None and not cancels:
            fits += np.repeat(self.centres - self.centres[0], self.tau.shape[1])[:, None]
            if query.clusters is not None and query.intercepts is not None:
                is_known = query.clusters != ANY_CLUSTER
                fits += query.intercepts.reshape(len(fits), -1)[:, query.clusters] * is_known
                if as_chance:
                    fits[:, ~is_known] /= np.hypot(1, self.tau.reshape(-1, 1))
        return special.ndtr(fits, out=fits) if as_chance else fits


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
