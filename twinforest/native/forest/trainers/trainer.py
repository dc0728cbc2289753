"""What a trainer chooses, what it is given and what it returns, and growing the forest that it describes."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.options import ForestOptions
from twinforest.core.machine import Resources, require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.forest.candidates import plan_candidates
from twinforest.native.forest.grf_procedure import new_grf_procedure
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import Members
from twinforest.native.forest.prediction.strategy import PredictionStrategy
from twinforest.native.forest.prediction.variance import LEAST_SPREAD
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.sampling import plan_sampling
from twinforest.native.forest.scaling import Scaling
from twinforest.native.forest.seeds import group_seeds
from twinforest.native.forest.training import TrainingJob, grow_trees
from twinforest.native.forest.tree import SPLIT_FIELDS
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.workspace import Growth
from twinforest.native.jit.lanes import LANES


@dataclass(frozen=True)
class Trainer:
    """How to relabel, split and predict, for one data set."""

    relabeling: Any
    rule: Any
    statistics: Array
    prediction: PredictionStrategy
    weights: Array
    num_responses: int
    """How many columns grf's training matrix has besides covariates and weights."""
    departures: tuple[Departure, ...] = ()
    estimate_scaling: Scaling = field(default_factory=Scaling)
    outcome_scaling: Scaling = field(default_factory=Scaling)
    least_spread: float = LEAST_SPREAD


class SavedTrees(Protocol):
    """Trees that R has grown, to be used in place of new ones."""

    def adopt(self, covariates: RankedCovariates, trainer: Trainer) -> tuple[Trees, Members]: ...

    def pseudo_outcomes(self) -> tuple[Array, Array]:
        """The numerators and `y_hat` of a causal survival forest."""


@dataclass(frozen=True)
class Training:
    """What the forests of one call share."""

    sample: Sample
    covariates: RankedCovariates
    match_r: bool
    resources: Resources
    description: str = "Growing trees"
    saved: tuple[SavedTrees, ...] = ()
    """One for each step of boosting, or for any other forest at most one."""

    @property
    def num_threads(self) -> int:
        return self.resources.num_threads

    def aside(self, description: str) -> Self:
        """For a forest that only serves the main one, such as a nuisance's."""
        return replace(self, description=description, saved=())

    def grow(self, trainer: Trainer, options: ForestOptions) -> GrownForest:
        if self.saved:
            trees, members = self.saved[0].adopt(self.covariates, trainer)
        else:
            trees, members = grow_trees(self._job(trainer, options), self.resources, self.description), None
        return GrownForest(
            sample=self.sample,
            covariates=self.covariates,
            options=options,
            trees=trees,
            prediction=trainer.prediction,
            estimate_scaling=trainer.estimate_scaling,
            outcome_scaling=trainer.outcome_scaling,
            least_spread=trainer.least_spread,
            departures=trainer.departures,
            stored_members=members,
        )

    def _job(self, trainer: Trainer, options: ForestOptions) -> TrainingJob:
        sample, ranks = self.sample, self.covariates.ranks
        sampling = plan_sampling(options, sample.num_rows, sample.clusters)
        contributions = np.pad(trainer.prediction.contributions(trainer.weights), ((0, LANES), (0, 0)))
        _check_memory(sample.num_rows, contributions.shape[1], options)
        candidates = plan_candidates(options.mtry, ranks.shape[1], trainer.num_responses + (sample.weights is not None))
        return TrainingJob(
            Growth(ranks, self.covariates.spans, trainer.statistics, candidates, options.min_node_size),
            trainer.relabeling,
            trainer.rule,
            functools.partial(new_grf_procedure, sampling, ranks, contributions, options.honesty_prune_leaves),
            seeds=group_seeds(options.seeding),
            trees_per_group=options.ci_group_size,
            num_rows=sample.num_rows,
            most_growing_rows=sampling.most_growing_rows,
            leaf_width=contributions.shape[1],
        )


@dataclass(frozen=True)
class Trained:
    """A fit's main forest, and what else its analyses need."""

    forest: GrownForest
    nuisances: dict[str, Array] = field(default_factory=dict)
    nuisances_for_averages: dict[str, Array] | None = None
    """Those that the departure "corrected_average" replaces."""
    numerators: Array | None = None
    """The pseudo-outcomes of a causal survival forest."""
    later_steps: tuple[GrownForest, ...] = ()
    step_errors: Array | None = None
    """These two are for boosting."""


def _check_memory(num_rows: int, width: int, options: ForestOptions) -> None:
    growing_rows = num_rows * options.sample_fraction * (options.honesty_fraction if options.honesty else 1)
    bytes_per_leaf = 4 * SPLIT_FIELDS + 8 * width
    per_tree = (1 + growing_rows / (4 * max(1, options.min_node_size))) * bytes_per_leaf + num_rows / 8
    require_memory(
        2 * options.trees_grown * per_tree,  # Joining the tasks' trees briefly holds them twice.
        f"A forest of {counted(options.trees_grown, 'tree')} on {counted(num_rows)}",
        "Lower num_trees or sample_fraction, or raise min_node_size.",
    )
