"""Sending a block of points down all trees, and combining the leaves that they reach."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.leaves import LEAF_WEIGHT
from twinforest.native.forest.summaries.base import excess_term, tree_score
from twinforest.native.forest.tree import Router, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES, get, load, put, store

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
def add_group_scores(
    summary: Any, leaves: Array, reached: Array, solutions: Array, group_size: int, sums: Array
) -> None:
    """Over the groups whose trees all vote, add to each point's row of `sums`:
    1, the squared mean of the trees' scores, and the mean of their squares.
    """
    share = 1 / group_size
    for first_tree in range(0, len(reached), group_size):
        for point in range(len(solutions)):
            total = squares = 0.0
            complete = True
            for tree in range(first_tree, first_tree + group_size):
                leaf = leaves[reached[np.uint64(tree), point]]
                score = tree_score(summary, solutions[point], leaf)
                total += score
                squares += score * score
                complete &= leaf[LEAF_WEIGHT] > 0
            # Multiplying by the flag avoids a branch that is unpredictable out of bag.
            counted = share * complete
            sums[point, 0] += complete
            sums[point, 1] += total * total * share * counted
            sums[point, 2] += squares * counted


@kernel
def add_excess_errors(
    summary: Any, leaves: Array, votes: Votes, solutions: Array, first_row: int, excess: Array
) -> None:
    for tree in range(len(votes.leaves)):
        for point in range(len(solutions)):
            leaf = leaves[votes.leaves[tree, point]]
            if leaf[LEAF_WEIGHT] > 0:
                excess[point] += excess_term(summary, solutions[point], leaf, votes.counts[point], first_row + point)
