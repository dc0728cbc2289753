"""The survival forest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.forest.distributions import BaseSurvivalForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.request import ForestRequest
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.kinds.regression import GROWING
from twinforest.native.forest.labels.hazard import hazard_labels, hazard_statistics
from twinforest.native.forest.membership import PointWeights
from twinforest.native.forest.rules.logrank import logrank_rule
from twinforest.native.forest.summaries.mean import MeanSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.jit.compiler import kernel


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalForest(BaseSurvivalForest):
    """Conditional survival curves, equal to `grf::survival_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownSurvivalForest":
        rows, columns = TrainingRows.of(request), request.columns
        return grow_survival_forest(
            rows,
            columns["y"],
            columns["d"],
            request.options,
            request.settings,
            request.match_r,
            GROWING,
            request.source,
        )


@dataclass(kw_only=True)
class GrownSurvivalForest(GrownForest):
    grid: Array
    steps: Array
    """How many points of the grid each row's time has reached."""
    events: Array
    prediction_type: str
    match_r: bool

    def predict(self, X: Array | None, **options: Any) -> Array:
        is_usual = X is None and not options
        if is_usual and "estimates" in self.cache:
            return self.cache["estimates"]
        steps = np.searchsorted(self.grid, options.get("failure_times", self.grid), side="right")

        def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
            curves = self.curves(found, options.get("prediction_type", self.prediction_type))
            return [
                np.take_along_axis(curves, steps[rows, None], 1)
                if "prediction_times" in options
                else curves.take(steps, 1)
            ]

        (estimates,) = self.read_weights(X, read)
        if is_usual:
            self.cache["estimates"] = estimates
        return estimates

    def curves(self, found: PointWeights, prediction_type: str) -> Array:
        """points × (before the grid, then at each of its times)."""
        curves = np.empty((len(found.starts) - 1, len(self.grid) + 1))
        weights = np.ones(len(self.steps)) if self.rows.weights is None else self.rows.weights
        masses = np.zeros((len(self.grid) + 1, 2))
        _read_curves(
            found, self.steps, self.events, weights, prediction_type == "Nelson-Aalen", not self.match_r, masses, curves
        )
        return curves


def grow_survival_forest(
    rows: TrainingRows,
    times: Array,
    events: Array,
    options: ForestOptions,
    settings: dict[str, Any],
    match_r: bool,
    description: str,
    source: Any = None,
) -> GrownSurvivalForest:
    grid, fast = settings["failure_times"], settings["fast_logrank"]
    grid = np.unique(times[events == 1]) if grid is None else grid
    steps, labels = np.searchsorted(grid, times, side="right"), hazard_labels(fast, len(grid))
    rule, statistics = logrank_rule(options.alpha, labels, len(times)), hazard_statistics(steps, events, fast)
    recipe = Recipe(
        labels, rule, statistics, MeanSummary(np.empty((len(times), 0))), np.ones(len(times)), num_responses=2
    )
    fields = {
        "grid": grid,
        "steps": steps,
        "events": events.astype(np.int64),
        "prediction_type": settings["prediction_type"],
    }
    return GrownSurvivalForest.grow(rows, recipe, options, description, source, match_r=match_r, **fields)


@kernel
def _read_curves(
    found: PointWeights,
    steps: Array,
    events: Array,
    weights: Array,
    nelson_aalen: bool,
    counts_early_events: bool,
    masses: Array,
    curves: Array,
) -> None:
    for point in range(len(curves)):
        at_risk = 0.0
        for entry in range(found.starts[point], found.starts[point + 1]):
            row = found.rows[entry]
            masses[steps[row], events[row]] += found.weights[entry] * weights[row]
            at_risk += found.weights[entry] * weights[row]
        masses[0, 1] *= counts_early_events
        hazard, survival = 0.0, 1.0 if at_risk > 0 else math.nan
        start = survival
        for step in range(len(masses)):
            censored, failed = masses[step, 0], masses[step, 1]
            masses[step, 0] = masses[step, 1] = 0
            if failed > 0 and at_risk > 0:
                hazard += failed / at_risk
                survival = math.exp(-hazard) if nelson_aalen else max(survival * (1 - failed / at_risk), 0.0)
            curves[point, step], at_risk = survival, (at_risk - failed) - censored
        curves[point, 0] = start
