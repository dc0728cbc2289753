"""Each tree's prediction, and the infinitesimal jackknife over them (Wager, Hastie & Efron 2014)."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.subsampled.finishing import rank_thresholds
from twinforest.native.forest.subsampled.training import MidpointTrees
from twinforest.native.forest.tree import SPLIT_FIELDS, route
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import LANES, count_bits, load, store

_POINTS = 4 * LANES


def tree_predictions(trees: MidpointTrees, X: Array) -> Array:
    """trees × points."""
    points = RankedCovariates.of(X)
    predictions = np.empty((len(trees.starts) - 1, len(X)))
    splits = np.empty((np.diff(trees.starts).max(), SPLIT_FIELDS), np.int32)
    scratch = np.arange(len(X), dtype=np.uint32), np.empty(len(X), np.int32), np.empty(len(X), np.uint32)
    _predict(trees, points.ranks, points.values, points.starts, splits, *scratch, predictions)
    return predictions


@kernel
def _predict(
    trees: MidpointTrees,
    ranks: Array,
    values: Array,
    starts: Array,
    scratch: Array,
    points: Array,
    reached: Array,
    pending: Array,
    predictions: Array,
) -> None:
    for tree in range(len(predictions)):
        first, end = trees.starts[tree], trees.starts[tree + 1]
        splits = scratch[: end - first]
        for split in range(len(splits)):
            for field in range(SPLIT_FIELDS):
                splits[split, field] = trees.splits[first + split, field]
        rank_thresholds(splits, trees.cuts[first:end], values, starts)
        route(splits, ranks, points, reached, pending)
        for point in range(len(points)):
            predictions[tree, point] = trees.leaves[np.uint64(first + tree + reached[point])]


def mean_over_trees(predictions: Array) -> Array:
    """Tree by tree. numpy would sum a lone point in another order than it does a batch."""
    return (
        predictions.mean(axis=0) if predictions.shape[1] > 1 else np.cumsum(predictions, axis=0)[-1] / len(predictions)
    )


class Jackknife(NamedTuple):
    variances: Array
    """With the Monte Carlo correction, so they can be negative."""
    corrections: Array


def jackknife(predictions: Array, in_bag: Array, sample_size: int) -> Jackknife:
    """From the first trees, as many as `predictions` has."""
    num_trees, num_points = predictions.shape
    num_rows = in_bag.shape[1]
    in_bag = in_bag[: -(-num_trees // 64)].copy()
    if num_trees % 64:
        in_bag[-1] &= (1 << num_trees % 64) - 1
    shares = np.bitwise_count(in_bag.view(np.uint64)).sum(axis=0) / num_trees
    means, squares, spreads = mean_over_trees(predictions), np.empty(num_points), np.empty(num_points)
    deviations, sums = aligned_zeros((num_trees, _POINTS)), aligned_zeros((num_rows, _POINTS))
    for start in range(0, num_points, _POINTS):
        points = slice(start, min(start + _POINTS, num_points))
        count = points.stop - start
        np.subtract(predictions[:, points], means[points], out=deviations[:, :count])
        sums[:] = 0
        _sum_over_own_trees(in_bag, deviations, sums)
        squares[points] = np.einsum("ij,ij->j", sums, sums)[:count] / num_trees**2
        spreads[points] = np.einsum("ij,ij->j", deviations, deviations)[:count] / num_trees
    scale = (num_rows / (num_rows - sample_size)) ** 2
    corrections = scale * spreads / num_trees * np.sum(shares * (1 - shares))
    return Jackknife(scale * squares - corrections, corrections)


@kernel
def _sum_over_own_trees(in_bag: Array, deviations: Array, sums: Array) -> None:
    """For each row, add up the trees that drew it. One block of 64 trees stays in the fastest cache for all rows."""
    for block in range(len(in_bag)):
        for row in range(len(sums)):
            trees, at = in_bag[block, row], row * _POINTS
            first, second = load(sums, at), load(sums, at + LANES)
            third, fourth = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
            while trees:
                tree = (64 * block + count_bits(~trees & (trees - 1))) * _POINTS
                first, second = first + load(deviations, tree), second + load(deviations, tree + LANES)
                third, fourth = third + load(deviations, tree + 2 * LANES), fourth + load(deviations, tree + 3 * LANES)
                trees &= trees - 1
            store(sums, at, first)
            store(sums, at + LANES, second)
            store(sums, at + 2 * LANES, third)
            store(sums, at + 3 * LANES, fourth)
