"""The boosted regression forest."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.base import require_votes
from twinforest.core.forest.regression import BaseBoostedRegressionForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.typing import Array
from twinforest.native.forest.kinds.regression import GrownRegressionForest, grow_regression_forest
from twinforest.native.forest.training import TrainingRows


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedRegressionForest(BaseBoostedRegressionForest):
    """A sum of regression forests, equal to `grf::boosted_regression_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownBoostedForest":
        rows, settings, match_r = TrainingRows.of(request), request.settings, request.match_r
        sources = request.source or [None] * (settings["boost_steps"] or settings["boost_max_steps"])
        steps: list[GrownRegressionForest] = []
        errors: list[float] = []
        fitted = np.zeros(len(rows))
        for source in sources:
            residuals, options = request.columns["y"] - fitted, steps[0].options if steps else request.options
            if steps and settings["boost_steps"] is None:
                trial = grow_regression_forest(
                    rows, residuals, replace(options, num_trees=settings["boost_trees_tune"]), match_r, "Trying a step"
                )
                if not trial.mean_error() <= settings["boost_error_reduction"] * errors[-1]:
                    break
            tuning = None if steps else request.tuning
            steps.append(
                grow_regression_forest(rows, residuals, options, match_r, f"Step {len(steps) + 1}", tuning, source)
            )
            fitted = fitted + require_votes(steps[-1].predict(None), "estimate", options.trees_grown)
            errors.append(steps[-1].mean_error())
        departures = tuple(sorted({departure for step in steps for departure in step.departures}))
        return GrownBoostedForest(steps, np.array(errors), departures, steps[0].tuning)


@dataclass
class GrownBoostedForest:
    steps: list[GrownRegressionForest]
    errors: Array
    departures: tuple[Departure, ...]
    tuning: TuningOutput | None
    nuisances: dict[str, Array] = field(default_factory=dict)

    def predict(self, X: Array | None, **options: Any) -> Array:
        return np.cumsum([step.predict(X) for step in self.steps[: options.get("boost_predict_steps")]], axis=0)[-1]

    def split_frequencies(self, max_depth: int) -> Array:
        return self.steps[0].split_frequencies(max_depth)

    def step_errors(self) -> Array:
        return self.errors
