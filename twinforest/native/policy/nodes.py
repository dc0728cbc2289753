"""The rows of a policy tree's node, its candidate cuts, and its best split in policytree's own arithmetic.

A cut is a count: the cut t of a covariate sends the t rows with its lowest values to the left. Rounding chooses among
trees that tie on paper, so the order of every sum here is part of the result.
"""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.memory import get, put

NO_SPLIT = -1


class Problem(NamedTuple):
    columns: Array
    """covariates × rows."""
    rewards: Array
    """rows × actions."""
    regrets: Array
    """How far each reward is below the best of its row."""
    split_steps: Array
    """For each covariate, the fewest rows between two candidate cuts."""
    min_node_size: int


class Node(NamedTuple):
    """Places `start` to `end` of two matrices, which list the node's rows in the order of each covariate."""

    rows: Array
    values: Array
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def members(self) -> Array:
        return self.rows[0, self.start : self.end]


def root_of(columns: Array) -> Node:
    rows = np.argsort(columns, axis=1, kind="stable")
    return Node(rows.astype(np.int32), np.take_along_axis(columns, rows, axis=1), 0, columns.shape[1])


def room_for(node: Node) -> Node:
    """Workspace, into which the node can be divided."""
    shape = len(node.rows), node.size
    return Node(np.empty(shape, np.int32), np.empty(shape), 0, node.size)


def children_of(problem: Problem, node: Node, covariate: int, cut: int) -> tuple[Node, Node]:
    room = room_for(node)
    _divide(problem, node, covariate, cut, room)
    return room._replace(end=cut), room._replace(start=cut)


@kernel
def _divide(problem: Problem, node: Node, covariate: int, cut: int, room: Node) -> None:
    divide(problem, node, covariate, cut, room)


@helper
def divide(problem: Problem, node: Node, covariate: int, cut: int, room: Node) -> tuple[Node, Node]:
    """Both children keep each covariate's order. They last until `room` is used again."""
    column, threshold = problem.columns[covariate], node.values[covariate, node.start + cut - 1]
    for other in range(len(node.rows)):
        rows, values, new_rows, new_values = node.rows[other], node.values[other], room.rows[other], room.values[other]
        left, right = 0, cut
        for place in range(node.start, node.end):
            row = get(rows, place)
            goes_left = get(column, row) <= threshold
            target = right + (left - right) * goes_left  # A branch here would be mispredicted half the time.
            put(new_rows, target, row)
            put(new_values, target, get(values, place))
            left, right = left + goes_left, right + 1 - goes_left
    return Node(room.rows, room.values, 0, cut), Node(room.rows, room.values, cut, node.end - node.start)


@inlined
def is_candidate(node: Node, covariate: int, cut: int, previous: int, split_step: int, min_node_size: int) -> bool:
    """`previous` is the covariate's last candidate, or 0."""
    place = covariate * node.values.shape[1] + node.start + cut
    is_allowed = min_node_size <= cut <= node.end - node.start - min_node_size and cut - previous >= split_step
    return is_allowed and get(node.values, place - 1) != get(node.values, place)


@kernel
def best_split(problem: Problem, node: Node, sums: Array) -> tuple[float, int, int, int, int]:
    return _best_split(problem, node, sums)


@helper
def _best_split(problem: Problem, node: Node, sums: Array) -> tuple[float, int, int, int, int]:
    """The best tree of depth 1: its value, covariate, cut and two actions. `sums` is 2 × actions of workspace."""
    running, totals, num_actions = sums[0], sums[1], sums.shape[1]
    best = -math.inf, NO_SPLIT, 0, 0, 0
    for covariate in range(len(node.rows)):
        rows, previous, split_step = node.rows[covariate], 0, problem.split_steps[covariate]
        for action in range(num_actions):
            running[action], totals[action] = 0.0, column_sum(problem.rewards, action, node, covariate)
        for cut in range(1, node.end - node.start):
            first = get(rows, node.start + cut - 1) * num_actions
            left, right, left_action, right_action = -math.inf, -math.inf, 0, 0
            for action in range(num_actions):
                so_far = get(running, action) + get(problem.rewards, first + action)
                put(running, action, so_far)
                if so_far > left:
                    left, left_action = so_far, action
                if get(totals, action) - so_far > right:
                    right, right_action = get(totals, action) - so_far, action
            if is_candidate(node, covariate, cut, previous, split_step, problem.min_node_size):
                previous = cut
                if left + right > best[0]:
                    best = left + right, covariate, cut, left_action, right_action
    if best[1] != NO_SPLIT:
        return best
    for action in range(num_actions):
        total = column_sum(problem.rewards, action, node, 0)
        if total > best[0]:
            best = total, NO_SPLIT, 0, action, action
    return best


@helper
def column_sum(table: Array, action: int, node: Node, covariate: int) -> float:
    """Over the node's rows, in the order of this covariate."""
    rows, total = node.rows[covariate], 0.0
    for place in range(node.start, node.end):
        total += get(table, get(rows, place) * table.shape[1] + action)
    return total


@kernel
def value_cuts(problem: Problem, node: Node, cuts: Array, room: Node, sums: Array, values: Array) -> None:
    """The value of the best tree of depth 2 that begins with each of `cuts`, which are (covariate, cut)."""
    for number in range(len(cuts)):
        left, right = divide(problem, node, cuts[number, 0], cuts[number, 1], room)
        values[number] = _best_split(problem, left, sums)[0] + _best_split(problem, right, sums)[0]
