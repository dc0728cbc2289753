"""Growing a whole forest, grf's or Wager and Athey's: groups of trees, each from its own seed, in parallel."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.machine import Resources
from twinforest.core.typing import Array
from twinforest.native.forest.grower import grow_splits
from twinforest.native.forest.tree import SPLIT_FIELDS
from twinforest.native.forest.trees import Trees, join_trees
from twinforest.native.forest.workspace import GrowerWorkspace, Growth, new_grower_workspace
from twinforest.native.jit.compiler import kernel, strategy
from twinforest.native.jit.lanes import LANES
from twinforest.native.parallel import per_thread, run_on_cluster, run_tasks, split_evenly
from twinforest.native.random.mt64 import new_generator

# A task of this many rows × candidates × trees takes some tens of milliseconds.
_WORK_PER_TASK = 500_000
_TASKS_PER_REMOTE_TASK = 20


@strategy
def draw_rows(procedure: Any, generator: Array, seeds: Array, trees: Trees, tree: int) -> tuple[Array, Array]:
    """Seed the generator if the tree begins a group, and mark the tree's rows in `trees.in_bag`.

    Return the rows that it grows on, and those that fill its leaves.
    """
    raise NotImplementedError


@strategy
def finish_tree(
    procedure: Any, workspace: GrowerWorkspace, growing: Array, estimating: Array, trees: Trees, tree: int, grown: int
) -> int:
    """Fill the leaves of a tree that has `grown` splits, and prune it in place. Return how many splits stay."""
    raise NotImplementedError


@dataclass(frozen=True)
class TrainingJob:
    growth: Growth
    relabeling: Any
    rule: Any
    new_procedure: Callable[[], Any]
    """Makes, for each thread, the NamedTuple that implements `draw_rows` and `finish_tree`. It must be picklable."""
    seeds: Array
    """One for each group."""
    trees_per_group: int
    num_rows: int
    most_growing_rows: int
    leaf_width: int
    has_cuts: bool = False


def grow_trees(job: TrainingJob, resources: Resources, description: str) -> Trees:
    num_columns = len(job.growth.spans)
    num_candidates = min(job.growth.candidates.how_many.mean or num_columns, num_columns)
    task_size = int(_WORK_PER_TASK // (job.most_growing_rows * (num_candidates + 5) * job.trees_per_group))
    if resources.client is not None:
        largest = _TASKS_PER_REMOTE_TASK * task_size
        return join_trees(run_on_cluster(resources.client, _grow_remotely, job, len(job.seeds), largest, description))
    grow = _grower(job)
    grow(range(0))  # This compiles the kernel on this thread, where Ctrl-C can interrupt the compiler.
    tasks = split_evenly(len(job.seeds), task_size, resources.num_threads)
    return join_trees(run_tasks(grow, tasks, resources.num_threads, description))


def _grower(job: TrainingJob) -> Callable[[range], Trees]:
    @per_thread
    def own_parts() -> tuple[Any, ...]:
        relabeling, rule = copy.deepcopy((job.relabeling, job.rule))  # They may hold workspace, even a shared one.
        workspace = new_grower_workspace(job.growth, job.most_growing_rows)
        return job.new_procedure(), relabeling, rule, new_generator(), workspace

    def grow(groups: range) -> Trees:
        trees = _room_for_trees(job, len(groups) * job.trees_per_group)
        _grow_groups(job.growth, job.seeds[groups.start : groups.stop], trees, *own_parts())
        used = trees.starts[-1]
        splits, leaves, cuts = trees.splits[:used], trees.leaves[: used + trees.num_trees], trees.cuts[:used]
        return trees._replace(splits=splits.copy(), leaves=leaves.copy(), cuts=cuts.copy())

    return grow


def _grow_remotely(job: TrainingJob, groups: range) -> Trees:
    # Arrays can arrive read-only, for which the kernel would be compiled again.
    return _grower(copy.deepcopy(job))(groups)


def _room_for_trees(job: TrainingJob, num_trees: int) -> Trees:
    most_leaves = num_trees * job.most_growing_rows
    return Trees(
        splits=np.empty((most_leaves, SPLIT_FIELDS), np.int32),
        leaves=np.empty((most_leaves + LANES, job.leaf_width)),
        starts=np.zeros(num_trees + 1, np.int64),
        in_bag=np.zeros((num_trees, -(-job.num_rows // 8)), np.uint8),
        origins=np.zeros((num_trees, 2), np.int64),
        cuts=np.empty(most_leaves * job.has_cuts),
    )


@kernel
def _grow_groups(
    growth: Growth,
    seeds: Array,
    trees: Trees,
    procedure: Any,
    relabeling: Any,
    rule: Any,
    generator: Array,
    workspace: GrowerWorkspace,
) -> None:
    for tree in range(len(trees.in_bag)):
        growing, estimating = draw_rows(procedure, generator, seeds, trees, tree)
        start = trees.starts[tree]
        grown = grow_splits(generator, growth, relabeling, rule, growing, workspace, trees.splits[start:])
        trees.starts[tree + 1] = start + finish_tree(procedure, workspace, growing, estimating, trees, tree, grown)
