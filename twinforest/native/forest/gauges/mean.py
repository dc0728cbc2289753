"""For rules whose gain is at most Σ (label sum)²/(row count) over the children.

With C the left child's sum of centred labels, that is n·mean² + n·C²/(n_left·n_right), and the score is
C²/(n_left·n_right). A payload is a centred label above the row's mark.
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
from twinforest.native.jit.lanes import LANES, absolute, converted, larger, smaller, spread, where
from twinforest.native.jit.memory import load, load_every, store


class MeanGauge(NamedTuple):
    size: int
    fewest_rows: int
    scale: Scale


class MarkedGauge(NamedTuple):
    """With limits on the left child's marked and unmarked rows."""

    size: int
    fewest_rows: int
    scale: Scale
    marked: tuple[int, int]
    unmarked: tuple[int, int]


@inlined
def bound_by_means(survey: Survey, node: Node, slots: Array) -> Favourite:
    size = node.size
    bits = payload_bits(survey, size, True)
    scale = _pack_labels(survey, node, bits)
    if not scale.unit:
        return same_bounds(survey, slots, scale.base + scale.slack)
    return survey_with(MeanGauge(size, node.limits.fewest_rows, scale), survey, node, slots, bits)


@inlined
def bound_by_means_with_marks(survey: Survey, node: Node, slots: Array) -> Favourite:
    size, width, limits, num_marked = node.size, node.statistics.shape[1], node.limits, int(node.totals[MARKED])
    marked = limits.fewest_marked, num_marked - limits.fewest_marked
    unmarked = limits.fewest_unmarked, size - num_marked - limits.fewest_unmarked
    if marked[0] > marked[1] or unmarked[0] > unmarked[1]:
        return same_bounds(survey, slots, NO_SPLIT)
    bits = payload_bits(survey, size, True)
    scale = _pack_labels(survey, node, bits)
    if not scale.unit:
        return same_bounds(survey, slots, scale.base + scale.slack)
    for place in range(0, size, LANES):
        marks = converted(load_every(node.statistics, place * width + MARKED, width) > 0, np.int32)
        store(survey.payloads, place, load(survey.payloads, place) | marks)
    return survey_with(MarkedGauge(size, limits.fewest_rows, scale, marked, unmarked), survey, node, slots, bits)


@inlined
def _pack_labels(survey: Survey, node: Node, bits: int) -> Scale:
    """The unit is 0 if the labels are all equal, or beyond the survey."""
    size, labels = node.size, survey.labels[0]
    spreading = centre(node, LABEL, labels)
    base, unit = size * spreading.mean * spreading.mean, unit_for(spreading, bits - 1)
    if not unit:
        return Scale(base, 0.0, 0.0, math.inf if spreading.total else spreading.slack)
    rounding = whole_units(labels, size, node.limits.fewest_rows, unit)
    for place in range(0, size, LANES):
        store(survey.payloads, place, converted(load(labels, place), np.int32) << 1)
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
@implements(unpack, MarkedGauge)
def _unpack(gauge: Any, payloads: Any) -> Sums:
    labels = payloads >> 1
    return Sums(spread(np.int32(1)), labels, payloads & 1, larger(labels, labels * -1))


@implements(score_cuts, MeanGauge)
def _score_cuts(gauge: MeanGauge, left: Sums) -> Any:
    label = converted(left.first, np.float32)
    return label * label / children_product(gauge.size, left.rows)


@implements(score_cuts, MarkedGauge)
def _score_cuts_with_marks(gauge: MarkedGauge, left: Sums) -> Any:
    marked, unmarked = left.second, left.rows - left.second
    admissible = (marked >= gauge.marked[0]) & (marked <= gauge.marked[1])
    admissible &= (unmarked >= gauge.unmarked[0]) & (unmarked <= gauge.unmarked[1])
    return where(admissible, score_cuts(MeanGauge(gauge.size, gauge.fewest_rows, gauge.scale), left), NO_SPLIT)


@implements(bound_between, MeanGauge)
@implements(bound_between, MarkedGauge)
def _bound_between(gauge: Any, before: Sums, after: Sums) -> Any:
    ends = absolute(converted(before.first, np.float32)) + absolute(converted(after.first, np.float32))
    return bound_on_path(gauge, before, after, ends, converted(after.third - before.third, np.float32))
