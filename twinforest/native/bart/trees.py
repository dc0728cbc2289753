"""One tree's structure, and its prior.

A tree is an array of nodes in post-order, which is the order of all of dbarts' lists. The root is last, a
split's right child lies just before it, and a subtree is the range from its root's `first` to that root.
"""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.random.mt32 import uniform

LEAF = -1
NO_PARENT = -1
MOST_NODES = 2**14
NODE = np.dtype(
    [
        ("rule", np.int32),  # LEAF, or else the cut. `lay_out` derives the next seven fields from the rules.
        ("first", np.int32),
        ("left", np.int32),
        ("parent", np.int32),
        ("depth", np.int32),
        ("usable", np.int32),  # How many columns have cuts left here,
        ("usable_chance", np.float64),  # and the sum of their split probabilities.
        ("choices", np.int32),  # How many cuts the rule's column has left here.
        ("rows", np.int32),  # The rest are for leaves.
        ("weight", np.float64),
        ("value", np.float64),
        ("total", np.float64),  # The sum of weight × the residual from all other trees.
    ],
    align=True,
)


class TreePrior(NamedTuple):
    starts: Array
    """Where each column's rules begin, and where the last end."""
    columns: Array
    """The column of each rule."""
    cutless: Array
    """Which columns have no real cut. See `cuts.Cuts`."""
    split_chances: Array
    """Each column's probability of being chosen for a split."""
    even_chances: bool
    growth: Array
    """The probability of a split at each depth."""


@inlined
def at(tree: Array, node: int) -> Any:
    """An unsigned index spares the test for a negative one."""
    return tree[np.uint64(node)]


@inlined
def is_twig(tree: Array, node: int) -> bool:
    """Whether the node is a split whose children are both leaves."""
    return node - at(tree, node).first == 2


@inlined
def growth_chance(prior: TreePrior, node: Any) -> float:
    return prior.growth[np.uint32(node.depth)] if node.usable else 0.0


@inlined
def cut_range(prior: TreePrior, tree: Array, node: int, column: int) -> tuple[int, int]:
    """The lowest and highest rule on the column that the node's ancestors leave open."""
    start = prior.starts[np.uint64(column)]
    last = prior.starts[np.uint64(column + 1)] - 1
    low, high = start, last
    while at(tree, node).parent != NO_PARENT:
        parent = at(tree, node).parent
        rule = at(tree, parent).rule
        if start <= rule <= last:
            went_right = node == parent - 1
            if prior.cutless[column]:
                # In dbarts only the topmost rule on such a column counts, and only to its left.
                high = start - (not went_right)
            elif went_right:
                low = max(low, rule + 1)
            else:
                high = min(high, rule - 1)
        node = parent
    return low, high


@inlined
def lay_out(prior: TreePrior, tree: Array) -> bool:
    """Derive each node's place and prior from the rules. Return False if a rule lies outside its range."""
    for node in range(len(tree)):
        here = at(tree, node)
        here.first = node
        if here.rule != LEAF:
            here.left = at(tree, node - 1).first - 1
            here.first = at(tree, here.left).first
            at(tree, here.left).parent = at(tree, node - 1).parent = node
    root = at(tree, len(tree) - 1)
    root.parent, root.depth, root.usable, root.usable_chance = NO_PARENT, 0, len(prior.cutless), 1.0
    for node in range(len(tree) - 1, 1, -1):
        here = at(tree, node)
        if here.rule != LEAF:
            low, high = cut_range(prior, tree, node, prior.columns[np.uint32(here.rule)])
            if not low <= here.rule <= high:
                return False
            here.choices = high - low + 1
            left, right = at(tree, here.left), at(tree, node - 1)
            left.depth = right.depth = here.depth + 1
            left.usable = right.usable = here.usable
            left.usable_chance = right.usable_chance = here.usable_chance
            if here.rule == low:
                _count_usable(prior, tree, np.int64(here.left))
            if here.rule == high:
                _count_usable(prior, tree, node - 1)
    return True


@helper
def _count_usable(prior: TreePrior, tree: Array, node: Any) -> None:
    here = at(tree, node)
    here.usable, here.usable_chance = 0, 0.0
    for column in range(len(prior.cutless)):
        low, high = cut_range(prior, tree, node, column)
        here.usable += low <= high
        here.usable_chance += prior.split_chances[column] * (low <= high)


@inlined
def draw_column(generator: Array, prior: TreePrior, tree: Array, node: int) -> int:
    chance = uniform(generator)
    if prior.even_chances and at(tree, node).usable == len(prior.cutless):
        return int(chance * len(prior.cutless))
    return _usable_column(prior, tree, node, chance)


@helper
def _usable_column(prior: TreePrior, tree: Array, node: int, chance: float) -> int:
    here = at(tree, node)
    target = int(chance * here.usable) + 1.0 if prior.even_chances else chance * here.usable_chance
    running, chosen = 0.0, 0
    for column in range(len(prior.cutless)):
        low, high = cut_range(prior, tree, node, column)
        if low <= high:
            running += 1.0 if prior.even_chances else prior.split_chances[column]
            chosen = column
            if running >= target:
                break
    return chosen


@inlined
def draw_rule(generator: Array, prior: TreePrior, tree: Array, node: int) -> int:
    low, high = cut_range(prior, tree, node, draw_column(generator, prior, tree, node))
    return low + int((high - low + 1) * uniform(generator))


@inlined
def prior_factor(prior: TreePrior, node: Any) -> float:
    """The node's factor in the prior mass of its tree."""
    if node.rule == LEAF:
        return 1 - growth_chance(prior, node)
    column_chance = prior.split_chances[np.uint64(prior.columns[np.uint32(node.rule)])] / node.usable_chance
    return growth_chance(prior, node) * column_chance / node.choices


@inlined
def copy_with_gap(source: Array, size: int, start: int, end: int, length: int, target: Array) -> int:
    """Copy a tree with `length` leaves in place of the nodes start…end - 1, and return the new size."""
    shift = length - (end - start)
    for node in range(start):
        target[np.uint64(node)] = at(source, node)
    for node in range(start, start + length):
        at(target, node).rule = LEAF
    for node in range(end, size):
        target[np.uint64(node + shift)] = at(source, node)
    return size + shift
