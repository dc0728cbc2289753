"""Proposing a change to one tree. A proposal depends on the tree and the random stream, never on the data."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.trees import (
    LEAF,
    TreePrior,
    at,
    copy_with_gap,
    cut_range,
    draw_column,
    draw_rule,
    growth_chance,
    is_twig,
    lay_out,
    prior_factor,
)
from twinforest.native.jit.compiler import inlined
from twinforest.native.random.mt32 import uniform

# A leaf that has cuts left, a split above two leaves, any split, and a split above another split.
_GROWABLE, _TWIG, _SPLIT, _BRANCH = range(4)


class Moves(NamedTuple):
    birth_death: float
    swap: float
    birth: float
    exact_change: bool


class Proposal(NamedTuple):
    """The proposed tree differs from the present one only under one node."""

    size: int
    """0 if the move was abandoned."""
    old_top: int
    new_top: int
    ratio: float
    """The acceptance ratio, apart from the likelihood."""


@inlined
def propose(generator: Array, prior: TreePrior, moves: Moves, tree: Array, proposed: Array) -> Proposal:
    """Write the proposed tree to the front of `proposed`."""
    choice = uniform(generator)
    if choice < moves.birth_death:
        return _birth_or_death(generator, prior, moves, tree, proposed)
    copy_with_gap(tree, len(tree), 0, 0, 0, proposed)
    proposed = proposed[: len(tree)]
    if choice < moves.birth_death + moves.swap:
        node, ratio = _swap(generator, proposed)
    else:
        node, ratio = _change(generator, prior, moves, proposed)
    if node < 0 or not lay_out(prior, proposed):
        return Proposal(0, 0, 0, 0.0)
    for below in range(at(tree, node).first, node + 1):
        ratio *= prior_factor(prior, at(proposed, below)) / prior_factor(prior, at(tree, below))
    return Proposal(len(tree), node, node, ratio)


@inlined
def _is_of_kind(tree: Array, node: int, kind: int) -> bool:
    here = at(tree, node)
    if kind == _GROWABLE:
        return (here.rule == LEAF) & (here.usable > 0)
    if kind == _TWIG:
        return is_twig(tree, node)
    return here.rule != LEAF if kind == _SPLIT else node - here.first > 2


@inlined
def _count(tree: Array, kind: int) -> int:
    count = 0
    for node in range(len(tree)):
        count += _is_of_kind(tree, node, kind)
    return count


@inlined
def _find(tree: Array, kind: int, number: int) -> int:
    """The node with `number` of its kind before it."""
    seen = position = 0
    for node in range(len(tree)):
        seen += _is_of_kind(tree, node, kind)
        position += seen <= number
    return position


@inlined
def _pick(generator: Array, tree: Array, kind: int) -> int:
    """A random node of this kind, or -1."""
    count = _count(tree, kind)
    return _find(tree, kind, int(count * uniform(generator))) if count else -1


@inlined
def _birth_chance(moves: Moves, tree: Array, num_growable: int) -> float:
    return 1.0 if len(tree) == 1 else moves.birth if num_growable else 0.0


@inlined
def _birth_or_death(generator: Array, prior: TreePrior, moves: Moves, tree: Array, proposed: Array) -> Proposal:
    num_growable = _count(tree, _GROWABLE)
    # dbarts chooses the leaf before it knows whether it needs one.
    number = math.ceil(num_growable * uniform(generator)) - 1 if len(tree) > 1 and num_growable else 0
    is_birth = uniform(generator) < _birth_chance(moves, tree, num_growable)
    if is_birth:
        leaf = _find(tree, _GROWABLE, number)
        size = copy_with_gap(tree, len(tree), leaf, leaf + 1, 3, proposed)
        at(proposed, leaf + 2).rule = draw_rule(generator, prior, tree, leaf)
    else:
        leaf = _pick(generator, tree, _TWIG) - 2
        size = copy_with_gap(tree, len(tree), leaf, leaf + 3, 1, proposed)
    lay_out(prior, proposed[:size])
    if is_birth:
        return Proposal(size, leaf, leaf + 2, _birth_ratio(prior, moves, tree, proposed[:size], leaf + 2))
    return Proposal(size, leaf + 2, leaf, 1 / _birth_ratio(prior, moves, proposed[:size], tree, leaf + 2))


@inlined
def _birth_ratio(prior: TreePrior, moves: Moves, smaller: Array, larger: Array, twig: int) -> float:
    grows = growth_chance(prior, at(larger, twig))
    children_stop = (1 - growth_chance(prior, at(larger, twig - 2))) * (1 - growth_chance(prior, at(larger, twig - 1)))
    death = (1 - _birth_chance(moves, larger, _count(larger, _GROWABLE))) / _count(larger, _TWIG)
    num_growable = _count(smaller, _GROWABLE)
    return grows * children_stop * death * num_growable / ((1 - grows) * _birth_chance(moves, smaller, num_growable))


@inlined
def _swap(generator: Array, tree: Array) -> tuple[int, float]:
    node = _pick(generator, tree, _BRANCH)
    if node >= 0:
        here = at(tree, node)
        left, right = at(tree, here.left), at(tree, node - 1)
        if left.rule == right.rule:
            here.rule, left.rule, right.rule = left.rule, here.rule, here.rule
        elif right.rule == LEAF or (left.rule != LEAF and uniform(generator) < 0.5):
            here.rule, left.rule = left.rule, here.rule
        else:
            here.rule, right.rule = right.rule, here.rule
    return node, 1.0


@inlined
def _change(generator: Array, prior: TreePrior, moves: Moves, tree: Array) -> tuple[int, float]:
    node = _pick(generator, tree, _SPLIT)
    if node < 0:
        return node, 0.0
    column = draw_column(generator, prior, tree, node)
    low, count = _admissible_cuts(prior, tree, node, column)
    if count <= 0 or prior.cutless[column]:
        return -1, 0.0
    correction = 1.0
    if moves.exact_change:
        old_column = prior.columns[at(tree, node).rule]
        old_count = _admissible_cuts(prior, tree, node, old_column)[1]
        correction = count / old_count * prior.split_chances[old_column] / prior.split_chances[column]
    at(tree, node).rule = low + int(count * uniform(generator))
    return node, correction


@inlined
def _admissible_cuts(prior: TreePrior, tree: Array, node: int, column: int) -> tuple[int, int]:
    """The lowest rule on the column that suits both the ancestors and the descendants, and how many do."""
    low, high = cut_range(prior, tree, node, column)
    for below in range(at(tree, node).first, node):
        rule = at(tree, below).rule
        if prior.starts[np.uint64(column)] <= rule < prior.starts[np.uint64(column + 1)]:
            if below <= at(tree, node).left:
                low = max(low, rule + 1)
            else:
                high = min(high, rule - 1)
    return low, high - low + 1
