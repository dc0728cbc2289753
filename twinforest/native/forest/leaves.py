"""Filling a grown tree's leaves with its estimation rows, and pruning those that stay empty."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.tree import LEFT, RIGHT, TEST, THRESHOLD, Router, new_router, route_rows
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES, spread, where
from twinforest.native.jit.memory import get, load, put, store

LEAF_WEIGHT = 0
"""A leaf's first value is its rows' mean weight. If that is 0, the leaf is empty, and its tree does not count there."""
_LEAST_WEIGHT = 1e-16
_EMPTY = -(2**31)


class LeafWorkspace(NamedTuple):
    """Workspace."""

    router: Router
    sizes: Array
    sums: Array
    """All zeros between calls, as is `sizes`."""
    leaf_links: Array
    split_links: Array
    """What takes each grown split's place in the pruned tree."""


def new_leaf_workspace(most_rows: int, num_rows: int, width: int) -> LeafWorkspace:
    return LeafWorkspace(
        router=new_router(most_rows, num_rows),
        sizes=np.zeros(most_rows, np.int32),
        sums=aligned_zeros((most_rows, width + -width % LANES)),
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
    workspace: LeafWorkspace,
    leaves: Array,
) -> int:
    """Write each leaf's mean of `contributions` to `leaves`. Prune `splits` in place; return how many stay.

    Both matrices are taken in lanes, so eight places must follow them.
    """
    route_rows(splits, ranks, rows, workspace.router)
    _sum_leaves(contributions, rows, workspace)
    width, padded_width, num_leaves = leaves.shape[1], workspace.sums.shape[1], 0
    for leaf in range(len(splits) + 1):
        size, is_filled = (
            get(workspace.sizes, leaf),
            get(workspace.sums, leaf * padded_width + LEAF_WEIGHT) > _LEAST_WEIGHT,
        )
        for block in range(0, width, LANES):
            means = load(workspace.sums, leaf * padded_width + block) / size
            store(leaves, num_leaves * width + block, where(spread(is_filled), means, 0))
            store(workspace.sums, leaf * padded_width + block, 0.0)
        kept = (size > 0) | (not prune)
        put(workspace.sizes, leaf, 0)
        put(workspace.leaf_links, leaf, ~num_leaves if kept else _EMPTY)
        num_leaves += kept
    if num_leaves <= len(splits):
        _prune(splits, workspace, num_leaves - 1)
    return num_leaves - 1


@inlined
def _sum_leaves(contributions: Array, rows: Array, workspace: LeafWorkspace) -> None:
    width, padded_width = contributions.shape[1], workspace.sums.shape[1]
    for block in range(0, width, LANES):
        for place in range(len(rows)):
            row = get(rows, place)
            leaf = get(workspace.router.reached, row)
            total = leaf * padded_width + block
            store(workspace.sums, total, load(workspace.sums, total) + load(contributions, row * width + block))
            put(workspace.sizes, leaf, get(workspace.sizes, leaf) + (block == 0))


@inlined
def _prune(splits: Array, workspace: LeafWorkspace, num_kept: int) -> None:
    """Working upward, replace a split that has an empty side by its other side."""
    number = num_kept
    for split in range(len(splits) - 1, -1, -1):
        left, right = _link(splits[split, LEFT], workspace), _link(splits[split, RIGHT], workspace)
        splits[split, LEFT], splits[split, RIGHT] = left, right
        kept = min(left, right) != _EMPTY
        number -= kept
        workspace.split_links[split] = number if kept else max(left, right)
    for split in range(len(splits)):
        kept = min(splits[split, LEFT], splits[split, RIGHT]) != _EMPTY
        for field in (TEST, THRESHOLD, LEFT, RIGHT):
            splits[number, field] = splits[split, field]
        number += kept


@inlined
def _link(child: int, workspace: LeafWorkspace) -> int:
    return workspace.split_links[child] if child >= 0 else workspace.leaf_links[~child]
