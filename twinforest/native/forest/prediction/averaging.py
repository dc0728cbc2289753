"""Sending a block of points down all trees, and averaging the leaves that they reach."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.leaves import LEAF_WEIGHT
from twinforest.native.forest.prediction.strategy import excess_term
from twinforest.native.forest.tree import Router, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import get, load, put, store

NEW_POINTS = -1


class LeafAverages(NamedTuple):
    means: Array
    """points × moments: the average of the leaves that each point reaches."""
    counts: Array
    """How many trees each average is over. An empty leaf does not count, nor a tree in which the point is in bag."""
    leaves: Array
    """trees × points, if asked for: rows of `Trees.leaves`, with a leaf of zeros where a tree does not count."""


def average_leaves(trees: Trees, ranks: Array, first_row: int, keep_leaves: bool) -> LeafAverages:
    """`first_row` is the block's place among the training rows, which use their out-of-bag trees, or NEW_POINTS."""
    num_points, width = len(ranks), trees.leaves.shape[1]
    empty_leaf = trees.starts[-1] + trees.num_trees
    sums = aligned_zeros((num_points, width + -width % LANES))
    averages = LeafAverages(
        sums,
        np.zeros(num_points, np.int64),
        np.full((trees.num_trees if keep_leaves else 0, num_points), empty_leaf, np.uint32),
    )
    _add_leaves(trees, ranks, first_row, averages, np.empty(num_points, np.uint32), new_router(num_points, num_points))
    return averages._replace(means=sums[:, :width] / averages.counts[:, None])


@kernel
def _add_leaves(
    trees: Trees, ranks: Array, first_row: int, averages: LeafAverages, points: Array, router: Router
) -> None:
    """Each point's sum runs in tree order, as grf's does."""
    width, padded_width = trees.leaves.shape[1], averages.means.shape[1]
    for tree in range(len(trees.in_bag)):
        routed = points[: _list_out_of_bag(trees.in_bag[tree], first_row, points)]
        route_rows(trees.splits[trees.starts[tree] : trees.starts[tree + 1]], ranks, routed, router)
        first_leaf = trees.starts[tree] + tree
        # The last block of lanes runs on into the next leaf. Those lanes of the sums are never read.
        for block in range(0, width, LANES):
            for point in routed:
                total, leaf = point * padded_width + block, (first_leaf + get(router.reached, point)) * width
                store(averages.means, total, load(averages.means, total) + load(trees.leaves, leaf + block))
                put(
                    averages.counts,
                    point,
                    get(averages.counts, point) + ((get(trees.leaves, leaf + LEAF_WEIGHT) > 0) & (block == 0)),
                )
        if len(averages.leaves):
            for point in routed:
                put(averages.leaves, tree * len(points) + point, first_leaf + get(router.reached, point))


@inlined
def _list_out_of_bag(in_bag: Array, first_row: int, points: Array) -> int:
    if first_row == NEW_POINTS:
        for point in range(len(points)):
            points[point] = point
        return len(points)
    count = np.uint32(0)
    for point in range(len(points)):
        row = np.uint32(first_row + point)
        points[count] = point
        count = np.uint32(count + 1 - ((in_bag[row >> 3] >> (row & 7)) & 1))
    return int(count)


@kernel
def add_excess_errors(prediction: Any, leaves: Array, averages: LeafAverages, first_row: int, excess: Array) -> None:
    for tree in range(len(averages.leaves)):
        for point in range(len(excess)):
            leaf = leaves[averages.leaves[tree, point]]
            if leaf[LEAF_WEIGHT] > 0:
                excess[point] += excess_term(
                    prediction, averages.means[point], leaf, averages.counts[point], first_row + point
                )
