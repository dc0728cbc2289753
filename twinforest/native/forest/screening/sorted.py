"""Screening a small node, by sorting keys that have a row's rank in the high bits and its payload in the low ones."""

from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.screening.gain_bound import (
    NO_SPLIT,
    BestCuts,
    Sums,
    added,
    at_step,
    has_enough_rows,
    no_cuts,
    no_sums,
    only_where,
    score_cuts,
    unpack,
    with_cuts,
)
from twinforest.native.forest.screening.workspace import WHOLE_WORD, Screening
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import LANES, converted, lane_bits, larger, spread, where
from twinforest.native.jit.memory import get, load, store
from twinforest.native.jit.sorting import BLOCK, sort_columns


@strategy
def prepare_sorted(bound: Any, keys: Array, bits: int) -> None:
    """Let a bound go through the sorted rows before their cuts are scored."""


@inlined
def screen_by_sorting(bound: Any, screening: Screening, ranks: Array) -> BestCuts:
    """`ranks` is rows × lanes, for eight covariates."""
    keys, bits = screening.keys, screening.spare_bits
    for place in range(bound.size):
        payload = spread(np.uint32(get(screening.payloads, place))) & ((1 << bits) - 1)
        store(keys, LANES * place, (load(ranks, LANES * place) << bits) | payload)
    for padding in range(BLOCK):  # The last block is filled with keys that sort last.
        store(keys, LANES * (bound.size + padding), 2**WHOLE_WORD - 1)
    sort_columns(keys, (bound.size + BLOCK - 1) // BLOCK)
    prepare_sorted(bound, keys, bits)

    left, best_cuts = no_sums(), no_cuts()
    for place in range(bound.fewest_rows - 1):
        left = added(left, _terms(bound, load(keys, LANES * place), bits))
    current = load(keys, LANES * (bound.fewest_rows - 1)) >> bits
    for place in range(bound.fewest_rows - 1, bound.size - bound.fewest_rows):
        left = added(left, _terms(bound, load(keys, LANES * place), bits))
        following = load(keys, LANES * (place + 1)) >> bits
        scores = score_cuts(at_step(bound, place, 0), left)
        best_cuts = with_cuts(best_cuts, where(current != following, scores, NO_SPLIT), current)
        current = following
    if lane_bits(load(keys, 0) >> bits == MISSING):
        return BestCuts(
            best_cuts.best, best_cuts.rank, larger(best_cuts.others, _best_with_missing_right(bound, keys, bits))
        )
    return best_cuts


@inlined
def _terms(bound: Any, keys: Any, bits: int) -> Sums:
    """Shifting up and down again gives the payload its sign back."""
    return unpack(bound, converted(keys, np.int32) << (WHOLE_WORD - bits) >> (WHOLE_WORD - bits))


@inlined
def _best_with_missing_right(bound: Any, keys: Array, bits: int) -> Any:
    """The best score among the cuts that send missing values right, or NO_SPLIT for a covariate with none missing.

    Missing values sort first and are left out of `left`, so its rows fall behind the place only where there are some.
    """
    left, best = no_sums(), spread(np.float32(NO_SPLIT))
    for place in range(bound.size - 1):
        ranks, terms = load(keys, LANES * place) >> bits, _terms(bound, load(keys, LANES * place), bits)
        left = added(left, only_where(ranks != MISSING, terms))
        is_cut = (ranks != load(keys, LANES * (place + 1)) >> bits) & (left.rows <= place)
        is_cut &= has_enough_rows(bound, left)
        best = larger(best, where(is_cut, score_cuts(at_step(bound, place, 1), left), NO_SPLIT))
    return best
