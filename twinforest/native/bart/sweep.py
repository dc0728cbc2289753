"""Sweeps of the Gibbs sampler, and a chain's start."""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import add_and_sum, count_shared, sum_shared
from twinforest.native.bart.state import Chain, Model, Record
from twinforest.native.bart.trees import LEAF, copy_with_gap, draw_rule, growth_chance, lay_out
from twinforest.native.bart.update import find_rows, update_tree
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.jit.lanes import LANES, spread, sum_lanes
from twinforest.native.jit.memory import load
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import gamma, truncated_normal


@kernel
def run_sweeps(model: Model, chain: Chain, done: int, goal: int, thinning: int, record: Record) -> tuple[int, int]:
    """Sweep until `done` reaches `goal`, or a tree or the record might run out of room.

    Return the new count and how many draws were recorded. With a thinning of 0 none are.
    """
    num_recorded = 0
    while done < goal and _has_room(chain, record, num_recorded):
        chain.scalars[0].leaf_precision = len(chain.sizes) * (chain.scalars[0].k / model.hyperpriors.leaf_range) ** 2
        for number in range(len(chain.sizes)):
            update_tree(model, chain, number)
        _settle_residuals(model, chain)
        if len(model.rows.signs):
            _draw_latents(model, chain)
        _sum_residuals(model, chain)
        if not len(model.rows.signs):
            _draw_variance(model, chain)
        if model.hyperpriors.k_df:
            _draw_k(model, chain)
        done += 1
        if thinning and done % thinning == 0:
            _record(chain, record, num_recorded)
            num_recorded += 1
    return done, num_recorded


@helper
def _has_room(chain: Chain, record: Record, num_recorded: int) -> bool:
    largest, needed = 0, record.ends[num_recorded - 1, 0] if num_recorded else 0
    for size in chain.sizes:
        largest, needed = max(largest, size), needed + size + 2
    return largest + 2 <= chain.trees.shape[1] and needed <= len(record.rules)


@helper
def _settle_residuals(model: Model, chain: Chain) -> None:
    scalars = chain.scalars[0]
    add_and_sum(chain.sets, chain.residuals, model.rows.size, scalars.num_owed, 0, model.rows.weights)
    shift = scalars.shift
    for row in range(model.rows.size):
        chain.residuals[row] += shift
    scalars.num_owed, scalars.shift = 0, 0.0


@helper
def _sum_residuals(model: Model, chain: Chain) -> None:
    """Afresh in each sweep, so that rounding in the running sums cannot build up."""
    total = squares = spread(0.0)
    for row in range(0, model.rows.size, LANES):
        residuals = load(chain.residuals, row)
        weighted = residuals * load(model.rows.weights, row) if len(model.rows.weights) else residuals
        total, squares = total + weighted, squares + weighted * residuals
    chain.scalars[0].total, chain.scalars[0].squares = sum_lanes(total), sum_lanes(squares)


@helper
def _draw_latents(model: Model, chain: Chain) -> None:
    rows = model.rows
    for row in range(rows.size):
        fit = chain.response[row] - chain.residuals[row]
        noise = 1 / math.sqrt(rows.weights[row]) if rows.precise_latents else 1.0
        margin = rows.signs[row] * (fit + rows.offset[row])
        chain.residuals[row] = rows.signs[row] * noise * truncated_normal(chain.generator, -margin / noise)
        chain.response[row] = fit + chain.residuals[row]


@helper
def _draw_variance(model: Model, chain: Chain) -> None:
    chi_square = gamma(chain.generator, (model.hyperpriors.sigma_df + model.rows.size) / 2, 2.0)
    chain.scalars[0].variance = (model.hyperpriors.sigma_squares + chain.scalars[0].squares) / chi_square


@helper
def _draw_k(model: Model, chain: Chain) -> None:
    num_leaves, squares = 0, 0.0
    for number in range(len(chain.sizes)):
        for node in chain.trees[number, : chain.sizes[number]]:
            if node.rule == LEAF:
                num_leaves, squares = num_leaves + 1, squares + node.value * node.value
    priors = model.hyperpriors
    rate = len(chain.sizes) * squares / (2 * priors.leaf_range**2) + priors.k_rate
    chain.scalars[0].k = math.sqrt(gamma(chain.generator, (num_leaves + 2 * priors.k_df - 1) / 2, 1 / rate))


@helper
def _record(chain: Chain, record: Record, draw: int) -> None:
    num_rules, num_values = (record.ends[draw - 1, 0], record.ends[draw - 1, 1]) if draw else (0, 0)
    for number in range(len(chain.sizes)):
        for node in chain.trees[number, : chain.sizes[number]]:
            record.rules[num_rules], record.values[num_values] = node.rule, node.value
            num_rules, num_values = num_rules + 1, num_values + (node.rule == LEAF)
    record.ends[draw, 0], record.ends[draw, 1] = num_rules, num_values
    record.sigma[draw], record.k[draw] = math.sqrt(chain.scalars[0].variance), chain.scalars[0].k


@kernel
def start_chain(model: Model, chain: Chain, from_prior: bool) -> bool:
    """Make the first trees, whose values are all 0. Return False if one outgrew its room."""
    for number in range(len(chain.sizes)):
        tree = chain.trees[number]
        tree[0].rule = LEAF
        size = _grow_from_prior(model, chain, tree) if from_prior else 1
        if not size:
            return False
        size = _prune_empty_leaves(model, chain, tree, size)
        for node in range(size):
            leaf = tree[node]
            leaf.value, leaf.rows = 0.0, count_shared(chain.sets.words, node, node)
            weighted = len(model.rows.weights)
            leaf.weight = sum_shared(chain.sets, node, node, model.rows.weights) if weighted else leaf.rows
        chain.sizes[number] = size
    _sum_residuals(model, chain)
    return True


@helper
def _replace(chain: Chain, tree: Array, size: int, start: Any, end: int, length: int) -> int:
    size = copy_with_gap(tree, size, start, end, length, chain.proposed)
    return copy_with_gap(chain.proposed, size, 0, 0, 0, tree)


@helper
def _lay_out(model: Model, tree: Array) -> None:
    lay_out(model.prior, tree)


@helper
def _grow_from_prior(model: Model, chain: Chain, tree: Array) -> int:
    """Depth first: after a split, the same place holds its left child. Return the size, or 0 for lack of room."""
    node, size = 0, 1
    _lay_out(model, tree[:size])
    while node < size:
        chance = growth_chance(model.prior, tree[node]) if tree[node].rule == LEAF else 0.0
        if chance > 0 and uniform(chain.generator) < chance:
            if size + 2 > len(tree):
                return 0
            rule = draw_rule(chain.generator, model.prior, tree, node)
            size = _replace(chain, tree, size, node, node + 1, 3)
            tree[node + 2].rule = rule
            _lay_out(model, tree[:size])
        else:
            node += 1
    return size


@helper
def _prune_empty_leaves(model: Model, chain: Chain, tree: Array, size: int) -> int:
    """Leaves each node's rows in the set of its own number."""
    words, node = chain.sets.words, size
    while node >= 0:
        _lay_out(model, tree[:size])
        find_rows(model.rows, chain.sets, tree[:size], 0)
        node = size - 1
        while node >= 0:
            left = tree[node].left
            if tree[node].rule != LEAF and not (
                count_shared(words, left, left) and count_shared(words, node - 1, node - 1)
            ):
                size = _replace(chain, tree, size, np.int64(tree[node].first), node + 1, 1)
                break
            node -= 1
    return size
