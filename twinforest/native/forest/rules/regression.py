"""The regression rule: separate the labels' means, leaving each child a share of the rows."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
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


class RegressionRule(NamedTuple):
    alpha: float
    penalty: float
    weighted: bool


@inlined
def separation(left: Array, totals: Array) -> float:
    """The gain before any penalty."""
    right_sum = totals[LABEL] - left[LABEL]
    return left[LABEL] * left[LABEL] / left[WEIGHT] + right_sum * right_sum / (totals[WEIGHT] - left[WEIGHT])


@implements(fewest_rows_to_split, RegressionRule)
def _fewest_rows_to_split(rule: RegressionRule) -> int:
    return 2


@implements(limit_children, RegressionRule)
def _limit_children(rule: RegressionRule, statistics: Array, totals: Array) -> NodeLimits:
    return NodeLimits(max(1, math.ceil(len(statistics) * rule.alpha)), 0, 0, not rule.weighted)


@implements(split_gain, RegressionRule)
def _split_gain(rule: RegressionRule, left: Array, totals: Array, to_beat: float) -> float:
    gain = separation(left, totals)
    if rule.penalty and gain > to_beat:
        gain -= rule.penalty * (1 / left[ROWS] + 1 / (totals[ROWS] - left[ROWS]))
    return gain
