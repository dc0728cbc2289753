"""The instrumental forest."""

from dataclasses import dataclass, replace

import numpy as np

from twinforest.core.forest.averages import ScoreRequest
from twinforest.core.forest.causal import BaseInstrumentalForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.request import ForestRequest
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.typing import Array
from twinforest.native.forest.kinds.causal import effect_rule, grow_causal_forest
from twinforest.native.forest.kinds.regression import GROWING, Nuisances, auxiliary_options
from twinforest.native.forest.labels.instrument import InstrumentLabels, instrument_statistics
from twinforest.native.forest.scored import GrownScoredForest
from twinforest.native.forest.summaries.effect import InstrumentSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.tuning import grow_tuned
from twinforest.native.forest.units import Units, departures_of, effect_units, units_for, working_weights

_WEAK_COMPLIANCE = 0.01


@dataclass(kw_only=True, eq=False, repr=False)
class InstrumentalForest(BaseInstrumentalForest):
    """Conditional local average treatment effects, equal to `grf::instrumental_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownInstrumentalForest":
        rows, match_r = TrainingRows.of(request), request.match_r
        nuisance_options = replace(request.options.for_nuisance(), num_trees=min(500, request.options.num_trees))
        nuisances = Nuisances(request, rows, nuisance_options)
        y, w, z = nuisances.centred("y", "w", "z")
        y_units, w_units = (Units(), Units()) if match_r else effect_units(y, w, rows.weights)
        blend = request.settings["reduced_form_weight"]
        # A blend of z and w means something only if the two keep their relative scale.
        z_units = Units() if match_r else Units(scale=w_units.scale) if blend else units_for(z, rows.weights)
        weights, weight_units = working_weights(rows, match_r)
        summary = InstrumentSummary(y_units.apply(y), w_units.apply(w), z_units.apply(z))
        statistics = instrument_statistics(*summary, weights)
        fields = {
            "estimate_units": Units(scale=y_units.scale / w_units.scale),
            "outcome_units": y_units,
            "departures": departures_of(y_units, w_units, z_units, weight_units),
            "centred_y": y,
            **{name: request.columns[name] for name in "wz"},
        }

        def grow(options: ForestOptions) -> GrownInstrumentalForest:
            size_scale = weight_units.scale * z_units.scale * z_units.scale
            rule = effect_rule(
                options, request.settings["stabilize_splits"], rows.weights is not None, size_scale, y_units.scale
            )
            recipe = Recipe(InstrumentLabels(blend), rule, statistics, summary, weights, num_responses=3)
            return GrownInstrumentalForest.grow(
                rows, recipe, options, GROWING, request.source, match_r=match_r, **fields
            )

        return nuisances.attach_to(grow_tuned(grow, rows, request.options, request.tuning))


@dataclass(kw_only=True)
class GrownInstrumentalForest(GrownScoredForest):
    centred_y: Array
    z: Array

    def scores(self, request: ScoreRequest) -> Array:
        rows, effects, weights = request.rows, self.predict(None), request.debiasing_weights
        residuals = self.centred_y - effects * (self.w - self.nuisances["w_hat"])
        with np.errstate(all="ignore"):
            if weights is None:
                z_hat = self.nuisances["z_hat"][rows]
                weights = (self.z[rows] - z_hat) / (z_hat * (1 - z_hat)) / self._compliance(request)
            return effects[rows] + weights * residuals[rows]

    def _compliance(self, request: ScoreRequest) -> Array:
        """The effect of z on w."""
        compliance = request.compliance_score
        if compliance is None:
            centred = self.w - self.nuisances["w_hat"], self.z - self.nuisances["z_hat"]
            options = auxiliary_options(self.rows, self.options, request.num_trees_for_weights, ci_group_size=2)
            compliance = grow_causal_forest(self.rows, centred, self.z, options, True, self.match_r).predict(None)[
                request.rows
            ]
        if weak := np.count_nonzero(np.abs(compliance) <= _WEAK_COMPLIANCE * self.w.std(ddof=1)):
            warn(
                f"The instrument hardly moves the treatment in {counted(weak)}, so results may be unstable.",
                OverlapWarning,
            )
        return compliance
