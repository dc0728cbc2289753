"""Rounding a node's labels to whole units, and how far that can move a score."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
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

ROUNDING = 2.0**-53
# The labels' sizes, summed over a node, must fit in an int32 even after rounding.
_UNITS_IN_ALL = 1.5 * 2**30


class Spreading(NamedTuple):
    """Of one label about its mean."""

    mean: float
    total: float
    largest: float
    slack: float
    """How far rounding can move the exact search's gain."""


@inlined
def centre(node: Node, label: int, centred: Array) -> Spreading:
    """Write one column of the statistics, less its mean, to `centred`. Zeros fill the last block of lanes."""
    size, width = node.size, node.statistics.shape[1]
    mean, totals, maxima = node.totals[label] / size, spread(0.0), spread(0.0)
    for place in range(0, size, LANES):
        labels = where(
            lane_numbers() < size - place, load_every(node.statistics, place * width + label, width) - mean, 0
        )
        store(centred, place, labels)
        totals, maxima = totals + absolute(labels), larger(maxima, absolute(labels))
    total, largest = sum_lanes(totals), largest_lane(maxima)
    magnitude = total + size * abs(mean)
    slack = 32 * size * ROUNDING * magnitude * (largest + abs(mean))
    if not total and (mean == 0 or mean == 1):
        slack = 0.0  # Sums of such labels are exact, so every cut has just the same gain.
    elif not (1e-100 < magnitude < 1e100):
        slack = math.inf  # Squares may leave the range of a double.
    return Spreading(mean, total, largest, slack)


@inlined
def unit_for(spreading: Spreading, bits: int) -> float:
    """The finest unit in which each label fits these bits, with its sign, or 0 if there is none."""
    unit = max(spreading.largest / ((1 << (bits - 1)) - 1), spreading.total / _UNITS_IN_ALL)
    return unit if bits > 1 and spreading.slack < math.inf else 0.0


@inlined
def whole_units(labels: Array, size: int, fewest_rows: int, unit: float) -> float:
    """Round centred labels in place. Return how far that can move C/√(n_left·n_right).

    C moves by the sum of the left child's errors, which is also that of all errors less the right child's, so only
    the smaller child counts. Its errors add up to no more than half its rows, nor than all the errors of one sign.
    """
    per_unit, errors, sizes = 1 / unit, spread(0.0), spread(0.0)
    for place in range(0, size, LANES):
        exact = load(labels, place) * per_unit
        store(labels, place, rounded(exact))
        errors, sizes = errors + (rounded(exact) - exact), sizes + absolute(rounded(exact) - exact)
    net = abs(sum_lanes(errors))
    worst_rows = min(sum_lanes(sizes) + net, size / 2)
    return (
        0.01
        + 0.5 * math.sqrt(worst_rows / (size - worst_rows))
        + net / math.sqrt(fewest_rows * max(1, size - fewest_rows))
    )
