"""The gain bound of the rules whose gain is at most Σ (sum of labels)²/(number of rows) over the two children.

With C the left child's sum of centred labels, that gain is n·mean² + n·C²/(n_left·n_right), and a cut's score is
C²/(n_left·n_right). A row's payload has its rounded label in the high bits, and its count toward any child constraint
in the low ones. The sums are, in order, those of the labels, of the counts, and of the absolute labels.
"""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.rounding import centre_and_round, centre_column
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, same_bounds, screen_cuts
from twinforest.native.forest.screening.gain_bound import NO_SPLIT, Scale, Sums, bound_between, score_cuts, unpack
from twinforest.native.forest.screening.workspace import Screening, payload_bits
from twinforest.native.forest.statistics import LABEL, MARKED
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


class MeanGainBound(NamedTuple):
    size: int
    fewest_rows: int
    scale: Scale


class ChildConstraint(NamedTuple):
    """A limit on cuts: each row has a whole count, and the counts of the left child must add up to within a range."""

    bits: int
    """How many of a payload's low bits hold the count."""
    left: tuple[int, int]
    """The lowest and the highest sum of counts that the left child may have."""
    rest: tuple[int, int]
    """The same for its number of rows less its sum of counts. If the counts are marks, those are its unmarked rows."""


class ConstrainedGainBound(NamedTuple):
    size: int
    fewest_rows: int
    scale: Scale
    constraint: ChildConstraint


@inlined
def bound_by_means(screening: Screening, node: Node, slots: Array) -> BestCandidate:
    bits = payload_bits(screening, node.size, True)
    scale = _pack_labels(screening, node, bits, 0)
    if not scale.step:
        return same_bounds(screening, slots, scale.base + scale.slack)
    return screen_cuts(MeanGainBound(node.size, node.limits.fewest_rows, scale), screening, node, slots, bits)


@inlined
def bound_by_constrained_means(
    screening: Screening, node: Node, slots: Array, constraint: ChildConstraint
) -> BestCandidate:
    if constraint.left[0] > constraint.left[1] or constraint.rest[0] > constraint.rest[1]:
        return same_bounds(screening, slots, NO_SPLIT)
    bits = payload_bits(screening, node.size, True)
    scale = _pack_labels(screening, node, bits, constraint.bits)
    if not scale.step:
        return same_bounds(screening, slots, scale.base + scale.slack)
    return screen_cuts(
        ConstrainedGainBound(node.size, node.limits.fewest_rows, scale, constraint), screening, node, slots, bits
    )


@inlined
def constraint_on_marks(screening: Screening, node: Node) -> ChildConstraint:
    """Each child needs the marked and the unmarked rows that the node's limits ask for. Writes the counts."""
    width, limits, num_marked = node.statistics.shape[1], node.limits, int(node.totals[MARKED])
    for place in range(0, node.size, LANES):
        store(
            screening.payloads,
            place,
            converted(load_every(node.statistics, place * width + MARKED, width) > 0, np.int32),
        )
    marked = limits.fewest_marked, num_marked - limits.fewest_marked
    return ChildConstraint(1, marked, (limits.fewest_unmarked, node.size - num_marked - limits.fewest_unmarked))


@inlined
def constraint_on_squares(screening: Screening, node: Node, column: int, least: float, bits: int) -> ChildConstraint:
    """Each child's squared distances from the node's mean, in this column, must add up to `least`.

    Writes the counts.
    """
    distances = screening.labels[1]
    farthest = centre_column(node, column, distances).largest
    # The margin of 0.001 keeps the largest count within its bits, however the product rounds.
    per_square, totals = ((1 << bits) - 1.001) / (farthest * farthest), spread(np.int32(0))
    for place in range(0, node.size, LANES):
        # Rounding up can only admit more cuts.
        squares = converted(load(distances, place) * load(distances, place) * per_square + 1, np.int32)
        store(screening.payloads, place, squares)
        totals += where(lane_numbers() < node.size - place, squares, 0)
    fewest = int(least * per_square)
    return ChildConstraint(bits, (fewest, sum_lanes(totals) - fewest), (-(2**31), 2**31 - 1))


@inlined
def _pack_labels(screening: Screening, node: Node, bits: int, low_bits: int) -> Scale:
    """Put the rounded labels into the payloads, above the `low_bits` that are already there."""
    scale = centre_and_round(node, LABEL, bits - low_bits, screening.labels[0])
    for place in range(0, node.size if scale.step else 0, LANES):
        high = converted(load(screening.labels, place), np.int32) << low_bits
        store(screening.payloads, place, high | load(screening.payloads, place) if low_bits else high)
    return scale


@inlined
def meets(constraint: ChildConstraint, left: Sums) -> Any:
    """The second sum must be that of the counts."""
    rest = left.rows - left.second
    is_met = (left.second >= constraint.left[0]) & (left.second <= constraint.left[1])
    return is_met & (rest >= constraint.rest[0]) & (rest <= constraint.rest[1])


@inlined
def children_product(size: int, left_rows: Any) -> Any:
    return converted(left_rows, np.float32) * converted(spread(np.int32(size)) - left_rows, np.float32)


@inlined
def bound_on_path(bound: Any, before: Sums, after: Sums, ends: Any, length: Any) -> Any:
    """Bound the scores of all cuts between two others, from how far C can stray between them.

    `ends` is the sum of |C| at those two cuts, and `length` the sum of the absolute labels between them. C must get
    from one end to the other within that length, so it never lies further from 0 than half of `ends + length`.
    """
    fewest = larger(before.rows + 1, bound.fewest_rows)
    most = smaller(after.rows - 1, bound.size - bound.fewest_rows)
    farthest = (ends + length) * 0.5
    least_product = smaller(children_product(bound.size, fewest), children_product(bound.size, most))
    return where(fewest <= most, farthest * farthest / least_product, NO_SPLIT)


@implements(unpack, MeanGainBound)
def _unpack(bound: MeanGainBound, payloads: Any) -> Sums:
    return Sums(spread(np.int32(1)), payloads, spread(np.int32(0)), absolute(payloads))


@implements(unpack, ConstrainedGainBound)
def _unpack_constrained(bound: ConstrainedGainBound, payloads: Any) -> Sums:
    labels = payloads >> bound.constraint.bits
    return Sums(spread(np.int32(1)), labels, payloads & ((1 << bound.constraint.bits) - 1), absolute(labels))


@implements(score_cuts, MeanGainBound)
def _score_cuts(bound: MeanGainBound, left: Sums) -> Any:
    label = converted(left.first, np.float32)
    return label * label / children_product(bound.size, left.rows)


@implements(score_cuts, ConstrainedGainBound)
def _score_constrained_cuts(bound: ConstrainedGainBound, left: Sums) -> Any:
    scores = score_cuts(MeanGainBound(bound.size, bound.fewest_rows, bound.scale), left)
    return where(meets(bound.constraint, left), scores, NO_SPLIT)


@implements(bound_between, MeanGainBound)
def _bound_between(bound: MeanGainBound, before: Sums, after: Sums) -> Any:
    ends = absolute(converted(before.first, np.float32)) + absolute(converted(after.first, np.float32))
    return bound_on_path(bound, before, after, ends, converted(after.third - before.third, np.float32))


@implements(bound_between, ConstrainedGainBound)
def _bound_between_constrained(bound: ConstrainedGainBound, before: Sums, after: Sums) -> Any:
    may_be_met = (after.second >= bound.constraint.left[0]) & (before.second <= bound.constraint.left[1])
    return where(
        may_be_met, bound_between(MeanGainBound(bound.size, bound.fewest_rows, bound.scale), before, after), NO_SPLIT
    )
