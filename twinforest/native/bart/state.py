"""What a chain is given, and what it carries from sweep to sweep."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.rowsets import RowSets
from twinforest.native.bart.trees import TreePrior

SCALARS = np.dtype(
    [
        ("variance", np.float64),
        ("k", np.float64),
        ("leaf_precision", np.float64),
        ("shift", np.float64),  # Owed to every residual.
        ("num_owed", np.int64),  # How many of the row sets' `added` are still owed to the residuals.
        ("total", np.float64),  # Of weight × residual, counting what is owed.
        ("squares", np.float64),
    ]
)


class Rows(NamedTuple):
    """Per-row arrays are padded to whole blocks."""

    size: int
    above: Array
    everyone: Array
    """The set of all rows."""
    weights: Array
    """Empty if all are 1."""
    signs: Array
    """±1 for a binary outcome, and else empty."""
    offset: Array
    precise_latents: bool
    """Whether a latent variable's variance is 1 / weight, as in dbarts, or 1, as sampling weights need."""


class Hyperpriors(NamedTuple):
    leaf_range: float
    """The sum of the trees lies within k standard deviations of ± this."""
    sigma_df: float
    sigma_squares: float
    k_df: float
    """0 if k is fixed."""
    k_rate: float


class Model(NamedTuple):
    rows: Rows
    prior: TreePrior
    moves: Moves
    hyperpriors: Hyperpriors


class Chain(NamedTuple):
    generator: Array
    trees: Array
    """trees × room for nodes."""
    sizes: Array
    proposed: Array
    response: Array
    residuals: Array
    """The response less all trees."""
    scalars: Array
    sets: RowSets
    """Four sets for each place in a tree: a tree's and its proposal's, and the same for the tree before."""


class Record(NamedTuple):
    """Kept draws, one after another: each tree's rules in post-order, and its leaves' values from left to right."""

    rules: Array
    values: Array
    ends: Array
    """draws × 2: where each ends in `rules` and in `values`."""
    sigma: Array
    k: Array
