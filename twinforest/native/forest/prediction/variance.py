"""The bootstrap of little bags (Athey, Tibshirani & Wager 2019, section 4)."""

import numpy as np
from scipy import special

from twinforest.core.typing import Array
from twinforest.native.forest.leaves import LEAF_WEIGHT
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import LANES, sum_lanes
from twinforest.native.jit.memory import get, load

LEAST_SPREAD = 1e-10
"""Below this, grf returns a variance of 0."""
# grf's rounded values of 1/√(2π) and 1/√2.
_DENSITY_AT_ZERO = 0.3989422804
_ROOT_HALF = 0.70710678118


def little_bags_variance(
    leaves: Array, reached: Array, gradients: Array, group_size: int, least_spread: float
) -> Array:
    """points × outputs. `reached` is trees × points."""
    num_points, num_outputs, width = gradients.shape
    padded, sums = (
        aligned_zeros((num_outputs, num_points, width + -width % LANES)),
        np.zeros((num_outputs, num_points, 3)),
    )
    padded[:, :, :width] = gradients.transpose(1, 0, 2)
    for output in range(num_outputs):
        _add_group_scores(leaves, reached, padded[output], group_size, sums[output])
    num_groups, between, total = sums.T
    return debiased(between / num_groups, total / num_groups, num_groups, group_size, least_spread)


@kernel
def _add_group_scores(leaves: Array, reached: Array, gradients: Array, group_size: int, sums: Array) -> None:
    """Over the groups whose trees all count, add to each point's row of `sums`:
    1, the squared mean of the trees' scores, and the mean of their squares.
    """
    share, (num_points, padded_width) = 1 / group_size, gradients.shape
    for first_tree in range(0, len(reached), group_size):
        for point in range(num_points):
            total = squares = 0.0
            complete = True
            for tree in range(first_tree, first_tree + group_size):
                leaf, score = get(reached, tree * num_points + point) * leaves.shape[1], 0.0
                for block in range(0, padded_width, LANES):
                    score += sum_lanes(load(leaves, leaf + block) * load(gradients, point * padded_width + block))
                total, squares = total + score, squares + score * score
                complete &= get(leaves, leaf + LEAF_WEIGHT) > 0
            # Multiplying by the flag avoids a branch that is unpredictable out of bag.
            counted = share * complete
            sums[point, 0] += complete
            sums[point, 1] += total * total * share * counted
            sums[point, 2] += squares * counted


def debiased(between: Array, total: Array, num_groups: Array, group_size: int, least_spread: float) -> Array:
    """The mean square between groups less its noise can be negative, so take its posterior mean under a flat
    prior on positive values.
    """
    noise = (total - between) / (group_size - 1)
    difference = between - noise
    spread = np.maximum(between, noise) * np.sqrt(2 / num_groups)
    ratio = difference / spread
    density = np.exp(-ratio * ratio / 2) * _DENSITY_AT_ZERO
    mass_above_zero = 0.5 * special.erfc(-ratio * _ROOT_HALF)
    return np.where((spread < least_spread) | (spread <= 0), 0.0, difference + spread * density / mass_above_zero)
