"""Each tree's prediction, and the infinitesimal jackknife over them (Wager, Hastie & Efron 2014)."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.tree import SPLIT_FIELDS, Router, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.wager_athey.finishing import rank_thresholds
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES, count_bits
from twinforest.native.jit.memory import load, store

_POINTS = 8 * LANES


def tree_predictions(trees: Trees, X: Array) -> Array:
    """trees × points."""
    points = RankedCovariates.of(X)
    predictions = np.empty((len(trees.starts) - 1, len(X)))
    splits = np.empty((np.diff(trees.starts).max(), SPLIT_FIELDS), np.int32)
    rows = np.arange(len(X), dtype=np.uint32)
    _predict(trees, points.ranks, points.values, points.starts, splits, rows, new_router(len(X), len(X)), predictions)
    return predictions


@kernel
def _predict(
    trees: Trees,
    ranks: Array,
    values: Array,
    starts: Array,
    scratch: Array,
    points: Array,
    router: Router,
    predictions: Array,
) -> None:
    for tree in range(len(predictions)):
        first, end = trees.starts[tree], trees.starts[tree + 1]
        splits = scratch[: end - first]
        for split in range(len(splits)):
            for field in range(SPLIT_FIELDS):
                splits[split, field] = trees.splits[first + split, field]
        rank_thresholds(splits, trees.cuts[first:end], values, starts)
        route_rows(splits, ranks, points, router)
        for point in range(len(points)):
            predictions[tree, point] = trees.leaves[np.uint64(first + tree + router.reached[point]), 0]


def mean_over_trees(predictions: Array) -> Array:
    """Tree by tree. numpy would sum a lone point in another order than it does a batch."""
    return (
        predictions.mean(axis=0) if predictions.shape[1] > 1 else np.cumsum(predictions, axis=0)[-1] / len(predictions)
    )


class Jackknife(NamedTuple):
    variances: Array
    """With the Monte Carlo correction, so they can be negative."""
    corrections: Array


def jackknife(predictions: Array, in_bag: Array, sample_size: int, usable: Array | None = None) -> list[Jackknife]:
    """From all trees. `usable`, trees × points, restricts each point to some of them; the result from the first
    half of the trees then comes first, and each half is centred on its own mean.
    """
    (num_trees, num_points), num_rows = predictions.shape, in_bag.shape[1]
    ends = [num_trees] if usable is None else [math.ceil(num_trees / 2), num_trees]
    stages = [(start, end, _trees_between(in_bag, start, end)) for start, end in itertools.pairwise([0, *ends])]
    # Single precision doubles the speed of the sums, and its error is far below their Monte Carlo noise.
    deviations, sums = (aligned_zeros((count, _POINTS), np.float32) for count in (num_trees, num_rows))
    squares, spreads = np.empty((2, len(stages), num_points))
    for first in range(0, num_points, _POINTS):
        points = slice(first, first + _POINTS)
        centred = [
            _centred(predictions[start:end, points], None if usable is None else usable[start:end, points])
            for start, end, _ in stages
        ]
        magnitudes = np.ldexp(1.0, np.frexp(np.max([np.abs(part).max(axis=0) for part in centred], axis=0))[1])
        sums[:] = 0
        for stage, (start, end, trees) in enumerate(stages):
            np.divide(centred[stage], magnitudes, out=deviations[start:end, : len(magnitudes)], casting="same_kind")
            _sum_over_own_trees(trees, deviations[start - start % 64 :], sums)
            squares[stage, points], spreads[stage, points] = (
                _squares(part)[: len(magnitudes)] * magnitudes**2 for part in (sums, deviations[:end])
            )

    scale, draws, found = (num_rows / (num_rows - sample_size)) ** 2, np.zeros(num_rows), []
    for stage, (_, end, trees) in enumerate(stages):
        draws += np.bitwise_count(trees.view(np.uint64)).sum(axis=0)
        count = end if usable is None else np.maximum(usable[:end].sum(axis=0), 1)
        corrections = scale * spreads[stage] / count**2 * np.sum(draws / end * (1 - draws / end))
        found.append(Jackknife(scale * squares[stage] / count**2 - corrections, corrections))
    return found


def trees_of_rows(trees: Trees, num_rows: int) -> Array:
    """The `in_bag` that the functions here take: blocks of 64 trees × rows, with a bit for each tree."""
    in_bag = np.zeros((-(-trees.num_trees // 64), num_rows), np.int64)
    _transpose_bits(trees.in_bag, in_bag)
    return in_bag


@kernel
def _transpose_bits(by_tree: Array, by_row: Array) -> None:
    for tree in range(len(by_tree)):
        block = by_row[tree >> 6]
        for row in range(len(block)):
            block[row] |= np.int64((by_tree[tree, row >> 3] >> (row & 7)) & 1) << (tree & 63)


def out_of_bag(in_bag: Array, rows: Array, num_trees: int) -> Array:
    """trees × rows."""
    own_bytes = np.ascontiguousarray(in_bag[:, rows].T).view(np.uint8)
    return np.unpackbits(own_bytes, axis=1, count=num_trees, bitorder="little").T == 0


def _trees_between(in_bag: Array, start: int, end: int) -> Array:
    """The blocks that hold these trees, without the others."""
    blocks = in_bag[start // 64 : -(-end // 64)].copy()
    blocks[0] &= -1 << start % 64
    if end % 64:
        blocks[-1] &= (1 << end % 64) - 1
    return blocks


def _centred(predictions: Array, usable: Array | None) -> Array:
    """A tree that does not count gets 0."""
    if usable is None:
        return predictions - mean_over_trees(predictions)
    return (predictions - np.einsum("ij,ij->j", predictions, usable) / np.maximum(usable.sum(axis=0), 1)) * usable


def _squares(values: Array) -> Array:
    totals = np.zeros(_POINTS)
    _add_squares(values, totals)
    return totals


@kernel
def _add_squares(values: Array, totals: Array) -> None:
    for row in range(len(values)):
        for point in range(_POINTS):
            totals[point] += np.float64(values[row, point]) ** 2


@inlined
def _load_points(array: Array, at: int) -> Any:
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES), load(array, at + 3 * LANES)


@inlined
def _added(totals: Any, array: Array, at: int) -> Any:
    more = _load_points(array, at)
    return totals[0] + more[0], totals[1] + more[1], totals[2] + more[2], totals[3] + more[3]


@kernel
def _sum_over_own_trees(in_bag: Array, deviations: Array, sums: Array) -> None:
    """For each row, add up the trees that drew it. One block of 64 trees stays in the fastest cache for all rows."""
    half = _POINTS // 2
    for block in range(len(in_bag)):
        for row in range(len(sums)):
            trees, at = in_bag[block, row], row * _POINTS
            first, second = _load_points(sums, at), _load_points(sums, at + half)
            while trees:
                tree = (64 * block + count_bits(~trees & (trees - 1))) * _POINTS
                first, second = _added(first, deviations, tree), _added(second, deviations, tree + half)
                trees &= trees - 1
            for part in range(half // LANES):
                store(sums, at + part * LANES, first[part])
                store(sums, at + half + part * LANES, second[part])
