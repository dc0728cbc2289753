"""Growing the trees. Subsampling is their only source of randomness."""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.forest.candidates import ALL_CANDIDATES
from twinforest.native.forest.grower import grow_splits
from twinforest.native.forest.labels.fixed import FixedLabels
from twinforest.native.forest.nursery import Growth, Nursery, new_nursery
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.subsampled.finishing import (
    Finishing,
    fill_nodes,
    find_midpoints,
    new_finishing,
    prune_and_value,
    rank_thresholds,
)
from twinforest.native.forest.tree import SPLIT_FIELDS
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.parallel import per_thread, run_tasks, split_evenly
from twinforest.native.random.mt64 import integer_below, new_generator, seed_generator

NO_PRUNING = -1.0
_DEEPEST = 30
_MOST_DRAWS = 1000
_WORK_PER_TASK = 500_000


class Procedure(NamedTuple):
    """The first `num_growing` rows of a subsample grow the tree, and those from `first_estimating` fill it."""

    sample_size: int
    num_growing: int
    first_estimating: int
    complexity: float


class MidpointTrees(NamedTuple):
    """Laid end to end as `trees.Trees` are. The thresholds are `cuts`, not ranks."""

    splits: Array
    cuts: Array
    leaves: Array
    starts: Array
    in_bag: Array
    """Blocks of 64 trees × rows, a bit for each tree."""


class _Job(NamedTuple):
    growth: Growth
    procedure: Procedure
    values: Array
    starts: Array
    y: Array
    w: Array


class _Workspace(NamedTuple):
    generator: Array
    rows: Array
    growing: Array
    nursery: Nursery
    finishing: Finishing


def train(
    X: Array,
    y: Array,
    w: Array,
    rule: Any,
    statistics: Array,
    procedure: Procedure,
    num_trees: int,
    seed: int,
    num_threads: int,
) -> MidpointTrees:
    require_memory(
        num_trees * (len(y) / 8 + 16 * procedure.num_growing),
        f"A forest of {counted(num_trees, 'tree')} on {counted(len(y))}",
        "Lower num_trees or sample_size.",
    )
    covariates = RankedCovariates.of(X, num_threads)
    # Estimation rows that take part in growing have statistics of their own, after those of all rows.
    copies = 2 if 0 < procedure.first_estimating < procedure.num_growing else 1
    growth = Growth(np.tile(covariates.ranks, (copies, 1)), covariates.spans, statistics, ALL_CANDIDATES, 0, _DEEPEST)
    job = _Job(growth, procedure, covariates.values, covariates.starts, y, w)
    size = procedure.sample_size
    workspace = per_thread(
        lambda: _Workspace(
            new_generator(),
            np.empty(len(y), np.uint32),
            np.empty(procedure.num_growing, np.uint32),
            new_nursery(growth, size),
            new_finishing(size, len(y)),
        )
    )

    def grow(numbers: range) -> tuple[MidpointTrees, Array]:
        room = len(numbers) * size
        starts, subsamples = np.zeros(len(numbers) + 1, np.int64), np.empty((len(numbers), size), np.uint32)
        trees = MidpointTrees(
            np.empty((room, SPLIT_FIELDS), np.int32), np.empty(room), np.empty(room), starts, subsamples
        )
        if not _grow_trees(job, rule, (seed << 31) + numbers.start, workspace(), trees):
            raise ValueError(f"Subsamples of {counted(size)} hardly ever hold both arms. Raise sample_size.")
        used = starts[-1]
        kept = trees.splits[:used].copy(), trees.cuts[:used].copy(), trees.leaves[: used + len(numbers)].copy()
        return MidpointTrees(*kept, np.diff(starts), subsamples), np.array(numbers)

    grow(range(0))
    tasks = split_evenly(num_trees, _WORK_PER_TASK // (size * (X.shape[1] + 5)), num_threads)
    parts = run_tasks(grow, tasks, num_threads, "Growing trees")
    in_bag = np.zeros((-(-num_trees // 64), len(y)), np.int64)
    for part, numbers in parts:
        _mark_in_bag(part.in_bag, numbers[0], in_bag)
    splits, cuts, leaves, sizes = (np.concatenate([part[field] for part, _ in parts]) for field in range(4))
    return MidpointTrees(splits, cuts, leaves, np.r_[0, np.cumsum(sizes)], in_bag)


@kernel
def _mark_in_bag(subsamples: Array, first_tree: int, in_bag: Array) -> None:
    for place in range(len(subsamples)):
        for row in subsamples[place]:
            in_bag[(first_tree + place) >> 6, row] |= 1 << ((first_tree + place) & 63)


@helper
def _draw_subsample(generator: Array, job: _Job, rows: Array) -> bool:
    """Draw again until the estimation rows hold both arms. That depends on w alone, so the tree stays honest."""
    size, first_estimating = job.procedure.sample_size, job.procedure.first_estimating
    for row in range(len(rows)):
        rows[row] = row
    for _ in range(_MOST_DRAWS):
        treated = 0.0
        for place in range(size):
            other = place + integer_below(generator, len(rows) - place)
            rows[place], rows[other] = rows[other], rows[place]
            treated += job.w[rows[place]] * (place >= first_estimating)
        if 0 < treated < size - first_estimating:
            return True
    return False


@kernel
def _grow_trees(job: _Job, rule: Any, first_seed: int, workspace: _Workspace, trees: MidpointTrees) -> bool:
    """`trees.in_bag` receives each tree's rows as a list."""
    procedure, rows, growing, ranks = job.procedure, workspace.rows, workspace.growing, job.growth.ranks
    for tree in range(len(trees.in_bag)):
        seed_generator(workspace.generator, first_seed + tree)
        if not _draw_subsample(workspace.generator, job, rows):
            return False
        for place in range(procedure.sample_size):
            trees.in_bag[tree, place] = rows[place]
        for place in range(len(growing)):
            growing[place] = rows[place] + len(rows) * (0 < procedure.first_estimating <= place)

        start, nursery = trees.starts[tree], workspace.nursery
        grown = grow_splits(
            workspace.generator, job.growth, FixedLabels(False), rule, growing, nursery, trees.splits[start:]
        )
        splits, cuts = trees.splits[start : start + grown], trees.cuts[start:]
        find_midpoints(splits, nursery, ranks, growing, job.values, job.starts, cuts)
        rank_thresholds(splits, cuts, job.values, job.starts)
        fill_nodes(
            splits, ranks, rows[procedure.first_estimating : procedure.sample_size], job.y, job.w, workspace.finishing
        )
        kept = prune_and_value(splits, cuts, procedure.complexity, workspace.finishing, trees.leaves[start + tree :])
        trees.starts[tree + 1] = start + kept
    return True
