"""For the gain of `mean`, summed over several labels: up to four classes, or up to two numbers.

More labels do not fit in a packed row, and weights are not in it, so then every candidate is searched.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gauges.mean import MeanGauge, measure, scores_of_squares
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import WEIGHT
from twinforest.native.forest.survey import NO_SPLIT, Survey, gain_range, same_bounds, score_cuts, survey_with
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import get, high_int32, int_to_float32, low_int32, put, where

_MOST_CLASSES = 4
_CLASS_BITS = 16
_CLASS_MASK = (1 << _CLASS_BITS) - 1
# A longer count leaves the labels too coarse to rule anything out.
_MOST_COUNT_BITS = 12
_SOME_ROUNDINGS = 2.0**-46


class ClassGauge(NamedTuple):
    """A packed row has a count for each class."""

    plain: MeanGauge
    shares: tuple[float, float, float, float]


class PairGauge(NamedTuple):
    """A packed row has one centred label in its high half, and the other above the count in its low half."""

    plain: MeanGauge
    count_bits: int


@inlined
def _is_weighted(node: Node) -> bool:
    weighted = False
    for place in range(len(node.rows)):
        weighted |= get(node.statistics, place * node.statistics.shape[1] + WEIGHT) != 1
    return weighted


@inlined
def bound_by_classes(survey: Survey, node: Node, columns: Array, first: int, num_classes: int) -> float:
    """The statistics from `first` on indicate each row's class."""
    size, width, fewest = len(node.rows), node.statistics.shape[1], node.limits.fewest_rows
    if num_classes > _MOST_CLASSES or size >> (_CLASS_BITS - 1) or _is_weighted(node):
        return same_bounds(survey, columns, math.inf)
    counts = node.totals[first : first + num_classes]
    shares = (_share(counts, 0, size), _share(counts, 1, size), _share(counts, 2, size), _share(counts, 3, size))
    if max(shares) == 1:
        return same_bounds(survey, columns, float(size))  # Every cut has just this gain.
    for place in range(size):
        row_class = 0.0
        for each in range(1, num_classes):
            row_class += each * get(node.statistics, place * width + first + each)
        put(survey.packed, place, 1 << (_CLASS_BITS * int(row_class)))
    length = math.sqrt(shares[0] ** 2 + shares[1] ** 2 + shares[2] ** 2 + shares[3] ** 2)
    least_product = fewest * (size - fewest) * (1 - 1e-6)
    # The counts are exact, but they are centred in single precision.
    plain = MeanGauge(size, least_product, length, 1.0, 1e-6 * math.sqrt(size), size * _SOME_ROUNDINGS)
    return survey_with(ClassGauge(plain, shares), survey, node, columns)


@inlined
def _share(counts: Array, row_class: int, size: int) -> float:
    return counts[row_class] / size if row_class < len(counts) else 0.0


@inlined
def bound_by_pairs(survey: Survey, node: Node, columns: Array, first: int, num_labels: int) -> float:
    size, width, last = len(node.rows), node.statistics.shape[1], first + num_labels - 1
    if num_labels > 2 or size >> _MOST_COUNT_BITS or _is_weighted(node):
        return same_bounds(survey, columns, math.inf)
    # A single label is packed beside a zero.
    high, low, has_low = measure(node, first), measure(node, last), num_labels - 1
    square, slack = high.mean**2 + has_low * low.mean**2, high.slack + low.slack
    if not slack < math.inf:
        return same_bounds(survey, columns, math.inf)
    slack += size * square * _SOME_ROUNDINGS if slack else 0.0
    bits = 1
    while size >> bits:
        bits += 1
    unit = max(high.unit, low.unit) * (1 << bits)
    if not unit > 0:
        return same_bounds(survey, columns, size * square + slack)
    scale = 1 / unit
    for place in range(size):
        high_label = int(np.rint((get(node.statistics, place * width + first) - high.mean) * scale))
        low_label = has_low * int(np.rint((get(node.statistics, place * width + last) - low.mean) * scale))
        put(survey.packed, place, (high_label << 32) + (low_label << bits) + 1)
    plain = MeanGauge(size, high.least_product, math.sqrt(square), unit, math.sqrt(2) * high.rounding, slack)
    return survey_with(PairGauge(plain, bits), survey, node, columns)


@implements(score_cuts, ClassGauge)
def _score_classes(gauge: ClassGauge, sums: Any) -> tuple[Any, Any]:
    low, high = low_int32(sums), high_int32(sums)
    first, second, third, fourth = low & _CLASS_MASK, low >> _CLASS_BITS, high & _CLASS_MASK, high >> _CLASS_BITS
    rows = first + second + third + fourth
    squares = _excess_squared(first, rows, gauge.shares[0]) + _excess_squared(second, rows, gauge.shares[1])
    squares += _excess_squared(third, rows, gauge.shares[2]) + _excess_squared(fourth, rows, gauge.shares[3])
    scores, admissible = scores_of_squares(gauge.plain, squares, rows)
    return rows, where(admissible, scores, NO_SPLIT)


@inlined
def _excess_squared(count: Any, rows: Any, share: float) -> Any:
    excess = int_to_float32(count) - int_to_float32(rows) * share
    return excess * excess


@implements(score_cuts, PairGauge)
def _score_pairs(gauge: PairGauge, sums: Any) -> tuple[Any, Any]:
    low, high = low_int32(sums), high_int32(sums + 2**31)  # A negative low half has borrowed from the high one.
    rows = low & ((1 << gauge.count_bits) - 1)
    high_label, low_label = int_to_float32(high), int_to_float32(low >> gauge.count_bits)
    scores, admissible = scores_of_squares(gauge.plain, high_label * high_label + low_label * low_label, rows)
    return rows, where(admissible, scores, NO_SPLIT)


@implements(gain_range, ClassGauge)
def _gain_range_of_classes(gauge: ClassGauge, score: float) -> tuple[float, float]:
    return gain_range(gauge.plain, score)


@implements(gain_range, PairGauge)
def _gain_range_of_pairs(gauge: PairGauge, score: float) -> tuple[float, float]:
    return gain_range(gauge.plain, score)
