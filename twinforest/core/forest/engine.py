"""The seam between a forest estimator and its engine: what a fit asks for, and what the fitted forest can be asked."""

from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import AverageRequest, ProjectionRequest, ScoreRequest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tasks import ForestTask
from twinforest.core.forest.tree import TreeArrays
from twinforest.core.forest.tuning import Tuning, TuningOutput
from twinforest.core.machine import Resources
from twinforest.core.ranking import RankedEffects, RankingRequest
from twinforest.core.results import Average, Coefficients
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, observation_weights

SomeTask = TypeVar("SomeTask", bound=ForestTask, covariant=True)


@dataclass(frozen=True)
class ForestSpec(Generic[SomeTask]):
    """All that decides a forest."""

    sample: Sample
    task: SomeTask
    options: ForestOptions
    match_r: bool
    tuning: Tuning | None
    compute_oob_predictions: bool
    given: frozenset[str]
    """The names of the settings that the user changed. R is told only these, so that it applies its own defaults."""

    def weighted(self, rows: Array | slice = slice(None)) -> Weighted:
        """How these rows count in an average."""
        sample, equalize = self.sample, self.options.equalize_cluster_weights
        weights = observation_weights(sample.num_rows, sample.weights, sample.clusters, equalize)
        return Weighted(weights[rows], None if sample.clusters is None else sample.clusters[rows])


@dataclass(frozen=True)
class LinearCorrection:
    linear_correction_variables: Array
    ll_lambda: float | None
    ll_weight_penalty: bool


@dataclass(frozen=True)
class Quantiles:
    quantiles: Array


@dataclass(frozen=True)
class Curves:
    """None stands for what the fit has. If `prediction_times` is "time", there is one failure time for each point."""

    failure_times: Array | None
    prediction_times: str
    prediction_type: str | None


@dataclass(frozen=True)
class BoostSteps:
    boost_predict_steps: int


PredictionOptions = LinearCorrection | Quantiles | Curves | BoostSteps | None


@dataclass(frozen=True)
class ForestQuery:
    X: Array | None
    """Encoded covariates, or None for the training rows, out of bag."""
    num_threads: int
    options: PredictionOptions = None


class FittedForest(Protocol):
    """The numbers of one fit. A point that too few trees can estimate gets NaN.

    An estimator asks only the questions that grf can answer for its kind of forest.
    """

    @property
    def spec(self) -> ForestSpec[ForestTask]: ...

    @property
    def departures(self) -> tuple[Departure, ...]: ...

    @property
    def nuisances(self) -> dict[str, Array]:
        """Those of `tasks.NUISANCES` that the forest has, whether they were supplied or estimated."""

    @property
    def tuning(self) -> TuningOutput | None: ...

    @property
    def step_errors(self) -> Array | None:
        """The mean out-of-bag error after each step of boosting."""

    def predict(self, query: ForestQuery) -> Array: ...

    def predict_with_variance(self, query: ForestQuery) -> tuple[Array, Array]: ...

    def forest_weights(self, query: ForestQuery) -> Any:
        """A sparse matrix, points × training rows."""

    def oob_errors(self, num_threads: int) -> tuple[Array, Array]:
        """Each row's debiased error, and its excess error."""

    def split_frequencies(self, max_depth: int) -> Array:
        """depths × encoded columns."""

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array: ...

    def tree(self, index: int, num_threads: int) -> TreeArrays: ...

    def leaf_nodes(self, index: int, X: Array, num_threads: int) -> Array: ...

    def merged_with(self, others: list[Self], num_threads: int) -> Self: ...

    def scores(self, request: ScoreRequest) -> Array:
        """A vector, or rows × contrasts for several arms."""

    def average_effects(self, request: AverageRequest) -> list[Average]:
        """One for each column of the scores."""

    def projection(self, request: ProjectionRequest) -> tuple[Coefficients, list[int]]:
        """Also which of the terms were kept, as not collinear."""

    def calibration(self, vcov_type: str, num_threads: int) -> Coefficients: ...

    def ranking(self, scoring: ScoreRequest, request: RankingRequest) -> RankedEffects: ...


class ForestEngine(Protocol):
    def fit(self, spec: ForestSpec[ForestTask], resources: Resources) -> FittedForest: ...
