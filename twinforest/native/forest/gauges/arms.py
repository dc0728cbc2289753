"""For the gain Σ rows × (difference in means)². A payload is an outcome, less its arm's mean, above the arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gauges.labels import ROUNDING, Spreading, unit_for
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.forest.survey.bounds import Favourite, same_bounds, survey_with
from twinforest.native.forest.survey.gauge import NO_SPLIT, Scale, Sums, score_cuts, unpack
from twinforest.native.forest.survey.space import Survey, payload_bits
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import converted, smaller, spread, where
from twinforest.native.jit.memory import get, put

# With no more, single precision holds a child's mean to a small part of a unit.
_MOST_OUTCOME_BITS = 19


class ArmsGauge(NamedTuple):
    """The sums are the treated rows, their outcomes, and all outcomes."""

    size: int
    fewest_rows: int
    scale: Scale
    fewest_per_arm: int
    totals: tuple[int, int, int]
    effect: float
    """The node's own, in units."""


@inlined
def bound_by_arms(survey: Survey, node: Node, slots: Array, control_outcome: int) -> Favourite:
    """Every row is a splitting row. The treated have their outcome in LABEL, and the others in `control_outcome`."""
    size, width, treated = node.size, node.statistics.shape[1], node.totals[MARKED]
    if min(treated, size - treated) < 2 * node.limits.fewest_marked:
        return same_bounds(survey, slots, NO_SPLIT)
    control_mean = node.totals[control_outcome] / (size - treated)
    effect, total, largest = node.totals[LABEL] / treated - control_mean, 0.0, 0.0
    for place in range(size):
        outcome = get(node.statistics, place * width + LABEL) + get(node.statistics, place * width + control_outcome)
        centred = outcome - control_mean - effect * get(node.statistics, place * width + MARKED)
        put(survey.labels, place, centred)
        total, largest = total + abs(centred), abs(centred) if abs(centred) > largest else largest
    bits, magnitude = payload_bits(survey, size, False), abs(effect) + abs(control_mean) + largest
    unit = unit_for(Spreading(0.0, total, largest, 0.0), min(bits - 1, _MOST_OUTCOME_BITS))
    if not (1e-9 * magnitude < total < 1e100 and unit):
        return same_bounds(survey, slots, math.inf)
    per_unit, treated_total, outcome_total = 1 / unit, 0, 0
    for place in range(size):
        arm, units = (
            int(get(node.statistics, place * width + MARKED)),
            int(np.rint(get(survey.labels, place) * per_unit)),
        )
        put(survey.payloads, place, 2 * units + arm)
        treated_total, outcome_total = treated_total + arm * units, outcome_total + units
    # Each arm's mean in a child is within half a unit of the truth, so each child's effect is within one.
    # The exact search's own means are off by the rounding of sums over the whole node.
    scale = Scale(0.0, unit, math.sqrt(size) * (1.5 + 4 * ROUNDING * size * size * magnitude * per_unit), 0.0)
    totals = int(treated), treated_total, outcome_total
    gauge = ArmsGauge(size, node.limits.fewest_rows, scale, node.limits.fewest_marked, totals, effect * per_unit)
    return survey_with(gauge, survey, node, slots, bits)


@implements(unpack, ArmsGauge)
def _unpack(gauge: ArmsGauge, payloads: Any) -> Sums:
    treated, outcomes = payloads & 1, payloads >> 1
    return Sums(spread(np.int32(1)), treated, outcomes & (treated * -1), outcomes)


@inlined
def _child_score(gauge: ArmsGauge, child: Sums) -> Any:
    treated, controls = converted(child.first, np.float32), converted(child.rows - child.first, np.float32)
    treated_sum, control_sum = converted(child.second, np.float32), converted(child.third - child.second, np.float32)
    effect = (treated_sum * controls - control_sum * treated) / (treated * controls) + gauge.effect
    return (treated + controls) * effect * effect


@implements(score_cuts, ArmsGauge)
def _score_cuts(gauge: ArmsGauge, left: Sums) -> Any:
    """The gain, in squared units."""
    right = Sums(
        spread(np.int32(gauge.size)) - left.rows,
        spread(np.int32(gauge.totals[0])) - left.first,
        spread(np.int32(gauge.totals[1])) - left.second,
        spread(np.int32(gauge.totals[2])) - left.third,
    )
    fewest = smaller(smaller(left.first, left.rows - left.first), smaller(right.first, right.rows - right.first))
    return where(fewest >= gauge.fewest_per_arm, _child_score(gauge, left) + _child_score(gauge, right), NO_SPLIT)
