"""Sending a block of points down all trees, and combining the leaves that they reach."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.leaves import LEAF_WEIGHT
from twinforest.native.forest.summaries.base import excess_term
from twinforest.native.forest.tree import Router, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import get, load, put, store

NEW_POINTS = -1


class Votes(NamedTuple):
    means: Array
    """points × summary: the average over the trees that vote."""
    counts: Array
    leaves: Array
    """trees × points, if asked for: rows of `Trees.leaves`, with a leaf of zeros where a tree has no vote."""


def collect_votes(trees: Trees, ranks: Array, first_row: int, keep_leaves: bool) -> Votes:
    """`first_row` is the block's place among the training rows, to vote out of bag, or else NEW_POINTS."""
    num_points, width = len(ranks), trees.leaves.shape[1]
    abstention = trees.starts[-1] + trees.num_trees
    sums = aligned_zeros((num_points, width + -width % LANES))
    votes = Votes(
        sums,
        np.zeros(num_points, np.int64),
        np.full((trees.num_trees if keep_leaves else 0, num_points), abstention, np.uint32),
    )
    _add_votes(trees, ranks, first_row, votes, np.empty(num_points, np.uint32), new_router(num_points, num_points))
    return votes._replace(means=sums[:, :width] / votes.counts[:, None])


@kernel
def _add_votes(trees: Trees, ranks: Array, first_row: int, votes: Votes, points: Array, router: Router) -> None:
    """Each point's sum runs in tree order, as grf's does."""
    width, padded_width = trees.leaves.shape[1], votes.means.shape[1]
    for tree in range(len(trees.in_bag)):
        voters = points[: _list_eligible(trees.in_bag[tree], first_row, points)]
        route_rows(trees.splits[trees.starts[tree] : trees.starts[tree + 1]], ranks, voters, router)
        first_leaf = trees.starts[tree] + tree
        # The last block of lanes runs on into the next leaf. Those lanes of the sums are never read.
        for block in range(0, width, LANES):
            for point in voters:
                total, leaf = point * padded_width + block, (first_leaf + get(router.reached, point)) * width
                store(votes.means, total, load(votes.means, total) + load(trees.leaves, leaf + block))
                put(
                    votes.counts,
                    point,
                    get(votes.counts, point) + ((get(trees.leaves, leaf + LEAF_WEIGHT) > 0) & (block == 0)),
                )
        if len(votes.leaves):
            for point in voters:
                put(votes.leaves, tree * len(points) + point, first_leaf + get(router.reached, point))


@inlined
def _list_eligible(in_bag: Array, first_row: int, points: Array) -> int:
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
def add_excess_errors(summary: Any, leaves: Array, votes: Votes, first_row: int, excess: Array) -> None:
    for tree in range(len(votes.leaves)):
        for point in range(len(excess)):
            leaf = leaves[votes.leaves[tree, point]]
            if leaf[LEAF_WEIGHT] > 0:
                excess[point] += excess_term(summary, votes.means[point], leaf, votes.counts[point], first_row + point)
