"""Numbering a node's ranks densely, so that passes over the ranks stay short."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import slot_ranks
from twinforest.native.forest.ranks import MISSING
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES, converted, count_bits, spread, where
from twinforest.native.jit.memory import get, load, put, store

SPARSEST = 2
"""Dense ranks span at most this many times the node's rows."""
_MOST_COMPARED = 48
_VERY_SPARSE = 256
_WORD_BITS = 6


class Numbering(NamedTuple):
    """Workspace."""

    ranks: Array
    """The node's ranks in one column, before they are renumbered."""
    rank_sets: Array


def new_rank_sets(highest_rank: int) -> Array:
    """A row for each 64 ranks: a bit for each that occurs, and how many lower ranks occur.

    The bits are 0 between calls.
    """
    return np.zeros((highest_rank // 64 + 2, 2), np.int64)


def new_numbering(most_rows: int, highest_rank: int) -> Numbering:
    return Numbering(np.zeros(most_rows + LANES, np.uint32), new_rank_sets(highest_rank))


@helper
def number_densely(numbering: Numbering, ranks: Array, size: int, slot: int, span: int, dense: Array) -> int:
    """Write small ranks with the same order and ties to `dense`, and return a bound on them. MISSING stays MISSING."""
    for place in range(0, size, LANES):
        lanes = slot_ranks(ranks, slot, place)
        store(numbering.ranks, place, lanes)
        store(dense, place, lanes)
    if span <= SPARSEST * size:
        return span
    if size <= _MOST_COMPARED:
        _count_lower(numbering.ranks, size, dense)
        return size
    # Most words of a very sparse set would be empty, so a first round drops those.
    for kept_bits in range(_WORD_BITS if span > _VERY_SPARSE * size else 0, -1, -_WORD_BITS):
        span = _close_gaps(numbering.rank_sets, dense[:size], span, kept_bits)
    return span


@inlined
def _count_lower(ranks: Array, size: int, dense: Array) -> None:
    """In a small node, comparing all pairs of rows is quicker than any pass over the span."""
    for place in range(0, size, LANES):
        own, below = load(ranks, place), spread(np.int32(1))
        for other in range(size):
            below += converted(own > get(ranks, other), np.int32)
        store(dense, place, where(own != MISSING, below, MISSING))


@inlined
def _close_gaps(rank_sets: Array, ranks: Array, span: int, kept_bits: int) -> int:
    """Replace the high bits of each rank by the count of the lower values that they take. Return the new span."""
    num_words, kept, total = (span >> kept_bits >> _WORD_BITS) + 1, (1 << kept_bits) - 1, 0
    put(rank_sets, 0, 1)
    for place in range(len(ranks)):
        high = get(ranks, place) >> kept_bits
        put(rank_sets, 2 * (high >> _WORD_BITS), get(rank_sets, 2 * (high >> _WORD_BITS)) | (1 << (high & 63)))
    for word in range(num_words):
        put(rank_sets, 2 * word + 1, total)
        total += count_bits(get(rank_sets, 2 * word))
    for place in range(len(ranks)):
        rank = get(ranks, place)
        high = rank >> kept_bits
        word = 2 * (high >> _WORD_BITS)
        below = get(rank_sets, word + 1) + count_bits(get(rank_sets, word) & ((1 << (high & 63)) - 1))
        put(ranks, place, (below << kept_bits) | (rank & kept))
    for word in range(num_words):
        put(rank_sets, 2 * word, 0)
    return (total << kept_bits) - 1
