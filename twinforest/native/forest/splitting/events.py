"""The causal survival forest's rule: the balanced rule, and each child must also hold a share of events."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.forest.splitting.balanced import TREATMENT, BalancedRule
from twinforest.native.forest.statistics import ROWS, NodeLimits, fewest_rows_to_split, limit_children, split_gain
from twinforest.native.jit.compiler import implements

EVENT = TREATMENT + 1


class EventsRule(NamedTuple):
    balanced: BalancedRule


@implements(fewest_rows_to_split, EventsRule)
def _fewest_rows_to_split(rule: EventsRule) -> int:
    return fewest_rows_to_split(rule.balanced)


@implements(limit_children, EventsRule)
def _limit_children(rule: EventsRule, statistics: Array, totals: Array) -> NodeLimits:
    return limit_children(rule.balanced, statistics, totals)


@implements(bound_gains, EventsRule)
def _bound_gains(rule: EventsRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    return bound_gains(rule.balanced, screening, node, slots)


@implements(split_gain, EventsRule)
def _split_gain(rule: EventsRule, left: Array, totals: Array, to_beat: float) -> float:
    if min(left[EVENT], totals[EVENT] - left[EVENT]) < max(1.0, totals[ROWS] * rule.balanced.alpha):
        return -math.inf
    return split_gain(rule.balanced, left, totals, to_beat)
