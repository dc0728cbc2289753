"""Covariates as integer ranks, which is all that growing and routing need of them."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import inlined, kernel

MISSING = 0
"""The rank of a missing value. Observed values count from 1, so missing ones sort first."""


@dataclass(frozen=True)
class RankedCovariates:
    ranks: Array
    """rows × columns, uint32."""
    values: Array
    """Each column's distinct values, rising, one column after another."""
    starts: Array
    """Where each column begins in `values`, and where the last ends."""

    @classmethod
    def of(cls, X: Array) -> "RankedCovariates":
        ranks = np.empty(X.shape, np.uint32)
        distinct = []
        for column in range(X.shape[1]):
            # NaN sorts last, as one value.
            values, positions = np.unique(np.ascontiguousarray(X[:, column]), return_inverse=True)
            num_observed = len(values) - np.isnan(values[-1])
            ranks[:, column] = np.where(positions < num_observed, positions + 1, MISSING)
            distinct.append(values[:num_observed])
        return cls(ranks, np.concatenate(distinct), np.cumsum([0, *map(len, distinct)]))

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
