"""A forest with its prior, and the updates of the prior's own parameters."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bcf.trees import HARD, STRAIGHT, Trees, empty_slots
from twinforest.native.jit.compiler import helper
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import beta, exponential, normal

# The shapes of beta priors.
HARD_SHARE, STRAIGHT_SHARE, TILTED_SHARE, BRANCHING = (1.0, 3.0), (1.0, 2.0), (1.0, 4.0), (2.0, 3.0)
_STATE = np.dtype(
    [
        ("scale", np.float64),
        ("branching", np.float64),  # A node at depth d >= 1 splits with the chance branching / d.
        ("hard_share", np.float64),  # Of the trees.
        ("straight_share", np.float64),  # Of those that are not hard.
        ("tilted_share", np.float64),
        ("concentration", np.float64),  # Of the Dirichlet prior on the columns' chances (Linero 2018).
    ]
)


class ForestPrior(NamedTuple):
    occupancy: tuple[float, float]
    """The shapes of the beta prior on the chance that a slot holds a tree."""
    density: float
    """With p covariates, concentration / (concentration + p) is Beta(density, 1)."""
    mean_bandwidth: float
    leaf_divisor: float
    """A leaf's variance is the squared scale over this."""
    typical_scale: float
    scale_shapes: tuple[float, float]
    """Those of the beta prior on scale² / (scale² + typical_scale²). Two halves make the scale half-Cauchy."""
    num_local_moves: int
    tries_pairs: bool
    """Whether to propose trees of two splits outright."""


class Forest(NamedTuple):
    prior: ForestPrior
    shares: Array
    """Each column's prior mean chance of being split on."""
    num_covariates: int
    trees: Trees
    """One for each slot, and then the proposal."""
    split_counts: Array
    state: Array
    """One record of _STATE."""
    fits: Array


def empty_forest(prior: ForestPrior, num_slots: int, shares: Array, num_covariates: int, num_rows: int) -> Forest:
    means = (first / (first + second) for first, second in (BRANCHING, HARD_SHARE, STRAIGHT_SHARE, TILTED_SHARE))
    state = np.array([(prior.typical_scale, *means, num_covariates)], _STATE)
    counts = np.zeros(len(shares), np.int64)
    return Forest(prior, shares, num_covariates, empty_slots(num_slots + 1), counts, state, np.zeros(num_rows))


@helper
def accepts(generator: Array, log_ratio: float) -> bool:
    """Metropolis' rule, which refuses NaN."""
    return -exponential(generator) < log_ratio


@helper
def draw_place(generator: Array, chances: Array) -> int:
    left, chosen = uniform(generator), 0
    for place, chance in enumerate(chances):
        if left > 0 and chance > 0:
            left, chosen = left - chance, place
    return chosen


@helper
def draw_bandwidth(generator: Array, forest: Forest) -> float:
    if uniform(generator) < forest.state[0].hard_share:
        return HARD
    is_straight = uniform(generator) < forest.state[0].straight_share
    return STRAIGHT if is_straight else forest.prior.mean_bandwidth * exponential(generator)


@helper
def log_scale_prior(prior: ForestPrior, scale: float) -> float:
    """The density of the scale's logarithm."""
    first, second = prior.scale_shapes
    return 2 * first * math.log(scale) - (first + second) * math.log1p((scale / prior.typical_scale) ** 2)


@helper
def shape_prior(trees: Trees, slot: int, branching: float) -> float:
    """The chance of the tree's shape, given that its root splits. It is 1 for an empty slot."""
    chance, depths = 1.0, 0  # Four bits for each leaf hold its depth.
    for leaf in range(1, trees.sizes[slot]):
        parent = trees.leaves[slot, leaf].parent
        depth = depths >> 4 * parent & 15
        depths += (1 << 4 * parent) + (depth + 1 << 4 * leaf)
        chance *= branching / depth if depth else 1.0
    for leaf in range(trees.sizes[slot]):
        chance *= 1 - branching / (depths >> 4 * leaf & 15)
    return chance


@helper
def update_prior(generator: Array, forest: Forest) -> None:
    trees, state, squares = forest.trees, forest.state[0], 0.0
    num_trees = num_hard = num_straight = num_tilted = num_leaves = 0
    for slot in range(len(trees.sizes) - 1):
        if trees.sizes[slot]:
            num_trees += 1
            num_hard += trees.bandwidths[slot] == HARD
            num_straight += trees.bandwidths[slot] == STRAIGHT
            num_tilted += trees.num_tilts[slot] > 0
        for leaf in trees.leaves[slot, : trees.sizes[slot]]:
            num_leaves, squares = num_leaves + 1, squares + float(leaf.value) ** 2
    state.hard_share = _draw_share(generator, HARD_SHARE, num_hard, num_trees)
    state.straight_share = _draw_share(generator, STRAIGHT_SHARE, num_straight, num_trees - num_hard)
    state.tilted_share = _draw_share(generator, TILTED_SHARE, num_tilted, num_trees)
    for _ in range(4):
        _update_scale(generator, forest, num_leaves, squares)
    _update_branching(generator, forest)
    for _ in range(2):
        _update_concentration(generator, forest)


@helper
def _draw_share(generator: Array, shapes: tuple[float, float], count: int, total: int) -> float:
    return beta(generator, shapes[0] + count, shapes[1] + total - count)


@helper
def _update_scale(generator: Array, forest: Forest, num_leaves: int, squares: float) -> None:
    prior, old = forest.prior, forest.state[0].scale
    step = 1.7 / math.sqrt(num_leaves + 1) * normal(generator)
    new = old * math.exp(step)
    log_ratio = -num_leaves * step - prior.leaf_divisor * squares * (new**-2 - old**-2) / 2
    log_ratio += log_scale_prior(prior, new)
    if accepts(generator, log_ratio - log_scale_prior(prior, old)):
        forest.state[0].scale = new


@helper
def _update_branching(generator: Array, forest: Forest) -> None:
    old = forest.state[0].branching
    new = old + 0.15 * normal(generator)
    if 0 < new < 1:
        first, second = BRANCHING
        log_ratio = (first - 1) * math.log(new / old) + (second - 1) * math.log((1 - new) / (1 - old))
        for slot in range(len(forest.trees.sizes) - 1):
            log_ratio += math.log(shape_prior(forest.trees, slot, new) / shape_prior(forest.trees, slot, old))
        if accepts(generator, log_ratio):
            forest.state[0].branching = new


@helper
def _update_concentration(generator: Array, forest: Forest) -> None:
    old = forest.state[0].concentration
    new = old * math.exp(normal(generator))
    if accepts(generator, _log_concentration_density(forest, new) - _log_concentration_density(forest, old)):
        forest.state[0].concentration = new


@helper
def _log_concentration_density(forest: Forest, concentration: float) -> float:
    """Of its logarithm, with the columns' chances integrated out."""
    density, num_splits = forest.prior.density, 0
    total = density * math.log(concentration) - (density + 1) * math.log(concentration + forest.num_covariates)
    for column, count in enumerate(forest.split_counts):
        for earlier in range(count):
            total += math.log((concentration * forest.shares[column] + earlier) / (concentration + num_splits))
            num_splits += 1
    return total
