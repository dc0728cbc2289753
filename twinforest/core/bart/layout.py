"""The columns that a BART sampler sees: their order, those that are left out, and those that stand for gaps.

A column with missing values becomes three: one in which a gap counts as the lowest value, one in which it counts as
the highest, and one that marks the gaps. So a split can send the gaps either way, or separate them from all the rest
(Twala, Jones & Hand 2008; Kapelner & Bleich 2015), and the sampler itself never meets a missing value.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twinforest.core.messages import counted, quoted
from twinforest.core.typing import Array


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Of all encoded columns, and of any that the estimator adds."""
    sources: Array
    """For each of the sampler's columns, the encoded column that it comes from."""
    fills: Array
    """For each of the sampler's columns, what stands for a gap. It is NaN if the fit had no gap there."""
    marks_gaps: Array
    """Which of the sampler's columns are 1 for a gap and 0 for any value."""

    @property
    def has_gaps(self) -> bool:
        return not np.isnan(self.fills).all()

    @cached_property
    def _changes_nothing(self) -> bool:
        return np.array_equal(self.sources, np.arange(len(self.names)))

    def expand(self, encoded: Array) -> Array:
        X = encoded.take(self.sources, axis=1)
        gaps = np.isnan(X)
        if (unforeseen := gaps & np.isnan(self.fills)).any():
            names = [self.names[source] for source in self.sources[unforeseen.any(axis=0)]]
            raise ValueError(
                f"X has missing (NaN) values in {counted(unforeseen.any(axis=1).sum())}, in {quoted(names)}. The fit "
                "had none there, so it has not learnt what they mean. Fill them in or remove those rows."
            )
        X[:, self.marks_gaps] = 0.0
        np.copyto(X, self.fills, where=gaps)
        return X

    def by_source(self, counts: Array) -> Array:
        """Sum counts for the sampler's columns, on the last axis, into counts for the encoded ones."""
        if self._changes_nothing:
            return counts
        sums = np.zeros((*counts.shape[:-1], len(self.names)), counts.dtype)
        np.add.at(sums.T, self.sources, counts.T)
        return sums

    def position(self, name: str) -> int:
        """Of a column without gaps, among the sampler's."""
        return int(np.flatnonzero(self.sources == self.names.index(name))[0])


def lay_out_columns(
    encoded: Array, names: list[str], used: Array | slice, drops_constants: bool, order: Array | None = None
) -> Layout:
    """`used` are the rows that the sampler will fit. dbarts drops a data frame's constant columns, and no matrix's."""
    order, rows = np.arange(len(names)) if order is None else order, encoded[used]
    gaps, lowest, highest = np.isnan(rows), np.fmin.reduce(rows), np.fmax.reduce(rows)
    varies, has_gaps = lowest < highest, np.count_nonzero(gaps, axis=0) > 0
    with_gaps = order[(has_gaps & ~gaps.all(axis=0))[order]]
    kept = order[(varies | ~(drops_constants | has_gaps))[order]]
    kept = kept if len(kept) or len(with_gaps) else order
    copied = with_gaps[varies[with_gaps]]
    # Columns that are missing together, as a category's indicators are, share one mark.
    marked = np.array(list({gaps[:, column].tobytes(): column for column in with_gaps}.values()), np.int64)
    low_fills = np.where(np.isnan(encoded).any(axis=0), np.nan_to_num(lowest), np.nan)
    sources = np.concatenate([kept, copied, marked])
    fills = np.concatenate([low_fills[kept], highest[copied], np.ones(len(marked))])
    return Layout(names, sources, fills, np.arange(len(sources)) >= len(kept) + len(copied))
