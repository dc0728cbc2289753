"""The gain bound of the double-sample forest, whose gain is Σ rows × (difference in the arms' means)².

A row's payload has its outcome less its arm's mean in the high bits, rounded, and its arm in the lowest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.rounding import ROUNDOFF, centre, finest_step, round_to_steps
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, same_bounds, screen_cuts
from twinforest.native.forest.screening.gain_bound import NO_SPLIT, Scale, Sums, score_cuts, unpack
from twinforest.native.forest.screening.workspace import Screening, payload_bits
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import LANES, converted, smaller, spread, sum_lanes, where
from twinforest.native.jit.memory import get, load, load_every, put, store

# An effect is then at most 2^19 steps, so the half dozen single-precision operations behind it move it by under half
# a step.
_MOST_OUTCOME_BITS = 19


class ArmsGainBound(NamedTuple):
    """The sums are the treated rows, their outcomes, and all outcomes."""

    size: int
    fewest_rows: int
    scale: Scale
    fewest_per_arm: int
    totals: tuple[Any, Any, Any]
    """The same three sums, over the whole node."""
    effect: float
    """The effect in the whole node, in steps."""


@inlined
def bound_by_arms(screening: Screening, node: Node, slots: Array, control_outcome: int) -> BestCandidate:
    """Every row is a splitting row. The treated have their outcome in LABEL, and the others in `control_outcome`."""
    size, width, treated = node.size, node.statistics.shape[1], node.totals[MARKED]
    if min(treated, size - treated) < 2 * node.limits.fewest_marked:
        return same_bounds(screening, slots, NO_SPLIT)
    control_mean = node.totals[control_outcome] / (size - treated)
    effect, labels = node.totals[LABEL] / treated - control_mean, screening.labels[0]
    for place in range(size):
        outcome = get(node.statistics, place * width + LABEL) + get(node.statistics, place * width + control_outcome)
        put(labels, place, outcome - effect * get(node.statistics, place * width + MARKED))
    dispersion, bits = centre(labels, 0, 1, size, control_mean, labels), payload_bits(screening, size, False)
    magnitude = abs(effect) + abs(control_mean) + dispersion.largest
    step = finest_step(dispersion, min(bits - 1, _MOST_OUTCOME_BITS))
    if not (1e-9 * magnitude < dispersion.total and step):
        return same_bounds(screening, slots, math.inf)

    round_to_steps(node, labels, step)
    treated_totals = outcome_totals = spread(np.int32(0))
    for place in range(0, size, LANES):
        arms = converted(load_every(node.statistics, place * width + MARKED, width) > 0, np.int32)
        outcomes = converted(load(labels, place), np.int32)
        store(screening.payloads, place, (outcomes << 1) | arms)
        treated_totals, outcome_totals = treated_totals + outcomes * arms, outcome_totals + outcomes
    # Rounding moves each arm's mean in a child by at most half a step, and so the child's effect by one. Single
    # precision adds half a step. The exact search takes four sums over the whole node, each off by n²·u·magnitude.
    effect_error = 1.5 + 4 * ROUNDOFF * size * size * magnitude / step
    scale = Scale(0.0, step, math.sqrt(size) * effect_error, 0.0, 0.0)
    totals = int(treated), np.int64(sum_lanes(treated_totals)), np.int64(sum_lanes(outcome_totals))
    bound = ArmsGainBound(size, node.limits.fewest_rows, scale, node.limits.fewest_marked, totals, effect / step)
    return screen_cuts(bound, screening, node, slots, bits)


@implements(unpack, ArmsGainBound)
def _unpack(bound: ArmsGainBound, payloads: Any) -> Sums:
    treated, outcomes = payloads & 1, payloads >> 1
    return Sums(spread(np.int32(1)), treated, outcomes & (treated * -1), outcomes)


@inlined
def _child_score(bound: ArmsGainBound, child: Sums) -> Any:
    treated, controls = converted(child.first, np.float32), converted(child.rows - child.first, np.float32)
    treated_sum, control_sum = converted(child.second, np.float32), converted(child.third - child.second, np.float32)
    effect = (treated_sum * controls - control_sum * treated) / (treated * controls) + bound.effect
    return (treated + controls) * effect * effect


@implements(score_cuts, ArmsGainBound)
def _score_cuts(bound: ArmsGainBound, left: Sums) -> Any:
    """The gain, in squared steps."""
    right = Sums(
        spread(np.int32(bound.size)) - left.rows,
        spread(np.int32(bound.totals[0])) - left.first,
        spread(np.int32(bound.totals[1])) - left.second,
        spread(np.int32(bound.totals[2])) - left.third,
    )
    fewest = smaller(smaller(left.first, left.rows - left.first), smaller(right.first, right.rows - right.first))
    return where(fewest >= bound.fewest_per_arm, _child_score(bound, left) + _child_score(bound, right), NO_SPLIT)
