"""Soft trees (Linero & Yang 2018), whose splits share each row between both sides.

A tree is a list of leaves. The first is the root, and each later one was split off to the right of an earlier one.
Rows go through in tiles, in single precision, so that a tree's bases stay in the fastest cache.
"""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import ROWS_PER_BLOCK
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.lanes import LANES, larger, smaller, spread, sum_lanes
from twinforest.native.jit.memory import load, store

MOST_LEAVES = 12
HARD = 1e-7
"""The bandwidth of a tree whose splits are ordinary ones."""
TILE = ROWS_PER_BLOCK
STRIDE = 4 * LANES
"""Rows are padded to a multiple of this."""
LEAF = np.dtype([("parent", np.int32), ("column", np.int32), ("cut", np.float32), ("value", np.float32)])
"""The first three fields describe the split that made the leaf, and mean nothing for the root."""


class Trees(NamedTuple):
    sizes: Array
    """The number of each tree's leaves, which is 0 in an empty slot."""
    bandwidths: Array
    leaves: Array
    """trees × MOST_LEAVES records of LEAF."""


class KeptTrees(NamedTuple):
    """The trees of all draws, without empty slots or unused leaves."""

    counts: Array
    """The number of trees in each draw."""
    sizes: Array
    bandwidths: Array
    parents: Array
    """For each leaf, as are the rest."""
    columns: Array
    cuts: Array
    values: Array

    @property
    def split_columns(self) -> Array:
        return np.delete(self.columns, np.cumsum(self.sizes) - self.sizes)


def empty_slots(count: int) -> Trees:
    return Trees(np.zeros(count, np.int64), np.zeros(count), np.zeros((count, MOST_LEAVES), LEAF))


def compacted(trees: Trees, num_draws: int) -> KeptTrees:
    """`trees` has as many slots for each draw."""
    occupied, leaves = trees.sizes > 0, trees.leaves[np.arange(MOST_LEAVES) < trees.sizes[:, None]]
    counts = occupied.reshape(num_draws, len(occupied) // num_draws).sum(axis=1)
    fields = (leaves[name].copy() for name in ("parent", "column", "cut", "value"))
    return KeptTrees(counts, trees.sizes[occupied], trees.bandwidths[occupied], *fields)


def padded(values: Array) -> Array:
    """In single precision, with zeros added along the last axis."""
    num_rows = values.shape[-1]
    wide = np.zeros((*values.shape[:-1], num_rows + -num_rows % STRIDE), np.float32)
    wide[..., :num_rows] = values
    return wide


def new_bases() -> Array:
    return np.zeros((MOST_LEAVES, TILE), np.float32)


@helper
def copy_tree(source: Trees, slot: int, target: Trees, target_slot: int) -> None:
    target.sizes[target_slot], target.bandwidths[target_slot] = source.sizes[slot], source.bandwidths[slot]
    for leaf in range(source.sizes[slot]):
        target.leaves[target_slot, leaf] = source.leaves[slot, leaf]


@inlined
def fill_bases(trees: Trees, slot: int, covariates: Array, roots: Array, first: int, bases: Array) -> None:
    """Share out the roots of the tile that starts at the row `first` among the tree's leaves."""
    tile = roots[first : first + TILE]
    for row in range(0, len(tile), LANES):
        store(bases, row, load(tile, row))
    for number in range(1, trees.sizes[slot]):
        leaf = trees.leaves[slot, number]
        values = covariates[leaf.column, first : first + TILE]
        _split(values, leaf.cut, trees.bandwidths[slot], bases[leaf.parent], bases[number])


@inlined
def _split(values: Array, cut: float, bandwidth: float, left: Array, right: Array) -> None:
    """The gate is close to the logistic function of (value - cut) / bandwidth, but needs no exponential."""
    sharpness = np.float32(1 / (8 * bandwidth))
    for row in range(0, len(values), LANES):
        distance = smaller(larger((load(values, row) - cut) * sharpness, -1.0), 1.0)
        square, whole = distance * distance, load(left, row)
        share = distance * (square * 2.0 + 2.0) / ((square + 6.0) * square + 1.0) + 0.5
        store(right, row, whole * share)
        store(left, row, whole - whole * share)


@inlined
def add_multiple(basis: Array, factor: float, totals: Array) -> None:
    for row in range(0, len(totals), LANES):
        store(totals, row, load(totals, row) + load(basis, row) * factor)


@inlined
def dot(one: Array, other: Array) -> float:
    """Over the length of `other`. Four running sums hide the time that each addition takes."""
    first = second = third = fourth = spread(np.float32(0))
    for row in range(0, len(other), STRIDE):
        first += load(one, row) * load(other, row)
        second += load(one, row + LANES) * load(other, row + LANES)
        third += load(one, row + 2 * LANES) * load(other, row + 2 * LANES)
        fourth += load(one, row + 3 * LANES) * load(other, row + 3 * LANES)
    return sum_lanes((first + second) + (third + fourth))


@kernel
def add_draws(kept: KeptTrees, covariates: Array, bases: Array, fits: Array) -> None:
    """Add each draw's sum of trees to its row of `fits`, for at most one tile of padded rows."""
    tree = root = 0
    for draw in range(len(kept.counts)):
        for _ in range(kept.counts[draw]):
            for row in range(0, fits.shape[1], LANES):
                store(bases, row, 1.0)
            for number in range(1, kept.sizes[tree]):
                leaf = root + number
                values, left = covariates[kept.columns[leaf]], bases[kept.parents[leaf]]
                _split(values, kept.cuts[leaf], kept.bandwidths[tree], left, bases[number])
            for number in range(kept.sizes[tree]):
                add_multiple(bases[number], kept.values[root + number], fits[draw])
            tree, root = tree + 1, root + kept.sizes[tree]
