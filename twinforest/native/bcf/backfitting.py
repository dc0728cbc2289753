"""The update of a forest, tree by tree, against the residuals that the rest of the model leaves."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bcf.moves import propose_locally, propose_pair, propose_structure, propose_tilt
from twinforest.native.bcf.prior import Forest, accepts, update_prior
from twinforest.native.bcf.regression import draw_coefficients, eliminate
from twinforest.native.bcf.trees import MOST_LEAVES, TILE, add_multiple, copy_tree, dot, fill_bases, new_bases, padded
from twinforest.native.jit.compiler import helper

# Products in single precision can make the bases look more than collinear. This outweighs their error.
_RIDGE = 1 + 1e-6
_PAIR, _STRUCTURE, _TILT = range(3)
"""A tree's moves, in their order. The local ones follow."""


class Workspace(NamedTuple):
    """The three rows' arrays are padded, and are multiplied by the root of each row's precision."""

    roots: Array
    """What a tree shares out among its leaves."""
    targets: Array
    """The residuals, with the tree that is being updated left out of the model."""
    fits: Array
    bases: Array
    products: Array
    """Those of the tree and of the proposal, in either order."""
    coefficients: Array


def new_workspace(num_rows: int) -> Workspace:
    products = np.zeros((2, MOST_LEAVES + 1, MOST_LEAVES + 1))
    roots, targets, fits = padded(np.zeros((3, num_rows)))
    return Workspace(roots, targets, fits, new_bases(), products, np.zeros(MOST_LEAVES))


@helper
def update_forest(
    generator: Array,
    forest: Forest,
    covariates: Array,
    factors: Array,
    precisions: Array,
    residuals: Array,
    work: Workspace,
) -> None:
    """The model has the forest's fit times `factors`. Neither those nor the precisions may be 0."""
    for row in range(len(residuals)):
        root = math.sqrt(precisions[row])
        work.roots[row], work.targets[row], work.fits[row] = root * factors[row], root * residuals[row], 0.0
    for slot in range(len(forest.trees.sizes) - 1):
        _update_tree(generator, forest, slot, covariates, work)
    # The fits are summed anew in every sweep, so that rounding errors cannot build up in the residuals.
    for row in range(len(residuals)):
        fit = np.float64(work.fits[row] / work.roots[row])
        residuals[row] += factors[row] * (forest.fits[row] - fit)
        forest.fits[row] = fit
    update_prior(generator, forest)


@helper
def _update_tree(generator: Array, forest: Forest, slot: int, covariates: Array, work: Workspace) -> None:
    trees, spare, held = forest.trees, len(forest.trees.sizes) - 1, 0
    evidence = _log_evidence(forest, slot, covariates, work, work.products[held])
    for move in range(_STRUCTURE - forest.prior.tries_pairs, _TILT + 1 + forest.prior.num_local_moves):
        if move > _STRUCTURE and not trees.sizes[slot]:
            return
        copy_tree(trees, slot, trees, spare)
        if move <= _STRUCTURE:
            ratio = (
                propose_pair(generator, forest, slot) if move == _PAIR else propose_structure(generator, forest, slot)
            )
        else:
            ratio = propose_tilt(generator, forest) if move == _TILT else propose_locally(generator, forest)
        if ratio > 0:
            proposed = _log_evidence(forest, spare, covariates, work, work.products[1 - held])
            if accepts(generator, math.log(ratio) + proposed - evidence):
                _count_splits(forest, slot, -1)
                copy_tree(trees, spare, trees, slot)
                _count_splits(forest, slot, 1)
                evidence, held = proposed, 1 - held
    size = trees.sizes[slot]
    draw_coefficients(generator, work.products[held], size + 1, 0, size, work.coefficients)
    for number in range(size):
        trees.leaves[slot, number].value = work.coefficients[number]
    for first in range(0, len(work.roots) if size else 0, TILE):
        fill_bases(trees, slot, covariates, work.roots, first, work.bases)
        for number in range(size):
            value = trees.leaves[slot, number].value
            add_multiple(work.bases[number], -value, work.targets[first : first + TILE])
            add_multiple(work.bases[number], value, work.fits[first : first + TILE])


@helper
def _log_evidence(forest: Forest, slot: int, covariates: Array, work: Workspace, products: Array) -> float:
    """The tree's marginal likelihood over an empty slot's. Unless it is the proposal, the targets get its fit back."""
    trees, size = forest.trees, forest.trees.sizes[slot]
    for one in range(size + 1):
        for other in range(one + 1):
            products[one, other] = 0.0
    for first in range(0, len(work.roots) if size else 0, TILE):
        fill_bases(trees, slot, covariates, work.roots, first, work.bases)
        targets = work.targets[first : first + TILE]
        for number in range(size if slot < len(trees.sizes) - 1 else 0):
            add_multiple(work.bases[number], trees.leaves[slot, number].value, targets)
        for one in range(size):
            products[size, one] += dot(work.bases[one], targets)
            for other in range(one + 1):
                products[one, other] += dot(work.bases[one], work.bases[other, : len(targets)])
    prices, leaf_precision = 0.0, forest.prior.leaf_divisor / forest.state[0].scale ** 2
    for number in range(size):
        products[number, number] *= _RIDGE
    for number in range(size):
        prices += eliminate(products, size + 1, number, leaf_precision)
    return prices - products[size, size] / 2


@helper
def _count_splits(forest: Forest, slot: int, change: int) -> None:
    for number in range(1, forest.trees.sizes[slot]):
        forest.split_counts[forest.trees.leaves[slot, number].column] += change
