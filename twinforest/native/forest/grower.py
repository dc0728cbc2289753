"""Growing the splits of one tree.

grf numbers the nodes breadth first, and draws their candidates in that order. But a large tree does not fit the cache,
and going through it depth by depth would fetch every row from memory each time. Once all of a depth's candidates are
drawn, the next in the stream belong to its first children. So each sweep takes two depths, and splits a node's
children right after the node. A third depth cannot join in: its place in the stream is not yet known.
"""

from typing import Any

from twinforest.core.typing import Array
from twinforest.native.forest.candidates import draw_candidates
from twinforest.native.forest.node import Node, slot_start
from twinforest.native.forest.screening.bounds import bound_gains, surely_admits
from twinforest.native.forest.splitting.search import Split, best_split
from twinforest.native.forest.statistics import fewest_rows_to_split, gather_statistics, limit_children, relabel
from twinforest.native.forest.tree import LEFT, TEST, THRESHOLD, RankColumn, partition
from twinforest.native.forest.workspace import (
    END,
    FIRST_CANDIDATE,
    MIDDLE,
    NODE_TEST,
    NODE_THRESHOLD,
    NUM_CANDIDATES,
    START,
    GrowerWorkspace,
    Growth,
    copy_candidates,
    start_tree,
)
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import get, store

_NEVER = 2**62


@helper
def grow_splits(
    generator: Array, growth: Growth, relabeling: Any, rule: Any, rows: Array, workspace: GrowerWorkspace, splits: Array
) -> int:
    """Write the tree for these rows to `splits`, and return how many splits it has.

    Split s creates the nodes 2s + 1 and 2s + 2.
    """
    start_tree(growth, rows, workspace)
    nodes, smallest = workspace.nodes, max(2, growth.min_node_size + 1, fewest_rows_to_split(rule))
    parent = num_splits = depth = 0
    while parent <= 2 * num_splits:
        child = first_child = 2 * num_splits + 1
        free = 0
        for node in range(parent, first_child):
            free = _draw(generator, growth, workspace, node, smallest if depth < growth.max_depth else _NEVER, free)
        while parent < first_child or child <= 2 * num_splits:
            is_child = child <= 2 * num_splits
            if is_child:
                _draw(generator, growth, workspace, child, smallest if depth + 1 < growth.max_depth else _NEVER, free)
            _divide(growth, relabeling, rule, workspace, nodes[child if is_child else parent])
            if not is_child:
                num_splits = _record(nodes, parent, splits, num_splits)
            parent, child = parent + 1 - is_child, child + is_child
        for node in range(first_child, child):
            num_splits = _record(nodes, node, splits, num_splits)
        parent, depth = child, depth + 2
    return num_splits


@inlined
def _draw(generator: Array, growth: Growth, workspace: GrowerWorkspace, number: int, smallest: int, free: int) -> int:
    """Put a node's candidates at the place `free`, and return the next. A node that is too small gets none."""
    node, columns = workspace.nodes[number], workspace.candidates[free : free + len(growth.spans)]
    may_split = node[END] - node[START] >= smallest
    count = draw_candidates(generator, growth.candidates, columns, may_split) * may_split
    store(columns, count, get(columns, 0))  # Unused lanes repeat a column, which is in the cache anyway.
    node[FIRST_CANDIDATE], node[NUM_CANDIDATES] = free, count
    return free + count + LANES * may_split


@inlined
def _divide(growth: Growth, relabeling: Any, rule: Any, workspace: GrowerWorkspace, node: Array) -> None:
    node[MIDDLE] = node[START]
    if node[NUM_CANDIDATES]:
        members = workspace.order[node[START] : node[END]]
        columns = workspace.candidates[node[FIRST_CANDIDATE] : node[FIRST_CANDIDATE] + node[NUM_CANDIDATES]]
        slots, spans = copy_candidates(growth, workspace, members, columns)
        split = _choose_split(relabeling, rule, workspace, members, slots, spans)
        if split.gain:
            missing_right, ranks = int(not split.missing_left), workspace.node.ranks
            node[NODE_TEST], node[NODE_THRESHOLD] = 2 * get(columns, split.candidate) + missing_right, split.rank
            column = RankColumn(ranks, slot_start(ranks, get(slots, split.candidate)), LANES, False)
            node[MIDDLE] += partition(members, column, missing_right, split.rank, workspace.spare)


@inlined
def _choose_split(
    relabeling: Any, rule: Any, workspace: GrowerWorkspace, members: Array, slots: Array, spans: Array
) -> Split:
    statistics, totals = workspace.node.statistics[: len(members)], workspace.node.totals
    gather_statistics(workspace.statistics, members, statistics, totals)
    if not relabel(relabeling, statistics, totals):
        return Split(0.0, 0, 0, True)
    limits = limit_children(rule, statistics, totals)
    node = Node(len(members), workspace.node.ranks, spans, statistics, totals, limits, workspace.node.dense_ranks)
    best_candidate = bound_gains(rule, workspace.screening, node, slots)
    if best_candidate.unrivalled and surely_admits(rule, node, get(slots, best_candidate.candidate), best_candidate):
        return Split(best_candidate.least_gain, best_candidate.candidate, best_candidate.rank, True)
    return best_split(rule, workspace.buckets, node, slots, workspace.screening.bounds, best_candidate.candidate)


@inlined
def _record(nodes: Array, number: int, splits: Array, num_splits: int) -> int:
    """Link a node to its parent, and create its children if it was divided. Nodes must come in order."""
    node = nodes[number]
    is_split = node[MIDDLE] > node[START]
    if number:
        splits[(number - 1) >> 1, LEFT + ((number - 1) & 1)] = num_splits if is_split else ~(number - num_splits)
    if is_split:
        splits[num_splits, TEST], splits[num_splits, THRESHOLD] = node[NODE_TEST], node[NODE_THRESHOLD]
        left, right = nodes[2 * num_splits + 1], nodes[2 * num_splits + 2]
        left[START], left[END], right[START], right[END] = node[START], node[MIDDLE], node[MIDDLE], node[END]
    return num_splits + is_split
