"""For the gain Σ rows × (difference in means)². Each half of a packed row is an arm's outcome above its count."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.forest.survey import NO_SPLIT, Survey, gain_range, same_bounds, score_cuts, survey_with
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import get, high_int32, int_to_float32, low_int32, put, spread, where

_MOST_COUNT_BITS = 14


class ArmsGauge(NamedTuple):
    count_bits: int
    controls: float
    treated: float
    fewest_per_arm: float
    control_total: float
    treated_total: float
    effect: float
    """The node's own, in units."""
    unit: float


@inlined
def bound_by_arms(survey: Survey, node: Node, columns: Array, control_outcome: int) -> float:
    """Every row is a splitting row. The treated have their outcome in LABEL, and the others in `control_outcome`."""
    size, width, treated = len(node.rows), node.statistics.shape[1], node.totals[MARKED]
    if min(treated, size - treated) < 2 * node.limits.fewest_marked:
        return same_bounds(survey, columns, NO_SPLIT)
    control_mean = node.totals[control_outcome] / (size - treated)
    effect, total = node.totals[LABEL] / treated - control_mean, 0.0
    for place in range(size):
        total += abs(_centred(node.statistics, place * width, control_outcome, control_mean, effect))
    bits = 1
    while size >> bits:
        bits += 1
    if bits > _MOST_COUNT_BITS or not 1e-9 * (abs(effect) + abs(control_mean)) < total < 1e100:
        return same_bounds(survey, columns, math.inf)
    unit = total / (1 << (31 - bits))
    control_total = treated_total = 0.0
    for place in range(size):
        is_treated = get(node.statistics, place * width + MARKED)
        outcome = int(np.rint(_centred(node.statistics, place * width, control_outcome, control_mean, effect) / unit))
        put(survey.packed, place, ((outcome << bits) + 1) << (32 * int(is_treated)))
        control_total, treated_total = control_total + outcome * (1 - is_treated), treated_total + outcome * is_treated
    gauge = ArmsGauge(
        bits,
        size - treated,
        treated,
        float(node.limits.fewest_marked),
        control_total,
        treated_total,
        effect / unit,
        unit,
    )
    return survey_with(gauge, survey, node, columns)


@inlined
def _centred(statistics: Array, row: int, control_outcome: int, control_mean: float, effect: float) -> float:
    outcome = get(statistics, row + LABEL) + get(statistics, row + control_outcome)
    return outcome - control_mean - effect * get(statistics, row + MARKED)


@implements(score_cuts, ArmsGauge)
def _score_cuts(gauge: ArmsGauge, sums: Any) -> tuple[Any, Any]:
    """The gain, in squared units."""
    low, high = low_int32(sums), high_int32(sums + 2**31)  # A negative low half has borrowed from the high one.
    mask = (1 << gauge.count_bits) - 1
    controls, treated = int_to_float32(low & mask), int_to_float32(high & mask)
    control_sum, treated_sum = int_to_float32(low >> gauge.count_bits), int_to_float32(high >> gauge.count_bits)
    right_controls, right_treated = (
        spread(np.float32(gauge.controls)) - controls,
        spread(np.float32(gauge.treated)) - treated,
    )
    left = (treated_sum * controls - control_sum * treated) / (treated * controls) + gauge.effect
    control_sum, treated_sum = control_sum - gauge.control_total, treated_sum - gauge.treated_total
    right = (control_sum * right_treated - treated_sum * right_controls) / (
        right_treated * right_controls
    ) + gauge.effect
    scores = (controls + treated) * left * left + (right_controls + right_treated) * right * right
    admissible = (controls >= gauge.fewest_per_arm) & (treated >= gauge.fewest_per_arm)
    admissible &= (right_controls >= gauge.fewest_per_arm) & (right_treated >= gauge.fewest_per_arm)
    return (low & mask) + (high & mask), where(admissible, scores, NO_SPLIT)


@implements(gain_range, ArmsGauge)
def _gain_range(gauge: ArmsGauge, score: float) -> tuple[float, float]:
    # Each arm's mean in a child is within half a unit of the truth, so each child's effect is within one.
    root = math.sqrt(score)
    error = root * 1e-5 + 1.5 * math.sqrt(gauge.controls + gauge.treated)
    return (max(root - error, 0.0) * gauge.unit) ** 2, ((root + error) * gauge.unit) ** 2
