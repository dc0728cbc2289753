"""A forest that lives in R, and the questions that can be put to it."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from twinforest.bridge.defaults import without_defaults
from twinforest.bridge.model import RModel
from twinforest.bridge.ranking import ranking_arguments, read_ranking
from twinforest.bridge.runtime import R
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import AverageRequest, ScoreRequest
from twinforest.core.forest.base import BaseForest, require_votes
from twinforest.core.forest.calibration import Calibrated
from twinforest.core.forest.local_linear import Correctable
from twinforest.core.forest.request import ForestRequest
from twinforest.core.forest.scored import ScoredForest
from twinforest.core.forest.tuning import TuningOutput, typed
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.ranking import RankingRequest
from twinforest.core.results import Average
from twinforest.core.typing import Array

# grf keeps each tree's rows, and at its peak holds the forest about four times.
_PEAK_BYTES_PER_DRAWN_ROW = 80
_COLUMN_NUMBERS = ("linear_correction_variables", "ll_split_variables")
# A model must be the same when it is fitted again, and a worker of a study must keep to its share of the cores.
_ALWAYS_GIVEN = ("seed", "num_threads")


def _in_r_terms(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name.replace("_", "."): value + 1 if name in _COLUMN_NUMBERS else value
        for name, value in arguments.items()
        if value is not None
    }


def _given(method: Callable[..., Any], /, **values: Any) -> dict[str, Any]:
    """R's arguments for an analysis, without those that are at the defaults of our method for it."""
    return _in_r_terms(without_defaults(method, values))


def _fit_arguments(request: ForestRequest, given: Collection[str]) -> dict[str, Any]:
    """`given` names the settings that the user gave."""
    sample, options = request.sample, request.options
    require_memory(
        _PEAK_BYTES_PER_DRAWN_ROW * options.trees_grown * sample.num_rows * options.sample_fraction,
        f"grf's forest of {counted(options.trees_grown, 'tree')} on {counted(sample.num_rows)}",
        "Lower num_trees or sample_fraction.",
    )
    settings = {**asdict(options), **request.settings}
    if request.tuning is not None:
        settings |= {f"tune_{name}": value for name, value in asdict(request.tuning).items()}
        settings["tune_parameters"] = [name.replace("_", ".") for name in request.tuning.parameters]
    if "target" in settings:
        settings["target"] = settings["target"].replace("_", ".")
    data = {name.capitalize(): values for name, values in request.columns.items()}
    own = {name: value for name, value in settings.items() if name in given or name in _ALWAYS_GIVEN}
    return _in_r_terms({"X": sample.X, **data, "sample_weights": sample.weights, "clusters": sample.clusters, **own})


@dataclass
class GrfForest:
    model: RModel
    num_rows: int
    num_threads: int
    nuisances: dict[str, Array]
    tuning: TuningOutput | None
    departures: tuple[Departure, ...] = ()

    @classmethod
    def grow(cls, r: R | None, maker: str, request: ForestRequest, given: Collection[str]) -> Self:
        model = request.source or RModel(r, "forest_fit", {"maker": maker, "arguments": _fit_arguments(request, given)})
        found = model.call("forest_extras")
        tuning, num_trees = found.pop("tuning", None), request.options.for_nuisance().num_trees
        nuisances = {name: require_votes(values, name, num_trees) for name, values in found.items()}
        if tuning is not None:
            params = typed({name: value.item() for name, value in tuning["params"].items()})
            tuning = TuningOutput(
                tuning["status"][0], params, tuning["error"].item(), tuning["grid"] and pd.DataFrame(tuning["grid"])
            )
        return cls(model, request.sample.num_rows, request.options.num_threads, nuisances, tuning)

    def predict(self, X: Array | None, **options: Any) -> Array:
        return self._predictions(X, options)["predictions"]

    def predict_with_variance(self, X: Array | None, **options: Any) -> tuple[Array, Array]:
        columns = self._predictions(X, {**options, "estimate_variance": True})
        return columns["predictions"], columns["variance.estimates"]

    def oob_errors(self) -> tuple[Array, Array]:
        columns = self.model.call("forest_errors")
        return columns["debiased.error"], columns["excess.error"]

    def step_errors(self) -> Array:
        return self.model.call("forest_step_errors")

    def split_frequencies(self, max_depth: int) -> Array:
        return self.model.call("forest_splits", **_given(BaseForest.split_frequencies, max_depth=max_depth)).astype(
            np.int64
        )

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        given = _given(BaseForest.variable_importance, decay_exponent=decay_exponent, max_depth=max_depth)
        return self.model.call("forest_importance", **given)

    def forest_weights(self, X: Array | None) -> Any:
        shape = (self.num_rows if X is None else len(X), self.num_rows)
        if not shape[0]:
            return sparse.csr_array(shape)
        found = self.model.call("forest_weights", newdata=X)
        return sparse.csc_array((found["x"], found["i"].astype(int), found["p"].astype(int)), shape).tocsr()

    def tree(self, index: int) -> dict[str, Array]:
        return self.model.call("forest_tree", index=index + 1)

    def leaf_nodes(self, index: int, X: Array) -> Array:
        return self.model.call("forest_leaf_nodes", index=index + 1, X=X) - 1 if len(X) else np.empty(0)

    def merged_with(self, others: list[Self]) -> Self:
        model = RModel(self.model.r, "merge_models", {}, [forest.model for forest in (self, *others)])
        return type(self)(model, self.num_rows, self.num_threads, self.nuisances, self.tuning)

    def scores(self, request: ScoreRequest | Array) -> Array:
        return self.model.call("forest_scores", **self._score_arguments(request))

    def average_effect(self, request: AverageRequest) -> Average:
        arguments = _given(
            ScoredForest.average_treatment_effect, target_sample=request.target_sample, method=request.method
        )
        estimate, std_error = self.model.call("forest_average", **arguments, **self._score_arguments(request.scoring))
        return Average(estimate.item(), std_error.item())

    def average_effects(self, rows: Array, match_r: bool) -> list[Average]:
        return [Average(*pair) for pair in self.model.call("forest_average", **self._score_arguments(rows)).T]

    def projection(
        self, request: ScoreRequest, terms: Array, vcov_type: str, target_sample: str
    ) -> tuple[Array, list[int], tuple[()]]:
        arguments = {
            "A": self._in_data_order(terms, request.rows) if terms.size else None,
            **_given(ScoredForest.best_linear_projection, vcov_type=vcov_type, target_sample=target_sample),
        }
        found = self.model.call("forest_projection", **arguments, **self._score_arguments(request))
        return found["table"], (found["kept"].astype(int) - 1).tolist(), ()

    def calibration(self, vcov_type: str) -> tuple[Array, tuple[()]]:
        return self.model.call("forest_calibration", **_given(Calibrated.test_calibration, vcov_type=vcov_type)), ()

    def ranking(self, scoring: ScoreRequest, request: RankingRequest) -> tuple[Array, Array]:
        priorities = self._in_data_order(request.priorities, scoring.rows)
        found = self.model.call(
            "forest_ranking", priorities=priorities, **ranking_arguments(request), **self._score_arguments(scoring)
        )
        return read_ranking(found, request)

    def _predictions(self, X: Array | None, options: dict[str, Any]) -> dict[str, Array]:
        if X is not None and not len(X):
            return {"predictions": np.empty(0), "variance.estimates": np.empty(0)}
        return self.model.call(
            "forest_predictions", newdata=X, **_given(Correctable.predict, **options, num_threads=self.num_threads)
        )

    def _in_data_order(self, values: Array | None, rows: Array) -> Array | None:
        """That is how grf reads a per-row argument when the subset is a reordering of all rows."""
        if values is None:
            return None
        spread = np.ones((self.num_rows, *values.shape[1:]))
        spread[rows] = values
        return spread

    def _score_arguments(self, request: ScoreRequest | Array) -> dict[str, Any]:
        if not isinstance(request, ScoreRequest):
            return {"subset": request + 1}
        per_row = {
            name: self._in_data_order(getattr(request, name), request.rows)
            for name in ("debiasing_weights", "compliance_score")
        }
        return _given(
            ScoredForest.get_scores,
            subset=request.rows + 1,
            num_trees_for_weights=request.num_trees_for_weights,
            **per_row,
        )
