"""How a tree is stored, and how rows are sent down it.

A tree is an int32 matrix with one row per split, parents before children. A child is a split's number, or
`~leaf`, which is negative. A tree with no splits is leaf 0.
"""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import get, put

TEST = 0
"""Twice the covariate's number, plus 1 if missing values go right."""
THRESHOLD = 1
"""The highest rank that goes left."""
LEFT = 2
RIGHT = 3
SPLIT_FIELDS = 4
_FEW_ROWS = 20


class Router(NamedTuple):
    """Working space. The caller lists the rows at the front of `rows`, and finds each row's leaf in `reached`."""

    rows: Array
    reached: Array
    pending: Array
    waiting: Array


def new_router(most_rows: int, num_rows: int) -> Router:
    """For up to `most_rows` at a time, of rows numbered below `num_rows`."""
    return Router(
        np.empty(2 * most_rows + 1, np.uint32),
        np.empty(num_rows, np.int32),
        np.empty(most_rows + 1, np.uint32),
        np.empty((most_rows + 1, 4), np.int64),
    )


@inlined
def goes_right(rank: int, threshold: int, missing_right: int) -> bool:
    """Subtracting 1 wraps a missing value's rank round to the top."""
    return bool(np.uint32(rank - missing_right) > np.uint32(threshold - missing_right))


@inlined
def route_rows(splits: Array, ranks: Array, rows: Array, router: Router) -> None:
    for place in range(len(rows)):
        router.rows[place] = rows[place]
    route(splits, ranks, len(rows), router)


@helper
def route(splits: Array, ranks: Array, count: int, router: Router) -> None:
    """Send the first `count` of `router.rows` to their leaves, shuffling that list.

    Near the root a node divides all its rows in one tight loop. Further down, starting and ending such loops
    would cost more than the rows do, so there all rows take one step before any takes the next.
    """
    rows, waiting, width = router.rows, router.waiting, ranks.shape[1]
    node, start, spare = 0 if len(splits) else ~0, 0, count
    num_waiting = num_pending = 0
    while True:
        if node >= 0 and count > _FEW_ROWS:
            test, threshold = get(splits, SPLIT_FIELDS * node + TEST), get(splits, SPLIT_FIELDS * node + THRESHOLD)
            left, right = start, spare
            for place in range(start, start + count):
                row = get(rows, place)
                put(rows, left, row)
                put(rows, right, row)
                is_right = goes_right(get(ranks, row * width + (test >> 1)), threshold, test & 1)
                left, right = left + 1 - is_right, right + is_right
            # The right child goes first, with the room that the left one has given up as its spare.
            waiting[num_waiting, 0], waiting[num_waiting, 1] = get(splits, SPLIT_FIELDS * node + LEFT), start
            waiting[num_waiting, 2], waiting[num_waiting, 3] = spare, left - start
            num_waiting += left > start
            node, start, spare, count = get(splits, SPLIT_FIELDS * node + RIGHT), spare, left, right - spare
            continue
        for place in range(count):
            row = get(rows, start + place)
            put(router.reached, row, node if node >= 0 else ~node)
            put(router.pending, num_pending, row)
            num_pending += node >= 0
        if not num_waiting:
            break
        num_waiting -= 1
        node, start = waiting[num_waiting, 0], waiting[num_waiting, 1]
        spare, count = waiting[num_waiting, 2], waiting[num_waiting, 3]
    _step_down(splits, ranks, num_pending, router)


@inlined
def _step_down(splits: Array, ranks: Array, num_pending: int, router: Router) -> None:
    """The steps of different rows are independent and free of branches, so the processor overlaps them."""
    while num_pending:
        still_pending = 0
        for turn in range(num_pending):
            row = get(router.pending, turn)
            split = SPLIT_FIELDS * get(router.reached, row)
            test = get(splits, split + TEST)
            rank = get(ranks, row * ranks.shape[1] + (test >> 1))
            child = get(splits, split + LEFT + goes_right(rank, get(splits, split + THRESHOLD), test & 1))
            sign = child >> 63
            put(router.reached, row, child ^ sign)
            put(router.pending, still_pending, row)
            still_pending += 1 + sign
        num_pending = still_pending
