"""The multi-arm causal forest and the linear-model forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.multiple import BaseLMForest, BaseMultiArmCausalForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.results import Average
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.kinds.regression import GROWING, Nuisances
from twinforest.native.forest.kinds.vector import grow_multi_regression_forest, grow_probability_forest
from twinforest.native.forest.labels.coefficients import coefficient_labels, coefficient_statistics
from twinforest.native.forest.rules.vector import vector_rule
from twinforest.native.forest.summaries.coefficients import CoefficientSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.units import Units, coefficient_units, departures_of
from twinforest.native.forest.variance import LEAST_SPREAD
from twinforest.native.inference import averages
from twinforest.native.scales import equalising_factors


@dataclass(kw_only=True, eq=False, repr=False)
class LMForest(BaseLMForest):
    """The coefficients of a linear model as functions of X, as `grf::lm_forest`."""

    def _grow(self, request: ForestRequest) -> GrownForest:
        nuisances = Nuisances(request, TrainingRows.of(request), request.options.for_nuisance())
        y, w = nuisances.residuals({name: _with_means(nuisances, name) for name in "yw"})
        gradient_weights = request.settings["gradient_weights"]
        if gradient_weights is None:
            # A regressor in small units has a large coefficient, which would choose every split.
            gradient_weights = 1 / _equalisers(nuisances, w)
        return _grow(GrownForest, nuisances, y, w, gradient_weights)


@dataclass(kw_only=True, eq=False, repr=False)
class MultiArmCausalForest(BaseMultiArmCausalForest):
    """The effects of several arms against a reference, as `grf::multi_arm_causal_forest`."""

    def _grow(self, request: ForestRequest) -> GrownForest:
        rows, arms = TrainingRows.of(request), request.columns["w"]
        nuisances = Nuisances(request, rows, request.options.for_nuisance())
        outcomes = _with_means(nuisances, "y")
        w_hat = nuisances.estimate(
            "w_hat", lambda text: grow_probability_forest(rows, arms, nuisances.options, request.match_r, text)
        )
        y, w = nuisances.residuals({"y": outcomes, "w": arms[:, None] == np.arange(w_hat.shape[1])})
        return _grow(GrownMultiArmForest, nuisances, y, w[:, 1:], np.ones(w.shape[1] - 1), centred_y=y, arms=arms)


@dataclass(kw_only=True)
class GrownMultiArmForest(GrownForest):
    centred_y: Array
    arms: Array

    def scores(self, rows: Array) -> Array:
        w_hat, arms = self.nuisances["w_hat"][rows], self.arms[rows]
        received = arms[:, None] == np.arange(w_hat.shape[1])
        effects = self.predict(None)[rows].reshape(len(rows), self.centred_y.shape[1], -1)
        residuals = self.centred_y[rows] - np.sum(effects * (received - w_hat)[:, None, 1:], axis=2)
        balance = (1.0 * received[:, 1:] - received[:, :1]) / w_hat[received][:, None]
        return (effects + balance[:, None, :] * residuals[:, :, None]).reshape(len(rows), -1)

    def average_effects(self, rows: Array, match_r: bool) -> list[Average]:
        weighted, (forest, departures) = self.rows.weighted(self.options, rows), self.for_averages()
        return [
            averages.of_scores(weighted, scores, match_r).departing(*departures) for scores in forest.scores(rows).T
        ]


def _with_means(nuisances: Nuisances, name: str) -> Array:
    """A matrix of the data, whose means are now among the nuisances."""
    values, match_r = nuisances.request.columns[name], nuisances.request.match_r
    nuisances.estimate(
        f"{name}_hat",
        lambda text: grow_multi_regression_forest(nuisances.rows, values, nuisances.options, match_r, text),
    )
    return values


def _equalisers(nuisances: Nuisances, columns: Array) -> Array:
    factors = None if nuisances.request.match_r else equalising_factors(columns, nuisances.rows.weights)
    if factors is None:
        return np.ones(columns.shape[1])
    nuisances.departures.add(Departure.UNEQUAL_SCALES)
    return factors


def _grow(
    kind: type[GrownForest], nuisances: Nuisances, y: Array, w: Array, gradient_weights: Array, **fields: Any
) -> GrownForest:
    request, rows, options = nuisances.request, nuisances.rows, nuisances.request.options
    y_units, w_units, weight_units = (Units(),) * 3 if request.match_r else coefficient_units(y, w, rows.weights)
    weights = np.ones(len(y)) if rows.weights is None else weight_units.apply(rows.weights)
    summary, effect_scale = CoefficientSummary(y_units.apply(y), w_units.apply(w)), y_units.scale / w_units.scale
    # A label is in units of effect / weight, so the gain is in effect² / weight.
    penalty = options.imbalance_penalty * weight_units.scale / effect_scale / effect_scale
    num_balanced = w.shape[1] if request.settings["stabilize_splits"] else 0
    recipe = Recipe(
        coefficient_labels(gradient_weights, y.shape[1], len(y)),
        vector_rule(options.alpha, penalty, y.shape[1] * w.shape[1], num_balanced, options.min_node_size),
        coefficient_statistics(summary.y * _equalisers(nuisances, y), summary.w, weights),
        summary,
        weights,
        num_responses=y.shape[1] + w.shape[1],
    )
    # Coefficients can differ in scale, so no threshold on their variances suits them all.
    fields |= {"estimate_units": Units(scale=effect_scale), "least_spread": LEAST_SPREAD if request.match_r else 0.0}
    departures = departures_of(y_units, w_units, weight_units)
    return nuisances.attach_to(
        kind.grow(rows, recipe, options, GROWING, request.source, departures=departures, **fields)
    )
