"""The survival forest's rule: the log-rank statistic U²/V, with a share of the events in each child.

U is a sum over the left child's rows, but V is not. Over a block of event times, the numbers at risk in both
children fall together, so by Chebyshev's sum inequality their products add up to at least the product of two
sums over rows. That bounds the statistic closely, and only the cuts that might win are computed in full.
"""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.logrank import bound_by_log_rank
from twinforest.native.forest.node import Node
from twinforest.native.forest.relabeling.hazard import AT_RISK, FIRST_BLOCK, HAZARD, NOISE, STEP, TIME, HazardRelabeling
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.forest.splitting.numbering import SPARSEST
from twinforest.native.forest.splitting.search import Split, confirm_gain, gains_are_bounds
from twinforest.native.forest.statistics import (
    LABEL,
    MARKED,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    split_gain,
)
from twinforest.native.forest.tree import goes_right
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.memory import get

# The margin by which U is raised and V lowered, since the bound sums them in another order than grf does.
_ROUNDING = 1e-9


class LogRankRule(NamedTuple):
    alpha: float
    labels: HazardRelabeling
    counts: Array
    """Workspace, as is `order`."""
    order: Array


def logrank_rule(alpha: float, labels: HazardRelabeling, num_rows: int) -> LogRankRule:
    return LogRankRule(alpha, labels, np.zeros((SPARSEST * num_rows + 2, 2), np.int64), np.empty(num_rows, np.int64))


@implements(fewest_rows_to_split, LogRankRule)
def _fewest_rows_to_split(rule: LogRankRule) -> int:
    return 2


@implements(limit_children, LogRankRule)
def _limit_children(rule: LogRankRule, statistics: Array, totals: Array) -> NodeLimits:
    fewest_events = max(1, math.ceil(len(statistics) * rule.alpha))
    return NodeLimits(fewest_events, fewest_events, 0)


@implements(bound_gains, LogRankRule)
def _bound_gains(rule: LogRankRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    is_fast = rule.labels.fast
    blocks = HAZARD if is_fast else FIRST_BLOCK, HAZARD + 1 if is_fast else len(node.totals)
    return bound_by_log_rank(screening, node, slots, blocks, node.totals[HAZARD] if is_fast else 1.0)


@implements(gains_are_bounds, LogRankRule)
def _gains_are_bounds(rule: LogRankRule) -> bool:
    return True


@implements(split_gain, LogRankRule)
def _split_gain(rule: LogRankRule, left: Array, totals: Array, to_beat: float) -> float:
    variance = 0.0
    for block in range(FIRST_BLOCK, len(left)):
        variance += get(left, block) * (get(totals, block) - get(left, block))
    if rule.labels.fast:
        variance = left[HAZARD] * (totals[HAZARD] - left[HAZARD]) / totals[HAZARD]
    excess = abs(left[LABEL]) + _ROUNDING
    return excess * excess / (variance - _ROUNDING) * (1 + _ROUNDING) if variance > _ROUNDING else math.inf


@implements(confirm_gain, LogRankRule)
def _confirm_gain(rule: LogRankRule, node: Node, cut: Split) -> float:
    return _fast_statistic(rule, node, cut) if rule.labels.fast else _exact_statistic(rule, node, cut)


@inlined
def _exact_statistic(rule: LogRankRule, node: Node, cut: Split) -> float:
    counts, times, num_times = rule.counts, rule.labels.times, rule.labels.num_times[0]
    for time in range(num_times + 1):
        counts[time, 0] = counts[time, 1] = 0
    at_risk = 0
    for place in range(node.size):
        is_left = 1 - goes_right(get(node.dense_ranks, place), cut.rank, int(not cut.missing_left))
        counts[np.uint64(node.statistics[place, TIME]), np.uint64(node.statistics[place, MARKED])] += is_left
        at_risk += is_left
    excess = variance = 0.0
    for time in range(1, num_times + 1):
        at_risk -= counts[time - 1, 0] + counts[time - 1, 1]
        if times[time, AT_RISK] >= 2:
            excess = (excess + counts[time, 1]) - at_risk * times[time, STEP]
            variance += at_risk * (times[time, AT_RISK] - at_risk) * times[time, NOISE]
    return excess * excess / variance if variance > 0 else 0.0


@inlined
def _fast_statistic(rule: LogRankRule, node: Node, cut: Split) -> float:
    """grf sums these row by row in sorted order, with no subtotals for ties, so the left child is sorted here."""
    starts, first_rank = rule.counts, int(not cut.missing_left)
    for rank in range(cut.rank + 2):
        starts[rank, 0] = 0
    for place in range(node.size):
        if first_rank <= get(node.dense_ranks, place) <= cut.rank:
            starts[get(node.dense_ranks, place) + 1, 0] += 1
    for rank in range(cut.rank + 1):
        starts[rank + 1, 0] += starts[rank, 0]
    for place in range(node.size):
        rank = get(node.dense_ranks, place)
        if first_rank <= rank <= cut.rank:
            rule.order[starts[rank, 0]] = place
            starts[rank, 0] += 1
    excess = expected = 0.0
    for place in rule.order[: starts[cut.rank, 0]]:
        excess += node.statistics[place, LABEL]
        expected += node.statistics[place, HAZARD]
    remaining = node.totals[HAZARD] - expected
    return excess * excess * (1 / expected + 1 / remaining) if expected > 0 and remaining > 0 else 0.0
