"""What turns grown splits into a Wager-Athey tree: midpoint thresholds, pruning, and a value for each leaf."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING, rank_below
from twinforest.native.forest.tree import LEFT, RIGHT, TEST, THRESHOLD, Router, new_router, route_rows
from twinforest.native.forest.workspace import END, START, GrowerWorkspace
from twinforest.native.jit.compiler import helper, inlined

_CONTROLS, _TREATED, _CONTROL_OUTCOME, _TREATED_OUTCOME, _COST, _VALUE = range(6)
_GONE = -(2**31)


class Finishing(NamedTuple):
    """Workspace."""

    router: Router
    nodes: Array
    """The splits from the front, and the leaves from the back, so that a child's link indexes both."""
    numbers: Array


def new_finishing(most_rows: int, num_rows: int) -> Finishing:
    return Finishing(new_router(most_rows, num_rows), np.empty((2 * most_rows, 6)), np.empty(most_rows, np.int32))


@helper
def find_midpoints(
    splits: Array, workspace: GrowerWorkspace, ranks: Array, rows: Array, values: Array, starts: Array, cuts: Array
) -> None:
    """Move each threshold halfway to the right child's lowest value. A cut of -inf parts missing from observed."""
    for split in range(len(splits)):
        column, right = splits[split, TEST] >> 1, 2 * split + 2
        lowest = np.uint32(2**32 - 1)
        for member in workspace.order[workspace.nodes[right, START] : workspace.nodes[right, END]]:
            lowest = min(lowest, np.uint32(ranks[rows[member], column] - 1))  # MISSING wraps round to the top.
        cuts[split] = -math.inf
        if splits[split, THRESHOLD] != MISSING:
            below, above = values[starts[column] + splits[split, THRESHOLD] - 1], values[starts[column] + lowest]
            midpoint = below / 2 + above / 2
            cuts[split] = midpoint if below <= midpoint < above else below


@helper
def rank_thresholds(splits: Array, cuts: Array, values: Array, starts: Array) -> None:
    """Express the cuts in the ranks of some set of rows, so that those rows can be routed."""
    for split in range(len(splits)):
        column = splits[split, TEST] >> 1
        rank = rank_below(values, starts[column], starts[column + 1], cuts[split])
        is_equal = starts[column] + rank < starts[column + 1] and values[starts[column] + rank] == cuts[split]
        splits[split, THRESHOLD] = rank + is_equal


@helper
def fill_nodes(splits: Array, ranks: Array, rows: Array, y: Array, w: Array, finishing: Finishing) -> None:
    """Count and sum each arm's estimation rows in every node."""
    nodes = finishing.nodes
    for leaf in range(len(splits) + 1):
        for field in range(_COST):
            nodes[~leaf, field] = 0
    route_rows(splits, ranks, rows, finishing.router)
    for place in range(len(rows)):
        leaf, arm = ~finishing.router.reached[rows[place]], int(w[rows[place]])
        nodes[leaf, _CONTROLS + arm] += 1
        nodes[leaf, _CONTROL_OUTCOME + arm] += y[rows[place]]
    for split in range(len(splits) - 1, -1, -1):
        for field in range(_COST):
            nodes[split, field] = nodes[splits[split, LEFT], field] + nodes[splits[split, RIGHT], field]


@inlined
def _smaller_arm(node: Array) -> float:
    return min(node[_CONTROLS], node[_TREATED])


@inlined
def _difference(node: Array, fallback: float) -> float:
    if not _smaller_arm(node):
        return fallback
    return node[_TREATED_OUTCOME] / node[_TREATED] - node[_CONTROL_OUTCOME] / node[_CONTROLS]


@helper
def prune_and_value(splits: Array, cuts: Array, complexity: float, finishing: Finishing, leaves: Array) -> int:
    """Rewrite the tree in place without the splits that cost more than they classify, and return how many stay.

    A negative `complexity` keeps all. A leaf that lacks an arm takes the value of its nearest ancestor with both.
    """
    nodes, numbers = finishing.nodes, finishing.numbers
    root = 0 if len(splits) else ~0
    for leaf in range(len(splits) + 1):
        nodes[~leaf, _COST] = _smaller_arm(nodes[~leaf])
    for split in range(len(splits) - 1, -1, -1):
        cost = (
            nodes[splits[split, LEFT], _COST]
            + nodes[splits[split, RIGHT], _COST]
            + complexity * _smaller_arm(nodes[root])
        )
        nodes[split, _COST], numbers[split] = min(cost, _smaller_arm(nodes[split])), _GONE

    leaves[0, 0] = nodes[root, _VALUE] = _difference(nodes[root], math.nan)
    if root < 0 or nodes[root, _COST] == _smaller_arm(nodes[root]):
        return 0
    numbers[root], num_splits, num_leaves = 0, 1, 0
    for split in range(len(splits)):
        number = numbers[split]
        if number != _GONE:
            splits[number, TEST] = splits[split, TEST]
            cuts[number] = cuts[split]
            for side in range(LEFT, RIGHT + 1):
                child = splits[split, side]
                nodes[child, _VALUE] = _difference(nodes[child], nodes[split, _VALUE])
                if child >= 0 and nodes[child, _COST] < _smaller_arm(nodes[child]):
                    splits[number, side] = numbers[child] = num_splits
                    num_splits += 1
                else:
                    splits[number, side] = ~num_leaves
                    leaves[num_leaves, 0] = nodes[child, _VALUE]
                    num_leaves += 1
    return num_splits
