"""Passing rows down the kept trees: for their sum at one block of rows, or to count the rows in each node."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import ROWS_PER_BLOCK, RowSets, add_and_sum, count_shared, divide, new_row_sets
from twinforest.native.bart.sampler import KeptTrees
from twinforest.native.bart.state import Rows
from twinforest.native.bart.trees import LEAF, MOST_NODES
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import load, store

# Leaves are added in batches whose sets stay in the fastest cache.
_BATCH = 64
_STACK = _BATCH


def evaluate_draws(rules: Array, values: Array, ends: Array, above: Array, baseline: Array) -> Array:
    """draws × rows. `above` holds the rules' sets for at most one block of rows."""
    fits = aligned_zeros((len(ends), len(baseline) + -len(baseline) % (4 * LANES)))
    sets = new_row_sets(_STACK + _deepest_possible(ends), ROWS_PER_BLOCK)
    _add_trees(rules, values, ends, above, baseline, sets, fits)
    return fits[:, : len(baseline)]


def trees_that_use(trees: KeptTrees, first_rule: int, end_rule: int) -> KeptTrees:
    """Each draw's trees that have one of these rules."""
    # Only the memory that is written to is ever touched.
    chosen = KeptTrees(*map(np.empty_like, trees))
    first_node, first_leaf = _choose_trees(trees, first_rule, end_rule, chosen)
    return KeptTrees(chosen.rules[first_node:], chosen.values[first_leaf:], chosen.ends - (first_node, first_leaf))


@kernel
def _choose_trees(trees: KeptTrees, first_rule: int, end_rule: int, chosen: KeptTrees) -> tuple[int, int]:
    """Fill `chosen` from its end, since a tree's extent is known only from its root. Return where it then begins."""
    node = kept_node = len(trees.rules)
    leaf = kept_leaf = len(trees.values)
    for draw in range(len(trees.ends) - 1, -1, -1):
        chosen.ends[draw, 0], chosen.ends[draw, 1] = kept_node, kept_leaf
        start, unread, end_node, end_leaf, is_wanted = (
            trees.ends[draw - 1, 0] if draw else 0,
            1,
            kept_node,
            kept_leaf,
            False,
        )
        while node > start:
            node, kept_node = node - 1, kept_node - 1
            rule = trees.rules[np.uint64(node)]
            chosen.rules[np.uint64(kept_node)], chosen.values[np.uint64(kept_leaf - 1)] = (
                rule,
                trees.values[np.uint64(leaf - 1)],
            )
            leaf, kept_leaf = leaf - (rule == LEAF), kept_leaf - (rule == LEAF)
            unread, is_wanted = unread + 1 - 2 * (rule == LEAF), is_wanted | ((first_rule <= rule) & (rule < end_rule))
            if not unread:
                kept_node, kept_leaf = (kept_node, kept_leaf) if is_wanted else (end_node, end_leaf)
                unread, end_node, end_leaf, is_wanted = 1, kept_node, kept_leaf, False
    return kept_node, kept_leaf


def describe_nodes(rules: Array, ends: Array, rows: Rows) -> tuple[Array, Array, Array]:
    """The positions that put the nodes in pre-order, and in their own order each node's depth and number of rows."""
    order, depths, counts = np.empty((3, len(rules)), np.int64)
    stack = np.empty(_deepest_possible(ends), np.int64)
    _describe_nodes(rules, rows, new_row_sets(len(stack), rows.size).words, stack, order, depths, counts)
    return order, depths, counts


def _deepest_possible(ends: Array) -> int:
    return min(MOST_NODES // 2, int(np.diff(ends[:, 0], prepend=0).max())) + 2


@kernel
def _describe_nodes(
    rules: Array, rows: Rows, words: Array, stack: Array, order: Array, depths: Array, counts: Array
) -> None:
    top = -1
    for node in range(len(rules) - 1, -1, -1):
        if top < 0:
            top, stack[0] = 0, 0
            for word in range(len(rows.everyone)):
                words[0, word] = rows.everyone[word]
        depths[node], counts[node] = stack[top], count_shared(words, top, top)
        if rules[node] != LEAF:
            divide(words, top, rows.above, rules[node], top, top + 1)
            stack[top] = stack[top + 1] = depths[node] + 1
        top += 1 if rules[node] != LEAF else -1
    # In pre-order a node follows its ancestors, and all that precedes its subtree in post-order.
    for node in range(len(rules)):
        first = node
        while rules[node] != LEAF and first and depths[first - 1] > depths[node]:
            first -= 1
        order[first + depths[node]] = node


@kernel
def _add_trees(
    rules: Array, values: Array, ends: Array, above: Array, baseline: Array, sets: RowSets, fits: Array
) -> None:
    for entry in range(_BATCH):
        sets.added[entry] = entry
    for draw in range(len(ends)):
        first_node = ends[draw - 1, 0] if draw else 0
        constant = _add_leaves(rules[first_node : ends[draw, 0]], values, ends[draw, 1], above, sets, fits[draw])
        for row in range(len(baseline)):
            fits[draw, row] = (fits[draw, row] + constant) + baseline[row]


@inlined
def _add_leaves(rules: Array, values: Array, leaf: int, above: Array, sets: RowSets, fits: Array) -> float:
    """Read backwards, a tree is its root, its right subtree, its left. The first leaf met goes into the
    constant that is returned, and the others add their difference from it.
    """
    constant, node, waiting = 0.0, len(rules), 0
    while node:
        top, reference, is_first = _STACK, 0.0, True
        store(sets.words, top * LANES, -1)
        while top >= _STACK:
            node -= 1
            rule = rules[np.uint64(node)]
            if rule != LEAF:
                divide(sets.words, top, above, rule, top, top + 1)
                top += 1
                continue
            leaf -= 1
            value = values[np.uint64(leaf)]
            reference = value if is_first else reference
            store(sets.words, waiting * LANES, load(sets.words, top * LANES))
            sets.amounts[np.uint64(waiting)] = value - reference
            top, waiting, is_first = top - 1, waiting + (not is_first), False
            if waiting == _BATCH:
                add_and_sum(sets, fits, len(fits), waiting, 0, fits[:0])
                waiting = 0
        constant += reference
    add_and_sum(sets, fits, len(fits), waiting, 0, fits[:0])
    return constant
