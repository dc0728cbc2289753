"""The rule for several labels at once: outcomes, classes, or the pulls on several coefficients."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import constraint_on_marks
from twinforest.native.forest.gain_bounds.weighted import NO_CONSTRAINT, Labels, bound_by_weighted_means
from twinforest.native.forest.matrices import IN_FOURS, IN_TURN, ordered_sum
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains, surely_admits
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.forest.statistics import (
    FIRST_FREE,
    MARKED,
    ROWS,
    WEIGHT,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    new_statistics,
    split_gain,
)
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.memory import get

FIRST_LABEL = FIRST_FREE
# After the labels, each balanced regressor has these columns.
BELOW, WEIGHTED, WEIGHTED_SQUARE, VALUE = range(4)
REGRESSOR_COLUMNS = 4
# As in `regression`, with room for the order of summing to differ over some thousands of labels.
_SHORT = 1 - 1e-12


class VectorRule(NamedTuple):
    alpha: float
    penalty: float
    divisor: int
    """The statistic that divides a child's squared sums."""
    order: int
    """In which of the orders of `matrices.ordered_sum` grf adds up the squared sums."""
    num_balanced: int
    """Each child must keep variation in this many regressors, in place of a share of the rows."""
    min_node_size: int
    terms: Array
    """Workspace, with a place for each label."""


def vector_rule(
    alpha: float, penalty: float, num_labels: int, num_balanced: int = 0, min_node_size: int = 0
) -> VectorRule:
    return VectorRule(alpha, penalty, WEIGHT, IN_FOURS, num_balanced, min_node_size, np.empty(num_labels))


def class_rule(alpha: float, penalty: float, num_classes: int, divisor: int = ROWS) -> VectorRule:
    return VectorRule(alpha, penalty, divisor, IN_TURN, 0, 0, np.empty(num_classes))


def vector_statistics(labels: Array, weights: Array | None) -> Array:
    statistics = new_statistics(len(labels), weights, FIRST_LABEL + labels.shape[1])
    statistics[:, FIRST_LABEL : FIRST_LABEL + labels.shape[1]] = statistics[:, WEIGHT, None] * labels
    return statistics


@implements(fewest_rows_to_split, VectorRule)
def _fewest_rows_to_split(rule: VectorRule) -> int:
    return 4 * rule.min_node_size if rule.num_balanced else 2


@implements(limit_children, VectorRule)
def _limit_children(rule: VectorRule, statistics: Array, totals: Array) -> NodeLimits:
    if not rule.num_balanced:
        return NodeLimits(max(1, math.ceil(len(statistics) * rule.alpha)), 0, 0)
    fewest_rows = max(1, 2 * rule.min_node_size)
    for regressor in range(rule.num_balanced):
        first = FIRST_LABEL + len(rule.terms) + REGRESSOR_COLUMNS * regressor
        mean, num_below = totals[first + WEIGHTED] / totals[WEIGHT], 0.0
        for place in range(len(statistics)):
            below = 0.5 - math.copysign(0.5, statistics[place, first + VALUE] - mean + 0.0)
            statistics[place, first + BELOW] = statistics[place, MARKED] = below
            num_below += below
        totals[first + BELOW] = totals[MARKED] = num_below
        if min(num_below, len(statistics) - num_below) < 2 * rule.min_node_size:
            fewest_rows = len(statistics)
    # The marks are those of the last regressor. They repeat one of the limits, in the form that screening can use.
    return NodeLimits(fewest_rows, rule.min_node_size, rule.min_node_size)


@implements(bound_gains, VectorRule)
def _bound_gains(rule: VectorRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    labels = Labels(FIRST_LABEL, len(rule.terms), rule.divisor)
    constraint = constraint_on_marks(screening, node) if rule.num_balanced else NO_CONSTRAINT
    return bound_by_weighted_means(screening, node, slots, labels, constraint)


@implements(surely_admits, VectorRule)
def _surely_admits(rule: VectorRule, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    return not rule.penalty and not rule.num_balanced


@implements(split_gain, VectorRule)
def _split_gain(rule: VectorRule, left: Array, totals: Array, to_beat: float) -> float:
    left_squares = right_squares = 0.0
    for label in range(FIRST_LABEL, FIRST_LABEL + len(rule.terms)):
        left_sum, right_sum = get(left, label), get(totals, label) - get(left, label)
        left_squares, right_squares = left_squares + left_sum * left_sum, right_squares + right_sum * right_sum
    left_size, right_size = get(left, rule.divisor), get(totals, rule.divisor) - get(left, rule.divisor)
    if 0 < left_squares * right_size + right_squares * left_size < to_beat * _SHORT * left_size * right_size:
        return -math.inf
    if not _is_balanced(rule, left, totals):
        return -math.inf
    if rule.order != IN_TURN and len(rule.terms) >= 4:
        left_squares, right_squares = (
            _squares_in_order(rule, left, totals, 0.0),
            _squares_in_order(rule, left, totals, 1.0),
        )
    gain = left_squares / left_size + right_squares / right_size
    return gain - rule.penalty * (1 / left[ROWS] + 1 / (totals[ROWS] - left[ROWS]))


@inlined
def _squares_in_order(rule: VectorRule, left: Array, totals: Array, of_the_right: float) -> float:
    for label in range(len(rule.terms)):
        label_sum = of_the_right * totals[FIRST_LABEL + label] - left[FIRST_LABEL + label]
        rule.terms[label] = label_sum * label_sum
    return ordered_sum(rule.terms, rule.order)


@inlined
def _is_balanced(rule: VectorRule, left: Array, totals: Array) -> bool:
    left_varies = right_varies = not (rule.penalty > 0 and rule.num_balanced)
    right_rows, right_weight = totals[ROWS] - left[ROWS], totals[WEIGHT] - left[WEIGHT]
    for regressor in range(rule.num_balanced):
        first = FIRST_LABEL + len(rule.terms) + REGRESSOR_COLUMNS * regressor
        left_below, right_below = left[first + BELOW], totals[first + BELOW] - left[first + BELOW]
        if min(left_below, left[ROWS] - left_below, right_below, right_rows - right_below) < rule.min_node_size:
            return False
        sums, squares = totals[first + WEIGHTED], totals[first + WEIGHTED_SQUARE]
        left_sums, left_squares = left[first + WEIGHTED], left[first + WEIGHTED_SQUARE]
        least = (squares - sums * sums / totals[WEIGHT]) * rule.alpha
        left_spread = left_squares - left_sums * left_sums / left[WEIGHT]
        right_spread = (squares - left_squares) - (sums - left_sums) * (sums - left_sums) / right_weight
        if left_spread < least or right_spread < least:
            return False
        left_varies, right_varies = left_varies or left_spread != 0, right_varies or right_spread != 0
    return left_varies and right_varies
