"""Wager and Athey's procedure for a tree. Subsampling is its only source of randomness."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.training import draw_rows, finish_tree
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.wager_athey.finishing import (
    Finishing,
    fill_nodes,
    find_midpoints,
    new_finishing,
    prune_and_value,
    rank_thresholds,
)
from twinforest.native.forest.workspace import GrowerWorkspace
from twinforest.native.jit.compiler import helper, implements
from twinforest.native.random.mt64 import integer_below, seed_generator

NO_PRUNING = -1.0
_MOST_DRAWS = 1000


class Subsampling(NamedTuple):
    """The first `num_growing` rows of a subsample grow the tree, and those from `first_estimating` on fill it."""

    sample_size: int
    num_growing: int
    first_estimating: int

    @property
    def grows_on_estimation_rows(self) -> bool:
        """Whether estimation rows also take part in growing, with their outcomes hidden, under numbers of their own."""
        return 0 < self.first_estimating < self.num_growing


class WagerAtheyProcedure(NamedTuple):
    subsampling: Subsampling
    complexity: float
    """The cost of a split in pruning, as a share of the root's misclassified rows, or NO_PRUNING."""
    ranks: Array
    values: Array
    starts: Array
    """These three are as in RankedCovariates."""
    y: Array
    w: Array
    rows: Array
    """Workspace from here on."""
    growing: Array
    finishing: Finishing


def new_procedure(
    subsampling: Subsampling, complexity: float, covariates: RankedCovariates, y: Array, w: Array
) -> WagerAtheyProcedure:
    rows, growing = np.empty(len(y), np.uint32), np.empty(subsampling.num_growing, np.uint32)
    ranked, finishing = (
        (covariates.ranks, covariates.values, covariates.starts),
        new_finishing(subsampling.sample_size, len(y)),
    )
    return WagerAtheyProcedure(subsampling, complexity, *ranked, y, w, rows, growing, finishing)


@helper
def _draw_subsample(generator: Array, subsampling: Subsampling, w: Array, rows: Array) -> None:
    """Draw again until the estimation rows hold both arms. That depends on w alone, so the tree stays honest."""
    size, first_estimating = subsampling.sample_size, subsampling.first_estimating
    for row in range(len(rows)):
        rows[row] = row
    for _ in range(_MOST_DRAWS):
        treated = 0.0
        for place in range(size):
            other = place + integer_below(generator, len(rows) - place)
            rows[place], rows[other] = rows[other], rows[place]
            treated += w[rows[place]] * (place >= first_estimating)
        if 0 < treated < size - first_estimating:
            return
    raise ValueError("Subsamples of this size hardly ever hold both arms. Raise sample_size.")


@implements(draw_rows, WagerAtheyProcedure)
def _draw_rows(
    procedure: WagerAtheyProcedure, generator: Array, seeds: Array, trees: Trees, tree: int
) -> tuple[Array, Array]:
    (size, _, first_estimating), rows, growing = procedure.subsampling, procedure.rows, procedure.growing
    seed_generator(generator, seeds[tree])
    _draw_subsample(generator, procedure.subsampling, procedure.w, rows)
    for row in rows[:size]:
        trees.in_bag[tree, row >> 3] |= 1 << (row & 7)
    for place in range(len(growing)):
        growing[place] = rows[place] + len(rows) * (0 < first_estimating <= place)
    return growing, rows[first_estimating:size]


@implements(finish_tree, WagerAtheyProcedure)
def _finish_tree(
    procedure: WagerAtheyProcedure,
    workspace: GrowerWorkspace,
    growing: Array,
    estimating: Array,
    trees: Trees,
    tree: int,
    grown: int,
) -> int:
    start = trees.starts[tree]
    splits, cuts = trees.splits[start : start + grown], trees.cuts[start:]
    find_midpoints(splits, workspace, procedure.ranks, growing, procedure.values, procedure.starts, cuts)
    rank_thresholds(splits, cuts, procedure.values, procedure.starts)
    fill_nodes(splits, procedure.ranks, estimating, procedure.y, procedure.w, procedure.finishing)
    return prune_and_value(splits, cuts, procedure.complexity, procedure.finishing, trees.leaves[start + tree :])
