"""How a tree is stored, and how rows are sent down it.

A tree is an int32 matrix with one row per split, parents before children. A child is a split's number, or
`~leaf`, which is negative. A tree with no splits is leaf 0.
"""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined

TEST = 0
"""Twice the covariate's number, plus 1 if missing values go right."""
THRESHOLD = 1
"""The highest rank that goes left."""
LEFT = 2
RIGHT = 3
SPLIT_FIELDS = 4


@inlined
def goes_right(rank: int, threshold: int, missing_right: int) -> int:
    return int((rank > threshold) | (rank < missing_right))


@helper
def route(splits: Array, ranks: Array, rows: Array, leaves: Array, pending: Array) -> None:
    """Write the leaf that each of `rows` reaches to `leaves`. `pending` is working space.

    All rows take one step before any takes the next. Steps of different rows are independent and free of
    branches, so the processor overlaps them; following one row to its leaf is several times slower.
    """
    num_pending = len(rows) if len(splits) else 0
    for place in range(len(rows)):
        pending[place] = place
        leaves[place] = 0 if len(splits) else ~0
    while num_pending:
        still_pending = np.uint32(0)
        for turn in range(num_pending):
            place = pending[turn]
            split = np.uint32(leaves[place])
            test = np.uint32(splits[split, TEST])
            rank = ranks[rows[place], test >> 1]
            child = splits[split, LEFT + goes_right(rank, splits[split, THRESHOLD], int(test & 1))]
            leaves[place] = child
            pending[still_pending] = place
            still_pending = np.uint32(still_pending + (child >= 0))
        num_pending = int(still_pending)
    for place in range(len(rows)):
        leaves[place] = ~leaves[place]
