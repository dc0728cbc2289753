"""The trainers of the double-sample forest and the propensity forest."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twinforest.core.machine import Resources, require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.forest.candidates import ALL_CANDIDATES
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.relabeling.fixed import NoRelabeling
from twinforest.native.forest.scaling import scaling_for
from twinforest.native.forest.splitting.arms import DifferenceRule, GiniRule, difference_statistics, gini_statistics
from twinforest.native.forest.training import TrainingJob, grow_trees
from twinforest.native.forest.wager_athey.fitted import WagerAtheyTrees
from twinforest.native.forest.wager_athey.procedure import NO_PRUNING, Subsampling, new_procedure
from twinforest.native.forest.workspace import Growth

_COMPLEXITY = 0.01
_DEEPEST = 30


@dataclass(frozen=True)
class WagerAtheySpec:
    X: Array
    y: Array
    w: Array
    num_trees: int
    sample_size: int
    min_arm_size: int | None
    seed: int


def train_double_sample(spec: WagerAtheySpec, num_threads: int) -> WagerAtheyTrees:
    size, per_arm = spec.sample_size, spec.min_arm_size
    rule = DifferenceRule(2, 0) if per_arm is None else DifferenceRule(1, per_arm)
    # Effects ignore a shift of y, and a large one would cost the splits their precision.
    statistics = difference_statistics(spec.y - scaling_for(spec.y, None).offset, spec.w)
    subsampling = Subsampling(size, size // 2 if per_arm is None else size, size // 2)
    return _grow(spec, rule, statistics, subsampling, NO_PRUNING, num_threads)


def train_propensity(spec: WagerAtheySpec, num_threads: int) -> WagerAtheyTrees:
    rule, subsampling = GiniRule(spec.min_arm_size or 0), Subsampling(spec.sample_size, spec.sample_size, 0)
    complexity = _COMPLEXITY if spec.min_arm_size is None else NO_PRUNING
    return _grow(spec, rule, gini_statistics(spec.w), subsampling, complexity, num_threads)


def _grow(
    spec: WagerAtheySpec, rule: Any, statistics: Array, subsampling: Subsampling, complexity: float, num_threads: int
) -> WagerAtheyTrees:
    require_memory(
        spec.num_trees * (len(spec.y) / 4 + 16 * subsampling.num_growing),
        f"A forest of {counted(spec.num_trees, 'tree')} on {counted(len(spec.y))}",
        "Lower num_trees or sample_size.",
    )
    covariates = RankedCovariates.of(spec.X, num_threads)
    if subsampling.grows_on_estimation_rows:
        covariates = replace(covariates, ranks=np.tile(covariates.ranks, (2, 1)))
    job = TrainingJob(
        Growth(covariates.ranks, covariates.spans, statistics, ALL_CANDIDATES, 0, _DEEPEST),
        NoRelabeling(),
        rule,
        functools.partial(new_procedure, subsampling, complexity, covariates, spec.y, spec.w),
        seeds=(spec.seed << 31) + np.arange(spec.num_trees),
        trees_per_group=1,
        num_rows=len(spec.y),
        most_growing_rows=subsampling.num_growing,
        leaf_width=1,
        has_cuts=True,
    )
    return WagerAtheyTrees(
        grow_trees(job, Resources(num_threads), "Growing trees"), spec.X, spec.sample_size, spec.seed
    )
