"""Growing the splits of one tree, breadth first."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.candidates import CandidatePlan, draw_candidates
from twinforest.native.forest.node import Node, new_rank_sets
from twinforest.native.forest.search import Buckets, Split, best_split, new_buckets
from twinforest.native.forest.statistics import (
    fewest_rows_to_split,
    gather_statistics,
    label_rows,
    limit_children,
)
from twinforest.native.forest.survey import Survey, bound_gains, new_survey
from twinforest.native.forest.tree import LEFT, TEST, THRESHOLD, goes_right
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import get, put


class Growth(NamedTuple):
    """What growing needs that is the same for all trees."""

    ranks: Array
    spans: Array
    """Each column's highest rank."""
    statistics: Array
    candidates: CandidatePlan
    min_node_size: int
    max_depth: int = 2**31


class Nursery(NamedTuple):
    """Working space. A tree's rows are copied here and numbered from 0, which keeps them in the cache."""

    ranks: Array
    spans: Array
    """A node's are in the row at which it starts in `order`."""
    statistics: Array
    order: Array
    """The tree's rows, arranged so that each node's are adjacent."""
    spare: Array
    nodes: Array
    """Where each node starts and ends in `order`."""
    columns: Array
    node_statistics: Array
    node_totals: Array
    survey: Survey
    buckets: Buckets


def new_nursery(growth: Growth, most_rows: int) -> Nursery:
    num_columns, width = growth.ranks.shape[1], growth.statistics.shape[1]
    return Nursery(
        ranks=aligned_zeros((most_rows, num_columns), np.uint32),
        spans=np.empty((most_rows, num_columns), np.uint32),
        statistics=aligned_zeros((most_rows, width)),
        order=np.empty(most_rows, np.uint32),
        spare=np.empty(most_rows, np.uint32),
        nodes=np.empty((2 * most_rows, 2), np.uint32),
        columns=np.empty(num_columns, np.uint32),
        node_statistics=aligned_zeros((most_rows, width)),
        node_totals=aligned_zeros((width,)),
        survey=new_survey(most_rows, new_rank_sets(int(growth.spans.max())), num_columns),
        buckets=new_buckets(most_rows, width),
    )


@helper
def grow_splits(
    generator: Array, growth: Growth, labelling: Any, rule: Any, rows: Array, nursery: Nursery, splits: Array
) -> int:
    """Write the tree for these rows to `splits`, and return how many splits it has."""
    _plant(growth, rows, nursery)
    smallest = max(growth.min_node_size + 1, fewest_rows_to_split(rule))
    nodes = nursery.nodes
    nodes[0, 0], nodes[0, 1] = 0, len(rows)
    node = num_splits = depth = last_at_depth = 0
    while node <= 2 * num_splits:
        if node > last_at_depth:
            depth, last_at_depth = depth + 1, 2 * num_splits
        start, end = nodes[node, 0], nodes[node, 1]
        members = nursery.order[start:end]
        may_split = len(members) >= smallest and depth < growth.max_depth
        num_candidates = draw_candidates(generator, growth.candidates, nursery.columns, may_split)
        split = Split(0.0, 0, 0, True)
        if may_split:
            split = _choose_split(
                labelling, rule, nursery, members, nursery.spans[start], nursery.columns[:num_candidates]
            )
        if node:
            # Split s creates nodes 2s + 1 and 2s + 2.
            splits[(node - 1) >> 1, LEFT + ((node - 1) & 1)] = num_splits if split.gain else ~(node - num_splits)
        if split.gain:
            column = nursery.columns[split.candidate]
            num_left, boundary_row = _partition(nursery, members, column, split)
            splits[num_splits, TEST] = 2 * column + (not split.missing_left)
            splits[num_splits, THRESHOLD] = growth.ranks[rows[boundary_row], column]
            _pass_on_spans(nursery.spans[start], nursery.spans[start + num_left], column, split)
            left = 2 * num_splits + 1
            nodes[left, 0], nodes[left, 1] = start, start + num_left
            nodes[left + 1, 0], nodes[left + 1, 1] = start + num_left, end
            num_splits += 1
        node += 1
    return num_splits


@inlined
def _pass_on_spans(left: Array, right: Array, column: int, split: Split) -> None:
    for each in range(len(left)):
        right[each] = left[each]
    left[column] = split.rank


@helper
def _plant(growth: Growth, rows: Array, nursery: Nursery) -> None:
    gather_statistics(growth.statistics, rows, nursery.statistics, nursery.node_totals)
    for column in range(len(growth.spans)):
        nursery.spans[0, column] = growth.spans[column]
    for place in range(len(rows)):
        nursery.order[place] = place
        source, target = growth.ranks[rows[place]], nursery.ranks[place]
        for column in range(len(source)):
            target[column] = source[column]


@inlined
def _choose_split(labelling: Any, rule: Any, nursery: Nursery, members: Array, spans: Array, columns: Array) -> Split:
    statistics, totals = nursery.node_statistics[: len(members)], nursery.node_totals
    gather_statistics(nursery.statistics, members, statistics, totals)
    if not label_rows(labelling, statistics, totals):
        return Split(0.0, 0, 0, True)
    node = Node(members, nursery.ranks, spans, statistics, totals, limit_children(rule, statistics, totals))
    likely_gain = bound_gains(rule, nursery.survey, node, columns)
    return best_split(rule, nursery.buckets, nursery.survey, node, columns, likely_gain)


@inlined
def _partition(nursery: Nursery, members: Array, column: int, split: Split) -> tuple[int, int]:
    """Move the left child's rows to the front, keeping the order on both sides.

    Return their number, and a row whose value is the threshold. Each row is written to both sides and only
    one of them advances, since a branch on the side would be mispredicted half the time.
    """
    num_left = num_right = boundary_row = 0
    for place in range(len(members)):
        row = get(members, place)
        rank = get(nursery.ranks, row * nursery.ranks.shape[1] + column)
        right = goes_right(rank, split.rank, int(not split.missing_left))
        boundary_row = row if rank == split.rank else boundary_row
        put(members, num_left, row)
        put(nursery.spare, num_right, row)
        num_left, num_right = num_left + 1 - right, num_right + right
    for place in range(num_right):
        put(members, num_left + place, get(nursery.spare, place))
    return num_left, boundary_row
