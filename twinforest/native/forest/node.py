"""The node being split, with its own copy of its rows' ranks.

The copy holds columns in groups of eight, so that one load gives a row's ranks in a whole group. A column's place in
the copy is its slot.
"""

from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.statistics import NodeLimits
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import gather, get, load, load_every, prefetch, store

# This many rows stay in the cache from one group to the next.
_CHUNK = 32
# More than these do not fit the nearer caches, so the next chunk is fetched while one is copied.
_CACHED_RANKS = 100_000


class Node(NamedTuple):
    size: int
    ranks: Array
    """groups × rows × lanes."""
    spans: Array
    """For each slot, its column's highest rank in all the data."""
    statistics: Array
    totals: Array
    limits: NodeLimits
    dense_ranks: Array
    """The rows' ranks in the column being searched, renumbered without gaps."""


@inlined
def slot_start(ranks: Array, slot: int) -> int:
    """Where a column begins in a node's copy. Its ranks are LANES apart."""
    return slot // LANES * ranks.shape[1] * LANES + slot % LANES


@inlined
def slot_ranks(ranks: Array, slot: int, place: int) -> Any:
    return load_every(ranks, slot_start(ranks, slot) + place * LANES, LANES)


@inlined
def copy_ranks(
    source: Array, rows: Array, columns: Array, adjacent: bool, target: Array, steps: tuple[int, int]
) -> None:
    """`steps` are the distances in `target` between rows and between groups. `columns` is read in whole groups.

    `adjacent` says that the columns are 0, 1, 2 and so on, and that rows of `source` are padded to whole groups.
    """
    width = source.shape[1]
    for chunk in range(0, len(rows), _CHUNK):
        for first in range(0, len(columns), LANES):
            to_fetch = min(first + LANES, width) - 1 if first else 0  # Between them, the groups touch both ends.
            for place in range(chunk, min(chunk + _CHUNK, len(rows))):
                if source.size > _CACHED_RANKS and place + _CHUNK < len(rows):
                    prefetch(source, get(rows, place + _CHUNK) * width + to_fetch)
                start = get(rows, place) * width
                ranks = load(source, start + first) if adjacent else gather(source, start, 1, columns, first)
                store(target, first // LANES * steps[1] + place * steps[0], ranks)
