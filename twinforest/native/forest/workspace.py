"""The workspace in which a tree grows, and copying its rows there."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.candidates import CandidatePlan
from twinforest.native.forest.node import Node, copy_ranks
from twinforest.native.forest.screening.workspace import Screening, new_screening
from twinforest.native.forest.splitting.search import Buckets, new_buckets
from twinforest.native.forest.statistics import NodeLimits, gather_statistics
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


class GrowerWorkspace(NamedTuple):
    copies_rows: bool
    """Whether a tree's rows are copied here and numbered from 0, which keeps them in the cache."""
    ranks: Array
    statistics: Array
    order: Array
    """The tree's rows, arranged so that each node's are adjacent."""
    spare: Array
    nodes: Array
    candidates: Array
    """The candidate covariates of the nodes that wait to be split.

    Each node's list is followed by eight spare places.
    """
    all_columns: Array
    """0, 1, 2 and so on. It starts again at 0 to fill its last group, so that every lane reads a real column."""
    node: Node
    """The node being split. Its arrays have room for the root."""
    screening: Screening
    buckets: Buckets


def new_grower_workspace(growth: Growth, most_rows: int) -> GrowerWorkspace:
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
    return GrowerWorkspace(
        copies_rows=copies_rows,
        ranks=aligned_zeros((most_rows, num_slots), np.uint32) if copies_rows else growth.ranks,
        statistics=aligned_zeros((most_rows, width)) if copies_rows else growth.statistics,
        order=np.zeros(room, np.uint32),
        spare=np.zeros(room, np.uint32),
        nodes=np.empty((2 * most_rows, NUM_CANDIDATES + 1), np.int64),
        candidates=np.empty((most_rows // 2 + 2) * (num_columns + LANES), np.uint32),
        all_columns=np.arange(num_slots, dtype=np.uint32) % num_columns,
        node=node,
        screening=new_screening(most_rows, growth.spans, width),
        buckets=new_buckets(most_rows, width, int(growth.spans.max())),
    )


@helper
def start_tree(growth: Growth, rows: Array, workspace: GrowerWorkspace) -> None:
    """Put all these rows in the root."""
    workspace.nodes[0, START], workspace.nodes[0, END] = 0, len(rows)
    for place in range(len(rows)):
        put(workspace.order, place, place if workspace.copies_rows else get(rows, place))
    if workspace.copies_rows:
        gather_statistics(growth.statistics, rows, workspace.statistics, workspace.node.totals)
        columns = workspace.all_columns[: len(growth.spans)]
        copy_ranks(growth.ranks, rows, columns, False, workspace.ranks, (workspace.ranks.shape[1], LANES))


@inlined
def copy_candidates(growth: Growth, workspace: GrowerWorkspace, members: Array, columns: Array) -> tuple[Array, Array]:
    """Fill the node's ranks. Return each candidate's slot, and each slot's span."""
    # Adjacent ranks take one load and not eight, so all columns are copied if that makes no more groups.
    adjacent = workspace.copies_rows and workspace.ranks.shape[1] < len(columns) + LANES
    every = workspace.all_columns[: len(growth.spans)]
    copied, slots = (every, columns) if adjacent else (columns, every[: len(columns)])
    for first in range(0, len(copied), LANES):
        store(workspace.node.spans, first, gather(growth.spans, 0, 1, copied, first))
    copy_ranks(workspace.ranks, members, copied, adjacent, workspace.node.ranks, (LANES, workspace.node.ranks[0].size))
    return slots, workspace.node.spans[: len(copied)]
