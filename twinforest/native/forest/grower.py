"""Growing the splits of one tree, breadth first."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.candidates import CandidatePlan, draw_candidates
from twinforest.native.forest.node import Node, copy_ranks, slot_start
from twinforest.native.forest.search import Buckets, Split, best_split, new_buckets
from twinforest.native.forest.statistics import (
    NodeLimits,
    fewest_rows_to_split,
    gather_statistics,
    label_rows,
    limit_children,
)
from twinforest.native.forest.survey.bounds import bound_gains, surely_admits
from twinforest.native.forest.survey.space import Survey, new_survey
from twinforest.native.forest.tree import LEFT, TEST, THRESHOLD, Column, partition
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import gather, get, prefetch, put, store

# With more columns than this for each candidate, copying a tree's rows costs more than it saves.
_MOST_COLUMNS_PER_CANDIDATE = 3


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
    """Working space."""

    copies_rows: bool
    """Whether a tree's rows are copied here and numbered from 0, which keeps them in the cache."""
    ranks: Array
    statistics: Array
    order: Array
    """The tree's rows, arranged so that each node's are adjacent."""
    spare: Array
    nodes: Array
    """Where each node starts and ends in `order`."""
    columns: Array
    """The node's candidates."""
    all_columns: Array
    node: Node
    """With room for the largest."""
    survey: Survey
    buckets: Buckets


def new_nursery(growth: Growth, most_rows: int) -> Nursery:
    num_columns, width, room = growth.ranks.shape[1], growth.statistics.shape[1], most_rows + LANES
    num_slots, mtry = num_columns + -num_columns % LANES, growth.candidates.how_many.mean or num_columns
    copies_rows = num_columns <= max(LANES, _MOST_COLUMNS_PER_CANDIDATE * mtry)
    node = Node(
        size=0,
        # Groups that no node uses are never touched, so they take no memory.
        ranks=aligned_zeros((num_slots // LANES, room, LANES), np.uint32),
        spans=np.zeros(num_slots, np.uint32),
        statistics=aligned_zeros((room, width)),
        totals=aligned_zeros((width,)),
        limits=NodeLimits(0, 0, 0),
        dense_ranks=np.zeros(room, np.uint32),
    )
    return Nursery(
        copies_rows=copies_rows,
        ranks=aligned_zeros((most_rows, num_slots), np.uint32) if copies_rows else growth.ranks,
        statistics=aligned_zeros((most_rows, width)) if copies_rows else growth.statistics,
        order=np.zeros(room, np.uint32),
        spare=np.zeros(room, np.uint32),
        nodes=np.empty((2 * most_rows, 2), np.uint32),
        columns=np.zeros(num_columns + LANES, np.uint32)[:num_columns],
        all_columns=(np.arange(num_slots, dtype=np.uint32) % num_columns)[:num_columns],
        node=node,
        survey=new_survey(most_rows, growth.spans),
        buckets=new_buckets(most_rows, width, int(growth.spans.max())),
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
        split, slots = Split(0.0, 0, 0, True), nursery.columns
        if may_split:
            if nursery.ranks.size > 100_000:
                upcoming = node + 1
                while upcoming < 2 * num_splits and nodes[upcoming, 1] - nodes[upcoming, 0] < smallest:
                    upcoming += 1
                if upcoming <= 2 * num_splits:
                    for row in nursery.order[nodes[upcoming, 0] : min(nodes[upcoming, 1], nodes[upcoming, 0] + 32)]:
                        prefetch(nursery.statistics, row * nursery.statistics.shape[1])
                        prefetch(nursery.ranks, row * nursery.ranks.shape[1])
                        prefetch(nursery.ranks, (row + 1) * nursery.ranks.shape[1] - 1)
            slots, spans = _copy_candidates(growth, nursery, members, nursery.columns[:num_candidates])
            split = _choose_split(labelling, rule, nursery, members, slots, spans)
        if node:
            # Split s creates nodes 2s + 1 and 2s + 2.
            splits[(node - 1) >> 1, LEFT + ((node - 1) & 1)] = num_splits if split.gain else ~(node - num_splits)
        if split.gain:
            missing_right = int(not split.missing_left)
            splits[num_splits, TEST] = 2 * get(nursery.columns, split.candidate) + missing_right
            splits[num_splits, THRESHOLD] = split.rank
            column = Column(
                nursery.node.ranks, slot_start(nursery.node.ranks, get(slots, split.candidate)), LANES, False
            )
            num_left = partition(members, column, missing_right, split.rank, nursery.spare)
            left = 2 * num_splits + 1
            nodes[left, 0], nodes[left, 1] = start, start + num_left
            nodes[left + 1, 0], nodes[left + 1, 1] = start + num_left, end
            num_splits += 1
        node += 1
    return num_splits


@helper
def _plant(growth: Growth, rows: Array, nursery: Nursery) -> None:
    for place in range(len(rows)):
        put(nursery.order, place, place if nursery.copies_rows else get(rows, place))
    if nursery.copies_rows:
        gather_statistics(growth.statistics, rows, nursery.statistics, nursery.node.totals)
        copy_ranks(growth.ranks, rows, nursery.all_columns, False, nursery.ranks, (nursery.ranks.shape[1], LANES))


@inlined
def _copy_candidates(growth: Growth, nursery: Nursery, members: Array, columns: Array) -> tuple[Array, Array]:
    """Fill the node's ranks. Return each candidate's slot, and each slot's span."""
    # Adjacent ranks take one load and not eight, so all columns are copied if that makes no more groups.
    adjacent = nursery.copies_rows and nursery.ranks.shape[1] < len(columns) + LANES
    copied, slots = (nursery.all_columns, columns) if adjacent else (columns, nursery.all_columns[: len(columns)])
    store(columns, len(columns), get(columns, 0))  # Unused lanes repeat a column, which is already in the cache.
    for first in range(0, len(copied), LANES):
        store(nursery.node.spans, first, gather(growth.spans, 0, 1, copied, first))
    copy_ranks(nursery.ranks, members, copied, adjacent, nursery.node.ranks, (LANES, nursery.node.ranks[0].size))
    return slots, nursery.node.spans[: len(copied)]


@inlined
def _choose_split(labelling: Any, rule: Any, nursery: Nursery, members: Array, slots: Array, spans: Array) -> Split:
    statistics, totals = nursery.node.statistics[: len(members)], nursery.node.totals
    gather_statistics(nursery.statistics, members, statistics, totals)
    if not label_rows(labelling, statistics, totals):
        return Split(0.0, 0, 0, True)
    limits = limit_children(rule, statistics, totals)
    node = Node(len(members), nursery.node.ranks, spans, statistics, totals, limits, nursery.node.dense_ranks)
    favourite = bound_gains(rule, nursery.survey, node, slots)
    if favourite.unrivalled and surely_admits(rule, node, get(slots, favourite.candidate), favourite):
        return Split(favourite.least_gain, favourite.candidate, favourite.rank, True)
    return best_split(rule, nursery.buckets, node, slots, nursery.survey.bounds, favourite.candidate)
