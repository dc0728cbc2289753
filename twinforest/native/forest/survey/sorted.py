"""Surveying a small node, by sorting keys that hold a rank above a payload."""

from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.survey.gauge import (
    NO_SPLIT,
    Leaders,
    Sums,
    added,
    has_enough_rows,
    no_leaders,
    no_sums,
    score_cuts,
    unpack,
    with_cuts,
)
from twinforest.native.forest.survey.space import WHOLE_WORD, Survey
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import LANES, converted, lane_bits, larger, spread, where
from twinforest.native.jit.memory import get, load, store
from twinforest.native.jit.sorting import BLOCK, sort_columns


@inlined
def lead_by_sorting(gauge: Any, survey: Survey, ranks: Array) -> Leaders:
    """`ranks` is one group of the node's."""
    keys, bits = survey.keys, survey.spare_bits
    for place in range(gauge.size):
        payload = spread(np.uint32(get(survey.payloads, place))) & ((1 << bits) - 1)
        store(keys, LANES * place, (load(ranks, LANES * place) << bits) | payload)
    for padding in range(BLOCK):  # The last block is filled with keys that sort last.
        store(keys, LANES * (gauge.size + padding), 2**WHOLE_WORD - 1)
    sort_columns(keys, (gauge.size + BLOCK - 1) // BLOCK)

    left, leaders = no_sums(), no_leaders()
    for place in range(gauge.fewest_rows - 1):
        left = added(left, _terms(gauge, load(keys, LANES * place), bits))
    current = load(keys, LANES * (gauge.fewest_rows - 1)) >> bits
    for place in range(gauge.fewest_rows - 1, gauge.size - gauge.fewest_rows):
        left = added(left, _terms(gauge, load(keys, LANES * place), bits))
        following = load(keys, LANES * (place + 1)) >> bits
        leaders = with_cuts(leaders, where(current != following, score_cuts(gauge, left), NO_SPLIT), current)
        current = following
    if lane_bits(load(keys, 0) >> bits == MISSING):
        return Leaders(leaders.best, leaders.rank, larger(leaders.others, _best_with_missing_right(gauge, keys, bits)))
    return leaders


@inlined
def _terms(gauge: Any, keys: Any, bits: int) -> Sums:
    """Shifting up and down again gives the payload its sign back."""
    return unpack(gauge, converted(keys, np.int32) << (WHOLE_WORD - bits) >> (WHOLE_WORD - bits))


@inlined
def _best_with_missing_right(gauge: Any, keys: Array, bits: int) -> Any:
    """For the columns that have missing values here, which are those where `left` falls behind the place."""
    left, best = no_sums(), spread(np.float32(NO_SPLIT))
    for place in range(gauge.size - 1):
        ranks, terms = load(keys, LANES * place) >> bits, _terms(gauge, load(keys, LANES * place), bits)
        kept = converted(ranks == MISSING, np.int32) - 1  # All bits are set where the value is observed.
        left = added(left, Sums(terms.rows & kept, terms.first & kept, terms.second & kept, terms.third & kept))
        is_cut = (ranks != load(keys, LANES * (place + 1)) >> bits) & (left.rows <= place)
        is_cut &= has_enough_rows(gauge, left)
        best = larger(best, where(is_cut, score_cuts(gauge, left), NO_SPLIT))
    return best
