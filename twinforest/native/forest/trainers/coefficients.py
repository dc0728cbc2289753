"""The multi-arm causal forest and the linear-model forest."""

import functools

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.typing import Array
from twinforest.core.vectors import varies
from twinforest.native.forest.prediction.coefficients import MultiCausalPrediction
from twinforest.native.forest.prediction.variance import LEAST_SPREAD
from twinforest.native.forest.relabeling.coefficients import coefficient_statistics, multi_causal_relabeling
from twinforest.native.forest.scaling import (
    Scaling,
    coefficient_scalings,
    departures_of,
)
from twinforest.native.forest.splitting.vector import vector_rule
from twinforest.native.forest.trainers.nuisances import Nuisances
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training
from twinforest.native.forest.trainers.vector import grow_multi_regression_forest, grow_probability_forest
from twinforest.native.scales import equalising_factors


def train_linear_model(spec: ForestSpec[tasks.LinearModel], training: Training) -> Trained:
    task, nuisances = spec.task, Nuisances(spec, training, spec.options.for_nuisance())
    nuisances.estimate("y", task.y, grow_multi_regression_forest)
    nuisances.estimate("w", task.w, grow_multi_regression_forest)
    y, w = nuisances.residuals(y=task.y, w=task.w)
    # A regressor on a small scale has a large coefficient, which would choose every split.
    gradient_weights = 1 / _equalisers(nuisances, w) if task.gradient_weights is None else task.gradient_weights
    return _train(nuisances, y, w, gradient_weights, task.stabilize_splits)


def train_multi_arm(spec: ForestSpec[tasks.MultiArm], training: Training) -> Trained:
    task, nuisances = spec.task, Nuisances(spec, training, spec.options.for_nuisance())
    nuisances.estimate("y", task.y, grow_multi_regression_forest)
    num_arms = int(task.w.max()) + 1
    nuisances.estimate("w", task.w, functools.partial(grow_probability_forest, num_classes=num_arms))
    y, w = nuisances.residuals(y=task.y, w=task.w[:, None] == np.arange(num_arms))
    return _train(nuisances, y, w[:, 1:], np.ones(num_arms - 1), task.stabilize_splits)


def _equalisers(nuisances: Nuisances, columns: Array) -> Array:
    factors = None if nuisances.spec.match_r else equalising_factors(columns, nuisances.spec.sample.weights)
    if factors is None:
        return np.ones(columns.shape[1])
    nuisances.departures.add(Departure.UNEQUAL_SCALES)
    return factors


def _train(nuisances: Nuisances, y: Array, w: Array, gradient_weights: Array, stabilize: bool) -> Trained:
    options, match_r, given_weights = nuisances.spec.options, nuisances.spec.match_r, nuisances.spec.sample.weights
    y_scaling, w_scaling, weight_scaling = (Scaling(),) * 3 if match_r else coefficient_scalings(y, w, given_weights)
    weights = np.ones(len(y)) if given_weights is None else weight_scaling.apply(given_weights)
    prediction, scaling = MultiCausalPrediction(y_scaling.apply(y), w_scaling.apply(w)), y_scaling.per(w_scaling)
    # A label is on the scale of effect / weight, so the gain is on that of effect² / weight.
    penalty = options.imbalance_penalty * weight_scaling.scale / scaling.scale / scaling.scale
    # The residuals of a constant outcome are rounding errors, which must not be magnified.
    y_factors = _equalisers(nuisances, y * varies(nuisances.spec.task.y, given_weights))
    trainer = Trainer(
        multi_causal_relabeling(gradient_weights, y.shape[1], len(y)),
        vector_rule(options.alpha, penalty, y.shape[1] * w.shape[1], w.shape[1] * stabilize, options.min_node_size),
        coefficient_statistics(prediction.y * y_factors, prediction.w, weights),
        prediction,
        weights,
        num_responses=y.shape[1] + w.shape[1],
        departures=departures_of(y_scaling, w_scaling, weight_scaling),
        estimate_scaling=scaling,
        # Coefficients can differ in scale, so no threshold on their variances suits them all.
        least_spread=LEAST_SPREAD if match_r else 0.0,
    )
    return nuisances.trained(nuisances.training.grow(trainer, options))
