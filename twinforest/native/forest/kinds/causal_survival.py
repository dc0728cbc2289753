"""The causal survival forest (Cui et al. 2023)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.averages import ScoreRequest
from twinforest.core.forest.causal import BaseCausalSurvivalForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.typing import Array
from twinforest.native.forest.kinds.censoring import pseudo_outcomes
from twinforest.native.forest.kinds.regression import GROWING, Nuisances
from twinforest.native.forest.labels.ratio import RatioLabels, ratio_statistics
from twinforest.native.forest.rules.balanced import BalancedRule
from twinforest.native.forest.rules.events import EventsRule
from twinforest.native.forest.rules.regression import RegressionRule
from twinforest.native.forest.scored import GrownScoredForest
from twinforest.native.forest.summaries.effect import RatioSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.units import (
    Units,
    departures_of,
    is_extreme,
    standard_deviation,
    units_for,
    working_weights,
)
from twinforest.native.forest.variance import LEAST_SPREAD


@dataclass(kw_only=True, eq=False, repr=False)
class CausalSurvivalForest(BaseCausalSurvivalForest):
    """Treatment effects on censored times, as `grf::causal_survival_forest`."""

    def _grow(self, request: ForestRequest) -> "GrownCausalSurvivalForest":
        rows, options, match_r = TrainingRows.of(request), request.options, request.match_r
        nuisances = Nuisances(request, rows, replace(options.for_nuisance(), honesty_prune_leaves=True))
        w_hat = nuisances.regress("w")
        w = request.columns["w"] - w_hat
        if request.source is None:
            numerators, nuisances.found["y_hat"], outcomes, events = pseudo_outcomes(request, rows, w_hat)
            y, w = nuisances.residuals({"y": outcomes, "w": request.columns["w"]})
            if Departure.RESIDUAL_CONFOUNDING in nuisances.departures:
                numerators = y * w
        else:
            (numerators, nuisances.found["y_hat"]), events = request.source.pseudo_outcomes(), request.columns["d"]

        weights, weight_units = working_weights(rows, match_r)
        w_scale, weighted = 1.0 if match_r else units_for(w, rows.weights).scale, rows.weights is not None
        summary = RatioSummary(numerators / w_scale, (w / w_scale) ** 2)
        # A label is in units of effect / weight, so the gain is in effect² / weight. A size is in weight × w².
        penalty = options.imbalance_penalty * weight_units.scale * w_scale**2
        rule = RegressionRule(options.alpha, penalty, weighted)
        if request.settings["stabilize_splits"]:
            rule = EventsRule(BalancedRule(options.alpha, options.imbalance_penalty, weighted, options.min_node_size))  # type: ignore[assignment]
        recipe = Recipe(
            RatioLabels(),
            rule,
            ratio_statistics(*summary, w / w_scale, events, weights),
            summary,
            weights,
            num_responses=4,
        )

        departures = departures_of(weight_units, Units(scale=w_scale))
        if not match_r and is_extreme(standard_deviation(weights * numerators)):
            departures = (Departure.UNITS,)
        fields = {
            "estimate_units": Units(scale=1 / w_scale),
            "least_spread": LEAST_SPREAD if match_r else 0.0,
            "departures": departures,
        }
        forest = GrownCausalSurvivalForest.grow(
            rows,
            recipe,
            options,
            GROWING,
            request.source,
            w=request.columns["w"],
            numerators=numerators,
            match_r=match_r,
            **fields,
        )
        return nuisances.attach_to(forest)


@dataclass(kw_only=True)
class GrownCausalSurvivalForest(GrownScoredForest):
    numerators: Array

    def _recentred(self, nuisances: dict[str, Array]) -> dict[str, Any]:
        old_w = self.w - self.nuisances["w_hat"]
        old_y = np.divide(self.numerators, old_w, out=np.zeros(len(old_w)), where=old_w != 0)
        return {"numerators": (old_y + self.nuisances["y_hat"] - nuisances["y_hat"]) * (self.w - nuisances["w_hat"])}

    def scores(self, request: ScoreRequest) -> Array:
        effects, squares = self.predict(None), (self.w - self.nuisances["w_hat"]) ** 2
        with np.errstate(all="ignore"):
            return (
                effects + (self.numerators - squares * effects) / self.treatment_variance(request.num_trees_for_weights)
            )[request.rows]
