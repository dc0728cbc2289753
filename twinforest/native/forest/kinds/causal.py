"""The causal forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.forest.averages import AverageRequest, ScoreRequest
from twinforest.core.forest.causal import BaseCausalForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.request import ForestRequest
from twinforest.core.forest.tuning import Tuning
from twinforest.core.results import Average
from twinforest.core.typing import Array
from twinforest.native.forest.correction import CorrectedForest
from twinforest.native.forest.kinds.regression import GROWING, Nuisances
from twinforest.native.forest.labels.effect import EffectLabels, effect_statistics
from twinforest.native.forest.rules.balanced import BalancedRule
from twinforest.native.forest.rules.regression import RegressionRule
from twinforest.native.forest.scored import GrownScoredForest
from twinforest.native.forest.summaries.effect import EffectSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.tuning import grow_tuned
from twinforest.native.forest.units import Units, departures_of, effect_units, working_weights
from twinforest.native.inference import averages, regressions
from twinforest.native.inference.observations import Observations


@dataclass(kw_only=True, eq=False, repr=False)
class CausalForest(BaseCausalForest):
    """An honest forest for conditional treatment effects, equal to `grf::causal_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownCausalForest":
        rows = TrainingRows.of(request)
        nuisances = Nuisances(request, rows, request.options.for_nuisance())
        centred_y, centred_w = nuisances.centred("y", "w")
        stabilize, w = request.settings["stabilize_splits"], request.columns["w"]
        forest = grow_causal_forest(
            rows, (centred_y, centred_w), w, request.options, stabilize, request.match_r, request.tuning, request.source
        )
        return nuisances.attach_to(forest)


@dataclass(kw_only=True)
class GrownCausalForest(CorrectedForest, GrownScoredForest):
    centred_y: Array

    def scores(self, request: ScoreRequest) -> Array:
        observations, weights = self._observations(request.rows), request.debiasing_weights
        with np.errstate(all="ignore"):
            if weights is None:
                weights = observations.centred_w / self.treatment_variance(request.num_trees_for_weights)[request.rows]
            return observations.effects + weights * observations.residuals

    def _average(self, request: AverageRequest) -> Average:
        observations = self._observations(request.scoring.rows)
        with np.errstate(all="ignore"):
            if request.target_sample == "overlap":
                return averages.on_overlap(observations, self.match_r)
            if request.method == "TMLE":
                return averages.by_tmle(observations, request.target_sample, self.match_r)
            if request.target_sample == "all":
                return super()._average(request)
            return averages.on_one_arm(observations, request.target_sample, self.match_r)

    def calibration(self, vcov_type: str) -> tuple[Array, regressions.Departures]:
        rows = self._observations(slice(None))
        return regressions.calibration(rows, rows.centred_y, rows.effects, rows.centred_w, vcov_type, self.match_r)

    def _responses(self) -> tuple[Array, Array]:
        return self.centred_y, self.w - self.nuisances["w_hat"]

    def _observations(self, rows: Any) -> Observations:
        per_row = self.centred_y, self.w, self.nuisances["w_hat"], self.predict(None)
        weighted = self.rows.weighted(self.options, rows)
        return Observations(weighted.weights, weighted.clusters, *(values[rows] for values in per_row))


def effect_rule(options: ForestOptions, stabilize: bool, weighted: bool, size_scale: float, y_scale: float) -> Any:
    """The gain is in units of size × y², a size being weight × w². The balanced rule's penalty is per size."""
    penalty = options.imbalance_penalty and options.imbalance_penalty / size_scale / y_scale / y_scale
    if stabilize:
        return BalancedRule(options.alpha, penalty and penalty / size_scale, weighted, options.min_node_size)
    return RegressionRule(options.alpha, penalty, weighted)


def grow_causal_forest(
    rows: TrainingRows,
    centred: tuple[Array, Array],
    w: Array,
    options: ForestOptions,
    stabilize: bool,
    match_r: bool,
    tuning: Tuning | None = None,
    source: Any = None,
) -> GrownCausalForest:
    y_units, w_units = (Units(), Units()) if match_r else effect_units(*centred, rows.weights)
    weights, weight_units = working_weights(rows, match_r)
    summary = EffectSummary(y_units.apply(centred[0]), w_units.apply(centred[1]))
    statistics = effect_statistics(summary.y, summary.w, weights)
    fields = {
        "estimate_units": Units(scale=y_units.scale / w_units.scale),
        "outcome_units": y_units,
        "departures": departures_of(y_units, w_units, weight_units),
    }

    def grow(options: ForestOptions) -> GrownCausalForest:
        rule = effect_rule(
            options,
            stabilize,
            rows.weights is not None,
            weight_units.scale * w_units.scale * w_units.scale,
            y_units.scale,
        )
        recipe = Recipe(EffectLabels(), rule, statistics, summary, weights, num_responses=2)
        return GrownCausalForest.grow(
            rows, recipe, options, GROWING, source, centred_y=centred[0], w=w, match_r=match_r, **fields
        )

    return grow_tuned(grow, rows, options, tuning)
