"""An ensemble of trees that updates itself against given residuals and weights. Samplers are built from these steps."""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.cuts import Cuts
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.rowsets import add_and_sum, count_shared, new_row_sets, padded, sum_shared
from twinforest.native.bart.state import SCALARS, Ensemble, Residuals, Rows
from twinforest.native.bart.trees import (
    LEAF,
    MOST_NODES,
    NODE,
    TreePrior,
    copy_with_gap,
    draw_rule,
    growth_chance,
    lay_out,
)
from twinforest.native.bart.update import find_rows, update_tree
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.jit.lanes import LANES, spread, sum_lanes
from twinforest.native.jit.memory import load
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import gamma

_FIRST_ROOM = 32
_REMOVED = -2
# A prior that gives larger trees than this usually gives endless ones.
_MOST_STARTING_NODES = 2**10


def rows_of(cuts: Cuts, X: Array) -> Rows:
    everyone = np.packbits(padded(np.ones(len(X))) > 0, bitorder="little").view(np.int64)
    return Rows(len(X), cuts.rows_above(X), everyone)


def new_ensemble(rows: Rows, prior: TreePrior, moves: Moves, num_trees: int, leaf_range: float, k: float) -> Ensemble:
    """An ensemble without nodes. `start_ensemble` gives it its first trees."""
    scalars, trees, sizes = np.zeros(1, SCALARS), np.zeros((num_trees, 0), NODE), np.zeros(num_trees, np.int64)
    scalars["k"] = k
    return Ensemble(rows, prior, moves, leaf_range, scalars, trees, sizes, trees[0], new_row_sets(0, rows.size))


def start_ensemble(ensemble: Ensemble, generator: Array, weights: Array, from_prior: bool) -> Ensemble:
    """With trees that are drawn from the prior, or else are single leaves. All leaf values are 0."""
    before, ensemble = generator.copy(), ensemble if len(ensemble.proposed) else with_more_room(ensemble)
    while not _start_trees(ensemble, generator, weights, from_prior):
        generator[:] = before
        if len(ensemble.proposed) >= _MOST_STARTING_NODES:
            raise ValueError(
                f"A starting tree drawn from the prior has over {_MOST_STARTING_NODES:,} nodes. "
                'Raise power, lower base, or use start="leaves".'
            )
        ensemble = with_more_room(ensemble)
    return ensemble


def with_trees(ensemble: Ensemble, sizes: Array, rules: Array, values: Array) -> Ensemble:
    """With other trees, whose nodes have these rules and values. `editing.settle` must follow."""
    while sizes.max() > len(ensemble.proposed):
        ensemble = with_more_room(ensemble)
    trees = np.zeros((len(sizes), len(ensemble.proposed)), NODE)
    in_use = np.arange(trees.shape[1]) < sizes[:, None]
    trees["rule"][in_use], trees["value"][in_use] = rules, values
    return ensemble._replace(trees=trees, sizes=sizes.copy())


def with_more_room(ensemble: Ensemble) -> Ensemble:
    """Kernels cannot allocate, so Python does this whenever `has_room` fails."""
    room = max(_FIRST_ROOM, 2 * len(ensemble.proposed))
    if room > MOST_NODES:
        raise ValueError(f"A tree has grown beyond {MOST_NODES:,} nodes. Raise power or n_trees, or lower base.")
    trees = np.zeros((len(ensemble.sizes), room), NODE)
    trees[:, : ensemble.trees.shape[1]] = ensemble.trees
    return ensemble._replace(
        trees=trees, proposed=np.zeros(room, NODE), sets=new_row_sets(4 * room, ensemble.rows.size)
    )


@helper
def has_room(ensemble: Ensemble) -> bool:
    """Whether every tree could gain a split, as it may in one update."""
    largest = 0
    for size in ensemble.sizes:
        largest = max(largest, size)
    return largest + 2 <= len(ensemble.proposed)


@helper
def update_trees(
    ensemble: Ensemble, generator: Array, residuals: Residuals, variance: float, first: int, end: int
) -> None:
    """Update the trees first…end - 1 in turn, and change the residuals by as much as the trees' sum has changed.

    The residuals may change in any way between calls. If the weights change, call `weigh_leaves` first.
    """
    scalars = ensemble.scalars[0]
    scalars.variance, scalars.leaf_precision = variance, len(ensemble.sizes) * (scalars.k / ensemble.leaf_range) ** 2
    scalars.total, scalars.squares = sum_residuals(residuals, ensemble.rows.size)
    for number in range(first, end):
        update_tree(ensemble, generator, residuals, number)
    # Each tree leaves its change of the residuals to the next one's pass, so the last tree's is made here.
    add_and_sum(ensemble.sets, residuals.values, ensemble.rows.size, scalars.num_owed, 0, residuals.weights)
    shift = scalars.shift
    for row in range(ensemble.rows.size):
        residuals.values[row] += shift
    scalars.num_owed, scalars.shift = 0, 0.0


@helper
def sum_residuals(residuals: Residuals, num_rows: int) -> tuple[float, float]:
    """The sums of weight × residual and of weight × residual²."""
    total = squares = spread(0.0)
    for row in range(0, num_rows, LANES):
        values = load(residuals.values, row)
        weighted = values * load(residuals.weights, row) if len(residuals.weights) else values
        total, squares = total + weighted, squares + weighted * values
    return sum_lanes(total), sum_lanes(squares)


@helper
def weigh_leaves(ensemble: Ensemble, weights: Array) -> None:
    """Count each leaf's rows and sum their weights, which updates then keep current."""
    for number in range(len(ensemble.sizes)):
        _weigh_nodes(ensemble, ensemble.trees[number, : ensemble.sizes[number]], weights)


@helper
def _weigh_nodes(ensemble: Ensemble, tree: Array, weights: Array) -> None:
    find_rows(ensemble.rows, ensemble.sets, tree, 0)
    for node in range(len(tree)):
        here = tree[node]
        here.rows = count_shared(ensemble.sets.words, node, node)
        here.weight = sum_shared(ensemble.sets, node, node, weights) if len(weights) else here.rows


@helper
def draw_k(ensemble: Ensemble, generator: Array, prior_df: float, prior_rate: float) -> None:
    """From its posterior given the leaf values, under dbarts' chi prior."""
    num_leaves, squares = 0, 0.0
    for number in range(len(ensemble.sizes)):
        for node in ensemble.trees[number, : ensemble.sizes[number]]:
            if node.rule == LEAF:
                num_leaves, squares = num_leaves + 1, squares + node.value * node.value
    rate = len(ensemble.sizes) * squares / (2 * ensemble.leaf_range**2) + prior_rate
    ensemble.scalars[0].k = math.sqrt(gamma(generator, (num_leaves + 2 * prior_df - 1) / 2, 1 / rate))


@helper
def write_trees(ensemble: Ensemble, rules: Array, values: Array) -> tuple[int, int]:
    """Write each tree's rules in post-order, and its leaves' values from left to right. Return how many of each."""
    num_rules = num_values = 0
    for number in range(len(ensemble.sizes)):
        for node in ensemble.trees[number, : ensemble.sizes[number]]:
            rules[num_rules], values[num_values] = node.rule, node.value
            num_rules, num_values = num_rules + 1, num_values + (node.rule == LEAF)
    return num_rules, num_values


@kernel
def _start_trees(ensemble: Ensemble, generator: Array, weights: Array, from_prior: bool) -> bool:
    """Return False if a tree outgrew its room."""
    for number in range(len(ensemble.sizes)):
        tree = ensemble.trees[number]
        tree[0].rule = LEAF
        size = _grow_from_prior(ensemble, generator, tree) if from_prior else 1
        if not size:
            return False
        for node in tree[:size]:
            node.value = 0.0
        ensemble.sizes[number] = size
        _lay_out(ensemble.prior, tree[:size])
        prune_tree(ensemble, number, weights)
    weigh_leaves(ensemble, weights)
    return True


@helper
def _replace(ensemble: Ensemble, tree: Array, size: int, start: Any, end: int, length: int) -> int:
    """`copy_with_gap`, in place."""
    size = copy_with_gap(tree, size, start, end, length, ensemble.proposed)
    return copy_with_gap(ensemble.proposed, size, 0, 0, 0, tree)


@helper
def _lay_out(prior: TreePrior, tree: Array) -> None:
    """A copy that is not inlined, since starting need not be fast and each copy takes time to compile."""
    lay_out(prior, tree)


@helper
def _grow_from_prior(ensemble: Ensemble, generator: Array, tree: Array) -> int:
    """Depth first: after a split, the same place holds its left child. Return the size, or 0 for lack of room."""
    node, size = 0, 1
    _lay_out(ensemble.prior, tree[:size])
    while node < size:
        chance = growth_chance(ensemble.prior, tree[node]) if tree[node].rule == LEAF else 0.0
        if chance > 0 and uniform(generator) < chance:
            if size + 2 > len(tree):
                return 0
            rule = draw_rule(generator, ensemble.prior, tree, node)
            size = _replace(ensemble, tree, size, node, node + 1, 3)
            tree[node + 2].rule = rule
            _lay_out(ensemble.prior, tree[:size])
        else:
            node += 1
    return size


@helper
def prune_tree(ensemble: Ensemble, number: int, weights: Array) -> None:
    """From the root down, make a leaf of each split that has a child without rows. The tree must be laid out."""
    tree = ensemble.trees[number, : ensemble.sizes[number]]
    _weigh_nodes(ensemble, tree, weights)
    for node in range(len(tree) - 1, 1, -1):
        if tree[node].rule > LEAF and not (tree[tree[node].left].rows and tree[node - 1].rows):
            collapse(tree, node, True)
    ensemble.sizes[number] = compact(tree)
    _lay_out(ensemble.prior, tree[: ensemble.sizes[number]])


@helper
def collapse(tree: Array, node: int, by_weight: bool) -> None:
    """Make a split a leaf at the mean of its leaves, and mark all below it for `compact` to remove."""
    total = weight = 0.0
    for below in tree[tree[node].first : node]:
        if below.rule == LEAF:
            share = below.weight if by_weight else 1.0
            total, weight = total + share * below.value, weight + share
        below.rule = _REMOVED
    tree[node].rule, tree[node].value = LEAF, total / weight if weight else 0.0


@helper
def compact(tree: Array) -> int:
    """Close the gaps that `collapse` left, and return the new size."""
    size = 0
    for node in range(len(tree)):
        if tree[node].rule != _REMOVED:
            tree[size] = tree[node]
            size += 1
    return size
