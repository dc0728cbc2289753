"""The causal survival forest (Cui et al. 2023)."""

from dataclasses import replace

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.weighted import weighting_of
from twinforest.native.forest.prediction.effect import CausalSurvivalPrediction
from twinforest.native.forest.prediction.variance import LEAST_SPREAD
from twinforest.native.forest.relabeling.ratio import CausalSurvivalRelabeling, ratio_statistics
from twinforest.native.forest.scaling import (
    Scaling,
    departures_of,
    is_extreme,
    scaling_for,
    standard_deviation,
    working_weights,
)
from twinforest.native.forest.splitting.balanced import BalancedRule
from twinforest.native.forest.splitting.events import EventsRule
from twinforest.native.forest.splitting.regression import RegressionRule
from twinforest.native.forest.trainers.censoring import pseudo_outcomes
from twinforest.native.forest.trainers.nuisances import Nuisances
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training


def train_causal_survival(spec: ForestSpec[tasks.CausalSurvival], training: Training) -> Trained:
    nuisances = Nuisances(spec, training, replace(spec.options.for_nuisance(), honesty_prune_leaves=True))
    w_hat = nuisances.regress("w", spec.task.w)
    if training.saved:
        numerators, nuisances.found["y_hat"] = training.saved[0].pseudo_outcomes()
        w, events = spec.task.w - w_hat, spec.task.d
    else:
        numerators, nuisances.found["y_hat"], outcomes, events = pseudo_outcomes(spec, training, w_hat)
        y, w = nuisances.residuals(y=outcomes, w=spec.task.w)
        if Departure.RESIDUAL_CONFOUNDING in nuisances.departures:
            numerators = y * w
    return nuisances.trained(training.grow(_trainer(spec, numerators, w, events), spec.options), numerators)


def _trainer(spec: ForestSpec[tasks.CausalSurvival], numerators: Array, w: Array, events: Array) -> Trainer:
    options, match_r, weighting = spec.options, spec.match_r, weighting_of(spec.sample.weights)
    weights, weight_scaling = working_weights(spec.sample, match_r)
    w_scale = 1.0 if match_r else scaling_for(w, spec.sample.weights).scale
    prediction = CausalSurvivalPrediction(numerators / w_scale, (w / w_scale) ** 2)
    rule: EventsRule | RegressionRule
    if spec.task.stabilize_splits:
        rule = EventsRule(BalancedRule(options.alpha, options.imbalance_penalty, weighting, options.min_node_size))
    else:
        # A label is on the scale of effect / weight, so the gain is on that of effect² / weight.
        rule = RegressionRule(options.alpha, options.imbalance_penalty * weight_scaling.scale * w_scale**2, weighting)
    departures = departures_of(weight_scaling, Scaling(scale=w_scale))
    if not match_r and is_extreme(standard_deviation(weights * numerators)):
        departures = (Departure.UNITS,)
    return Trainer(
        CausalSurvivalRelabeling(),
        rule,
        ratio_statistics(*prediction, w / w_scale, events, weights),
        prediction,
        weights,
        num_responses=4,
        departures=departures,
        estimate_scaling=Scaling(scale=1 / w_scale),
        least_spread=LEAST_SPREAD if match_r else 0.0,
    )
