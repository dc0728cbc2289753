"""Updating one tree: a Metropolis-Hastings move on its structure, then new leaf values.

The residuals are read and written once per tree. The pass that sums them for this tree first pays what the
previous tree's new values owe them. One leaf's sum comes by subtraction, and one leaf's change is carried
as a shift of all rows, so a tree with two leaves costs one addition and one sum.
"""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.moves import Proposal, propose
from twinforest.native.bart.rowsets import RowSets, add_and_sum, count_shared, divide, sum_shared
from twinforest.native.bart.state import Ensemble, Residuals, Rows
from twinforest.native.bart.trees import LEAF, at, copy_with_gap
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import LANES, sum_lanes
from twinforest.native.jit.memory import load, store
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import normal

_EMPTY_LEAF_SCORE = -1e7


@inlined
def update_tree(ensemble: Ensemble, generator: Array, residuals: Residuals, number: int) -> None:
    """Node i of the tree has the row set `old + i`, and node i of the proposal `new + i`."""
    room, scalars, sets = ensemble.trees.shape[1], ensemble.scalars[0], ensemble.sets
    tree = ensemble.trees[number, : ensemble.sizes[number]]
    old = 2 * room * (number & 1)
    new = old + room
    proposal = propose(generator, ensemble.prior, ensemble.moves, tree, ensemble.proposed)
    find_rows(ensemble.rows, sets, tree, old)
    proposed = ensemble.proposed[: proposal.size]
    changed = proposed[at(proposed, proposal.new_top).first : proposal.new_top + 1] if proposal.size else proposed
    first_changed = proposal.new_top + 1 - len(changed)
    replaced = tree[first_changed : proposal.old_top + 1]
    if proposal.size:
        find_rows(ensemble.rows, sets, proposed, new)
        _weigh_proposed_leaves(residuals.weights, sets, changed, new + first_changed, replaced, old + first_changed)

    num_old = _list_leaves(sets, tree, old, 0)
    num_summed = _list_leaves(sets, changed, new + first_changed, num_old)
    add_and_sum(sets, residuals.values, ensemble.rows.size, scalars.num_owed, num_summed, residuals.weights)
    whole_total = scalars.total
    for node in range(len(tree)):
        here = at(tree, node)
        here.total = here.weight * here.value if here.rule == LEAF else 0.0
        whole_total += here.total
    _total_leaves(sets, tree, 0, scalars.shift, whole_total)
    squares = _squares_without(tree, scalars.squares)

    if proposal.size:
        _total_leaves(sets, changed, num_old, scalars.shift, _sum_of_totals(replaced))
        ratio = _likelihood_ratio(ensemble, residuals, replaced, changed, old + first_changed, squares)
        if uniform(generator) < proposal.ratio * ratio:
            _accept(ensemble, number, proposal, replaced, old + first_changed, changed)
            _draw_values(ensemble, generator, ensemble.trees[number, : proposal.size], new, whole_total, squares)
            return
    scalars.num_owed = 0
    _draw_values(ensemble, generator, tree, old, whole_total, squares)


@inlined
def find_rows(rows: Rows, sets: RowSets, tree: Array, first_set: int) -> None:
    width = len(rows.everyone)
    for word in range(0, width, LANES):
        store(sets.words, (first_set + len(tree) - 1) * width + word, load(rows.everyone, word))
    for node in range(len(tree) - 1, 1, -1):
        here = at(tree, node)
        if here.rule != LEAF:
            divide(sets.words, first_set + node, rows.above, here.rule, first_set + here.left, first_set + node - 1)


@inlined
def _weigh_proposed_leaves(weights: Array, sets: RowSets, changed: Array, new: int, replaced: Array, old: int) -> None:
    """Give each proposed leaf its rows and weight, and as `total` what the present leaves fit in those rows."""
    for node in range(len(changed)):
        leaf = at(changed, node)
        if leaf.rule == LEAF:
            count, weight, total = 0, 0.0, 0.0
            for source in range(len(replaced)):
                if at(replaced, source).rule == LEAF:
                    shared = count_shared(sets.words, new + node, old + source)
                    share = float(shared)
                    if len(weights) and shared:
                        is_whole = shared == at(replaced, source).rows
                        share = (
                            at(replaced, source).weight
                            if is_whole
                            else sum_shared(sets, new + node, old + source, weights)
                        )
                    count, weight, total = count + shared, weight + share, total + share * at(replaced, source).value
            leaf.rows, leaf.weight, leaf.total = count, weight, total


@inlined
def _list_leaves(sets: RowSets, nodes: Array, first_set: int, count: int) -> int:
    """List the leaves whose residuals the next pass sums. Node 0 is left out, since its sum comes by subtraction."""
    for node in range(1, len(nodes)):
        sets.summed[np.uint64(count)] = first_set + node
        count += at(nodes, node).rule == LEAF
    return count


@inlined
def _total_leaves(sets: RowSets, nodes: Array, entry: int, shift: float, remaining: float) -> None:
    """Add the residuals' sums to each leaf's own fit, so that `total` is of the residuals from the other trees."""
    for node in range(1, len(nodes)):
        leaf = at(nodes, node)
        if leaf.rule == LEAF:
            leaf.total += sum_lanes(load(sets.sums, entry * LANES)) + shift * leaf.weight
            remaining -= leaf.total
            entry += 1
    at(nodes, 0).total = remaining


@inlined
def _sum_of_totals(nodes: Array) -> float:
    total = 0.0
    for node in range(len(nodes)):
        total += at(nodes, node).total
    return total


@inlined
def _squares_without(tree: Array, squares: float) -> float:
    """The weighted sum of squares of the residuals from the other trees, given that of the residuals from all."""
    for node in range(len(tree)):
        leaf = at(tree, node)
        squares += leaf.value * (2 * leaf.total - leaf.weight * leaf.value) if leaf.rule == LEAF else 0.0
    return squares


@inlined
def _score(nodes: Array, scalars: Any) -> tuple[float, float, bool]:
    """The marginal likelihood without its sum of squares, as exp(score)·√shrinkage, and whether a leaf is empty."""
    shrinkage, score, has_empty_leaf = 1.0, 0.0, False
    prior_weight = scalars.leaf_precision * scalars.variance
    for node in range(len(nodes)):
        leaf = at(nodes, node)
        if leaf.rule == LEAF:
            inverse = 1 / (prior_weight + leaf.weight)
            shrinkage *= prior_weight * inverse
            # dbarts rejects a leaf whose rows all have weight 0.
            score += leaf.total * leaf.total * inverse if leaf.weight > 0 or not leaf.rows else math.nan
            has_empty_leaf |= leaf.rows == 0
            if shrinkage < 1e-100:
                score, shrinkage = score + scalars.variance * math.log(shrinkage), 1.0
    return score / (2 * scalars.variance), shrinkage, has_empty_leaf


@inlined
def _likelihood_ratio(
    ensemble: Ensemble, residuals: Residuals, replaced: Array, changed: Array, old: int, squares: float
) -> float:
    scalars = ensemble.scalars[0]
    old_score, old_shrinkage, old_is_empty = _score(replaced, scalars)
    new_score, new_shrinkage, new_is_empty = _score(changed, scalars)
    if old_is_empty or new_is_empty:
        # dbarts' score for an empty leaf is finite, so a very poor fit can lose to it.
        within_reach = squares / scalars.variance > -_EMPTY_LEAF_SCORE
        misfit = _squares_in(ensemble, residuals, replaced, old) / (2 * scalars.variance) if within_reach else 0.0
        old_score = _EMPTY_LEAF_SCORE if old_is_empty else old_score - misfit
        new_score = _EMPTY_LEAF_SCORE if new_is_empty else new_score - misfit
        old_shrinkage, new_shrinkage = 1.0 if old_is_empty else old_shrinkage, 1.0 if new_is_empty else new_shrinkage
    gain = new_score - old_score
    return math.exp(gain) * math.sqrt(new_shrinkage / old_shrinkage) if not gain < -700 else 0.0


@helper
def _squares_in(ensemble: Ensemble, residuals: Residuals, nodes: Array, first_set: int) -> float:
    squares = 0.0
    for node in range(len(nodes)):
        if nodes[node].rule == LEAF:
            for row in range(ensemble.rows.size):
                if (ensemble.sets.bytes[first_set + node, row >> 3] >> (row & 7)) & 1:
                    residual = residuals.values[row] + ensemble.scalars[0].shift + nodes[node].value
                    squares += residual * residual * (residuals.weights[row] if len(residuals.weights) else 1.0)
    return squares


@inlined
def _accept(ensemble: Ensemble, number: int, proposal: Proposal, replaced: Array, old: int, changed: Array) -> None:
    """Level the replaced leaves to one value, from which the new ones then start."""
    level = at(replaced, 0).value
    ensemble.scalars[0].num_owed = 0
    for node in range(1, len(replaced)):
        if at(replaced, node).rule == LEAF:
            _owe(ensemble, old + node, at(replaced, node).value - level)
    for node in range(len(changed)):
        at(changed, node).value = level
    tree = ensemble.trees[number]
    for node in range(proposal.new_top + 1 - len(changed)):
        at(ensemble.proposed, node).total = at(tree, node).total
    for node in range(proposal.new_top + 1, proposal.size):
        at(ensemble.proposed, node).total = at(tree, node + proposal.old_top - proposal.new_top).total
    ensemble.sizes[number] = copy_with_gap(ensemble.proposed, proposal.size, 0, 0, 0, tree)


@inlined
def _owe(ensemble: Ensemble, which: int, amount: float) -> None:
    """Note that the next pass over the residuals must add this amount to the rows of this set."""
    scalars = ensemble.scalars[0]
    ensemble.sets.added[np.uint64(scalars.num_owed)] = which
    ensemble.sets.amounts[np.uint64(scalars.num_owed)] = amount
    scalars.num_owed += 1


@inlined
def _draw_values(
    ensemble: Ensemble, generator: Array, tree: Array, first_set: int, total: float, squares: float
) -> None:
    """Draw the leaves' values. `total` and `squares` are the weighted sums of the residuals from the other trees."""
    scalars = ensemble.scalars[0]
    prior_weight = scalars.leaf_precision * scalars.variance
    shift = 0.0
    for node in range(len(tree)):
        leaf = at(tree, node)
        if leaf.rule == LEAF:
            inverse = 1 / (prior_weight + leaf.weight)
            value = 0.0
            if leaf.rows:
                value = leaf.total * inverse + normal(generator) * math.sqrt(scalars.variance * inverse)
            if node:
                _owe(ensemble, first_set + node, leaf.value - value - shift)
            else:
                shift = leaf.value - value
            leaf.value = value
            total -= leaf.weight * value
            squares -= value * (2 * leaf.total - leaf.weight * value)
    scalars.shift += shift
    scalars.total, scalars.squares = total, squares
