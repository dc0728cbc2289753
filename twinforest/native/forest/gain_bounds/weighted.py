"""The gain bound for weighted rows and for any number of labels.

The gain is Σ |sums of labels|²/(sum of weights) over the children. With C the left child's sums of centred labels, and
W the node's weight, that is |totals|²/W + W·|C|²/(W_left·W_right), and a cut's score is |C|²/(W_left·W_right).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import ChildConstraint, meets
from twinforest.native.forest.gain_bounds.rounding import ROUNDOFF
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, same_bounds, screen_cuts
from twinforest.native.forest.screening.further import further_part, has_further_records, parts_at
from twinforest.native.forest.screening.gain_bound import (
    NO_SPLIT,
    Scale,
    Sums,
    at_step,
    bound_between,
    score_cuts,
)
from twinforest.native.forest.screening.workspace import WHOLE_WORD, Screening, payload_bits
from twinforest.native.jit.compiler import helper, implements, inlined
from twinforest.native.jit.lanes import (
    LANES,
    converted,
    lane_numbers,
    larger,
    largest_lane,
    rounded,
    smaller,
    spread,
    square_root,
    sum_lanes,
    where,
)
from twinforest.native.jit.memory import FIELDS, load, load_every, store, store_records

MOST_WEIGHT_RATIO = 2.0**24
"""A node that weighs more than so many of its lightest row is not screened, since a child's weight could round to 0."""
NO_CONSTRAINT = ChildConstraint(0, (-(2**31), 2**31 - 1), (-(2**31), 2**31 - 1))
# The weights, and the labels' lengths, each add up to this many steps at most. Rounding keeps both within an int32.
_STEPS_IN_ALL = 2.0**30
_MOST_LABELS = 4096
# Let m bound the length of a row's labels over its weight. The exact search's sums of labels are off by at most
# 2·n·u·m·W and its weights by 2·n·u·W, which move a child's gain by 2·m and by m² times as much. With both children
# and our centring that is under 32·n·u·m²·W, and this leaves as much again to spare.
_SLACK_FACTOR = 64
_SINGLE_ROUNDOFF = 2.0**-24
_LENGTHS, _WEIGHTS = range(2)


class Unweighted(NamedTuple):
    """A rule has one of these two types, so that only the gain bound which it needs is compiled."""

    applies: bool = False


class Weighted(NamedTuple):
    applies: bool = True


def weighting_of(weights: Array | None) -> Weighted | Unweighted:
    return Unweighted() if weights is None else Weighted()


class Labels(NamedTuple):
    """Which columns of the statistics make up the gain."""

    first: int
    number: int
    divisor: int


@has_further_records
class WeightedGainBound(NamedTuple):
    """The sums are those of the first label, of the counts or else the labels' lengths, and of the weights.

    Only coarse bins need the lengths, and only in small nodes does the constraint on counts rule out many cuts.
    The labels after the first are in the further records.
    """

    size: int
    fewest_rows: int
    scale: Scale
    constraint: ChildConstraint
    weight: int
    least_weight: int
    """The node's weight and the least that a child can have, in steps."""
    num_records: int
    records: Array
    further_parts: Array
    further: Any
    further_before: Any
    """The further labels' part of |C|², at this step and at the one before."""


class _Spread(NamedTuple):
    """Of a node's centred labels."""

    total: float
    longest: float
    squared_mean: float
    are_whole: bool
    """Whether every mean is 0 or 1."""


@helper
def lightest_weight(node: Node, divisor: int, weights: Array) -> float:
    """Copy the weights, with zeros to the end of the last block. It is 0 if the node cannot be screened."""
    width, lightest = node.statistics.shape[1], spread(math.inf)
    for place in range(0, node.size, LANES):
        is_row, loaded = lane_numbers() < node.size - place, load_every(node.statistics, place * width + divisor, width)
        store(weights, place, where(is_row, loaded, 0))
        lightest = where(is_row, smaller(lightest, loaded), lightest)
    least = -largest_lane(lightest * -1)
    return least if 1e-100 < node.totals[divisor] <= least * MOST_WEIGHT_RATIO < 1e100 else 0.0


@inlined
def bound_by_weighted_means(
    screening: Screening, node: Node, slots: Array, labels: Labels, constraint: ChildConstraint
) -> BestCandidate:
    """If the constraint has bits, the payloads hold its counts."""
    size, fewest_rows, bits = node.size, node.limits.fewest_rows, payload_bits(screening, node.size, True)
    if size < 2 * fewest_rows:
        return same_bounds(screening, slots, NO_SPLIT)
    lightest, weight = lightest_weight(node, labels.divisor, screening.labels[_WEIGHTS]), node.totals[labels.divisor]
    if not lightest or size > 1 << (bits - 1) or labels.number > _MOST_LABELS:
        return same_bounds(screening, slots, math.inf)
    found = _measure_spread(node, labels, screening.labels)
    base, farthest = found.squared_mean * weight, math.sqrt(found.squared_mean) + found.longest / lightest
    slack = _SLACK_FACTOR * (size + labels.number) * ROUNDOFF * weight * farthest * farthest
    if not found.total and found.are_whole and (not base or (lightest == 1 and weight == size)):
        return same_bounds(screening, slots, base)  # Such sums are exact, so every cut has just this gain.
    if not (1e-100 < farthest * weight < 1e100 and 1e-100 < farthest < 1e100):
        return same_bounds(screening, slots, math.inf)
    if found.total < 1e-12 * farthest * weight:
        return same_bounds(screening, slots, base + slack)  # The labels differ only by rounding.

    step, weight_step, has_counts = found.total / _STEPS_IN_ALL, weight / _STEPS_IN_ALL, bits != WHOLE_WORD
    total_weight = _write_first_records(screening, node, labels, step, weight_step, has_counts)
    num_records = 1 + (labels.number - 1 + FIELDS - 1) // FIELDS
    for record in range(1, num_records):
        _write_further_records(screening, node, labels, step, record)
    # Each row's labels are off by half a step, and its weight by half a step, which is most for the lightest.
    least_weight, precision = fewest_rows * int(lightest / weight_step - 1), weight_step / lightest
    rounding = (size / 2 + 1) * math.sqrt(labels.number / (least_weight * float(total_weight - least_weight)))
    precision += labels.number * _SINGLE_ROUNDOFF
    scale = Scale(base, step * math.sqrt(weight) / weight_step, rounding * (1 + precision), slack, precision)
    zeros, constraint = spread(np.float32(0)), constraint if has_counts else NO_CONSTRAINT
    tables = screening.records, screening.further_parts
    bound = WeightedGainBound(
        size, fewest_rows, scale, constraint, total_weight, least_weight, num_records, *tables, zeros, zeros
    )
    return screen_cuts(bound, screening, node, slots, bits)


@inlined
def _centred(node: Node, column: int, mean: float, weights: Array, place: int) -> Any:
    width = node.statistics.shape[1]
    centred = load_every(node.statistics, place * width + column, width) - load(weights, place) * mean
    return where(lane_numbers() < node.size - place, centred, 0)


@helper
def _measure_spread(node: Node, labels: Labels, workspace: Array) -> _Spread:
    """Leave the length of each row's centred labels in the workspace."""
    lengths, weights, squared_mean, are_whole = workspace[_LENGTHS], workspace[_WEIGHTS], 0.0, True
    for column in range(labels.first, labels.first + labels.number):
        mean = node.totals[column] / node.totals[labels.divisor]
        squared_mean, are_whole = squared_mean + mean * mean, are_whole and (mean == 0 or mean == 1)
        for place in range(0, node.size, LANES):
            centred = _centred(node, column, mean, weights, place)
            store(
                lengths, place, centred * centred + load(lengths, place) if column > labels.first else centred * centred
            )
    totals = maxima = spread(0.0)
    for place in range(0, node.size, LANES):
        store(lengths, place, square_root(load(lengths, place)))
        totals, maxima = totals + load(lengths, place), larger(maxima, load(lengths, place))
    return _Spread(sum_lanes(totals), largest_lane(maxima), squared_mean, are_whole)


@inlined
def _in_steps(node: Node, labels: Labels, label: int, per_step: float, weights: Array, place: int) -> Any:
    if label >= labels.number:
        return spread(np.int32(0))
    mean = node.totals[labels.first + label] / node.totals[labels.divisor]
    return converted(rounded(_centred(node, labels.first + label, mean, weights, place) * per_step), np.int32)


@helper
def _write_first_records(
    screening: Screening, node: Node, labels: Labels, step: float, weight_step: float, has_counts: bool
) -> int:
    """Return the node's weight in steps. The payloads become the rows' places."""
    lengths, weights, totals = screening.labels[_LENGTHS], screening.labels[_WEIGHTS], spread(np.int32(0))
    per_step, per_weight_step, lengthening = 1 / step, 1 / weight_step, 1.01 + math.sqrt(labels.number) / 2
    for place in range(0, node.size, LANES):
        weight = converted(rounded(load(weights, place) * per_weight_step), np.int32)
        length = converted(load(lengths, place) * per_step + lengthening, np.int32)
        first, second = _in_steps(node, labels, 0, per_step, weights, place), load(screening.payloads, place)
        store_records(
            screening.records,
            FIELDS * place,
            Sums(spread(np.int32(1)), first, second if has_counts else length, weight),
        )
        store(screening.payloads, place, lane_numbers() + place)
        totals += weight
    return sum_lanes(totals)


@helper
def _write_further_records(screening: Screening, node: Node, labels: Labels, step: float, record: int) -> None:
    weights, first, per_step = screening.labels[_WEIGHTS], 1 + FIELDS * (record - 1), 1 / step
    for place in range(0, node.size, LANES):
        four = Sums(
            _in_steps(node, labels, first, per_step, weights, place),
            _in_steps(node, labels, first + 1, per_step, weights, place),
            _in_steps(node, labels, first + 2, per_step, weights, place),
            _in_steps(node, labels, first + 3, per_step, weights, place),
        )
        store_records(screening.records[record], FIELDS * place, four)


@implements(further_part, WeightedGainBound)
def _further_part(bound: WeightedGainBound, record: int, left: Sums) -> Any:
    first_two = _squared(left.rows) + _squared(left.first)
    return first_two + (_squared(left.second) + _squared(left.third))


@implements(at_step, WeightedGainBound)
def _at_step(bound: WeightedGainBound, step: int, missing_right: int) -> WeightedGainBound:
    if bound.num_records == 1:
        return bound
    return WeightedGainBound(
        *bound[:-2], parts_at(bound, step, missing_right), parts_at(bound, step - 1, missing_right)
    )


@inlined
def _children_product(bound: WeightedGainBound, left_weight: Any) -> Any:
    return converted(left_weight, np.float32) * converted(spread(np.int32(bound.weight)) - left_weight, np.float32)


@inlined
def _squared(sums: Any) -> Any:
    return converted(sums, np.float32) * converted(sums, np.float32)


@implements(score_cuts, WeightedGainBound)
def _score_cuts(bound: WeightedGainBound, left: Sums) -> Any:
    scores = (_squared(left.first) + bound.further) / _children_product(bound, left.third)
    return where(meets(bound.constraint, left), scores, NO_SPLIT) if bound.constraint.bits else scores


@implements(bound_between, WeightedGainBound)
def _bound_between(bound: WeightedGainBound, before: Sums, after: Sums) -> Any:
    """As `mean.bound_on_path`, with weights in place of rows."""
    ends = square_root(_squared(before.first) + bound.further_before) + square_root(
        _squared(after.first) + bound.further
    )
    farthest = (ends + converted(after.second - before.second, np.float32)) * 0.5
    lightest, heaviest = (
        larger(before.third, bound.least_weight),
        smaller(after.third, bound.weight - bound.least_weight),
    )
    least_product = smaller(_children_product(bound, lightest), _children_product(bound, heaviest))
    has_cuts = larger(before.rows + 1, bound.fewest_rows) <= smaller(after.rows - 1, bound.size - bound.fewest_rows)
    return where(has_cuts, farthest * farthest / least_product, NO_SPLIT)
