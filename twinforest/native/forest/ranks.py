"""Covariates as integer ranks, which is all that growing and routing need of them."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.parallel import run_tasks, split_evenly

MISSING = 0
"""The rank of a missing value. Observed values count from 1, so missing ones sort first."""
_CELLS_PER_TASK = 50_000


@dataclass(frozen=True)
class RankedCovariates:
    ranks: Array
    """rows × columns, uint32."""
    values: Array
    """Each column's distinct values, rising, one column after another."""
    starts: Array
    """Where each column begins in `values`, and where the last ends."""

    @classmethod
    def of(cls, X: Array, num_threads: int = 1) -> "RankedCovariates":
        ranks = np.empty(X.shape, np.uint32)

        def rank(block: range) -> tuple[Array, Array]:
            columns = slice(block.start, block.stop)
            block_ranks, values = _rank_columns(np.ascontiguousarray(X[:, columns].T))
            ranks[:, columns] = block_ranks.T
            return values, block_ranks.max(axis=1, initial=0)

        blocks = split_evenly(X.shape[1], _CELLS_PER_TASK // max(1, len(X)), num_threads)
        values, spans = map(np.concatenate, zip(*run_tasks(rank, blocks, num_threads, "Ranking"), strict=True))
        return cls(ranks, values, np.r_[0, np.cumsum(spans, dtype=np.int64)])

    @property
    def spans(self) -> Array:
        return np.diff(self.starts).astype(np.uint32)

    def restore(self, columns: Array) -> Array:
        """The values of these columns, which must have none missing."""
        return np.ascontiguousarray(self.values[self.starts[columns] + self.ranks[:, columns] - 1])

    def rank_new_rows(self, X: Array) -> Array:
        """Ranks such that a value is at most a training value exactly when its rank is at most that one's."""
        ranks = np.empty(X.shape, np.uint32)
        _rank_rows(X, self.values, self.starts, ranks)
        return ranks


def _rank_columns(columns: Array) -> tuple[Array, Array]:
    """The ranks of columns × rows, and each column's distinct values in turn."""
    order = np.argsort(columns, axis=1) + columns.shape[1] * np.arange(len(columns))[:, None]
    rising, ranks = columns.ravel()[order], np.empty(columns.shape, np.uint32)
    is_observed = ~np.isnan(rising)
    is_new = is_observed.copy()
    is_new[:, 1:] &= rising[:, 1:] != rising[:, :-1]
    ranks.ravel()[order] = np.where(is_observed, np.cumsum(is_new, axis=1, dtype=np.uint32), MISSING)
    return ranks, rising[is_new]


@kernel
def _rank_rows(X: Array, values: Array, starts: Array, ranks: Array) -> None:
    for column in range(X.shape[1]):
        for row in range(X.shape[0]):
            value = X[row, column]
            rank = rank_below(values, starts[column], starts[column + 1], value) + 1
            ranks[row, column] = MISSING if np.isnan(value) else rank


@inlined
def rank_below(values: Array, start: int, end: int, value: float) -> int:
    """How many of the rising values from `start` to `end` are below this one. A search without branches."""
    low, length = start, end - start
    while length:
        is_below = values[np.uint64(low + (length >> 1))] < value
        low += ((length + 1) >> 1) * is_below
        length >>= 1
    return low - start
