"""Centring a node's labels and rounding them to whole steps, and how far each of the two can move a gain.

In the bounds here, n is the node's number of rows, and u is `ROUNDOFF`.
"""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.gain_bound import Scale
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import (
    LANES,
    absolute,
    lane_numbers,
    larger,
    largest_lane,
    rounded,
    spread,
    sum_lanes,
    where,
)
from twinforest.native.jit.memory import load, load_every, store

ROUNDOFF = 2.0**-53
"""The largest relative error of one operation in double precision."""
# The absolute labels add up to at most this many steps. Rounding adds at most n/2, so every sum fits in an int32.
_STEPS_IN_ALL = 1.5 * 2**30
# Let M bound the sum of the absolute labels, and m the largest. The exact search's left sum is off by at most n·u·M,
# and its right sum, a difference, by twice that. Each moves the gain by at most 2·m times its error, the mean that we
# subtract moves it by as much as the left sum does, and the last operations by 4·u·M·m. That is under 16·n·u·M·m in
# all, and this factor leaves as much again to spare.
_SLACK_FACTOR = 32
# Centring and dividing by the step cost each label 3·u, or under 1e-6 steps in any sum. This is ample for that.
_ARITHMETIC_IN_STEPS = 0.01


class Dispersion(NamedTuple):
    """How far a node's labels lie from their mean."""

    total: float
    """The sum of the absolute distances."""
    largest: float
    base: float
    """n·mean², which every cut gains."""
    slack: float
    """How far floating point can move the exact search's gain. It is infinite if no bound is known."""


@inlined
def centre(source: Array, first: int, stride: int, size: int, mean: float, centred: Array) -> Dispersion:
    """Write `size` labels less their mean to `centred`, with zeros to the end of the last block of lanes.

    Label i is the element of `source` at `first + stride·i`.
    """
    totals = maxima = spread(0.0)
    for place in range(0, size, LANES):
        labels = where(lane_numbers() < size - place, load_every(source, first + place * stride, stride) - mean, 0)
        store(centred, place, labels)
        totals, maxima = totals + absolute(labels), larger(maxima, absolute(labels))
    total, largest = sum_lanes(totals), largest_lane(maxima)
    magnitude = total + size * abs(mean)
    slack = _SLACK_FACTOR * size * ROUNDOFF * magnitude * (largest + abs(mean))
    if not total and (mean == 0 or mean == 1):
        slack = 0.0  # Sums of such labels are exact, so every cut has just the same gain.
    elif not (1e-100 < magnitude < 1e100):
        slack = math.inf  # Squares may leave the range of a double.
    return Dispersion(total, largest, size * mean * mean, slack)


@inlined
def centre_column(node: Node, column: int, centred: Array) -> Dispersion:
    """`centre` for one column of the node's statistics."""
    return centre(
        node.statistics, column, node.statistics.shape[1], node.size, node.totals[column] / node.size, centred
    )


@inlined
def finest_step(dispersion: Dispersion, bits: int) -> float:
    """The smallest step for which each label fits these bits, with its sign. It is 0 if there is none."""
    step = max(dispersion.largest / ((1 << (bits - 1)) - 1), dispersion.total / _STEPS_IN_ALL)
    return step if bits > 1 and dispersion.slack < math.inf else 0.0


@inlined
def round_to_steps(node: Node, labels: Array, step: float) -> float:
    """Round centred labels in place. Return how far that can move C/√(n_left·n_right), for a left child's sum C.

    C moves by the sum of the left child's errors, which is also that of all errors less the right child's, so only
    the smaller child counts. Its errors add up to no more than half its rows, nor than all the errors of one sign.
    """
    size, fewest_rows, per_step = node.size, node.limits.fewest_rows, 1 / step
    errors = absolute_errors = spread(0.0)
    for place in range(0, size, LANES):
        exact = load(labels, place) * per_step
        store(labels, place, rounded(exact))
        errors, absolute_errors = errors + (rounded(exact) - exact), absolute_errors + absolute(rounded(exact) - exact)
    net = abs(sum_lanes(errors))
    worst_rows = min(sum_lanes(absolute_errors) + net, size / 2)
    return (
        _ARITHMETIC_IN_STEPS
        + 0.5 * math.sqrt(worst_rows / (size - worst_rows))
        + net / math.sqrt(fewest_rows * max(1, size - fewest_rows))
    )


@inlined
def centre_and_round(node: Node, column: int, bits: int, labels: Array) -> Scale:
    """Write a column of the statistics to `labels`, centred, in whole steps, and of `bits` bits.

    If they are all equal, or cannot be rounded, the step is 0, and `base + slack` bounds the gain of every cut.
    """
    found = centre_column(node, column, labels)
    step = finest_step(found, bits)
    if not step:
        return Scale(found.base, 0.0, 0.0, math.inf if found.total else found.slack, 0.0)
    return Scale(found.base, step * math.sqrt(node.size), round_to_steps(node, labels, step), found.slack, 0.0)
