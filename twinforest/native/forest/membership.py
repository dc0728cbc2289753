"""Which rows each leaf holds, and the weights that they give a point.

A grown forest does not keep its leaves' rows. They are drawn again from each tree's place in its random stream.
"""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.sampling import SamplingPlan, Subsample, draw_group_units, draw_tree_rows, new_subsample
from twinforest.native.forest.tree import Router, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.memory import get, put
from twinforest.native.parallel import run_tasks, split_evenly
from twinforest.native.random.mt64 import new_generator, seed_generator, skip_words, words_drawn

_ROWS_PER_TASK = 500_000


class Members(NamedTuple):
    """Leaf after leaf, in the order of `Trees.leaves`, ending with the empty leaf of the trees that do not count."""

    rows: Array
    starts: Array


class PointWeights(NamedTuple):
    """Point after point, each point's rows in order of first appearance, which is grf's order of summing them."""

    rows: Array
    weights: Array
    starts: Array


def members_from(rows: list[Array], sizes: list[Array]) -> Members:
    return Members(
        np.concatenate(rows).astype(np.uint32), np.cumsum(np.concatenate([[0], *sizes, [0]]), dtype=np.int64)
    )


def redraw_members(trees: Trees, ranks: Array, plan: SamplingPlan, num_threads: int) -> Members:
    def redraw(groups: range) -> tuple[Array, Array]:
        first, end = groups.start * plan.trees_per_group, groups.stop * plan.trees_per_group
        rows = np.empty((end - first) * plan.most_rows, np.uint32)
        ends = np.zeros(trees.starts[end] - trees.starts[first] + end - first, np.int64)
        router = new_router(plan.most_rows, len(ranks))
        _redraw(trees, ranks, plan, first, end, new_generator(), new_subsample(plan), router, rows, ends)
        return rows[: ends[-1]].copy(), np.diff(ends, prepend=0)

    size = _ROWS_PER_TASK // (len(ranks) * plan.trees_per_group)
    parts = run_tasks(
        redraw, split_evenly(trees.num_trees // plan.trees_per_group, size, num_threads), num_threads, "Listing leaves"
    )
    return members_from([rows for rows, _ in parts], [sizes for _, sizes in parts])


@kernel
def _redraw(
    trees: Trees,
    ranks: Array,
    plan: SamplingPlan,
    first: int,
    end: int,
    generator: Array,
    subsample: Subsample,
    router: Router,
    rows: Array,
    ends: Array,
) -> None:
    first_leaf = used = 0
    for tree in range(first, end):
        if tree % plan.trees_per_group == 0:
            seed_generator(generator, trees.origins[tree, 0])
            draw_group_units(generator, subsample)
        skip_words(generator, max(0, trees.origins[tree, 1] - words_drawn(generator)))  # A file could have any count.
        num_growing, num_rows = draw_tree_rows(generator, plan, subsample)
        estimating = subsample.rows[num_growing if num_rows > num_growing else 0 : num_rows]
        splits = trees.splits[trees.starts[tree] : trees.starts[tree + 1]]
        route_rows(splits, ranks, estimating, router)
        # A counting sort: each leaf's size becomes its start, which moves on to its end.
        cursors = ends[first_leaf : first_leaf + len(splits) + 1]
        for row in estimating:
            cursors[np.uint32(router.reached[row])] += 1
        for leaf in range(len(cursors)):
            cursors[leaf], used = used, used + cursors[leaf]
        for row in estimating:
            put(rows, get(cursors, router.reached[row]), row)
            cursors[np.uint32(router.reached[row])] += 1
        first_leaf += len(cursors)


def point_weights(members: Members, reached: Array, num_rows: int) -> PointWeights:
    """`reached` is points × trees. A point for which no tree counts has no rows."""
    room = _count_entries(members, reached, num_rows) + 1
    found = PointWeights(np.empty(room, np.uint32), np.empty(room), np.zeros(len(reached) + 1, np.int64))
    _add_weights(members, reached, np.zeros(num_rows), np.empty(reached.shape[1] + 1, np.int64), found)
    return found


@kernel
def _count_entries(members: Members, reached: Array, num_rows: int) -> int:
    """At least as many as the points' weights will have."""
    count = 0
    for leaves in reached:
        size = 0
        for leaf in leaves:
            size += get(members.starts, leaf + 1) - get(members.starts, leaf)
        count += min(size, num_rows)
    return count


@kernel
def _add_weights(members: Members, reached: Array, dense: Array, filled: Array, found: PointWeights) -> None:
    end = 0
    for point in range(len(reached)):
        start, num_filled = end, 0
        # The empty leaves are sifted out first, without a branch, since out of bag they come at random.
        for leaf in reached[point]:
            put(filled, num_filled, leaf)
            num_filled += get(members.starts, leaf + 1) > get(members.starts, leaf)
        for leaf in filled[:num_filled]:
            first, last = get(members.starts, leaf), get(members.starts, leaf + 1)
            share = 1 / (last - first)
            for member in range(first, last):
                row = get(members.rows, member)
                put(found.rows, end, row)
                end += get(dense, row) == 0
                put(dense, row, get(dense, row) + share)
        total = 0.0
        for row in found.rows[start:end]:
            total += dense[row]
        for entry in range(start, end):
            put(found.weights, entry, get(dense, get(found.rows, entry)) / total)
            put(dense, get(found.rows, entry), 0.0)
        found.starts[point + 1] = end
