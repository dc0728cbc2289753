"""The causal forest."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.data import CausalData, Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import AverageRequest, ScoreRequest
from twinforest.core.forest.base import require_votes
from twinforest.core.forest.causal import BaseCausalForest
from twinforest.core.forest.options import ForestOptions, default_mtry
from twinforest.core.treatment import Treatment
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.labels.effect import EffectLabels, effect_statistics
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.regression import grow_regression_forest
from twinforest.native.forest.rules.balanced import BalancedRule
from twinforest.native.forest.rules.regression import RegressionRule
from twinforest.native.forest.summaries.effect import EffectSummary
from twinforest.native.forest.training import Recipe, TrainingRows, train
from twinforest.native.forest.units import (
    Units,
    departures_of,
    is_extreme,
    standard_deviation,
    units_for,
    units_for_weights,
)
from twinforest.native.inference import averages
from twinforest.native.inference.observations import Observations, observation_weights


@dataclass(kw_only=True, eq=False, repr=False)
class CausalForest(BaseCausalForest):
    """An honest forest for conditional treatment effects, equal to `grf::causal_forest` for the same seed."""

    def _grow(self, sample: Sample, data: CausalData, options: ForestOptions) -> "GrownCausalForest":
        rows = TrainingRows(RankedCovariates.of(sample.X), sample.weights, sample.clusters)
        return grow_causal_forest(rows, data, options, bool(self.stabilize_splits), self._follows_r())


@dataclass
class GrownCausalForest(GrownForest):
    y: Array
    treatment: Treatment
    y_hat: Array
    w_hat: Array
    match_r: bool

    def scores(self, request: ScoreRequest) -> Array:
        observations = self._observations(request.rows)
        weights = request.debiasing_weights
        if weights is None:
            with np.errstate(all="ignore"):
                variance = self._treatment_variance(request.num_trees_for_weights)[request.rows]
                weights = observations.centred_w / variance
        return observations.effects + weights * observations.residuals

    def average_effect(self, request: AverageRequest) -> averages.Average:
        observations = self._observations(request.scoring.rows)
        with np.errstate(all="ignore"):
            if request.target_sample == "overlap":
                return averages.on_overlap(observations, self.match_r)
            if request.method == "TMLE":
                return averages.by_tmle(observations, request.target_sample, self.match_r)
            if request.target_sample == "all":
                return averages.of_scores(observations, self.scores(request.scoring))
            return averages.on_one_arm(observations, request.target_sample, self.match_r)

    def _observations(self, rows: Array) -> Observations:
        weights = observation_weights(
            len(self.y), self.rows.weights, self.rows.clusters, self.options.equalize_cluster_weights
        )
        return Observations(
            centred_y=(self.y - self.y_hat)[rows],
            w=self.treatment.values[rows],
            w_hat=self.w_hat[rows],
            effects=self.predict(None)[rows],
            weights=weights[rows],
            clusters=None if self.rows.clusters is None else self.rows.clusters[rows],
        )

    def _treatment_variance(self, num_trees: int) -> Array:
        if self.treatment.is_binary:
            return self.w_hat * (1 - self.w_hat)
        # Apart from the seed, grf gives this forest its default settings and not this fit's.
        options = ForestOptions(
            num_trees=num_trees,
            mtry=default_mtry(self.rows.covariates.ranks.shape[1]),
            seed=self.options.seed,
            num_threads=self.options.num_threads,
            ci_group_size=1,
        )
        squares = (self.treatment.values - self.w_hat) ** 2
        return grow_regression_forest(self.rows, squares, options, self.match_r, "Variance of w").predict(None)


def grow_causal_forest(
    rows: TrainingRows, data: CausalData, options: ForestOptions, stabilize: bool, match_r: bool
) -> GrownCausalForest:
    departures = {Departure.TREATMENT_CODING} if data.treatment.recoded_unasked else set()

    def nuisance(values: Array, name: str) -> Array:
        forest = grow_regression_forest(rows, values, options.for_nuisance(), match_r, f"Estimating {name}")
        departures.update(forest.departures)
        return require_votes(forest.predict(None), name, forest.trees.num_trees)

    y_hat = nuisance(data.y, "y_hat") if data.y_hat is None else data.y_hat
    w_hat = nuisance(data.treatment.values, "w_hat") if data.w_hat is None else data.w_hat
    y, w = data.y - y_hat, data.treatment.values - w_hat
    y_units, w_units, weight_units = (Units(),) * 3 if match_r else _working_units(y, w, rows.weights)
    weights = np.ones(len(y)) if rows.weights is None else weight_units.apply(rows.weights)
    summary = EffectSummary(y_units.apply(y), w_units.apply(w))

    # The gain is in units of weight × w² × y². The balanced rule divides its penalty by weight × w².
    size_scale = weight_units.scale * w_units.scale * w_units.scale
    penalty = options.imbalance_penalty and options.imbalance_penalty / size_scale / y_units.scale / y_units.scale
    weighted = rows.weights is not None
    recipe = Recipe(
        EffectLabels(),
        BalancedRule(options.alpha, penalty and penalty / size_scale, weighted, options.min_node_size)
        if stabilize
        else RegressionRule(options.alpha, penalty, weighted),
        effect_statistics(summary.y, summary.w, weights),
        summary.contributions(weights),
        num_responses=2,
        rows_per_leaf=options.min_node_size * (4 if stabilize else 1),
    )
    return GrownCausalForest(
        rows,
        options,
        train(rows, recipe, options, "Growing trees"),
        summary,
        estimate_units=Units(scale=y_units.scale / w_units.scale),
        outcome_units=y_units,
        departures=tuple(sorted(departures | departures_of(y_units, w_units, weight_units))),
        y=data.y,
        treatment=data.treatment,
        y_hat=y_hat,
        w_hat=w_hat,
        match_r=match_r,
    )


def _working_units(y: Array, w: Array, weights: Array | None) -> tuple[Units, Units, Units]:
    # Effects can be tiny though y and w are ordinary, as with a probability per dollar.
    used = slice(None) if weights is None else weights > 0
    w_spread = standard_deviation(w[used])
    rescale = w_spread > 0 and is_extreme(standard_deviation(y[used]) / w_spread)
    return units_for(y, weights, rescale), units_for(w, weights, rescale), units_for_weights(weights)
