"""The engine that asks grf, and the forest that it leaves in R."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from twinforest.bridge.model import RModel
from twinforest.bridge.ranking import ranking_arguments, read_ranking
from twinforest.bridge.runtime import R
from twinforest.core.defaults import without_defaults
from twinforest.core.forest.averages import AverageRequest, ProjectionRequest, ScoreRequest
from twinforest.core.forest.engine import Curves, ForestQuery, ForestSpec
from twinforest.core.forest.options import require_estimates
from twinforest.core.forest.tasks import Boosted, ForestTask, Probability
from twinforest.core.forest.tree import TreeArrays
from twinforest.core.forest.tuning import TuningOutput, typed
from twinforest.core.machine import Resources, require_memory
from twinforest.core.messages import counted
from twinforest.core.ranking import RankedEffects, RankingRequest
from twinforest.core.results import Average, Coefficients
from twinforest.core.typing import Array
from twinforest.estimators.shared import forest, local_linear, scores
from twinforest.estimators.survival_forest import SurvivalForest

# grf keeps each tree's rows, and at its peak holds the forest about four times.
_PEAK_BYTES_PER_DRAWN_ROW = 80
_COLUMN_NUMBERS = ("linear_correction_variables", "ll_split_variables")


def in_r_terms(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name.replace("_", "."): value + 1 if name in _COLUMN_NUMBERS else value
        for name, value in arguments.items()
        if value is not None
    }


def _given(method: Callable[..., Any], /, **values: Any) -> dict[str, Any]:
    """R's arguments for an analysis, without those that are at the defaults of our method for it."""
    return in_r_terms(without_defaults(method, values))


def _fit_arguments(spec: ForestSpec[ForestTask], num_threads: int) -> dict[str, Any]:
    sample, options = spec.sample, spec.options
    require_memory(
        _PEAK_BYTES_PER_DRAWN_ROW * options.trees_grown * sample.num_rows * options.sample_fraction,
        f"grf's forest of {counted(options.trees_grown, 'tree')} on {counted(sample.num_rows)}",
        "Lower num_trees or sample_fraction.",
    )
    settings = {**asdict(options), **spec.task.settings, "compute_oob_predictions": spec.compute_oob_predictions}
    if spec.tuning is not None:
        settings |= {f"tune_{name}": value for name, value in asdict(spec.tuning).items()}
        settings["tune_parameters"] = [name.replace("_", ".") for name in spec.tuning.parameters]
    if "target" in settings:
        settings["target"] = settings["target"].replace("_", ".")
    data = {name.capitalize(): values for name, values in spec.task.columns.items()}
    given = {name: value for name, value in settings.items() if name in spec.given - {"legacy_seed_threads"}}
    # A model must be the same when it is fitted again, and a worker of a study must keep to its share of the cores.
    given |= {"seed": options.seed, "num_threads": options.legacy_seed_threads or num_threads}
    if isinstance(spec.task, Probability):
        given["levels"] = np.arange(spec.task.num_classes)
    return in_r_terms({"X": sample.X, **data, "sample_weights": sample.weights, "clusters": sample.clusters, **given})


def _seeding(spec: ForestSpec[ForestTask]) -> dict[str, bool]:
    """For the R functions that grow trees. Those behind the scores take the number of threads from the fit."""
    return {"legacy_seed": spec.options.legacy_seed_threads is not None}


@dataclass(frozen=True)
class Grf:
    """A `ForestEngine`."""

    r: R | None
    saved: RModel | None = None
    """A forest that R has already grown, to be used in place of a new one."""

    def fit(self, spec: ForestSpec[ForestTask], resources: Resources) -> "GrfForest":
        if resources.client is not None:
            raise ValueError("grf cannot use a cluster. Leave out client.")
        model = self.saved or RModel.fit(
            self.r,
            "forest_fit",
            {
                "maker": spec.task.grf_function,
                "arguments": _fit_arguments(spec, resources.num_threads),
                **_seeding(spec),
            },
        )
        found = model.call("forest_extras")
        tuning, num_trees = found.pop("tuning", None), spec.options.for_nuisance().num_trees
        nuisances = {name: require_estimates(values, name, num_trees) for name, values in found.items()}
        if tuning is not None:
            params = typed({name: value.item() for name, value in tuning["params"].items()})
            tuning = TuningOutput(
                tuning["status"][0], params, tuning["error"].item(), tuning["grid"] and pd.DataFrame(tuning["grid"])
            )
        step_errors = model.call("forest_step_errors") if isinstance(spec.task, Boosted) else None
        return GrfForest(spec, model, nuisances, tuning, step_errors)


@dataclass(frozen=True, eq=False)
class GrfForest:
    """A `FittedForest`."""

    departures = ()
    spec: ForestSpec[ForestTask]
    model: RModel
    nuisances: dict[str, Array]
    tuning: TuningOutput | None
    step_errors: Array | None

    def predict(self, query: ForestQuery) -> Array:
        return self._predictions(query)["predictions"]

    def predict_with_variance(self, query: ForestQuery) -> tuple[Array, Array]:
        columns = self._predictions(query, estimate_variance=True)
        return columns["predictions"], columns["variance.estimates"]

    def forest_weights(self, query: ForestQuery) -> Any:
        shape = (self.spec.sample.num_rows if query.X is None else len(query.X), self.spec.sample.num_rows)
        if not shape[0]:
            return sparse.csr_array(shape)
        found = self.model.call("forest_weights", newdata=query.X)
        return sparse.csc_array((found["x"], found["i"].astype(int), found["p"].astype(int)), shape).tocsr()

    def oob_errors(self, num_threads: int) -> tuple[Array, Array]:
        columns = self.model.call("forest_errors")
        return columns["debiased.error"], columns["excess.error"]

    def split_frequencies(self, max_depth: int) -> Array:
        given = _given(forest.Forest.split_frequencies, max_depth=max_depth)
        return self.model.call("forest_splits", **given).astype(np.int64)

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        given = _given(forest.Forest.variable_importance, decay_exponent=decay_exponent, max_depth=max_depth)
        return self.model.call("forest_importance", **given)

    def tree(self, index: int, num_threads: int) -> TreeArrays:
        return TreeArrays(**self.model.call("forest_tree", index=index + 1))

    def leaf_nodes(self, index: int, X: Array, num_threads: int) -> Array:
        return self.model.call("forest_leaf_nodes", index=index + 1, X=X) - 1 if len(X) else np.empty(0)

    def merged_with(self, others: list[Self], num_threads: int) -> Self:
        return replace(
            self, model=RModel.fit(self.model.r, "merge_models", {}, [each.model for each in (self, *others)])
        )

    def scores(self, request: ScoreRequest) -> Array:
        return self.model.call("forest_scores", **self._score_arguments(request))

    def average_effects(self, request: AverageRequest) -> list[Average]:
        given = _given(scores.average_treatment_effect, target_sample=request.target_sample, method=request.method)
        found = self.model.call("forest_average", **given, **self._score_arguments(request.scoring))
        return [Average(*pair) for pair in found.T.tolist()]

    def projection(self, request: ProjectionRequest) -> tuple[Coefficients, list[int]]:
        terms = self._in_data_order(request.terms, request.scoring.rows) if request.terms.size else None
        given = _given(scores.best_linear_projection, vcov_type=request.vcov_type, target_sample=request.target_sample)
        found = self.model.call("forest_projection", A=terms, **given, **self._score_arguments(request.scoring))
        return Coefficients(found["table"]), (found["kept"].astype(int) - 1).tolist()

    def calibration(self, vcov_type: str, num_threads: int) -> Coefficients:
        return Coefficients(
            self.model.call("forest_calibration", **_given(forest.test_calibration, vcov_type=vcov_type))
        )

    def ranking(self, scoring: ScoreRequest, request: RankingRequest) -> RankedEffects:
        priorities = self._in_data_order(request.priorities, scoring.rows)
        found = self.model.call(
            "forest_ranking", priorities=priorities, **ranking_arguments(request), **self._score_arguments(scoring)
        )
        return read_ranking(found, request)

    def _predictions(self, query: ForestQuery, **more: bool) -> dict[str, Array]:
        if query.X is not None and not len(query.X):
            return {"predictions": np.empty(0), "variance.estimates": np.empty(0)}
        options = {} if query.options is None else asdict(query.options)
        method = SurvivalForest.predict if isinstance(query.options, Curves) else local_linear.predict
        given = _given(method, **options, **more, num_threads=query.num_threads)
        return self.model.call("forest_predictions", newdata=query.X, **given)

    def _in_data_order(self, values: Array | None, rows: Array) -> Array | None:
        """That is how grf reads a per-row argument when the subset is a reordering of all rows."""
        if values is None:
            return None
        spread = np.ones((self.spec.sample.num_rows, *values.shape[1:]))
        spread[rows] = values
        return spread

    def _score_arguments(self, request: ScoreRequest) -> dict[str, Any]:
        return _seeding(self.spec) | _given(
            scores.get_scores,
            subset=request.rows + 1,
            num_trees_for_weights=request.num_trees_for_weights,
            debiasing_weights=self._in_data_order(request.debiasing_weights, request.rows),
            compliance_score=self._in_data_order(request.compliance_score, request.rows),
        )
