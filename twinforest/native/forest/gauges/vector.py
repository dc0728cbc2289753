"""For the gain of `mean`, summed over several labels: up to four classes, or up to two numbers.

More labels do not fit in a payload, and weights are not in it, so then every candidate is searched.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gauges.labels import Spreading, centre, unit_for, whole_units
from twinforest.native.forest.gauges.mean import bound_on_path, children_product
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import WEIGHT
from twinforest.native.forest.survey.bounds import Favourite, same_bounds, survey_with
from twinforest.native.forest.survey.gauge import Scale, Sums, bound_between, score_cuts, unpack
from twinforest.native.forest.survey.space import Survey, payload_bits
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import LANES, absolute, converted, spread, square_root
from twinforest.native.jit.memory import get, load, put, store

_MOST_CLASSES = 4
_SOME_ROUNDINGS = 2.0**-46


class ClassGauge(NamedTuple):
    """A payload is the row's class. The sums count the first three classes."""

    size: int
    fewest_rows: int
    scale: Scale
    shares: tuple[float, float, float]


class PairGauge(NamedTuple):
    """A payload is one centred label above the other."""

    size: int
    fewest_rows: int
    scale: Scale
    low_bits: int


@inlined
def _is_weighted(node: Node) -> bool:
    weighted = False
    for place in range(node.size):
        weighted |= get(node.statistics, place * node.statistics.shape[1] + WEIGHT) != 1
    return weighted


@inlined
def bound_by_classes(survey: Survey, node: Node, slots: Array, first: int, num_classes: int) -> Favourite:
    """The statistics from `first` on indicate each row's class."""
    size, width, bits = node.size, node.statistics.shape[1], payload_bits(survey, node.size, True)
    if num_classes > min(_MOST_CLASSES, 1 << (bits - 1)) or _is_weighted(node):
        return same_bounds(survey, slots, math.inf)
    counts, squares = node.totals[first : first + num_classes], 0.0
    for count in counts:
        if count == size:
            return same_bounds(survey, slots, float(size))  # Every cut has just this gain.
        squares += count * count
    for place in range(size):
        row_class = 0.0
        for each in range(1, num_classes):
            row_class += each * get(node.statistics, place * width + first + each)
        put(survey.payloads, place, int(row_class))
    # The counts are exact, but they are centred in single precision.
    scale = Scale(squares / size, math.sqrt(size), 1e-6 * math.sqrt(size), size * _SOME_ROUNDINGS)
    shares = _share(counts, 0, size), _share(counts, 1, size), _share(counts, 2, size)
    gauge = ClassGauge(size, node.limits.fewest_rows, scale, shares)
    return survey_with(gauge, survey, node, slots, bits)


@inlined
def _share(counts: Array, row_class: int, size: int) -> float:
    return counts[row_class] / size if row_class < len(counts) else 0.0


@inlined
def bound_by_pairs(survey: Survey, node: Node, slots: Array, first: int, num_labels: int) -> Favourite:
    size, fewest = node.size, node.limits.fewest_rows
    if num_labels > 2 or _is_weighted(node):
        return same_bounds(survey, slots, math.inf)
    bits, total, largest, slack, base = payload_bits(survey, size, True), 0.0, 0.0, 0.0, 0.0
    for label in range(num_labels):
        one = centre(node, first + label, survey.labels[label])
        total, largest = total + one.total, max(largest, one.largest)
        slack, base = slack + one.slack, base + size * one.mean * one.mean
    slack += base * _SOME_ROUNDINGS if slack else 0.0
    low_bits = bits // 2 * (num_labels - 1)
    unit = unit_for(Spreading(0.0, total, largest, slack), bits // num_labels)
    if not unit:
        return same_bounds(survey, slots, base + slack if slack < math.inf and not total else math.inf)
    rounding = 0.0
    for label in range(num_labels):
        rounding += whole_units(survey.labels[label], size, fewest, unit) ** 2
    for place in range(0, size, LANES):
        high, low = (
            converted(load(survey.labels[0], place), np.int32),
            converted(load(survey.labels[1], place), np.int32),
        )
        store(survey.payloads, place, (high << low_bits) | (low & ((1 << low_bits) - 1)))
    gauge = PairGauge(size, fewest, Scale(base, unit * math.sqrt(size), math.sqrt(rounding), slack), low_bits)
    return survey_with(gauge, survey, node, slots, bits)


@implements(unpack, ClassGauge)
def _unpack_classes(gauge: ClassGauge, payloads: Any) -> Sums:
    return Sums(
        spread(np.int32(1)),
        converted(payloads == 0, np.int32),
        converted(payloads == 1, np.int32),
        converted(payloads == 2, np.int32),
    )


@inlined
def _class_squares(gauge: ClassGauge, left: Sums) -> Any:
    """The classes' excesses over their shares add up to 0, which gives the fourth."""
    rows = converted(left.rows, np.float32)
    first = converted(left.first, np.float32) - rows * gauge.shares[0]
    second = converted(left.second, np.float32) - rows * gauge.shares[1]
    third = converted(left.third, np.float32) - rows * gauge.shares[2]
    fourth = first + second + third
    return first * first + second * second + third * third + fourth * fourth


@implements(score_cuts, ClassGauge)
def _score_classes(gauge: ClassGauge, left: Sums) -> Any:
    return _class_squares(gauge, left) / children_product(gauge.size, left.rows)


@implements(bound_between, ClassGauge)
def _bound_classes(gauge: ClassGauge, before: Sums, after: Sums) -> Any:
    ends = square_root(_class_squares(gauge, before)) + square_root(_class_squares(gauge, after))
    return bound_on_path(gauge, before, after, ends, converted(after.rows - before.rows, np.float32) * math.sqrt(2))


@implements(unpack, PairGauge)
def _unpack_pairs(gauge: PairGauge, payloads: Any) -> Sums:
    sign = (1 << gauge.low_bits) >> 1
    high, low = payloads >> gauge.low_bits, ((payloads & ((1 << gauge.low_bits) - 1)) ^ sign) - sign
    return Sums(spread(np.int32(1)), high, low, absolute(high) + absolute(low))


@inlined
def _pair_squares(left: Sums) -> Any:
    high, low = converted(left.first, np.float32), converted(left.second, np.float32)
    return high * high + low * low


@implements(score_cuts, PairGauge)
def _score_pairs(gauge: PairGauge, left: Sums) -> Any:
    return _pair_squares(left) / children_product(gauge.size, left.rows)


@implements(bound_between, PairGauge)
def _bound_pairs(gauge: PairGauge, before: Sums, after: Sums) -> Any:
    ends = square_root(_pair_squares(before)) + square_root(_pair_squares(after))
    return bound_on_path(gauge, before, after, ends, converted(after.third - before.third, np.float32))
