"""The cut points of each column. A rule is a cut's number among those of all columns."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import words_for
from twinforest.native.bart.trees import LEAF
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import kernel

_CROWDED_SHARE = 0.3


class Cuts(NamedTuple):
    """A column without cuts has one at infinity, since dbarts still draws rules on it."""

    values: Array
    starts: Array
    """Where each column's rules begin, and where the last end."""

    @property
    def columns(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def cutless(self) -> Array:
        return np.isinf(self.values[self.starts[:-1]])

    @classmethod
    def of(cls, grids: list[Array]) -> "Cuts":
        grids = [grid if len(grid) else np.array([np.inf]) for grid in grids]
        return cls(np.concatenate(grids), np.cumsum([0, *map(len, grids)]))

    @classmethod
    def used_by(cls, columns: Array, values: Array, num_columns: int) -> "Cuts":
        """Just those of some nodes, each of which has a column and a cut. A leaf's column is -1."""
        return cls.of([np.unique(values[columns == column]) for column in range(num_columns)])

    @property
    def grids(self) -> list[Array]:
        return np.split(self.values, self.starts[1:-1])

    def rules_at(self, columns: Array, values: Array) -> Array:
        """The rules of such nodes."""
        rules = np.full(len(columns), LEAF, np.int32)
        for column, grid in enumerate(self.grids):
            rules[columns == column] = self.starts[column] + np.searchsorted(grid, values[columns == column])
        return rules

    def replaced(self, columns: Array, others: "Cuts") -> "Cuts":
        return Cuts.of(list((dict(enumerate(self.grids)) | dict(zip(columns, others.grids, strict=True))).values()))

    def rows_above(self, X: Array) -> Array:
        """rules × words: the set of rows that each rule sends right."""
        above = aligned_zeros((len(self.values), words_for(len(X))), np.int64)
        _mark_rows_above(self, np.ascontiguousarray(X), above)
        return above


def choose_cuts(X: Array, counts: Array, use_quantiles: bool | None) -> tuple[Cuts, bool]:
    """Also return whether a crowded grid was replaced, which only `use_quantiles=None` allows."""
    grids, replaced = [], False
    for column, count in zip(X.T, counts, strict=True):
        distinct = np.unique(column)
        grid = _quantile_cuts(distinct, count) if use_quantiles else _even_cuts(distinct[0], distinct[-1], count)
        if use_quantiles is None and _is_crowded(distinct, grid):
            # The number of cuts stays, because dbarts' change move favours columns with fewer.
            grid = np.interp(_even_cuts(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)
            replaced = True
        grids.append(grid)
    return Cuts.of(grids), replaced


def _even_cuts(lowest: float, highest: float, count: int) -> Array:
    return lowest + np.arange(1, count + 1) * ((highest - lowest) / (count + 1))


def _quantile_cuts(distinct: Array, count: int) -> Array:
    below = np.arange(len(distinct) - 1)
    if len(distinct) > count + 1:
        step = len(distinct) // count
        below = np.minimum(np.arange(count) * step + step // 2, len(distinct) - 2)
    return 0.5 * (distinct[below] + distinct[below + 1])


def _is_crowded(distinct: Array, grid: Array) -> bool:
    below = distinct.searchsorted(grid, side="right")
    fullest = max(below[0], len(distinct) - below[-1], (below[1:] - below[:-1]).max(initial=0))
    return fullest - 1 > _CROWDED_SHARE * (len(distinct) - 1)


@kernel
def _mark_rows_above(cuts: Cuts, X: Array, above: Array) -> None:
    for column in range(X.shape[1]):
        first, end = cuts.starts[column], cuts.starts[column + 1]
        for row in range(len(X)):
            low, high = first, end
            while low < high:
                middle = (low + high) >> 1
                is_above = X[row, column] > cuts.values[middle]
                low, high = middle + 1 if is_above else low, high if is_above else middle
            if low > first:
                above[low - 1, row >> 6] |= 1 << (row & 63)
        # Each row is marked at the highest cut below it, and so lies above all lower ones too.
        for rule in range(end - 2, first - 1, -1):
            for word in range(above.shape[1]):
                above[rule, word] |= above[rule + 1, word]
