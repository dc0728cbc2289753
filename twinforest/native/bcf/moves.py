"""The proposals for one tree. Each edits the copy in the forest's last slot.

Each returns the ratio of the priors times that of the proposals' chances, and 0 for an impossible move.
"""

import math

from twinforest.core.typing import Array
from twinforest.native.bcf.prior import Forest, draw_bandwidth, draw_place, shape_prior
from twinforest.native.bcf.trees import HARD, MOST_LEAVES, MOST_TILTS, STRAIGHT, Trees
from twinforest.native.jit.compiler import helper
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import normal

_BIRTH = _DEATH = 0.4
# A sparse forest seldom draws an unused column from its prior, so this share of proposals ignores the columns' use.
_EXPLORING = 0.3
_NO_COLUMN = -1
FURTHER_TILT, TILT_SPREAD = 0.5, 0.75
"""The chance that a tilted tree mixes in yet another column, and the standard deviation of a column's weight."""


@helper
def propose_structure(generator: Array, forest: Forest, slot: int) -> float:
    choice = uniform(generator) if forest.trees.sizes[slot] else 0.0
    if choice < _BIRTH:
        return _birth(generator, forest, slot)
    return _death(generator, forest, slot) if choice < _BIRTH + _DEATH else _change(generator, forest)


@helper
def propose_locally(generator: Array, forest: Forest) -> float:
    """Move a cut or the bandwidth. Steps vary widely in size, since the data may pin either tightly or hardly."""
    trees, choice = forest.trees, uniform(generator)
    old = trees.bandwidths[-1]
    if choice < 0.2:
        trees.bandwidths[-1] = draw_bandwidth(generator, forest)
        return 0.0 if trees.bandwidths[-1] == old else 1.0
    if choice < 0.5 and old != HARD and old != STRAIGHT:
        new = trees.bandwidths[-1] = old * math.exp(1.5 * normal(generator) * math.exp(-2 * uniform(generator)))
        return new / old * math.exp((old - new) / forest.prior.mean_bandwidth)
    leaf = trees.leaves[-1, _any_split(generator, trees)]
    leaf.cut += 0.2 * normal(generator) * math.exp(-4 * uniform(generator))
    return 1.0 if 0 < leaf.cut < 1 else 0.0


@helper
def propose_tilt(generator: Array, forest: Forest) -> float:
    """Add a column to the tilt, remove one, or move a weight."""
    trees, choice, count = forest.trees, uniform(generator), forest.trees.num_tilts[-1]
    if choice < 1 / 3 or not count:
        if count == MOST_TILTS:
            return 0.0
        _add_tilt(generator, forest)
        return _tilt_ratio(forest, count)
    chosen = int(count * uniform(generator))
    if choice < 2 / 3:
        trees.tilts[-1, chosen], trees.num_tilts[-1] = trees.tilts[-1, count - 1], count - 1
        return 1 / _tilt_ratio(forest, count - 1)
    tilt = trees.tilts[-1, chosen]
    old = tilt.weight
    tilt.weight += 0.5 * normal(generator) * math.exp(-3 * uniform(generator))
    return math.exp((old**2 - tilt.weight**2) / (2 * TILT_SPREAD**2))


@helper
def _add_tilt(generator: Array, forest: Forest) -> None:
    tilt = forest.trees.tilts[-1, forest.trees.num_tilts[-1]]
    tilt.column, tilt.weight = draw_place(generator, forest.shares), TILT_SPREAD * normal(generator)
    forest.trees.num_tilts[-1] += 1


@helper
def _chance_of_more_tilts(forest: Forest, count: int) -> float:
    return 0.0 if count == MOST_TILTS else FURTHER_TILT if count else forest.state[0].tilted_share


@helper
def _tilt_ratio(forest: Forest, count: int) -> float:
    """For adding a tilt to so many. An upright tree always proposes that, and any other one time in three."""
    goes_on = _chance_of_more_tilts(forest, count)
    return goes_on * (1 - _chance_of_more_tilts(forest, count + 1)) / (1 - goes_on) / (1 if count else 3)


@helper
def propose_pair(generator: Array, forest: Forest, slot: int) -> float:
    """Fill an empty slot with a tree of two splits, or remove one.

    Two covariates that matter only together would hardly ever be found one split at a time.
    """
    trees = forest.trees
    if trees.sizes[slot] == 3:
        trees.sizes[-1] = 0
        return 1 / _pair_ratio(forest, slot, slot)
    if trees.sizes[slot]:
        return 0.0
    _start_tree(generator, forest)
    trees.sizes[-1] = 3
    for number in (1, 2):
        leaf = trees.leaves[-1, number]
        leaf.parent, leaf.cut = int(number * uniform(generator)), uniform(generator)
        leaf.column = draw_place(generator, forest.shares)
    return _pair_ratio(forest, slot, -1)


@helper
def _pair_ratio(forest: Forest, slot: int, pair: int) -> float:
    """For filling the slot with the tree at `pair`. The second split is proposed on either side of the first."""
    trees, state, own = forest.trees, forest.state[0], pair == slot
    first, second = trees.leaves[pair, 1].column, trees.leaves[pair, 2].column
    ratio, total = (
        2 * _occupancy_odds(forest, slot) * shape_prior(trees, pair, state.branching),
        _urn_total(forest, _NO_COLUMN),
    )
    for earlier, column in enumerate((first, second)):
        others = forest.split_counts[column] - own * (1 + (first == second)) + earlier * (first == second)
        ratio *= (state.concentration + others / forest.shares[column]) / (total - 2 * own + earlier)
    return ratio


@helper
def _start_tree(generator: Array, forest: Forest) -> None:
    """Draw what a new tree has besides its splits."""
    trees = forest.trees
    trees.bandwidths[-1], trees.num_tilts[-1] = draw_bandwidth(generator, forest), 0
    while uniform(generator) < _chance_of_more_tilts(forest, trees.num_tilts[-1]):
        _add_tilt(generator, forest)


@helper
def _birth(generator: Array, forest: Forest, slot: int) -> float:
    trees, size = forest.trees, max(1, forest.trees.sizes[slot])
    if size == MOST_LEAVES:
        return 0.0
    if size == 1:
        _start_tree(generator, forest)
    leaf, trees.sizes[-1] = trees.leaves[-1, size], size + 1
    leaf.parent, leaf.cut = int(size * uniform(generator)), uniform(generator)
    leaf.column = _draw_column(generator, forest, _NO_COLUMN)
    return _birth_ratio(forest, slot, slot, -1) * _column_ratio(forest, leaf.column, _NO_COLUMN)


@helper
def _death(generator: Array, forest: Forest, slot: int) -> float:
    trees, removed = forest.trees, _any_split(generator, forest.trees)
    while not _is_twig(trees, slot, removed):
        removed = _any_split(generator, trees)
    for number in range(removed, trees.sizes[slot] - 1):
        trees.leaves[-1, number] = trees.leaves[slot, number + 1]
        trees.leaves[-1, number].parent -= trees.leaves[-1, number].parent > removed
    trees.sizes[-1] = trees.sizes[slot] - 1 if trees.sizes[slot] > 2 else 0
    column = trees.leaves[slot, removed].column
    return 1 / (_birth_ratio(forest, slot, -1, slot) * _column_ratio(forest, column, column))


@helper
def _change(generator: Array, forest: Forest) -> float:
    trees = forest.trees
    leaf = trees.leaves[-1, _any_split(generator, trees)]
    old = leaf.column
    leaf.column, leaf.cut = _draw_column(generator, forest, old), uniform(generator)
    if trees.sizes[-1] == 2:
        trees.bandwidths[-1] = draw_bandwidth(generator, forest)
    return _column_ratio(forest, leaf.column, old) / _column_ratio(forest, old, old)


@helper
def _birth_ratio(forest: Forest, slot: int, small: int, large: int) -> float:
    """For the birth that leads from the tree at `small` to that at `large`, apart from its choice of a column."""
    trees, branching = forest.trees, forest.state[0].branching
    ratio = shape_prior(trees, large, branching) / shape_prior(trees, small, branching)
    if trees.sizes[small]:
        num_twigs = 0
        for leaf in range(1, trees.sizes[large]):
            num_twigs += _is_twig(trees, large, leaf)
        return ratio * trees.sizes[small] / num_twigs
    return ratio * _DEATH * _occupancy_odds(forest, slot)


@helper
def _occupancy_odds(forest: Forest, slot: int) -> float:
    """That the slot holds a tree, given the other slots."""
    trees, (occupied, empty) = forest.trees, forest.prior.occupancy
    for other in range(len(trees.sizes) - 1):
        occupied += other != slot and trees.sizes[other] > 0
        empty += other != slot and trees.sizes[other] == 0
    return occupied / empty


@helper
def _any_split(generator: Array, trees: Trees) -> int:
    return 1 + int((trees.sizes[-1] - 1) * uniform(generator))


@helper
def _is_twig(trees: Trees, slot: int, leaf: int) -> bool:
    """Whether both sides of the split that made this leaf are still leaves."""
    parent, is_twig = trees.leaves[slot, leaf].parent, True
    for later in trees.leaves[slot, leaf + 1 : trees.sizes[slot]]:
        is_twig &= later.parent != leaf and later.parent != parent
    return is_twig


@helper
def _draw_column(generator: Array, forest: Forest, replaced: int) -> int:
    """`replaced` is the column of a split that does not count among the others, if there is one."""
    left, total, chosen = uniform(generator), _urn_total(forest, replaced), 0
    for column in range(len(forest.shares)):
        if left > 0 and forest.shares[column] > 0:
            left, chosen = left - _column_chances(forest, column, replaced, total)[1], column
    return chosen


@helper
def _column_ratio(forest: Forest, column: int, replaced: int) -> float:
    by_prior, by_proposal = _column_chances(forest, column, replaced, _urn_total(forest, replaced))
    return by_prior / by_proposal


@helper
def _column_chances(forest: Forest, column: int, replaced: int, urn_total: float) -> tuple[float, float]:
    """By the prior, given the forest's other splits, and by the proposal."""
    share, others = forest.shares[column], forest.split_counts[column] - (column == replaced)
    by_prior = (forest.state[0].concentration * share + others) / urn_total
    return by_prior, _EXPLORING * share + (1 - _EXPLORING) * by_prior


@helper
def _urn_total(forest: Forest, replaced: int) -> float:
    num_splits = 0
    for count in forest.split_counts:
        num_splits += count
    return forest.state[0].concentration + (num_splits - (replaced != _NO_COLUMN))
