"""From the scores of a node's cuts to bounds on its candidates' gains."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.survey.binned import lead_by_binning, unpack_terms
from twinforest.native.forest.survey.gauge import NO_SPLIT, Scale
from twinforest.native.forest.survey.sorted import lead_by_sorting
from twinforest.native.forest.survey.space import WHOLE_WORD, Survey, is_quicker_in_bins
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import LANES, converted, larger, largest_lane, square_root, where
from twinforest.native.jit.memory import get, load, put, store

# Scores are in single precision, which moves their roots by less than this share.
_SINGLE_PRECISION = 1e-5
_LEAST, _MOST, _MOST_OF_OTHERS = range(3)


class Favourite(NamedTuple):
    """The cut that looks best. It sends missing values left."""

    least_gain: float
    candidate: int
    rank: int
    unrivalled: bool
    """No other cut can equal its gain. Only then is the rank known."""


@strategy
def bound_gains(rule: Any, survey: Survey, node: Node, slots: Array) -> Favourite:
    """Fill `survey.bounds`."""
    return same_bounds(survey, slots, math.inf)


@strategy
def surely_admits(rule: Any, node: Node, slot: int, favourite: Favourite) -> bool:
    """Whether the exact search would give this cut the gain that the gauge has: no penalty or other limit strikes."""
    return False


@inlined
def same_bounds(survey: Survey, slots: Array, bound: float) -> Favourite:
    for candidate in range(0, len(slots), LANES):
        store(survey.bounds, candidate, bound)
    return Favourite(0.0, 0, 0, False)


@inlined
def survey_with(gauge: Any, survey: Survey, node: Node, slots: Array, bits: int) -> Favourite:
    """`bound_gains`, once `survey.payloads` is filled with numbers of this many bits."""
    if gauge.size < 2 * gauge.fewest_rows:
        return same_bounds(survey, slots, NO_SPLIT)
    stride, has_terms = survey.gains.shape[1], False
    for first in range(0, len(node.spans), LANES):
        if bits == WHOLE_WORD or is_quicker_in_bins(gauge.size, largest_lane(load(node.spans, first))):
            if not has_terms:
                unpack_terms(gauge, survey)
                has_terms = True
            leaders = lead_by_binning(gauge, survey, node.ranks[first // LANES], node.spans[first:])
        else:
            leaders = lead_by_sorting(gauge, survey, node.ranks[first // LANES])
        store(survey.ranks, first, leaders.rank)
        store(survey.gains, _LEAST * stride + first, _gains(gauge.scale, leaders.best, -1.0))
        store(survey.gains, _MOST * stride + first, _gains(gauge.scale, larger(leaders.best, leaders.others), 1.0))
        store(survey.gains, _MOST_OF_OTHERS * stride + first, _gains(gauge.scale, leaders.others, 1.0))
    return _find_favourite(survey, slots)


@inlined
def _gains(scale: Scale, scores: Any, sign: float) -> Any:
    """The most that cuts with these scores can gain, or with a sign of -1 the least."""
    roots = converted(square_root(larger(scores, 0)), np.float64) * (1 + sign * _SINGLE_PRECISION)
    roots = larger(roots + sign * scale.rounding, 0) * scale.unit
    return where(scores >= 0, roots * roots + scale.base + sign * scale.slack, NO_SPLIT)


@inlined
def _find_favourite(survey: Survey, slots: Array) -> Favourite:
    gains, stride = survey.gains, survey.gains.shape[1]
    least_gain, favourite, num_rivals = 0.0, 0, 0
    for candidate in range(len(slots)):
        slot = get(slots, candidate)
        put(survey.bounds, candidate, get(gains, _MOST * stride + slot))
        gain = get(gains, _LEAST * stride + slot)
        least_gain, favourite = (gain, candidate) if gain > least_gain else (least_gain, favourite)
    for candidate in range(len(slots)):
        num_rivals += get(survey.bounds, candidate) >= least_gain
    slot = get(slots, favourite)
    unrivalled = (least_gain > 0) & (num_rivals == 1) & (get(gains, _MOST_OF_OTHERS * stride + slot) < least_gain)
    return Favourite(least_gain, favourite, get(survey.ranks, slot), unrivalled)
