"""The bootstrap of little bags (Athey, Tibshirani & Wager 2019, section 4)."""

from typing import Any

import numpy as np
from scipy import special

from twinforest.core.typing import Array
from twinforest.native.forest.voting import add_group_scores

_LEAST_SPREAD = 1e-10
# grf's rounded values of 1/√(2π) and 1/√2.
_DENSITY_AT_ZERO = 0.3989422804
_ROOT_HALF = 0.70710678118


def little_bags_variance(summary: Any, leaves: Array, reached: Array, solutions: Array, group_size: int) -> Array:
    sums = np.zeros((len(solutions), 3))
    add_group_scores(summary, leaves, reached, solutions, group_size, sums)
    num_groups = sums[:, 0]
    between, total = sums[:, 1] / num_groups, sums[:, 2] / num_groups
    return _debiased(between, (total - between) / (group_size - 1), num_groups)


def _debiased(between: Array, noise: Array, num_groups: Array) -> Array:
    """`between - noise` can be negative, so take its posterior mean under a flat prior on positive values."""
    difference = between - noise
    spread = np.maximum(between, noise) * np.sqrt(2 / num_groups)
    ratio = difference / spread
    density = np.exp(-ratio * ratio / 2) * _DENSITY_AT_ZERO
    mass_above_zero = 0.5 * special.erfc(-ratio * _ROOT_HALF)
    return np.where(spread < _LEAST_SPREAD, 0.0, difference + spread * density / mass_above_zero)
