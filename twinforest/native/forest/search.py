"""The exact search for a node's best split, with every sum taken in grf's order."""

from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.statistics import MARKED, ROWS, NodeLimits, split_gain
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES, load, spread, store


class Split(NamedTuple):
    """Rows go left up to `rank`. A gain of 0 means that there is no split."""

    gain: float
    candidate: int
    rank: int
    missing_left: bool


class Buckets(NamedTuple):
    """Working space, ranks × statistics. `sums` is all zeros between calls."""

    sums: Array
    running: Array


def new_buckets(most_rows: int, width: int) -> Buckets:
    return Buckets(aligned_zeros((2 * most_rows + 1, width)), aligned_zeros((2 * most_rows + 1, width)))


@helper
def best_split(
    rule: Any,
    buckets: Buckets,
    ranks: Array,
    rows: Array,
    columns: Array,
    bounds: Array,
    statistics: Array,
    totals: Array,
    limits: NodeLimits,
) -> Split:
    """The first split with the greatest gain above 0, taking `columns` in order."""
    # Starting with the highest bound usually leaves nothing else to search.
    favourite = 0
    for candidate in range(len(columns)):
        favourite = candidate if bounds[candidate] > bounds[favourite] else favourite
    best = Split(0.0, 0, 0, True)
    for turn in range(len(columns)):
        candidate = favourite if turn == 0 else 0 if turn == favourite else turn
        if bounds[candidate] < best.gain or bounds[candidate] <= 0:
            continue
        last_rank = _fill_buckets(buckets.sums, ranks, rows, columns[candidate], statistics)
        split = _best_cut(rule, buckets, last_rank, candidate, totals, limits)
        if split.gain > best.gain or (split.gain == best.gain and candidate < best.candidate):
            best = split
    return best


@inlined
def _fill_buckets(sums: Array, ranks: Array, rows: Array, column: int, statistics: Array) -> int:
    """Sum the statistics by rank, and return the highest. Row order here is the order of a stable sort."""
    width = sums.shape[1]
    last_rank = 0
    for block in range(0, width, LANES):
        for place in range(len(rows)):
            rank = int(ranks[rows[place], column])
            last_rank = max(last_rank, rank)
            bucket = rank * width + block
            store(sums, bucket, load(sums, bucket) + load(statistics, place * width + block))
    return last_rank


@inlined
def _best_cut(rule: Any, buckets: Buckets, last_rank: int, candidate: int, totals: Array, limits: NodeLimits) -> Split:
    """Sweep with the missing rows on the left, then, if there are any, on the right. Clears the buckets.

    An empty bucket repeats the cut before it, which it cannot beat, so it needs no test.
    """
    best_gain, best_rank, missing_left = 0.0, 0, True
    for first_rank in range(2 if buckets.sums[MISSING, ROWS] else 1):
        _accumulate(buckets, first_rank, last_rank)
        for rank in range(first_rank, last_rank):
            left = buckets.running[rank]
            if _within_limits(left, totals, limits):
                gain = split_gain(rule, left, totals, best_gain)
                if gain > best_gain:
                    best_gain, best_rank, missing_left = gain, rank, first_rank == MISSING
    for offset in range(0, (last_rank + 1) * buckets.sums.shape[1], LANES):
        store(buckets.sums, offset, 0.0)
    return Split(best_gain, candidate, best_rank, missing_left)


@inlined
def _accumulate(buckets: Buckets, first_rank: int, last_rank: int) -> None:
    width = buckets.sums.shape[1]
    for block in range(0, width, LANES):
        running = spread(0.0)
        for rank in range(first_rank, last_rank):
            running += load(buckets.sums, rank * width + block)
            store(buckets.running, rank * width + block, running)


@inlined
def _within_limits(left: Array, totals: Array, limits: NodeLimits) -> bool:
    unmarked, all_unmarked = left[ROWS] - left[MARKED], totals[ROWS] - totals[MARKED]
    return (
        limits.fewest_rows <= left[ROWS] <= totals[ROWS] - limits.fewest_rows
        and limits.fewest_marked <= left[MARKED] <= totals[MARKED] - limits.fewest_marked
        and limits.fewest_unmarked <= unmarked <= all_unmarked - limits.fewest_unmarked
    )
