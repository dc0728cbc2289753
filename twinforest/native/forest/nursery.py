"""The space in which a tree grows, and bringing its rows there."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.candidates import CandidatePlan
from twinforest.native.forest.node import Node, copy_ranks
from twinforest.native.forest.search import Buckets, new_buckets
from twinforest.native.forest.statistics import NodeLimits, gather_statistics
from twinforest.native.forest.survey.space import Survey, new_survey
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import gather, get, put, store

START, MIDDLE, END, NODE_TEST, NODE_THRESHOLD, FIRST_CANDIDATE, NUM_CANDIDATES = range(7)
"""A node's rows are `order[start:end]`, and its right child's begin at `middle`. A leaf's middle is its start."""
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
    copies_rows: bool
    """Whether a tree's rows are copied here and numbered from 0, which keeps them in the cache."""
    ranks: Array
    statistics: Array
    order: Array
    """The tree's rows, arranged so that each node's are adjacent."""
    spare: Array
    nodes: Array
    candidates: Array
    """Those of the waiting nodes, each list padded to whole groups."""
    all_columns: Array
    node: Node
    """With room for the largest."""
    survey: Survey
    buckets: Buckets


def new_nursery(growth: Growth, most_rows: int) -> Nursery:
    """Much of the room is for the worst case. What is never touched takes no memory."""
    num_columns, width, room = growth.ranks.shape[1], growth.statistics.shape[1], most_rows + LANES
    num_slots, mtry = num_columns + -num_columns % LANES, growth.candidates.how_many.mean or num_columns
    copies_rows = num_columns <= max(LANES, _MOST_COLUMNS_PER_CANDIDATE * mtry)
    node = Node(
        size=0,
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
        nodes=np.empty((2 * most_rows, NUM_CANDIDATES + 1), np.int64),
        candidates=np.empty((most_rows // 2 + 2) * (num_columns + LANES), np.uint32),
        # Lanes that run past the end of this view read columns too.
        all_columns=(np.arange(num_slots, dtype=np.uint32) % num_columns)[:num_columns],
        node=node,
        survey=new_survey(most_rows, growth.spans),
        buckets=new_buckets(most_rows, width, int(growth.spans.max())),
    )


@helper
def plant(growth: Growth, rows: Array, nursery: Nursery) -> None:
    nursery.nodes[0, START], nursery.nodes[0, END] = 0, len(rows)
    for place in range(len(rows)):
        put(nursery.order, place, place if nursery.copies_rows else get(rows, place))
    if nursery.copies_rows:
        gather_statistics(growth.statistics, rows, nursery.statistics, nursery.node.totals)
        copy_ranks(growth.ranks, rows, nursery.all_columns, False, nursery.ranks, (nursery.ranks.shape[1], LANES))


@inlined
def copy_candidates(growth: Growth, nursery: Nursery, members: Array, columns: Array) -> tuple[Array, Array]:
    """Fill the node's ranks. Return each candidate's slot, and each slot's span."""
    # Adjacent ranks take one load and not eight, so all columns are copied if that makes no more groups.
    adjacent = nursery.copies_rows and nursery.ranks.shape[1] < len(columns) + LANES
    copied, slots = (nursery.all_columns, columns) if adjacent else (columns, nursery.all_columns[: len(columns)])
    for first in range(0, len(copied), LANES):
        store(nursery.node.spans, first, gather(growth.spans, 0, 1, copied, first))
    copy_ranks(nursery.ranks, members, copied, adjacent, nursery.node.ranks, (LANES, nursery.node.ranks[0].size))
    return slots, nursery.node.spans[: len(copied)]
