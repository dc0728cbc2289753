"""grf's procedure for a tree: draw from its group's half-sample, and fill its leaves with the means of moments."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.leaves import LeafWorkspace, fill_leaves, new_leaf_workspace
from twinforest.native.forest.sampling import (
    SamplingPlan,
    Subsample,
    draw_group_units,
    draw_tree_rows,
    mark_in_bag,
    new_subsample,
)
from twinforest.native.forest.training import draw_rows, finish_tree
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.workspace import GrowerWorkspace
from twinforest.native.jit.compiler import implements
from twinforest.native.random.mt64 import seed_generator, words_drawn


class GrfProcedure(NamedTuple):
    sampling: SamplingPlan
    ranks: Array
    contributions: Array
    """What each row adds to its leaf, followed by eight rows of zeros."""
    prune: bool
    subsample: Subsample
    """Workspace, as is the next."""
    leaves: LeafWorkspace


def new_grf_procedure(sampling: SamplingPlan, ranks: Array, contributions: Array, prune: bool) -> GrfProcedure:
    leaves = new_leaf_workspace(sampling.most_rows, len(ranks), contributions.shape[1])
    return GrfProcedure(sampling, ranks, contributions, prune, new_subsample(sampling), leaves)


@implements(draw_rows, GrfProcedure)
def _draw_rows(procedure: GrfProcedure, generator: Array, seeds: Array, trees: Trees, tree: int) -> tuple[Array, Array]:
    group, place_in_group = divmod(tree, procedure.sampling.trees_per_group)
    seed, rows = seeds[group], procedure.subsample.rows
    if place_in_group == 0:
        seed_generator(generator, seed)
        draw_group_units(generator, procedure.subsample)
    trees.origins[tree, 0], trees.origins[tree, 1] = seed, words_drawn(generator)
    num_growing, num_rows = draw_tree_rows(generator, procedure.sampling, procedure.subsample)
    mark_in_bag(procedure.sampling, procedure.subsample, trees.in_bag[tree])
    # Without honesty, or with too few clusters to divide, the growing rows also estimate.
    return rows[:num_growing], rows[num_growing if num_rows > num_growing else 0 : num_rows]


@implements(finish_tree, GrfProcedure)
def _finish_tree(
    procedure: GrfProcedure,
    workspace: GrowerWorkspace,
    growing: Array,
    estimating: Array,
    trees: Trees,
    tree: int,
    grown: int,
) -> int:
    start = trees.starts[tree]
    splits, leaves = trees.splits[start : start + grown], trees.leaves[start + tree :]
    return fill_leaves(
        splits, procedure.ranks, estimating, procedure.contributions, procedure.prune, procedure.leaves, leaves
    )
