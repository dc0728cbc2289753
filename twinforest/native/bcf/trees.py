"""Soft trees (Linero & Yang 2018), whose splits share each row between both sides.

A tree is a list of leaves. The first is the root, and each later one was split off to the right of an earlier one.
A tree may be tilted: other columns are then mixed into the column of its first split, wherever it splits on that.
Rows go through in tiles, in single precision, so that a tree's bases stay in the fastest cache.
"""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import ROWS_PER_BLOCK
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.lanes import LANES, larger, smaller, spread, sum_lanes
from twinforest.native.jit.memory import load, store

MOST_LEAVES = 12
MOST_TILTS = 8
HARD = 1e-7
"""The bandwidth of a tree whose splits are ordinary ones."""
STRAIGHT = 1e7
"""The bandwidth of a tree whose gates are straight lines, which make it a polynomial. Its cuts have no use."""
_STRAIGHT_SLOPE = 2.5
TILE = ROWS_PER_BLOCK
STRIDE = 4 * LANES
"""Rows are padded to a multiple of this."""
LEAF = np.dtype([("parent", np.int32), ("column", np.int32), ("cut", np.float32), ("value", np.float32)])
"""The first three fields describe the split that made the leaf, and mean nothing for the root."""
TILT = np.dtype([("column", np.int32), ("weight", np.float32)])


class Trees(NamedTuple):
    sizes: Array
    """The number of each tree's leaves, which is 0 in an empty slot."""
    bandwidths: Array
    leaves: Array
    """trees × MOST_LEAVES records of LEAF."""
    num_tilts: Array
    tilts: Array
    """trees × MOST_TILTS records of TILT."""


class KeptTrees(NamedTuple):
    """The trees of all draws, without empty slots."""

    counts: Array
    """The number of trees in each draw."""
    trees: Trees

    @property
    def columns(self) -> Array:
        """All that the trees use, with repeats and perhaps the first column besides."""
        return np.r_[self.trees.leaves["column"].ravel(), self.trees.tilts["column"].ravel()]


def empty_slots(count: int) -> Trees:
    leaves, tilts = np.zeros((count, MOST_LEAVES), LEAF), np.zeros((count, MOST_TILTS), TILT)
    return Trees(np.zeros(count, np.int64), np.zeros(count), leaves, np.zeros(count, np.int64), tilts)


def compacted(trees: Trees, num_draws: int) -> KeptTrees:
    """`trees` has as many slots for each draw."""
    occupied = trees.sizes > 0
    counts = occupied.reshape(num_draws, len(occupied) // num_draws).sum(axis=1)
    return KeptTrees(counts, Trees(*(each[occupied] for each in trees)))


def in_use(records: Array, counts: Array) -> Array:
    """The mask of the trees' leaves or tilts that are not spare room."""
    return np.arange(records.shape[1]) < counts[:, None]


def padded(values: Array) -> Array:
    """In single precision, with zeros added along the last axis."""
    num_rows = values.shape[-1]
    wide = np.zeros((*values.shape[:-1], num_rows + -num_rows % STRIDE), np.float32)
    wide[..., :num_rows] = values
    return wide


def new_bases() -> Array:
    """A tile for each leaf, and one for the tilted column."""
    return np.zeros((MOST_LEAVES + 1, TILE), np.float32)


@helper
def copy_tree(source: Trees, slot: int, target: Trees, target_slot: int) -> None:
    target.sizes[target_slot], target.bandwidths[target_slot] = source.sizes[slot], source.bandwidths[slot]
    for leaf in range(source.sizes[slot]):
        target.leaves[target_slot, leaf] = source.leaves[slot, leaf]
    target.num_tilts[target_slot] = source.num_tilts[slot]
    for tilt in range(source.num_tilts[slot]):
        target.tilts[target_slot, tilt] = source.tilts[slot, tilt]


@helper
def fill_bases(trees: Trees, slot: int, covariates: Array, roots: Array, first: int, bases: Array) -> None:
    """Share out the roots of the tile that starts at the row `first` among the tree's leaves."""
    tile = roots[first : first + TILE]
    for row in range(0, len(tile), LANES):
        store(bases, row, load(tile, row))
    tilted = bases[MOST_LEAVES, : len(tile)]
    if trees.num_tilts[slot]:
        _mix_columns(trees, slot, covariates, first, tilted)
    for number in range(1, trees.sizes[slot]):
        leaf = trees.leaves[slot, number]
        is_tilted = trees.num_tilts[slot] > 0 and leaf.column == trees.leaves[slot, 1].column
        values = tilted if is_tilted else covariates[leaf.column, first : first + TILE]
        _split(values, leaf.cut, trees.bandwidths[slot], bases[leaf.parent], bases[number])


@inlined
def _mix_columns(trees: Trees, slot: int, covariates: Array, first: int, tilted: Array) -> None:
    """The mixture is centred on 1/2, and of independent columns is as spread out as they are."""
    total = squares = 1.0
    for tilt in trees.tilts[slot, : trees.num_tilts[slot]]:
        total, squares = total + tilt.weight, squares + tilt.weight**2
    factor = 1 / math.sqrt(squares)
    for row in range(0, len(tilted), LANES):
        store(tilted, row, (1 - factor * total) / 2)
    add_multiple(covariates[trees.leaves[slot, 1].column, first:], factor, tilted)
    for tilt in trees.tilts[slot, : trees.num_tilts[slot]]:
        add_multiple(covariates[tilt.column, first:], factor * tilt.weight, tilted)


@inlined
def _split(values: Array, cut: float, bandwidth: float, left: Array, right: Array) -> None:
    """The gate is close to the logistic function of (value - cut) / bandwidth, but needs no exponential."""
    sharpness = np.float32(1 / (8 * bandwidth))
    for row in range(0, len(values), LANES):
        whole = load(left, row)
        if bandwidth == STRAIGHT:
            share = (load(values, row) - 0.5) * _STRAIGHT_SLOPE + 0.5
        else:
            distance = smaller(larger((load(values, row) - cut) * sharpness, -1.0), 1.0)
            square = distance * distance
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
def add_draws(kept: KeptTrees, covariates: Array, ones: Array, bases: Array, fits: Array) -> None:
    """Add each draw's sum of trees to its row of `fits`, for at most one tile of padded rows."""
    trees, first = kept.trees, 0
    for draw, count in enumerate(kept.counts):
        for slot in range(first, first + count):
            fill_bases(trees, slot, covariates, ones, 0, bases)
            for number in range(trees.sizes[slot]):
                add_multiple(bases[number], trees.leaves[slot, number].value, fits[draw])
        first += count
