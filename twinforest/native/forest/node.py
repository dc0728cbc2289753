"""The node being split, and keeping its rows' ranks dense so that passes over the ranks stay short."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.statistics import NodeLimits
from twinforest.native.jit.compiler import helper
from twinforest.native.jit.lanes import count_bits, get, put

SPARSEST = 3
"""Ranks that span more than this many times the node's rows are renumbered before a pass over them."""


class Node(NamedTuple):
    rows: Array
    ranks: Array
    """Of all the tree's rows. They are renumbered node by node, so they compare only within one."""
    spans: Array
    """For each column, a bound on these rows' ranks."""
    statistics: Array
    totals: Array
    limits: NodeLimits


def new_rank_sets(highest_rank: int) -> Array:
    """For each 64 ranks, those that occur as bits, and how many occur before. The bits are 0 between calls."""
    return np.zeros((highest_rank // 64 + 1, 2), np.int64)


@helper
def renumber(rank_sets: Array, ranks: Array, rows: Array, column: int, span: int) -> int:
    """Replace each rank by the count of those below it, and return the highest. MISSING stays MISSING."""
    width = ranks.shape[1]
    put(rank_sets, 0, 1)
    for place in range(len(rows)):
        rank = get(ranks, get(rows, place) * width + column)
        put(rank_sets, 2 * (rank >> 6), get(rank_sets, 2 * (rank >> 6)) | (1 << (rank & 63)))
    total = 0
    for word in range((span >> 6) + 1):
        put(rank_sets, 2 * word + 1, total)
        total += count_bits(get(rank_sets, 2 * word))
    for place in range(len(rows)):
        entry = get(rows, place) * width + column
        rank = get(ranks, entry)
        below = count_bits(get(rank_sets, 2 * (rank >> 6)) & ((1 << (rank & 63)) - 1))
        put(ranks, entry, get(rank_sets, 2 * (rank >> 6) + 1) + below)
    for word in range((span >> 6) + 1):
        put(rank_sets, 2 * word, 0)
    return total - 1
