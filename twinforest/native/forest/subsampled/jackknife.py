"""Each tree's prediction, and the infinitesimal jackknife over them (Wager, Hastie & Efron 2014)."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.subsampled.finishing import rank_thresholds
from twinforest.native.forest.subsampled.training import MidpointTrees
from twinforest.native.forest.tree import SPLIT_FIELDS, Router, new_router, route_rows
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES, count_bits, load, store

_POINTS = 8 * LANES


def tree_predictions(trees: MidpointTrees, X: Array) -> Array:
    """trees × points."""
    points = RankedCovariates.of(X)
    predictions = np.empty((len(trees.starts) - 1, len(X)))
    splits = np.empty((np.diff(trees.starts).max(), SPLIT_FIELDS), np.int32)
    rows = np.arange(len(X), dtype=np.uint32)
    _predict(trees, points.ranks, points.values, points.starts, splits, rows, new_router(len(X), len(X)), predictions)
    return predictions


@kernel
def _predict(
    trees: MidpointTrees,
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
            predictions[tree, point] = trees.leaves[np.uint64(first + tree + router.reached[point])]


def mean_over_trees(predictions: Array) -> Array:
    """Tree by tree. numpy would sum a lone point in another order than it does a batch."""
    return (
        predictions.mean(axis=0) if predictions.shape[1] > 1 else np.cumsum(predictions, axis=0)[-1] / len(predictions)
    )


class Jackknife(NamedTuple):
    variances: Array
    """With the Monte Carlo correction, so they can be negative."""
    corrections: Array


def jackknife(predictions: Array, in_bag: Array, sample_size: int, tree_counts: list[int]) -> list[Jackknife]:
    """From the first so many trees, for each of the rising `tree_counts`."""
    num_rows, num_points = in_bag.shape[1], predictions.shape[1]
    stages = [_trees_between(in_bag, *limits) for limits in itertools.pairwise([0, *tree_counts])]
    draws = np.cumsum([np.bitwise_count(stage.view(np.uint64)).sum(axis=0) for _, stage in stages], axis=0, dtype=float)
    # Single precision doubles the speed of the sums, and its error is far below their Monte Carlo noise.
    deviations, sums = (aligned_zeros((count, _POINTS), np.float32) for count in (len(predictions), num_rows))
    squares, spreads = np.empty((2, len(stages), num_points))
    for start in range(0, num_points, _POINTS):
        points = slice(start, start + _POINTS)
        units = _centre(predictions[:, points], deviations)
        sums[:] = 0
        for stage, (count, (first_tree, trees)) in enumerate(zip(tree_counts, stages, strict=True)):
            _sum_over_own_trees(trees, deviations[first_tree:], sums)
            moments = np.zeros((3, _POINTS))
            _add_squares(deviations[:count], sums, draws[stage], moments)
            squares[stage, points], spreads[stage, points] = moments[1:, : len(units)] * units**2
    scale, found = (num_rows / (num_rows - sample_size)) ** 2, []
    for count, square, spread, shares in zip(tree_counts, squares, spreads, draws / np.c_[tree_counts], strict=True):
        corrections = scale * spread / count**2 * np.sum(shares * (1 - shares))
        found.append(Jackknife(scale * square / count**2 - corrections, corrections))
    return found


def _trees_between(in_bag: Array, start: int, end: int) -> tuple[int, Array]:
    """The blocks that hold these trees, without the others, and the first block's first tree."""
    blocks = in_bag[start // 64 : -(-end // 64)].copy()
    blocks[0] &= -1 << start % 64
    if end % 64:
        blocks[-1] &= (1 << end % 64) - 1
    return start - start % 64, blocks


def _centre(predictions: Array, deviations: Array) -> Array:
    """Write deviations from the mean in units that suit single precision, and return those units."""
    centred = predictions - mean_over_trees(predictions)
    units = np.ldexp(1.0, np.frexp(np.abs(centred).max(axis=0))[1])
    deviations[:, : len(units)] = centred / units
    return units


@kernel
def _add_squares(deviations: Array, sums: Array, draws: Array, moments: Array) -> None:
    """Add up, for each point: these trees' mean, the rows' squared sums about it, and the trees' squares about it."""
    for tree in range(len(deviations)):
        for point in range(_POINTS):
            moments[0, point] += deviations[tree, point] * (1 / len(deviations))
    for row in range(len(sums)):
        for point in range(_POINTS):
            moments[1, point] += (sums[row, point] - draws[row] * moments[0, point]) ** 2
    for tree in range(len(deviations)):
        for point in range(_POINTS):
            moments[2, point] += (deviations[tree, point] - moments[0, point]) ** 2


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
