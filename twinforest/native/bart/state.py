"""What an ensemble of trees keeps between updates, and the residuals against which it is updated."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.rowsets import RowSets, new_row_sets
from twinforest.native.bart.trees import TreePrior

SCALARS = np.dtype(
    [
        ("k", np.float64),
        # The rest hold only during one update of the ensemble.
        ("variance", np.float64),  # The variance of the noise in a row of weight 1.
        ("leaf_precision", np.float64),  # The precision of a leaf value's prior.
        ("shift", np.float64),  # An amount that is still to be added to every residual.
        ("num_owed", np.int64),  # How many of the row sets' `amounts` are still to be added to their rows.
        ("total", np.float64),  # The sum of weight × residual, as it will be once those additions are made.
        ("squares", np.float64),  # The same for weight × residual².
    ]
)


class Rows(NamedTuple):
    """The training rows, as the trees see them."""

    size: int
    above: Array
    """rules × words: the set of rows that each rule sends right."""
    everyone: Array
    """The set of all rows."""


class Ensemble(NamedTuple):
    """A sum of trees with its prior. It knows nothing of the outcome, the noise or any other ensemble."""

    rows: Rows
    prior: TreePrior
    moves: Moves
    leaf_range: float
    """Under the prior, ± this lies k standard deviations from the mean of the sum of the trees."""
    scalars: Array
    """One record of SCALARS."""
    trees: Array
    """trees × room for nodes."""
    sizes: Array
    """How many nodes each tree has."""
    proposed: Array
    """Workspace for one tree."""
    sets: RowSets
    """Workspace, with four sets for each node: a tree's and its proposal's, and the same for the tree before."""

    def with_rows(self, rows: Rows) -> "Ensemble":
        return self._replace(rows=rows, sets=new_row_sets(len(self.sets.words), rows.size))


class Residuals(NamedTuple):
    """What is left of a response once all trees are subtracted. Both arrays come from `rowsets.padded`."""

    values: Array
    weights: Array
    """Each row's precision, relative to the noise variance. This is empty if all are 1."""
