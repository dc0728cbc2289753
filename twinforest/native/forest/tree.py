"""How a tree is stored, and how rows are sent down it.

A tree is an int32 matrix with one row per split, parents before children. A child is a split's number, or
`~leaf`, which is negative. A tree with no splits is leaf 0.
"""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES, count_bits, lane_bits, permuted
from twinforest.native.jit.memory import gather, get, load, load_every, put, store

TEST = 0
"""Twice the covariate's number, plus 1 if missing values go right."""
THRESHOLD = 1
"""The highest rank that goes left."""
LEFT = 2
RIGHT = 3
SPLIT_FIELDS = 4
_FEW_ROWS = 12
_MOST_PENDING = 512
# For each set of lanes, as bits, an order that brings them to the front.
_CHOSEN_FIRST = np.argsort(~np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1, axis=1, kind="stable").astype(
    np.uint8
)


class RankColumn(NamedTuple):
    """Ranks at even steps through an array."""

    ranks: Array
    start: int
    stride: int
    by_row: bool
    """Whether there is one for every row number, or only for each place in a list of rows."""


class Router(NamedTuple):
    """Workspace. The caller finds each row's leaf in `reached`."""

    rows: Array
    spare: Array
    links: Array
    """Where each of `rows` has got to."""
    reached: Array
    waiting: Array


def new_router(most_rows: int, num_rows: int) -> Router:
    """For up to `most_rows` at a time, of rows numbered below `num_rows`."""
    return Router(
        np.zeros(most_rows + LANES, np.uint32),
        np.empty(most_rows + LANES, np.uint32),
        np.empty(most_rows + LANES, np.int32),
        np.empty(num_rows, np.int32),
        np.empty((most_rows + 1, 2), np.int32),
    )


@inlined
def goes_right(rank: int, threshold: int, missing_right: int) -> bool:
    """Subtracting 1 wraps a missing value's rank round to the top."""
    return bool(np.uint32(rank - missing_right) > np.uint32(threshold - missing_right))


@inlined
def partition(rows: Array, column: RankColumn, missing_right: int, threshold: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping the order on both sides, and return their number.

    Rows move eight at a time, without a branch on their side. Any eight row numbers must follow the list.
    """
    following, num_left, num_right = load(rows, len(rows)), 0, 0
    for place in range(0, len(rows), LANES):
        block, present = load(rows, place), (1 << min(LANES, len(rows) - place)) - 1
        if column.by_row:
            ranks = gather(column.ranks, column.start, column.stride, rows, place)
        else:
            ranks = load_every(column.ranks, column.start + column.stride * place, column.stride)
        right = lane_bits(ranks - missing_right > threshold - missing_right) & present
        store(rows, num_left, permuted(block, load(_CHOSEN_FIRST, LANES * (present - right))))
        store(spare, num_right, permuted(block, load(_CHOSEN_FIRST, LANES * right)))
        num_left, num_right = num_left + count_bits(present - right), num_right + count_bits(right)
    for place in range(0, num_right, LANES):
        store(rows, num_left + place, load(spare, place))
    store(rows, len(rows), following)
    return num_left


@helper
def route_rows(splits: Array, ranks: Array, rows: Array, router: Router) -> None:
    """Near the root a node divides all its rows at once. Further down, starting and ending that would cost more than
    the rows do, so there many nodes' rows take one step before any takes the next.
    """
    for place in range(len(rows)):
        put(router.rows, place, get(rows, place))
    link, start, end, first_pending, num_waiting = 0 if len(splits) else ~0, 0, len(rows), 0, 0
    while True:
        while link >= 0 and end - start > _FEW_ROWS:
            test, threshold = get(splits, SPLIT_FIELDS * link + TEST), get(splits, SPLIT_FIELDS * link + THRESHOLD)
            column = RankColumn(ranks, test >> 1, ranks.shape[1], True)
            middle = start + partition(router.rows[start:end], column, test & 1, threshold, router.spare)
            put(router.waiting, 2 * num_waiting, get(splits, SPLIT_FIELDS * link + RIGHT))
            put(router.waiting, 2 * num_waiting + 1, end)
            link, end, num_waiting = get(splits, SPLIT_FIELDS * link + LEFT), middle, num_waiting + (middle < end)
        for place in range(start, end, LANES):
            store(router.links, place, link)
        if end - first_pending > _MOST_PENDING or not num_waiting:
            _step_down(splits, ranks, first_pending, end, router)  # While these rows are still in the cache.
            first_pending = end
        if not num_waiting:
            return
        num_waiting -= 1
        link, start, end = get(router.waiting, 2 * num_waiting), end, get(router.waiting, 2 * num_waiting + 1)


@inlined
def _step_down(splits: Array, ranks: Array, start: int, end: int, router: Router) -> None:
    """The steps of different rows are independent and free of branches, so the processor overlaps them."""
    num_pending = 0
    for place in range(start, end):
        num_pending = _arrive(router, get(router.rows, place), get(router.links, place), num_pending)
    while num_pending:
        still_pending = 0
        for turn in range(num_pending):
            row = get(router.spare, turn)
            split = SPLIT_FIELDS * get(router.reached, row)
            test = get(splits, split + TEST)
            rank = get(ranks, row * ranks.shape[1] + (test >> 1))
            child = get(splits, split + LEFT + goes_right(rank, get(splits, split + THRESHOLD), test & 1))
            still_pending = _arrive(router, row, child, still_pending)
        num_pending = still_pending


@inlined
def _arrive(router: Router, row: int, link: int, num_pending: int) -> int:
    """Note the row's split or leaf. It is listed as pending in any case, but only a split lengthens the list."""
    sign = link >> 63
    put(router.reached, row, link ^ sign)
    put(router.spare, num_pending, row)
    return num_pending + 1 + sign
