"""Filling a grown tree's leaves with its estimation rows, and pruning those that stay empty."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.tree import LEFT, RIGHT, TEST, THRESHOLD, Router, new_router, route_rows
from twinforest.native.jit.compiler import helper, inlined

LEAF_WEIGHT = 0
"""Every summary starts with the leaf's mean weight. A leaf abstains when that is 0."""
_LEAST_WEIGHT = 1e-16
_EMPTY = -(2**31)


class Filling(NamedTuple):
    """Working space."""

    router: Router
    sizes: Array
    leaf_links: Array
    split_links: Array
    """What takes each grown split's place in the pruned tree."""


def new_filling(most_rows: int, num_rows: int) -> Filling:
    return Filling(
        router=new_router(most_rows, num_rows),
        sizes=np.empty(most_rows, np.int32),
        leaf_links=np.empty(most_rows, np.int32),
        split_links=np.empty(most_rows, np.int32),
    )


@helper
def fill_leaves(
    splits: Array,
    ranks: Array,
    rows: Array,
    contributions: Array,
    prune: bool,
    filling: Filling,
    leaves: Array,
) -> int:
    """Write each leaf's mean of `contributions` to `leaves`. Prune `splits` in place; return how many stay."""
    route_rows(splits, ranks, rows, filling.router)
    sizes = filling.sizes[: len(splits) + 1]
    for leaf in range(len(sizes)):
        sizes[leaf] = 0
    for place in range(len(rows)):
        sizes[np.uint32(filling.router.reached[rows[place]])] += 1

    num_leaves = 0
    for leaf in range(len(sizes)):
        kept = (sizes[leaf] > 0) | (not prune)
        filling.leaf_links[leaf] = ~num_leaves if kept else _EMPTY
        sizes[num_leaves] = sizes[leaf]
        num_leaves += kept
    _average(contributions, rows, filling, leaves[:num_leaves])
    if num_leaves < len(sizes):
        _prune(splits, filling, num_leaves - 1)
    return num_leaves - 1


@inlined
def _average(contributions: Array, rows: Array, filling: Filling, leaves: Array) -> None:
    width = leaves.shape[1]
    for leaf in range(len(leaves)):
        for column in range(width):
            leaves[leaf, column] = 0
    for place in range(len(rows)):
        summary = leaves[np.uint32(~filling.leaf_links[np.uint32(filling.router.reached[rows[place]])])]
        for column in range(width):
            summary[column] += contributions[rows[place], column]
    for leaf in range(len(leaves)):
        votes = leaves[leaf, LEAF_WEIGHT] > _LEAST_WEIGHT
        for column in range(width):
            leaves[leaf, column] = leaves[leaf, column] / filling.sizes[leaf] if votes else 0.0


@inlined
def _prune(splits: Array, filling: Filling, num_kept: int) -> None:
    """Working upward, replace a split that has an empty side by its other side."""
    number = num_kept
    for split in range(len(splits) - 1, -1, -1):
        left, right = _link(splits[split, LEFT], filling), _link(splits[split, RIGHT], filling)
        splits[split, LEFT], splits[split, RIGHT] = left, right
        kept = min(left, right) != _EMPTY
        number -= kept
        filling.split_links[split] = number if kept else max(left, right)
    for split in range(len(splits)):
        kept = min(splits[split, LEFT], splits[split, RIGHT]) != _EMPTY
        for field in (TEST, THRESHOLD, LEFT, RIGHT):
            splits[number, field] = splits[split, field]
        number += kept


@inlined
def _link(child: int, filling: Filling) -> int:
    return filling.split_links[child] if child >= 0 else filling.leaf_links[~child]
