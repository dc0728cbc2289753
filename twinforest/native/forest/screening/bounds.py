"""From the scores of a node's cuts to bounds on its candidates' gains."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.binned import screen_by_binning, unpack_terms
from twinforest.native.forest.screening.gain_bound import NO_SPLIT, Scale
from twinforest.native.forest.screening.sorted import screen_by_sorting
from twinforest.native.forest.screening.workspace import WHOLE_WORD, Screening, is_quicker_in_bins
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import LANES, converted, larger, largest_lane, square_root, where
from twinforest.native.jit.memory import get, load, put, store

# A score takes fewer than 20 single-precision operations, each off by at most 6e-8. This allows for eight times that.
_SINGLE_PRECISION = 1e-5
_LEAST, _MOST, _MOST_OF_OTHERS = range(3)


class BestCandidate(NamedTuple):
    """The candidate covariate whose best cut has the highest lower bound, and that cut, which sends missing values
    left.
    """

    least_gain: float
    candidate: int
    rank: int
    unrivalled: bool
    """No other cut can equal its gain. Only then is the rank known."""


@strategy
def bound_gains(rule: Any, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    """Write an upper bound on each candidate's gain to `screening.bounds`. By default nothing is ruled out."""
    return same_bounds(screening, slots, math.inf)


@strategy
def surely_admits(rule: Any, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    """Whether the exact search would give this cut the gain that was bounded, with no penalty or further limit."""
    return False


@inlined
def same_bounds(screening: Screening, slots: Array, most_gain: float) -> BestCandidate:
    """Give all candidates one bound: infinity has them all searched, and NO_SPLIT none."""
    for candidate in range(0, len(slots), LANES):
        store(screening.bounds, candidate, most_gain)
    return BestCandidate(0.0, 0, 0, False)


@inlined
def screen_cuts(bound: Any, screening: Screening, node: Node, slots: Array, bits: int) -> BestCandidate:
    """`bound_gains`, once `screening.payloads` is filled with numbers of this many bits."""
    if bound.size < 2 * bound.fewest_rows:
        return same_bounds(screening, slots, NO_SPLIT)
    stride, has_terms = screening.gains.shape[1], False
    for first in range(0, len(node.spans), LANES):
        if bits == WHOLE_WORD or is_quicker_in_bins(bound.size, largest_lane(load(node.spans, first))):
            if not has_terms:
                unpack_terms(bound, screening)
                has_terms = True
            best_cuts = screen_by_binning(bound, screening, node.ranks[first // LANES], node.spans[first:])
        else:
            best_cuts = screen_by_sorting(bound, screening, node.ranks[first // LANES])
        store(screening.ranks, first, best_cuts.rank)
        store(screening.gains, _LEAST * stride + first, _gains(bound.scale, best_cuts.best, -1.0))
        store(
            screening.gains, _MOST * stride + first, _gains(bound.scale, larger(best_cuts.best, best_cuts.others), 1.0)
        )
        store(screening.gains, _MOST_OF_OTHERS * stride + first, _gains(bound.scale, best_cuts.others, 1.0))
    return _find_best_candidate(screening, slots)


@inlined
def _gains(scale: Scale, scores: Any, sign: float) -> Any:
    """The most that cuts with these scores can gain, or with a sign of -1 the least."""
    roots = converted(square_root(larger(scores, 0)), np.float64) * (1 + sign * (_SINGLE_PRECISION + scale.precision))
    roots = larger(roots + sign * scale.rounding, 0) * scale.step
    return where(scores >= 0, roots * roots + scale.base + sign * scale.slack, NO_SPLIT)


@inlined
def _find_best_candidate(screening: Screening, slots: Array) -> BestCandidate:
    gains, stride = screening.gains, screening.gains.shape[1]
    least_gain, best_candidate, num_rivals = 0.0, 0, 0
    for candidate in range(len(slots)):
        slot = get(slots, candidate)
        put(screening.bounds, candidate, get(gains, _MOST * stride + slot))
        gain = get(gains, _LEAST * stride + slot)
        least_gain, best_candidate = (gain, candidate) if gain > least_gain else (least_gain, best_candidate)
    for candidate in range(len(slots)):
        num_rivals += get(screening.bounds, candidate) >= least_gain
    slot = get(slots, best_candidate)
    unrivalled = (least_gain > 0) & (num_rivals == 1) & (get(gains, _MOST_OF_OTHERS * stride + slot) < least_gain)
    return BestCandidate(least_gain, best_candidate, get(screening.ranks, slot), unrivalled)
