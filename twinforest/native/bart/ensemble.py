"""An ensemble of trees that updates itself against given residuals and weights. Samplers are built from these steps."""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array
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
# A prior that gives larger trees than this usually gives endless ones.
_MOST_STARTING_NODES = 2**10


def rows_of(above: Array, size: int) -> Rows:
    return Rows(size, above, np.packbits(padded(np.ones(size)) > 0, bitorder="little").view(np.int64))


def new_ensemble(rows: Rows, prior: TreePrior, moves: Moves, num_trees: int, leaf_range: float, k: float) -> Ensemble:
    """An ensemble without nodes. `start_ensemble` gives it its first trees."""
    scalars, trees, sizes = np.zeros(1, SCALARS), np.zeros((num_trees, 0), NODE), np.zeros(num_trees, np.int64)
    scalars["k"] = k
    return Ensemble(rows, prior, moves, leaf_range, scalars, trees, sizes, trees[0], new_row_sets(0, rows.size))


def start_ensemble(ensemble: Ensemble, generator: Array, weights: Array, from_prior: bool) -> Ensemble:
    """With trees that are drawn from the prior, or else are single leaves. All leaf values are 0."""
    before = generator.copy()
    while not _start_trees(ensemble := with_more_room(ensemble), generator, weights, from_prior):
        if len(ensemble.proposed) >= _MOST_STARTING_NODES:
            raise ValueError(
                f"A starting tree drawn from the prior has over {_MOST_STARTING_NODES:,} nodes. "
                'Raise power, lower base, or use start="leaves".'
            )
        generator[:] = before
    return ensemble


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
def update_ensemble(ensemble: Ensemble, generator: Array, residuals: Residuals, variance: float) -> None:
    """Update each tree in turn, and change the residuals by as much as the trees' sum has changed.

    The residuals may change in any way between calls. If the weights change, call `weigh_leaves` first.
    """
    scalars = ensemble.scalars[0]
    scalars.variance, scalars.leaf_precision = variance, len(ensemble.sizes) * (scalars.k / ensemble.leaf_range) ** 2
    scalars.total, scalars.squares = sum_residuals(residuals, ensemble.rows.size)
    for number in range(len(ensemble.sizes)):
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
        tree = ensemble.trees[number, : ensemble.sizes[number]]
        find_rows(ensemble.rows, ensemble.sets, tree, 0)
        for node in range(len(tree)):
            leaf = tree[node]
            leaf.rows = count_shared(ensemble.sets.words, node, node)
            leaf.weight = sum_shared(ensemble.sets, node, node, weights) if len(weights) else leaf.rows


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
        ensemble.sizes[number] = _prune_empty_leaves(ensemble, tree, size)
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
def _prune_empty_leaves(ensemble: Ensemble, tree: Array, size: int) -> int:
    """Make a leaf of each split that has a child without rows. Return the new size."""
    words, node = ensemble.sets.words, size
    while node >= 0:
        _lay_out(ensemble.prior, tree[:size])
        find_rows(ensemble.rows, ensemble.sets, tree[:size], 0)
        node = size - 1
        while node >= 0:
            left = tree[node].left
            if tree[node].rule != LEAF and not (
                count_shared(words, left, left) and count_shared(words, node - 1, node - 1)
            ):
                size = _replace(ensemble, tree, size, np.int64(tree[node].first), node + 1, 1)
                break
            node -= 1
    return size
