"""Changing an ensemble between sweeps: for new rows or cuts, or by draws from the prior."""

import math

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.ensemble import collapse, compact, prune_tree, weigh_leaves
from twinforest.native.bart.rowsets import add_and_sum, count_shared
from twinforest.native.bart.state import Ensemble
from twinforest.native.bart.trees import LEAF, cut_range, lay_out
from twinforest.native.bart.update import find_rows
from twinforest.native.jit.compiler import kernel
from twinforest.native.random.variates import normal


@kernel
def has_empty_leaf(ensemble: Ensemble) -> bool:
    for number in range(len(ensemble.sizes)):
        find_rows(ensemble.rows, ensemble.sets, ensemble.trees[number, : ensemble.sizes[number]], 0)
        for node in range(ensemble.sizes[number]):
            if not count_shared(ensemble.sets.words, node, node):
                return True
    return False


@kernel
def settle(ensemble: Ensemble, weights: Array, prunes: bool) -> None:
    """Derive all that the nodes hold from their rules, after a change to the trees, the rows or the weights."""
    for number in range(len(ensemble.sizes)):
        lay_out(ensemble.prior, ensemble.trees[number, : ensemble.sizes[number]])
        if prunes:
            prune_tree(ensemble, number, weights)
    weigh_leaves(ensemble, weights)


@kernel
def move_rules(ensemble: Ensemble, old_columns: Array, old_cuts: Array, cuts: Array) -> None:
    """Move each rule to the nearest of the new cuts that its ancestors leave open. The ensemble has the new prior.

    A split for which none is left becomes a leaf, at the mean of its leaves. `settle` must follow.
    """
    for number in range(len(ensemble.sizes)):
        tree = ensemble.trees[number, : ensemble.sizes[number]]
        for node in range(len(tree) - 1, 1, -1):
            here = tree[node]
            if here.rule <= LEAF:
                continue
            column, wanted = old_columns[here.rule], old_cuts[here.rule]
            low, high = cut_range(ensemble.prior, tree, node, column)
            if low > high or ensemble.prior.cutless[column]:
                collapse(tree, node, False)
                continue
            here.rule = low
            for rule in range(low + 1, high + 1):
                if abs(cuts[rule] - wanted) <= abs(cuts[here.rule] - wanted):
                    here.rule = rule
        ensemble.sizes[number] = compact(tree)


@kernel
def subtract_trees(ensemble: Ensemble, first: int, end: int, values: Array) -> None:
    """Subtract the fits of the trees first…end - 1 from `values`, which come from `rowsets.padded`."""
    sets = ensemble.sets
    for number in range(first, end):
        tree, count = ensemble.trees[number, : ensemble.sizes[number]], 0
        find_rows(ensemble.rows, sets, tree, 0)
        for node in range(len(tree)):
            sets.added[count], sets.amounts[count] = np.uint64(node), -tree[node].value
            count += tree[node].rule == LEAF
        add_and_sum(sets, values, ensemble.rows.size, count, 0, values[:0])


@kernel
def draw_leaves_from_prior(ensemble: Ensemble, generator: Array) -> None:
    spread = ensemble.leaf_range / (ensemble.scalars[0].k * math.sqrt(len(ensemble.sizes)))
    for number in range(len(ensemble.sizes)):
        for node in ensemble.trees[number, : ensemble.sizes[number]]:
            if node.rule == LEAF:
                node.value = spread * normal(generator)
