"""The exact search for a node's best split, with every sum taken in grf's order."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import SPARSEST, Node, renumber
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.statistics import MARKED, ROWS, NodeLimits, split_gain
from twinforest.native.forest.survey import Survey
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import LANES, get, load, spread, store

# An equal gain on an earlier candidate wins, so the search looks from just below the best.
_JUST_BELOW = 1 - 2.0**-50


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
    return Buckets(*aligned_zeros((2, SPARSEST * most_rows + 1, width)))


@strategy
def confirm_gain(rule: Any, node: Node, column: int, cut: Split) -> float:
    """For a rule whose gain is no function of sums, `split_gain` is only a bound, and this is the gain itself."""
    return cut.gain


@strategy
def gains_are_bounds(rule: Any) -> bool:
    return False


@inlined
def best_split(rule: Any, buckets: Buckets, survey: Survey, node: Node, columns: Array, likely_gain: float) -> Split:
    """The first split with the greatest gain above 0, taking `columns` in order."""
    # Starting with the highest bound usually leaves nothing else to search.
    bounds, favourite = survey.bounds, 0
    for candidate in range(len(columns)):
        favourite = candidate if get(bounds, candidate) > get(bounds, favourite) else favourite
    best, turn = Split(0.0, 0, 0, True), 0
    while turn < len(columns):
        candidate = favourite if turn == 0 else 0 if turn == favourite else turn
        turn += 1
        if not _beats(get(bounds, candidate), candidate, best):
            continue
        column = get(columns, candidate)
        if get(node.spans, column) > SPARSEST * len(node.rows):
            node.spans[column] = renumber(survey.rank_sets, node.ranks, node.rows, column, get(node.spans, column))
        _fill_buckets(buckets.sums, node, column)
        split = _best_cut(rule, buckets, node, column, candidate, max(likely_gain, best.gain * _JUST_BELOW))
        if _beats(split.gain, candidate, best):
            best = split
        elif likely_gain > 0:
            turn = 0  # A penalty, or a limit that the survey does not know, has struck. Look again, lower.
        likely_gain = 0.0
    return best


@inlined
def _beats(gain: float, candidate: int, best: Split) -> bool:
    return gain > best.gain or (gain == best.gain and candidate < best.candidate)


@inlined
def _fill_buckets(sums: Array, node: Node, column: int) -> None:
    """Sum the statistics by rank. Row order here is the order of a stable sort."""
    width = sums.shape[1]
    for block in range(0, width, LANES):
        for place in range(len(node.rows)):
            bucket = get(node.ranks, get(node.rows, place) * node.ranks.shape[1] + column) * width + block
            store(sums, bucket, load(sums, bucket) + load(node.statistics, place * width + block))


@inlined
def _best_cut(rule: Any, buckets: Buckets, node: Node, column: int, candidate: int, to_beat: float) -> Split:
    """Sweep with the missing rows on the left, then, if there are any, on the right. Clears the buckets."""
    span, best = get(node.spans, column), Split(0.0, candidate, 0, True)
    last_start = int(buckets.sums[MISSING, ROWS] > 0)
    for first_rank in range(last_start + 1):
        _accumulate(buckets, first_rank, span, clear=first_rank == last_start)
        floor = max(to_beat, best.gain)
        cut = _sweep(rule, buckets.running, node, column, Split(floor, candidate, span, first_rank == MISSING), False)
        if gains_are_bounds(rule) and cut.gain > floor:
            # Confirming the highest bound first spares confirming all those on the way up to it.
            floor = max(floor, confirm_gain(rule, node, column, cut) * _JUST_BELOW)
            cut = _sweep(rule, buckets.running, node, column, Split(floor, candidate, span, cut.missing_left), True)
        if cut.gain > floor:
            best = cut
    return best


@inlined
def _sweep(rule: Any, running: Array, node: Node, column: int, start: Split, confirm: bool) -> Split:
    """The first cut below `start.rank` with the greatest gain, if that is above `start.gain`.

    An empty bucket repeats the cut before it, which it cannot beat, so it needs no test.
    """
    best_gain, best_rank, totals = start.gain, 0, node.totals
    # No cut follows the last bucket, even where the missing rows would make up a right child.
    fewest, most = (
        float(node.limits.fewest_rows),
        min(totals[ROWS] - node.limits.fewest_rows, running[start.rank, ROWS] - 1),
    )
    for rank in range(int(not start.missing_left), start.rank):
        left = running[np.uint64(rank)]
        if fewest <= left[ROWS] <= most:
            gain = split_gain(rule, left, totals, best_gain)
            if gain > best_gain and _has_enough_of_each(left, totals, node.limits):
                if confirm:
                    gain = confirm_gain(rule, node, column, Split(gain, start.candidate, rank, start.missing_left))
                if gain > best_gain:
                    best_gain, best_rank = gain, rank
    return Split(best_gain, start.candidate, best_rank, start.missing_left)


@inlined
def _accumulate(buckets: Buckets, first_rank: int, span: int, clear: bool) -> None:
    width = buckets.sums.shape[1]
    for block in range(0, width, LANES):
        running = spread(0.0)
        for offset in range(first_rank * width + block, (span + 1) * width, width):
            running += load(buckets.sums, offset)
            store(buckets.running, offset, running)
            if clear:
                store(buckets.sums, offset, 0.0)
        store(buckets.sums, MISSING * width + block, 0.0)


@inlined
def _has_enough_of_each(left: Array, totals: Array, limits: NodeLimits) -> bool:
    unmarked, all_unmarked = left[ROWS] - left[MARKED], totals[ROWS] - totals[MARKED]
    return (
        limits.fewest_marked <= left[MARKED] <= totals[MARKED] - limits.fewest_marked
        and limits.fewest_unmarked <= unmarked <= all_unmarked - limits.fewest_unmarked
    )
