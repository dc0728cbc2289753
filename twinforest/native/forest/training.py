"""Growing a whole forest: groups of trees, each from its own seed, on several threads."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.request import ForestRequest
from twinforest.core.machine import cluster, require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, observation_weights
from twinforest.native.forest.candidates import plan_candidates
from twinforest.native.forest.grower import grow_splits
from twinforest.native.forest.leaves import Filling, fill_leaves, new_filling
from twinforest.native.forest.nursery import Growth, Nursery, new_nursery
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.sampling import (
    SamplingPlan,
    Subsample,
    draw_group_units,
    draw_tree_rows,
    mark_in_bag,
    new_subsample,
    plan_sampling,
)
from twinforest.native.forest.summaries.base import Summary
from twinforest.native.forest.tree import SPLIT_FIELDS
from twinforest.native.forest.trees import Trees, join_trees
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import LANES
from twinforest.native.parallel import per_thread, run_on_cluster, run_tasks, split_evenly
from twinforest.native.random.mt64 import new_generator, seed_generator, words_drawn

# A task of this many rows × candidates × trees takes some tens of milliseconds.
_WORK_PER_TASK = 500_000


@dataclass(frozen=True)
class TrainingRows:
    covariates: RankedCovariates
    weights: Array | None
    clusters: Array | None

    @classmethod
    def of(cls, request: ForestRequest) -> Self:
        sample = request.sample
        return cls(RankedCovariates.of(sample.X, request.options.num_threads), sample.weights, sample.clusters)

    def __len__(self) -> int:
        return len(self.covariates.ranks)

    @property
    def num_rows(self) -> int:
        return len(self)

    @property
    def num_units(self) -> int:
        return len(self) if self.clusters is None else int(self.clusters.max()) + 1

    def weighted(self, options: ForestOptions, rows: Any) -> Weighted:
        """How these rows count in an average."""
        weights = observation_weights(len(self), self.weights, self.clusters, options.equalize_cluster_weights)
        return Weighted(weights[rows], None if self.clusters is None else self.clusters[rows])


@dataclass(frozen=True)
class Recipe:
    """A kind of forest, applied to one data set."""

    labelling: Any
    rule: Any
    statistics: Array
    summary: Summary
    weights: Array
    num_responses: int
    """How many columns grf's training matrix has besides covariates and weights."""


class _Job(NamedTuple):
    growth: Growth
    sampling: SamplingPlan
    contributions: Array
    prune: bool


class _Workspace(NamedTuple):
    generator: Array
    subsample: Subsample
    nursery: Nursery
    filling: Filling


def train(rows: TrainingRows, recipe: Recipe, options: ForestOptions, description: str) -> Trees:
    ranks = rows.covariates.ranks
    sampling = plan_sampling(options, len(rows), rows.clusters)
    contributions = np.pad(recipe.summary.contributions(recipe.weights), ((0, LANES), (0, 0)))
    _check_memory(len(rows), contributions.shape[1], options)
    candidates = plan_candidates(options.mtry, ranks.shape[1], recipe.num_responses + (rows.weights is not None))
    growth = Growth(ranks, rows.covariates.spans, recipe.statistics, candidates, options.min_node_size)
    job = _Job(growth, sampling, contributions, options.honesty_prune_leaves)
    work_per_group = sampling.most_growing_rows * (min(options.mtry, ranks.shape[1]) + 5) * options.ci_group_size
    groups_per_task, order = _WORK_PER_TASK // work_per_group, (job, recipe.labelling, recipe.rule, options.seed)
    if (client := cluster.get()) is not None:
        return join_trees(
            run_on_cluster(client, _grow_remotely, order, options.num_groups, 20 * groups_per_task, description)
        )
    grow = _grower(*order)
    grow(range(0))  # This compiles the kernel on this thread, where Ctrl-C can interrupt the compiler.
    tasks = split_evenly(options.num_groups, groups_per_task, options.num_threads)
    return join_trees(run_tasks(grow, tasks, options.num_threads, description))


def _grower(job: _Job, labelling: Any, rule: Any, seed: int) -> Callable[[range], Trees]:
    steps = per_thread(lambda: copy.deepcopy((labelling, rule)))  # They may hold working space.
    workspace = per_thread(lambda: _new_workspace(job))

    def grow(groups: range) -> Trees:
        trees = _room_for_trees(job, len(groups) * job.sampling.trees_per_group)
        _grow_groups(job, *steps(), seed + groups.start, workspace(), trees)
        used = trees.starts[-1]
        return trees._replace(splits=trees.splits[:used].copy(), leaves=trees.leaves[: used + trees.num_trees].copy())

    return grow


def _grow_remotely(order: tuple[Any, ...], groups: range) -> Trees:
    # Arrays can arrive read-only, for which the kernel would be compiled again.
    return _grower(*copy.deepcopy(order))(groups)


def _check_memory(num_rows: int, width: int, options: ForestOptions) -> None:
    growing_rows = num_rows * options.sample_fraction * (options.honesty_fraction if options.honesty else 1)
    bytes_per_leaf = 4 * SPLIT_FIELDS + 8 * width
    per_tree = (1 + growing_rows / (4 * max(1, options.min_node_size))) * bytes_per_leaf + num_rows / 8
    require_memory(
        2 * options.trees_grown * per_tree,  # Joining the tasks' trees briefly holds them twice.
        f"A forest of {counted(options.trees_grown, 'tree')} on {counted(num_rows)}",
        "Lower num_trees or sample_fraction, or raise min_node_size.",
    )


def _new_workspace(job: _Job) -> _Workspace:
    return _Workspace(
        new_generator(),
        new_subsample(job.sampling),
        new_nursery(job.growth, job.sampling.most_growing_rows),
        new_filling(job.sampling.most_rows, len(job.growth.ranks), job.contributions.shape[1]),
    )


def _room_for_trees(job: _Job, num_trees: int) -> Trees:
    most_leaves = num_trees * job.sampling.most_growing_rows
    return Trees(
        np.empty((most_leaves, SPLIT_FIELDS), np.int32),
        np.empty((most_leaves + LANES, job.contributions.shape[1])),
        np.zeros(num_trees + 1, np.int64),
        np.zeros((num_trees, -(-len(job.growth.ranks) // 8)), np.uint8),
        np.empty((num_trees, 2), np.int64),
    )


@kernel
def _grow_groups(job: _Job, labelling: Any, rule: Any, first_seed: int, workspace: _Workspace, trees: Trees) -> None:
    generator, subsample = workspace.generator, workspace.subsample
    for tree in range(len(trees.in_bag)):
        group, place_in_group = divmod(tree, job.sampling.trees_per_group)
        if place_in_group == 0:
            seed_generator(generator, (first_seed + group) & 0xFFFFFFFF)
            draw_group_units(generator, subsample)
        trees.origins[tree, 0], trees.origins[tree, 1] = (first_seed + group) & 0xFFFFFFFF, words_drawn(generator)
        num_growing, num_rows = draw_tree_rows(generator, job.sampling, subsample)
        mark_in_bag(job.sampling, subsample, trees.in_bag[tree])

        start = trees.starts[tree]
        growing = subsample.rows[:num_growing]
        grown = grow_splits(generator, job.growth, labelling, rule, growing, workspace.nursery, trees.splits[start:])
        # Without honesty, or with too few clusters to divide, the growing rows also estimate.
        estimating = subsample.rows[num_growing:num_rows] if num_rows > num_growing else growing
        trees.starts[tree + 1] = start + fill_leaves(
            trees.splits[start : start + grown],
            job.growth.ranks,
            estimating,
            job.contributions,
            job.prune,
            workspace.filling,
            trees.leaves[start + tree :],
        )
