"""The regression rule: separate the labels' means, leaving each child a share of the rows."""

import math
from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import bound_by_means
from twinforest.native.forest.gain_bounds.weighted import (
    NO_CONSTRAINT,
    Labels,
    Unweighted,
    Weighted,
    bound_by_weighted_means,
)
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains, surely_admits
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.forest.statistics import (
    LABEL,
    ROWS,
    WEIGHT,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    split_gain,
)
from twinforest.native.jit.compiler import implements, inlined

# The test without division and the gain itself differ by some ten roundings, or 1e-15, so this errs on the safe side.
_SHORT = 1 - 1e-14


class RegressionRule(NamedTuple):
    alpha: float
    penalty: float
    weighting: Any
    """Weighted or Unweighted."""


@inlined
def separation(left: Array, totals: Array, to_beat: float) -> float:
    """The gain before any penalty, or -inf if a test without division shows that it falls short."""
    right_sum, right_weight = totals[LABEL] - left[LABEL], totals[WEIGHT] - left[WEIGHT]
    left_square, right_square, product = left[LABEL] * left[LABEL], right_sum * right_sum, left[WEIGHT] * right_weight
    if 0 < left_square * right_weight + right_square * left[WEIGHT] < to_beat * _SHORT * product:
        return -math.inf
    return left_square / left[WEIGHT] + right_square / right_weight


@implements(fewest_rows_to_split, RegressionRule)
def _fewest_rows_to_split(rule: RegressionRule) -> int:
    return 2


@implements(limit_children, RegressionRule)
def _limit_children(rule: RegressionRule, statistics: Array, totals: Array) -> NodeLimits:
    return NodeLimits(max(1, math.ceil(len(statistics) * rule.alpha)), 0, 0)


@implements(bound_gains, RegressionRule)
def _bound_gains(rule: RegressionRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    return bound_gains(rule.weighting, screening, node, slots)


@implements(bound_gains, Unweighted)
def _bound_unweighted(weighting: Unweighted, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    return bound_by_means(screening, node, slots)


@implements(bound_gains, Weighted)
def _bound_weighted(weighting: Weighted, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    return bound_by_weighted_means(screening, node, slots, Labels(LABEL, 1, WEIGHT), NO_CONSTRAINT)


@implements(surely_admits, RegressionRule)
def _surely_admits(rule: RegressionRule, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    return not rule.penalty


@implements(split_gain, RegressionRule)
def _split_gain(rule: RegressionRule, left: Array, totals: Array, to_beat: float) -> float:
    gain = separation(left, totals, to_beat)
    if rule.penalty and gain > to_beat:
        gain -= rule.penalty * (1 / left[ROWS] + 1 / (totals[ROWS] - left[ROWS]))
    return gain
