"""The forests, computed by grf. Every number that they return is R's."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from twinforest.bridge.base import ComputedByR
from twinforest.bridge.model import RModel
from twinforest.bridge.runtime import R
from twinforest.core.data import CausalData, Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import AverageRequest, ScoreRequest
from twinforest.core.forest.base import require_votes
from twinforest.core.forest.causal import BaseCausalForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.regression import BaseRegressionForest
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array

# grf keeps each tree's rows, and at its peak holds the forest about four times.
_PEAK_BYTES_PER_DRAWN_ROW = 80


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionForest(ComputedByR, BaseRegressionForest):
    """`grf::regression_forest`, with the interface of `twinforest.RegressionForest`."""

    r: R | None = None

    def _grow(self, sample: Sample, y: Array, options: ForestOptions) -> "GrfForest":
        arguments = _forest_arguments(sample, options, self.compute_oob_predictions)
        return GrfForest(RModel(self.r, "grf::regression_forest", {**arguments, "Y": y}), options)


@dataclass(kw_only=True, eq=False, repr=False)
class CausalForest(ComputedByR, BaseCausalForest):
    """`grf::causal_forest`, with the interface of `twinforest.CausalForest`."""

    r: R | None = None

    def _grow(self, sample: Sample, data: CausalData, options: ForestOptions) -> "GrfCausalForest":
        arguments = {
            **_forest_arguments(sample, options, self.compute_oob_predictions),
            "Y": data.y,
            "W": data.treatment.values,
            "Y.hat": data.y_hat,
            "W.hat": data.w_hat,
            "stabilize.splits": self.stabilize_splits,
        }
        return GrfCausalForest(RModel(self.r, "grf::causal_forest", arguments), options)


def _forest_arguments(sample: Sample, options: ForestOptions, compute_oob_predictions: bool) -> dict[str, Any]:
    require_memory(
        _PEAK_BYTES_PER_DRAWN_ROW * options.trees_grown * sample.num_rows * options.sample_fraction,
        f"grf's forest of {counted(options.trees_grown, 'tree')} on {counted(sample.num_rows)}",
        "Lower num_trees or sample_fraction.",
    )
    return {
        "X": sample.X,
        "sample.weights": sample.weights,
        "clusters": sample.clusters,
        "compute.oob.predictions": compute_oob_predictions,
        **{name.replace("_", "."): value for name, value in asdict(options).items()},
    }


class GrfForest:
    departures: tuple[Departure, ...] = ()

    def __init__(self, model: RModel, options: ForestOptions) -> None:
        self.model = model
        self._num_threads = options.num_threads

    def predict(self, X: Array | None) -> Array:
        return self._predictions(X, variance=False)["predictions"]

    def predict_with_variance(self, X: Array | None) -> tuple[Array, Array]:
        columns = self._predictions(X, variance=True)
        return columns["predictions"], columns["variance.estimates"]

    def oob_errors(self) -> tuple[Array, Array]:
        columns = self._predictions(None, variance=False)
        return columns["debiased.error"], columns["excess.error"]

    def split_frequencies(self, max_depth: int) -> Array:
        return self.model.call("forest_splits", **{"max.depth": max_depth}).astype(np.int64)

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        return self.model.call("forest_importance", **{"decay.exponent": decay_exponent, "max.depth": max_depth})

    def _predictions(self, X: Array | None, variance: bool) -> dict[str, Array]:
        if X is not None and not len(X):
            return {"predictions": np.empty(0), "variance.estimates": np.empty(0)}
        arguments = {"newdata": X, "estimate.variance": variance, "num.threads": self._num_threads}
        return self.model.call("forest_predictions", **arguments)


class GrfCausalForest(GrfForest):
    def __init__(self, model: RModel, options: ForestOptions) -> None:
        super().__init__(model, options)
        nuisances = model.call("forest_fields", fields=["Y.hat", "W.hat"])
        num_trees = options.for_nuisance().num_trees
        self.y_hat = require_votes(nuisances["Y.hat"], "y_hat", num_trees)
        self.w_hat = require_votes(nuisances["W.hat"], "w_hat", num_trees)

    def scores(self, request: ScoreRequest) -> Array:
        return self.model.call("forest_scores", **self._score_arguments(request))

    def average_effect(self, request: AverageRequest) -> tuple[float, float, tuple[Departure, ...]]:
        arguments = {"target.sample": request.target_sample, "method": request.method}
        estimate, std_error = self.model.call("forest_average", **arguments, **self._score_arguments(request.scoring))
        return estimate, std_error, ()

    def _score_arguments(self, request: ScoreRequest) -> dict[str, Any]:
        weights = None
        if request.debiasing_weights is not None:
            # In data order, which is how grf reads weights when the subset is a reordering of all rows.
            weights = np.zeros(len(self.y_hat))
            weights[request.rows] = request.debiasing_weights
        return {
            "subset": request.rows + 1,
            "debiasing.weights": weights,
            "num.trees.for.weights": request.num_trees_for_weights,
        }
