"""For rules whose gain is at most Σ (label sum)²/(row count) over the children.

With C the left child's sum of centred labels, that is n·mean² + n·C²/(n_left·n_right), and the score is
C²/(n_left·n_right). A payload is a centred label, above the row's share of any quota.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gauges.labels import centre, unit_for, whole_units
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.forest.survey.bounds import Favourite, same_bounds, survey_with
from twinforest.native.forest.survey.gauge import NO_SPLIT, Scale, Sums, bound_between, score_cuts, unpack
from twinforest.native.forest.survey.space import Survey, payload_bits
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import (
    LANES,
    absolute,
    converted,
    lane_numbers,
    larger,
    smaller,
    spread,
    sum_lanes,
    where,
)
from twinforest.native.jit.memory import load, load_every, store


class MeanGauge(NamedTuple):
    size: int
    fewest_rows: int
    scale: Scale


class Quota(NamedTuple):
    """A whole number for each row, of which both children need enough. It is in the payloads' low bits."""

    bits: int
    left: tuple[int, int]
    """The least and the most that the left child may have."""
    rest: tuple[int, int]
    """Likewise for its rows less that sum."""


class QuotaGauge(NamedTuple):
    size: int
    fewest_rows: int
    scale: Scale
    quota: Quota


@inlined
def bound_by_means(survey: Survey, node: Node, slots: Array) -> Favourite:
    bits = payload_bits(survey, node.size, True)
    scale = _pack_labels(survey, node, bits, 0)
    if not scale.unit:
        return same_bounds(survey, slots, scale.base + scale.slack)
    return survey_with(MeanGauge(node.size, node.limits.fewest_rows, scale), survey, node, slots, bits)


@inlined
def bound_by_means_with_quota(survey: Survey, node: Node, slots: Array, quota: Quota) -> Favourite:
    if quota.left[0] > quota.left[1] or quota.rest[0] > quota.rest[1]:
        return same_bounds(survey, slots, NO_SPLIT)
    bits = payload_bits(survey, node.size, True)
    scale = _pack_labels(survey, node, bits, quota.bits)
    if not scale.unit:
        return same_bounds(survey, slots, scale.base + scale.slack)
    return survey_with(QuotaGauge(node.size, node.limits.fewest_rows, scale, quota), survey, node, slots, bits)


@inlined
def quota_of_marks(survey: Survey, node: Node) -> Quota:
    width, limits, num_marked = node.statistics.shape[1], node.limits, int(node.totals[MARKED])
    for place in range(0, node.size, LANES):
        store(
            survey.payloads, place, converted(load_every(node.statistics, place * width + MARKED, width) > 0, np.int32)
        )
    marked = limits.fewest_marked, num_marked - limits.fewest_marked
    return Quota(1, marked, (limits.fewest_unmarked, node.size - num_marked - limits.fewest_unmarked))


@inlined
def quota_of_squares(survey: Survey, node: Node, column: int, least: float, bits: int) -> Quota:
    """Each child's squared distances from the node's mean, in this column, must add up to `least`."""
    distances = survey.labels[1]
    farthest = centre(node, column, distances).largest
    per_square, totals = ((1 << bits) - 1.001) / (farthest * farthest), spread(np.int32(0))
    for place in range(0, node.size, LANES):
        # Rounding up can only admit more cuts.
        squares = converted(load(distances, place) * load(distances, place) * per_square + 1, np.int32)
        store(survey.payloads, place, squares)
        totals += where(lane_numbers() < node.size - place, squares, 0)
    fewest = int(least * per_square)
    return Quota(bits, (fewest, sum_lanes(totals) - fewest), (-(2**31), 2**31 - 1))


@inlined
def _pack_labels(survey: Survey, node: Node, bits: int, low_bits: int) -> Scale:
    """The unit is 0 if the labels are all equal, or beyond the survey."""
    size, labels = node.size, survey.labels[0]
    spreading = centre(node, LABEL, labels)
    base, unit = size * spreading.mean * spreading.mean, unit_for(spreading, bits - low_bits)
    if not unit:
        return Scale(base, 0.0, 0.0, math.inf if spreading.total else spreading.slack)
    rounding = whole_units(labels, size, node.limits.fewest_rows, unit)
    for place in range(0, size, LANES):
        high = converted(load(labels, place), np.int32) << low_bits
        store(survey.payloads, place, high | load(survey.payloads, place) if low_bits else high)
    return Scale(base, unit * math.sqrt(size), rounding, spreading.slack)


@inlined
def children_product(size: int, left_rows: Any) -> Any:
    return converted(left_rows, np.float32) * converted(spread(np.int32(size)) - left_rows, np.float32)


@inlined
def bound_on_path(gauge: Any, before: Sums, after: Sums, ends: Any, length: Any) -> Any:
    """Between two cuts C follows a path of this length. `ends` is the sum of their distances from 0."""
    fewest = larger(before.rows + 1, gauge.fewest_rows)
    most = smaller(after.rows - 1, gauge.size - gauge.fewest_rows)
    farthest = (ends + length) * 0.5
    least_product = smaller(children_product(gauge.size, fewest), children_product(gauge.size, most))
    return where(fewest <= most, farthest * farthest / least_product, NO_SPLIT)


@implements(unpack, MeanGauge)
def _unpack(gauge: MeanGauge, payloads: Any) -> Sums:
    return Sums(spread(np.int32(1)), payloads, spread(np.int32(0)), absolute(payloads))


@implements(unpack, QuotaGauge)
def _unpack_with_quota(gauge: QuotaGauge, payloads: Any) -> Sums:
    labels = payloads >> gauge.quota.bits
    return Sums(spread(np.int32(1)), labels, payloads & ((1 << gauge.quota.bits) - 1), absolute(labels))


@implements(score_cuts, MeanGauge)
def _score_cuts(gauge: MeanGauge, left: Sums) -> Any:
    label = converted(left.first, np.float32)
    return label * label / children_product(gauge.size, left.rows)


@implements(score_cuts, QuotaGauge)
def _score_cuts_with_quota(gauge: QuotaGauge, left: Sums) -> Any:
    quota, rest = gauge.quota, left.rows - left.second
    is_met = (left.second >= quota.left[0]) & (left.second <= quota.left[1])
    is_met &= (rest >= quota.rest[0]) & (rest <= quota.rest[1])
    return where(is_met, score_cuts(MeanGauge(gauge.size, gauge.fewest_rows, gauge.scale), left), NO_SPLIT)


@implements(bound_between, MeanGauge)
def _bound_between(gauge: MeanGauge, before: Sums, after: Sums) -> Any:
    ends = absolute(converted(before.first, np.float32)) + absolute(converted(after.first, np.float32))
    return bound_on_path(gauge, before, after, ends, converted(after.third - before.third, np.float32))


@implements(bound_between, QuotaGauge)
def _bound_between_with_quota(gauge: QuotaGauge, before: Sums, after: Sums) -> Any:
    may_be_met = (after.second >= gauge.quota.left[0]) & (before.second <= gauge.quota.left[1])
    return where(
        may_be_met, bound_between(MeanGauge(gauge.size, gauge.fewest_rows, gauge.scale), before, after), NO_SPLIT
    )
