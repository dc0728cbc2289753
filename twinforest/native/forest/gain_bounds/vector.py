"""The gain bounds of `mean`, summed over several labels: up to four classes, or up to two numbers.

More labels do not fit in a payload, and weights are not in it, so then every candidate is searched.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import bound_on_path, children_product
from twinforest.native.forest.gain_bounds.rounding import ROUNDOFF, centre_and_round
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, same_bounds, screen_cuts
from twinforest.native.forest.screening.gain_bound import Scale, Sums, bound_between, score_cuts, unpack
from twinforest.native.forest.screening.workspace import Screening, payload_bits
from twinforest.native.forest.statistics import WEIGHT
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import LANES, absolute, converted, spread, square_root
from twinforest.native.jit.memory import get, load, put, store

_MOST_CLASSES = 4
# Counts are exact and a gain is at most n, so the exact search's few operations move it by well under 128·u·n.
_CLASS_SLACK = 128 * ROUNDOFF
# Centring the counts in single precision moves them by under 4e-7·n together, and √(n_left·n_right) is at least √(n/2).
_CLASS_ROUNDING = 1e-6


class ClassGainBound(NamedTuple):
    """A payload is the row's class. The sums count the first three classes, whose shares of the node are `shares`."""

    size: int
    fewest_rows: int
    scale: Scale
    shares: tuple[float, float, float]


class PairGainBound(NamedTuple):
    """A payload has the first label in its high bits, and the second in its `low_bits`."""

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
def bound_by_classes(screening: Screening, node: Node, slots: Array, first: int, num_classes: int) -> BestCandidate:
    """The statistics from `first` on indicate each row's class."""
    size, width, bits = node.size, node.statistics.shape[1], payload_bits(screening, node.size, True)
    if num_classes > min(_MOST_CLASSES, 1 << (bits - 1)) or _is_weighted(node):
        return same_bounds(screening, slots, math.inf)
    counts, squares = node.totals[first : first + num_classes], 0.0
    for count in counts:
        if count == size:
            return same_bounds(screening, slots, float(size))  # Every cut has just this gain.
        squares += count * count
    for place in range(size):
        row_class = 0.0
        for each in range(1, num_classes):
            row_class += each * get(node.statistics, place * width + first + each)
        put(screening.payloads, place, int(row_class))
    scale = Scale(squares / size, math.sqrt(size), _CLASS_ROUNDING * math.sqrt(size), size * _CLASS_SLACK)
    shares = _share(counts, 0, size), _share(counts, 1, size), _share(counts, 2, size)
    bound = ClassGainBound(size, node.limits.fewest_rows, scale, shares)
    return screen_cuts(bound, screening, node, slots, bits)


@inlined
def _share(counts: Array, row_class: int, size: int) -> float:
    return counts[row_class] / size if row_class < len(counts) else 0.0


@inlined
def bound_by_pairs(screening: Screening, node: Node, slots: Array, first: int, num_labels: int) -> BestCandidate:
    size, fewest = node.size, node.limits.fewest_rows
    if num_labels > 2 or _is_weighted(node):
        return same_bounds(screening, slots, math.inf)
    bits = payload_bits(screening, size, True)
    low_bits = bits // 2 * (num_labels - 1)
    scale = centre_and_round(node, first, num_labels, bits // num_labels, screening.labels)
    if not scale.step:
        return same_bounds(screening, slots, scale.base + scale.slack)
    for place in range(0, size, LANES):
        high, low = (
            converted(load(screening.labels[0], place), np.int32),
            converted(load(screening.labels[1], place), np.int32),
        )
        store(screening.payloads, place, (high << low_bits) | (low & ((1 << low_bits) - 1)))
    bound = PairGainBound(size, fewest, scale, low_bits)
    return screen_cuts(bound, screening, node, slots, bits)


@implements(unpack, ClassGainBound)
def _unpack_classes(bound: ClassGainBound, payloads: Any) -> Sums:
    return Sums(
        spread(np.int32(1)),
        converted(payloads == 0, np.int32),
        converted(payloads == 1, np.int32),
        converted(payloads == 2, np.int32),
    )


@inlined
def _class_squares(bound: ClassGainBound, left: Sums) -> Any:
    """The classes' excesses over their shares add up to 0, which gives the fourth."""
    rows = converted(left.rows, np.float32)
    first = converted(left.first, np.float32) - rows * bound.shares[0]
    second = converted(left.second, np.float32) - rows * bound.shares[1]
    third = converted(left.third, np.float32) - rows * bound.shares[2]
    fourth = first + second + third
    return first * first + second * second + third * third + fourth * fourth


@implements(score_cuts, ClassGainBound)
def _score_classes(bound: ClassGainBound, left: Sums) -> Any:
    return _class_squares(bound, left) / children_product(bound.size, left.rows)


@implements(bound_between, ClassGainBound)
def _bound_classes(bound: ClassGainBound, before: Sums, after: Sums) -> Any:
    # Each row moves the vector of centred counts by at most √2.
    ends = square_root(_class_squares(bound, before)) + square_root(_class_squares(bound, after))
    return bound_on_path(bound, before, after, ends, converted(after.rows - before.rows, np.float32) * math.sqrt(2))


@implements(unpack, PairGainBound)
def _unpack_pairs(bound: PairGainBound, payloads: Any) -> Sums:
    sign = (1 << bound.low_bits) >> 1
    high, low = payloads >> bound.low_bits, ((payloads & ((1 << bound.low_bits) - 1)) ^ sign) - sign
    return Sums(spread(np.int32(1)), high, low, absolute(high) + absolute(low))


@inlined
def _pair_squares(left: Sums) -> Any:
    high, low = converted(left.first, np.float32), converted(left.second, np.float32)
    return high * high + low * low


@implements(score_cuts, PairGainBound)
def _score_pairs(bound: PairGainBound, left: Sums) -> Any:
    return _pair_squares(left) / children_product(bound.size, left.rows)


@implements(bound_between, PairGainBound)
def _bound_pairs(bound: PairGainBound, before: Sums, after: Sums) -> Any:
    ends = square_root(_pair_squares(before)) + square_root(_pair_squares(after))
    return bound_on_path(bound, before, after, ends, converted(after.third - before.third, np.float32))
