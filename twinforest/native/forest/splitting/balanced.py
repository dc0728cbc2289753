"""grf's stabilised rule: the regression gain, but each child must keep enough variation in the treatment.

As in grf, a child's size is the weighted sum of the squared deviations of its treatment from its own mean. A row is
marked if its treatment is below the node's mean.
"""

import math
from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import (
    ChildConstraint,
    bound_by_constrained_means,
    constraint_on_marks,
    constraint_on_squares,
)
from twinforest.native.forest.gain_bounds.rounding import ROUNDOFF
from twinforest.native.forest.gain_bounds.weighted import (
    MOST_WEIGHT_RATIO,
    Labels,
    Weighted,
    bound_by_weighted_means,
)
from twinforest.native.forest.node import Node, slot_ranks
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains, same_bounds, surely_admits
from twinforest.native.forest.screening.gain_bound import NO_SPLIT
from twinforest.native.forest.screening.workspace import Screening, payload_bits
from twinforest.native.forest.splitting.regression import separation
from twinforest.native.forest.statistics import (
    FIRST_FREE,
    LABEL,
    MARKED,
    WEIGHT,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    split_gain,
)
from twinforest.native.jit.compiler import implements, inlined, strategy
from twinforest.native.jit.lanes import LANES, count_bits, lane_bits, lane_numbers, spread, sum_lanes, where
from twinforest.native.jit.memory import get, load_every, put

WEIGHTED_TREATMENT = FIRST_FREE
WEIGHTED_SQUARE = FIRST_FREE + 1
TREATMENT = FIRST_FREE + 2
# The treatment's own total has no use, so its place holds the least size that a child may have.
_LEAST_SIZE = TREATMENT
# With Q the node's sum of squared treatments, a child's sum of squares is off by at most 2·n·u·Q, and the square of
# its sum over its rows by 4·n^1.5·u·Q. This factor on n^1.5·Q is over twice what both need.
_SIZE_ROUNDING = 16 * ROUNDOFF
# A payload's bits are shared between the row's label and its contribution to a child's size.
_FEWEST_LABEL_BITS = 12
_FEWEST_SIZE_BITS, _MOST_SIZE_BITS = 3, 8


class BalancedRule(NamedTuple):
    alpha: float
    penalty: float
    weighting: Any
    """Weighted or Unweighted."""
    min_node_size: int


def add_treatment(statistics: Array, w: Array) -> None:
    statistics[:, TREATMENT] = w
    statistics[:, WEIGHTED_TREATMENT] = statistics[:, WEIGHT] * w
    statistics[:, WEIGHTED_SQUARE] = statistics[:, WEIGHTED_TREATMENT] * w


@inlined
def _size(squares: float, total: float, weight: float) -> float:
    """The treatment's sum of squared deviations."""
    return squares - total * total / weight


@inlined
def _least_size(rule: BalancedRule, totals: Array) -> float:
    return rule.alpha * _size(totals[WEIGHTED_SQUARE], totals[WEIGHTED_TREATMENT], totals[WEIGHT])


@inlined
def _size_rounding(rule: BalancedRule, rows: int, totals: Array) -> float:
    """How far rounding can move a child's size. With weights, that holds in the nodes which can be screened."""
    return (
        rows
        * (MOST_WEIGHT_RATIO if rule.weighting.applies else math.sqrt(rows))
        * _SIZE_ROUNDING
        * totals[WEIGHTED_SQUARE]
    )


@implements(fewest_rows_to_split, BalancedRule)
def _fewest_rows_to_split(rule: BalancedRule) -> int:
    return 4 * rule.min_node_size


@implements(limit_children, BalancedRule)
def _limit_children(rule: BalancedRule, statistics: Array, totals: Array) -> NodeLimits:
    mean = totals[WEIGHTED_TREATMENT] / totals[WEIGHT]
    num_below, farthest, width = 0.0, 0.0, statistics.shape[1]
    for place in range(len(statistics)):
        distance = get(statistics, place * width + TREATMENT) - mean
        below = 0.5 - math.copysign(0.5, distance + 0.0)  # A comparison would become an unpredictable branch.
        put(statistics, place * width + MARKED, below)
        num_below += below
        farthest = abs(distance) if abs(distance) > farthest else farthest
    totals[MARKED] = num_below

    least_size = _least_size(rule, totals)
    fewest_rows = max(1, 2 * rule.min_node_size)
    if not rule.weighting.applies:
        # No row adds more than farthest² to a child's size, so the limit on sizes implies one on rows.
        # Stating it lets screening leave out the lopsided cuts, whose gains are often the largest.
        implied = (least_size - _size_rounding(rule, len(statistics), totals)) / (farthest * farthest)
        fewest_rows = int(implied) if fewest_rows < implied < len(statistics) else fewest_rows
    totals[_LEAST_SIZE] = least_size
    return NodeLimits(fewest_rows, rule.min_node_size, rule.min_node_size)


@implements(bound_gains, BalancedRule)
def _bound_gains(rule: BalancedRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    marked = node.totals[MARKED]
    if min(marked, node.size - marked) < 2 * rule.min_node_size:
        return same_bounds(screening, slots, NO_SPLIT)
    if not node.totals[_LEAST_SIZE] >= 0:
        return same_bounds(screening, slots, math.inf)
    return _bound_balanced(rule.weighting, rule, screening, node, slots)


@strategy
def _bound_balanced(
    weighting: Any, rule: BalancedRule, screening: Screening, node: Node, slots: Array
) -> BestCandidate:
    return bound_by_constrained_means(screening, node, slots, _tighter_constraint(rule, screening, node))


@implements(_bound_balanced, Weighted)
def _bound_weighted(
    weighting: Any, rule: BalancedRule, screening: Screening, node: Node, slots: Array
) -> BestCandidate:
    constraint = constraint_on_marks(screening, node)
    return bound_by_weighted_means(screening, node, slots, Labels(LABEL, 1, WEIGHT), constraint)


@inlined
def _tighter_constraint(rule: BalancedRule, screening: Screening, node: Node) -> ChildConstraint:
    """A payload has room for one constraint.

    In small nodes the marks rule out more cuts, and in large ones the size.
    """
    least_size = node.totals[_LEAST_SIZE] - _size_rounding(rule, node.size, node.totals)
    rarer = min(node.totals[MARKED], node.size - node.totals[MARKED])
    bits = min(payload_bits(screening, node.size, True) - _FEWEST_LABEL_BITS, _MOST_SIZE_BITS)
    size_fits = bits >= _FEWEST_SIZE_BITS and node.size << bits < 2**31 and 1e-100 < least_size < 1e100
    if size_fits and rule.alpha * rarer > 1.5 * rule.min_node_size:
        return constraint_on_squares(screening, node, WEIGHTED_TREATMENT, least_size, bits)
    return constraint_on_marks(screening, node)


@implements(surely_admits, BalancedRule)
def _surely_admits(rule: BalancedRule, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    totals = node.totals
    rows, marked, weight, total, squares = _sum_left_child(rule, node, slot, best_candidate.rank)
    right_rows, right_marked = node.size - rows, totals[MARKED] - marked
    right_size = _size(totals[WEIGHTED_SQUARE] - squares, totals[WEIGHTED_TREATMENT] - total, totals[WEIGHT] - weight)
    # These sums are not in grf's order, so the sizes need a margin.
    least_size = totals[_LEAST_SIZE] + 2 * _size_rounding(rule, node.size, totals)
    return (
        not rule.penalty
        and min(marked, rows - marked, right_marked, right_rows - right_marked) >= rule.min_node_size
        and min(_size(squares, total, weight), right_size) > least_size
    )


@inlined
def _sum_left_child(rule: BalancedRule, node: Node, slot: int, rank: int) -> tuple[int, int, float, float, float]:
    """The left child's numbers of rows and of marked rows, and its sums of weights, treatments and squares."""
    width, mean = node.statistics.shape[1], node.totals[WEIGHTED_TREATMENT] / node.totals[WEIGHT]
    rows, marked, weights, sums, squares = 0, 0, spread(0.0), spread(0.0), spread(0.0)
    for place in range(0, node.size, LANES):
        is_left = (slot_ranks(node.ranks, slot, place) <= rank) & (lane_numbers() < node.size - place)
        treatments = where(is_left, load_every(node.statistics, place * width + TREATMENT, width), 0)
        rows += count_bits(lane_bits(is_left))
        marked += count_bits(lane_bits(is_left & (treatments < mean)))
        weighted = treatments
        if rule.weighting.applies:
            own = where(is_left, load_every(node.statistics, place * width + WEIGHT, width), 0)
            weights, weighted = weights + own, where(is_left, own * treatments, 0)
        sums, squares = sums + weighted, squares + weighted * treatments
    return (
        rows,
        marked,
        sum_lanes(weights) if rule.weighting.applies else float(rows),
        sum_lanes(sums),
        sum_lanes(squares),
    )


@implements(split_gain, BalancedRule)
def _split_gain(rule: BalancedRule, left: Array, totals: Array, to_beat: float) -> float:
    least_size = totals[_LEAST_SIZE]
    # A size that rounding has made negative turns the penalty into a reward, so no gain can be ruled out.
    gain = separation(left, totals, to_beat if least_size >= 0 else 0.0)
    if gain <= to_beat and least_size >= 0:
        return gain
    left_size = _size(left[WEIGHTED_SQUARE], left[WEIGHTED_TREATMENT], left[WEIGHT])
    right_size = _size(
        totals[WEIGHTED_SQUARE] - left[WEIGHTED_SQUARE],
        totals[WEIGHTED_TREATMENT] - left[WEIGHTED_TREATMENT],
        totals[WEIGHT] - left[WEIGHT],
    )
    if left_size < least_size or right_size < least_size:
        return -math.inf
    # A size of 0 gives -inf, or NaN when there is no penalty. Neither wins.
    return gain - rule.penalty * (1 / left_size + 1 / right_size)
