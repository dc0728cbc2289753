"""The exact search for a node's best split, with every sum taken in grf's order."""

from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.node import Node
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.splitting.numbering import SPARSEST, Numbering, new_numbering, number_densely
from twinforest.native.forest.statistics import MARKED, ROWS, NodeLimits, split_gain
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import LANES, spread
from twinforest.native.jit.memory import get, load, store

# An equal gain on an earlier candidate wins, so the search looks from just below the best.
_JUST_BELOW = 1 - 2.0**-50


class Split(NamedTuple):
    """Rows go left up to `rank`. A gain of 0 means that there is no split."""

    gain: float
    candidate: int
    rank: int
    missing_left: bool


class Buckets(NamedTuple):
    """Workspace."""

    sums: Array
    """ranks × statistics, all zeros between calls."""
    left: Array
    numbering: Numbering


def new_buckets(most_rows: int, width: int, highest_rank: int) -> Buckets:
    sums = aligned_zeros((SPARSEST * most_rows + 1, width))
    return Buckets(sums, aligned_zeros((width,)), new_numbering(most_rows, highest_rank))


@strategy
def confirm_gain(rule: Any, node: Node, cut: Split) -> float:
    """For a rule whose gain is no function of sums, `split_gain` is only a bound, and this is the gain itself.

    The cut's rank is one of `node.dense_ranks`.
    """
    return cut.gain


@strategy
def gains_are_bounds(rule: Any) -> bool:
    return False


@inlined
def best_split(rule: Any, buckets: Buckets, node: Node, slots: Array, bounds: Array, best_candidate: int) -> Split:
    """The first split with the greatest gain above 0, taking the candidates' `slots` in order."""
    best = Split(0.0, 0, 0, True)
    for turn in range(len(slots)):
        # Starting with the best candidate usually leaves little else to search.
        candidate = best_candidate if turn == 0 else 0 if turn == best_candidate else turn
        if _beats(get(bounds, candidate), candidate, best):
            slot = get(slots, candidate)
            span = number_densely(
                buckets.numbering, node.ranks, node.size, slot, get(node.spans, slot), node.dense_ranks
            )
            _fill_buckets(buckets.sums, node)
            cut = _best_cut(rule, buckets, node, span, candidate, best.gain * _JUST_BELOW)
            if _beats(cut.gain, candidate, best):
                best = Split(cut.gain, candidate, _original_rank(buckets.numbering, node, cut.rank), cut.missing_left)
    return best


@inlined
def _original_rank(numbering: Numbering, node: Node, dense_rank: int) -> int:
    place = 0
    while get(node.dense_ranks, place) != dense_rank:
        place += 1
    return get(numbering.ranks, place)


@inlined
def _beats(gain: float, candidate: int, best: Split) -> bool:
    return gain > best.gain or (gain == best.gain and candidate < best.candidate)


@inlined
def _fill_buckets(sums: Array, node: Node) -> None:
    """Sum the statistics by rank. Row order here is the order of a stable sort."""
    width = sums.shape[1]
    for block in range(0, width, LANES):
        for place in range(node.size):
            bucket = get(node.dense_ranks, place) * width + block
            store(sums, bucket, load(sums, bucket) + load(node.statistics, place * width + block))


@inlined
def _best_cut(rule: Any, buckets: Buckets, node: Node, span: int, candidate: int, to_beat: float) -> Split:
    """Sweep with the missing rows on the left, then, if there are any, on the right. Clears the buckets."""
    best = Split(0.0, candidate, 0, True)
    for first_rank in range(1 + (buckets.sums[MISSING, ROWS] > 0)):
        floor = max(to_beat, best.gain)
        cut = _sweep(rule, buckets, node, Split(floor, candidate, span, first_rank == MISSING), False)
        if gains_are_bounds(rule) and cut.gain > floor:
            # Confirming the highest bound first spares confirming all those on the way up to it.
            floor = max(floor, confirm_gain(rule, node, cut) * _JUST_BELOW)
            cut = _sweep(rule, buckets, node, Split(floor, candidate, span, cut.missing_left), True)
        if cut.gain > floor:
            best = cut
    for offset in range(0, (span + 1) * buckets.sums.shape[1], LANES):
        store(buckets.sums, offset, 0.0)
    return best


@inlined
def _sweep(rule: Any, buckets: Buckets, node: Node, start: Split, confirm: bool) -> Split:
    """The first cut below `start.rank` with the greatest gain, if that is above `start.gain`.

    An empty bucket repeats the cut before it, which it cannot beat, so it needs no test.
    """
    best_gain, best_rank, totals, left, width = start.gain, 0, node.totals, buckets.left, len(buckets.left)
    # No cut follows the last bucket, even where the missing rows would make up a right child.
    left_out = 0.0 if start.missing_left else buckets.sums[MISSING, ROWS]
    fewest = float(node.limits.fewest_rows)
    most = totals[ROWS] - max(fewest, left_out + 1)
    first_block = spread(0.0)  # Most rules have no other, and in a register it is summed sooner.
    for block in range(LANES, width, LANES):
        store(left, block, 0.0)
    for rank in range(int(not start.missing_left), start.rank):
        first_block += load(buckets.sums, rank * width)
        store(left, 0, first_block)
        for block in range(LANES, width, LANES):
            store(left, block, load(left, block) + load(buckets.sums, rank * width + block))
        if fewest <= left[ROWS] <= most:
            gain = split_gain(rule, left, totals, best_gain)
            if gain > best_gain and _has_enough_of_each(left, totals, node.limits):
                if confirm:
                    gain = confirm_gain(rule, node, Split(gain, start.candidate, rank, start.missing_left))
                if gain > best_gain:
                    best_gain, best_rank = gain, rank
    return Split(best_gain, start.candidate, best_rank, start.missing_left)


@inlined
def _has_enough_of_each(left: Array, totals: Array, limits: NodeLimits) -> bool:
    unmarked, all_unmarked = left[ROWS] - left[MARKED], totals[ROWS] - totals[MARKED]
    return (
        limits.fewest_marked <= left[MARKED] <= totals[MARKED] - limits.fewest_marked
        and limits.fewest_unmarked <= unmarked <= all_unmarked - limits.fewest_unmarked
    )
