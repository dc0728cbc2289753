"""For rules whose gain is at most Σ (label sum)²/(row count) over the children.

With C the left child's sum of centred labels, that is n·mean² + n·C²/(n_left·n_right). A packed row has its
centred label in the high half, in units such that any sum fits, and its counts in the low half.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.forest.survey import NO_SPLIT, Survey, gain_range, same_bounds, score_cuts, survey_with
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import get, high_int32, int_to_float32, low_int32, put, spread, where

_LABEL_UNITS = 2.0**30
_ROUNDING = 2.0**-53
_FIELD = 16
_GUARD = 1 << (_FIELD - 1)
_BOTH = 1 + (1 << _FIELD)


class MeanGauge(NamedTuple):
    size: int
    least_product: float
    """Of the children's row counts."""
    mean: float
    unit: float
    rounding: float
    """How far rounding the labels to whole units can move the root of a score."""
    slack: float
    """How far rounding can move the exact search's gain."""


class MarkedGauge(NamedTuple):
    """The low half holds two counts, of unmarked and marked rows. A guard bit above each tests both at once."""

    plain: MeanGauge
    shift: int
    from_below: int
    from_above: int
    guards: int


@inlined
def measure(node: Node, label: int) -> MeanGauge:
    size, width, fewest = len(node.rows), node.statistics.shape[1], node.limits.fewest_rows
    mean, total, largest = node.totals[label] / size, 0.0, 0.0
    for place in range(size):
        distance = abs(get(node.statistics, place * width + label) - mean)
        total += distance
        largest = distance if distance > largest else largest
    magnitude = total + size * abs(mean)
    slack = 32 * size * _ROUNDING * magnitude * (largest + abs(mean))
    if not total and (mean == 0 or mean == 1):
        slack = 0.0  # Sums of such labels are exact, so every cut has just this gain.
    elif not (1e-100 < magnitude < 1e100):
        slack = math.inf  # Squares may leave the range of a double.
    least_product = fewest * (size - fewest) * (1 - 1e-6)
    return MeanGauge(size, least_product, mean, total / _LABEL_UNITS, 0.51 * math.sqrt(size / fewest), slack)


@inlined
def _pack(gauge: MeanGauge, statistics: Array, extra_for_mark: int, packed: Array) -> None:
    width, scale = statistics.shape[1], 1 / gauge.unit
    for place in range(gauge.size):
        label = int(np.rint((get(statistics, place * width + LABEL) - gauge.mean) * scale))
        put(packed, place, (label << 32) + 1 + extra_for_mark * int(get(statistics, place * width + MARKED)))


@inlined
def bound_by_means(survey: Survey, node: Node, columns: Array) -> float:
    gauge = measure(node, LABEL)
    if not (gauge.unit > 0 and gauge.slack < math.inf):
        return same_bounds(survey, columns, gauge.size * gauge.mean * gauge.mean + gauge.slack)
    _pack(gauge, node.statistics, 0, survey.packed)
    return survey_with(gauge, survey, node, columns)


@inlined
def bound_by_means_with_marks(survey: Survey, node: Node, columns: Array) -> float:
    plain, limits, marked = measure(node, LABEL), node.limits, int(node.totals[MARKED])
    most_marked, most_unmarked = marked - limits.fewest_marked, plain.size - marked - limits.fewest_unmarked
    if most_marked < limits.fewest_marked or most_unmarked < limits.fewest_unmarked:
        return same_bounds(survey, columns, NO_SPLIT)
    if not (plain.unit > 0 and plain.slack < math.inf):
        return same_bounds(survey, columns, plain.size * plain.mean * plain.mean + plain.slack)
    fewest, most = limits.fewest_unmarked + (limits.fewest_marked << _FIELD), most_unmarked + (most_marked << _FIELD)
    gauge = MarkedGauge(plain, _FIELD, _GUARD * _BOTH - fewest, _GUARD * _BOTH + most, _GUARD * _BOTH)
    if plain.size >= _GUARD:
        gauge = MarkedGauge(plain, 31, 0, 0, 0)  # There is no room for marks. Ignoring a limit only loosens the bound.
    _pack(plain, node.statistics, (1 << _FIELD) - 1 if gauge.guards else 0, survey.packed)
    return survey_with(gauge, survey, node, columns)


@inlined
def _scores(gauge: MeanGauge, sums: Any, rows: Any) -> tuple[Any, Any]:
    label = int_to_float32(high_int32(sums))
    return scores_of_squares(gauge, label * label, rows)


@inlined
def scores_of_squares(gauge: MeanGauge, squares: Any, rows: Any) -> tuple[Any, Any]:
    """C²/(n_left·n_right), and where the row counts are admissible."""
    product = int_to_float32(rows) * int_to_float32(spread(np.int32(gauge.size)) - rows)
    return squares / product, product >= gauge.least_product


@implements(score_cuts, MeanGauge)
def _score_cuts(gauge: MeanGauge, sums: Any) -> tuple[Any, Any]:
    scores, admissible = _scores(gauge, sums, low_int32(sums))
    return low_int32(sums), where(admissible, scores, NO_SPLIT)


@implements(score_cuts, MarkedGauge)
def _score_cuts_with_marks(gauge: MarkedGauge, sums: Any) -> tuple[Any, Any]:
    counts = low_int32(sums)
    rows = (counts & ((1 << gauge.shift) - 1)) + (counts >> gauge.shift)
    scores, admissible = _scores(gauge.plain, sums, rows)
    guards = (counts + gauge.from_below) & (spread(np.int32(gauge.from_above)) - counts) & gauge.guards
    return rows, where(admissible & (guards == gauge.guards), scores, NO_SPLIT)


@implements(gain_range, MeanGauge)
def _gain_range(gauge: MeanGauge, score: float) -> tuple[float, float]:
    root = math.sqrt(score)
    error = root * 1e-6 + gauge.rounding
    low, high = max(root - error, 0.0) * gauge.unit, (root + error) * gauge.unit
    square = gauge.mean * gauge.mean
    return gauge.size * (square + low * low) - gauge.slack, gauge.size * (square + high * high) + gauge.slack


@implements(gain_range, MarkedGauge)
def _gain_range_with_marks(gauge: MarkedGauge, score: float) -> tuple[float, float]:
    return gain_range(gauge.plain, score)
