"""The engine that grows grf's forests here, and the fit that it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.averages import AverageRequest, ProjectionRequest, ScoreRequest
from twinforest.core.forest.engine import BoostSteps, ForestQuery, ForestSpec, LinearCorrection
from twinforest.core.forest.tree import TreeArrays
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.machine import Resources
from twinforest.core.ranking import RankedEffects, RankingRequest
from twinforest.core.results import Average, Coefficients
from twinforest.core.typing import Array
from twinforest.native.forest import inspection, trees
from twinforest.native.forest.prediction.local_linear import LocalRegression
from twinforest.native.forest.prediction.quantile import predict_quantiles
from twinforest.native.forest.prediction.survival import predict_survival
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.scores import Scorer
from twinforest.native.forest.trainers import (
    boosted,
    causal,
    causal_survival,
    coefficients,
    instrumental,
    local_linear,
    quantile,
    regression,
    survival,
    vector,
)
from twinforest.native.forest.trainers.trainer import SavedTrees, Trained, Training
from twinforest.native.inference import regressions
from twinforest.native.inference.ranking import ranked_effects

_TRAINERS: dict[type[tasks.ForestTask], Callable[[Any, Training], Trained]] = {
    tasks.Regression: regression.train_regression,
    tasks.MultiRegression: vector.train_multi_regression,
    tasks.Probability: vector.train_probability,
    tasks.Quantile: quantile.train_quantile,
    tasks.Survival: survival.train_survival,
    tasks.LocalLinear: local_linear.train_local_linear,
    tasks.Boosted: boosted.train_boosted,
    tasks.Causal: causal.train_causal,
    tasks.Instrumental: instrumental.train_instrumental,
    tasks.CausalSurvival: causal_survival.train_causal_survival,
    tasks.MultiArm: coefficients.train_multi_arm,
    tasks.LinearModel: coefficients.train_linear_model,
}


@dataclass(frozen=True)
class NativeForests:
    """A `ForestEngine`."""

    saved: tuple[SavedTrees, ...] = ()

    def fit(self, spec: ForestSpec[tasks.ForestTask], resources: Resources) -> "NativeForest":
        covariates = RankedCovariates.of(spec.sample.X, resources.num_threads)
        training = Training(spec.sample, covariates, spec.match_r, resources, saved=self.saved)
        return NativeForest(spec, _TRAINERS[type(spec.task)](spec, training))


@dataclass(frozen=True, eq=False)
class NativeForest:
    """A `FittedForest`."""

    spec: ForestSpec[tasks.ForestTask]
    trained: Trained

    @property
    def departures(self) -> tuple[Departure, ...]:
        return self.trained.forest.departures

    @property
    def nuisances(self) -> dict[str, Array]:
        return self.trained.nuisances

    @property
    def tuning(self) -> TuningOutput | None:
        return self.trained.forest.tuning

    @property
    def step_errors(self) -> Array | None:
        return self.trained.step_errors

    def predict(self, query: ForestQuery) -> Array:
        forest, task = self.trained.forest, self.spec.task
        if isinstance(query.options, LinearCorrection):
            return self._local_regression(query.options, query.num_threads).predict(query.X, False)[0][:, 0]
        if isinstance(task, tasks.Quantile):
            return predict_quantiles(forest, task, self.spec.match_r, query)
        if isinstance(task, tasks.Survival):
            return predict_survival(forest, task, self.spec.match_r, query)
        if isinstance(task, tasks.Boosted):
            count = query.options.boost_predict_steps if isinstance(query.options, BoostSteps) else None
            steps = (forest, *self.trained.later_steps)[:count]
            return np.cumsum([step.predict(query.X, query.num_threads) for step in steps], axis=0)[-1]
        return forest.predict(query.X, query.num_threads)

    def predict_with_variance(self, query: ForestQuery) -> tuple[Array, Array]:
        if not isinstance(query.options, LinearCorrection):
            return self.trained.forest.predict_with_variance(query.X, query.num_threads)
        estimates, variances = self._local_regression(query.options, query.num_threads).predict(query.X, True)
        return estimates, variances

    def forest_weights(self, query: ForestQuery) -> Any:
        return self.trained.forest.forest_weights(query.X, query.num_threads)

    def oob_errors(self, num_threads: int) -> tuple[Array, Array]:
        return self.trained.forest.oob_errors(num_threads)

    def split_frequencies(self, max_depth: int) -> Array:
        return trees.split_frequencies(self.trained.forest.trees, self.spec.sample.X.shape[1], max_depth)

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        return trees.importance(self.split_frequencies(max_depth), decay_exponent)

    def tree(self, index: int, num_threads: int) -> TreeArrays:
        forest = self.trained.forest
        return inspection.describe_tree(forest.trees, index, forest.covariates, forest.members(num_threads))

    def leaf_nodes(self, index: int, X: Array, num_threads: int) -> Array:
        return inspection.leaf_nodes(self.tree(index, num_threads), X)

    def merged_with(self, others: list[Self], num_threads: int) -> Self:
        forest = self.trained.forest.merged_with([other.trained.forest for other in others], num_threads)
        return replace(self, trained=replace(self.trained, forest=forest))

    def scores(self, request: ScoreRequest) -> Array:
        return Scorer.of(self.spec, self.trained, request.num_threads, request.for_averages).scores(request)

    def average_effects(self, request: AverageRequest) -> list[Average]:
        scorer = Scorer.of(self.spec, self.trained, request.scoring.num_threads, for_averages=True)
        return scorer.average_effects(request)

    def projection(self, request: ProjectionRequest) -> tuple[Coefficients, list[int]]:
        return Scorer.of(self.spec, self.trained, request.scoring.num_threads).projection(request)

    def calibration(self, vcov_type: str, num_threads: int) -> Coefficients:
        (y, w), estimates = self._responses(), self.trained.forest.predict(None, num_threads)
        exposure = w if len(w) else np.ones(len(y))
        return regressions.calibration(self.spec.weighted(), y, estimates, exposure, vcov_type, self.spec.match_r)

    def ranking(self, scoring: ScoreRequest, request: RankingRequest) -> RankedEffects:
        rows = self.spec.weighted(scoring.rows)
        units = scoring.rows if rows.clusters is None else rows.clusters
        return ranked_effects(self.scores(scoring), rows, units, request, self.spec.match_r)

    def _responses(self) -> tuple[Array, Array]:
        """A causal forest's centred outcome and treatment, or else the outcome and an empty array."""
        task = self.spec.task
        if isinstance(task, tasks.Causal):
            return task.y - self.nuisances["y_hat"], task.w - self.nuisances["w_hat"]
        return task.y, np.empty(0)

    def _local_regression(self, correction: LinearCorrection, num_threads: int) -> LocalRegression:
        return LocalRegression(self.trained.forest, *self._responses(), correction, self.spec.match_r, num_threads)
