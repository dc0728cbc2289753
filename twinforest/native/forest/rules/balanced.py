"""grf's stabilised rule: the regression gain, but each child must keep enough variation in the treatment."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.rules.regression import separation
from twinforest.native.forest.statistics import (
    FIRST_FREE,
    MARKED,
    WEIGHT,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    split_gain,
)
from twinforest.native.jit.compiler import implements, inlined

WEIGHTED_TREATMENT = FIRST_FREE
WEIGHTED_SQUARE = FIRST_FREE + 1
TREATMENT = FIRST_FREE + 2


class BalancedRule(NamedTuple):
    alpha: float
    penalty: float
    weighted: bool
    min_node_size: int


def add_treatment(statistics: Array, w: Array) -> None:
    statistics[:, TREATMENT] = w
    statistics[:, WEIGHTED_TREATMENT] = statistics[:, WEIGHT] * w
    statistics[:, WEIGHTED_SQUARE] = statistics[:, WEIGHTED_TREATMENT] * w


@inlined
def _size(squares: float, total: float, weight: float) -> float:
    """The treatment's sum of squared deviations."""
    return squares - total * total / weight


@implements(fewest_rows_to_split, BalancedRule)
def _fewest_rows_to_split(rule: BalancedRule) -> int:
    return 4 * rule.min_node_size


@implements(limit_children, BalancedRule)
def _limit_children(rule: BalancedRule, statistics: Array, totals: Array) -> NodeLimits:
    mean = totals[WEIGHTED_TREATMENT] / totals[WEIGHT]
    num_below = 0
    farthest = 0.0
    for place in range(len(statistics)):
        below = statistics[place, TREATMENT] < mean
        statistics[place, MARKED] = below
        num_below += below
        farthest = max(farthest, abs(statistics[place, TREATMENT] - mean))
    totals[MARKED] = num_below

    least_size = rule.alpha * _size(totals[WEIGHTED_SQUARE], totals[WEIGHTED_TREATMENT], totals[WEIGHT])
    fewest_rows = 2 * rule.min_node_size
    if not rule.weighted:
        # No row adds more than farthest² to a child's size, so the limit on sizes implies one on rows.
        # Stating it lets the survey leave out the lopsided cuts, whose gains are often the largest.
        rounding = len(statistics) * 2.0**-49 * totals[WEIGHTED_SQUARE]
        implied = (least_size - rounding) / (farthest * farthest)
        fewest_rows = int(implied) if fewest_rows < implied < len(statistics) else fewest_rows
    # A size that rounding has made negative turns the penalty into a reward.
    return NodeLimits(fewest_rows, rule.min_node_size, rule.min_node_size, not rule.weighted and least_size >= 0)


@implements(split_gain, BalancedRule)
def _split_gain(rule: BalancedRule, left: Array, totals: Array, to_beat: float) -> float:
    gain = separation(left, totals)
    least_size = rule.alpha * _size(totals[WEIGHTED_SQUARE], totals[WEIGHTED_TREATMENT], totals[WEIGHT])
    if gain <= to_beat and least_size >= 0:
        return gain
    left_size = _size(left[WEIGHTED_SQUARE], left[WEIGHTED_TREATMENT], left[WEIGHT])
    right_size = _size(
        totals[WEIGHTED_SQUARE] - left[WEIGHTED_SQUARE],
        totals[WEIGHTED_TREATMENT] - left[WEIGHTED_TREATMENT],
        totals[WEIGHT] - left[WEIGHT],
    )
    if left_size < least_size or right_size < least_size:
        return -math.inf
    # A size of 0 gives -inf, or NaN when there is no penalty. Neither wins.
    return gain - rule.penalty * (1 / left_size + 1 / right_size)
