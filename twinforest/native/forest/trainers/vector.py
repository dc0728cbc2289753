"""The forests whose labels are fixed vectors: several outcomes, or the indicators of classes."""

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.prediction.mean import RegressionPrediction
from twinforest.native.forest.relabeling.fixed import NoRelabeling
from twinforest.native.forest.scaling import Scaling, common_scaling, departures_of, working_weights
from twinforest.native.forest.splitting.vector import class_rule, vector_rule, vector_statistics
from twinforest.native.forest.statistics import ROWS, WEIGHT
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training
from twinforest.native.scales import equalising_factors


def train_multi_regression(spec: ForestSpec[tasks.MultiRegression], training: Training) -> Trained:
    return Trained(grow_multi_regression_forest(training, spec.task.y, spec.options))


def train_probability(spec: ForestSpec[tasks.Probability], training: Training) -> Trained:
    return Trained(grow_probability_forest(training, spec.task.y, spec.options, spec.task.num_classes))


def grow_multi_regression_forest(training: Training, y: Array, options: ForestOptions) -> GrownForest:
    sample, match_r = training.sample, training.match_r
    y_scaling = Scaling() if match_r else common_scaling(y, sample.weights)
    weights, weight_scaling = working_weights(sample, match_r)
    prediction = RegressionPrediction(y_scaling.apply(y))
    penalty = options.imbalance_penalty / weight_scaling.scale / y_scaling.scale / y_scaling.scale
    # The splits see the outcomes on one scale, while the leaves keep them as they are.
    factors = None if match_r else equalising_factors(y, sample.weights)
    labels = prediction.y if factors is None else (prediction.y - prediction.y.mean(axis=0)) * factors
    rule, statistics = vector_rule(options.alpha, penalty, y.shape[1]), vector_statistics(labels, weights)
    departures = (*departures_of(y_scaling, weight_scaling), *[Departure.UNEQUAL_SCALES] * (factors is not None))
    trainer = Trainer(NoRelabeling(), rule, statistics, prediction, weights, y.shape[1], departures, y_scaling)
    return training.grow(trainer, options)


def grow_probability_forest(
    training: Training, classes: Array, options: ForestOptions, num_classes: int
) -> GrownForest:
    weights, weight_scaling = working_weights(training.sample, training.match_r)
    prediction = RegressionPrediction(1.0 * (classes[:, None] == np.arange(num_classes)))
    by_weight = not training.match_r and np.ptp(weights) > 0
    penalty = options.imbalance_penalty / weight_scaling.scale ** (1 if by_weight else 2)
    rule = class_rule(options.alpha, penalty, prediction.y.shape[1], WEIGHT if by_weight else ROWS)
    departures = (*departures_of(weight_scaling), *[Departure.WEIGHTED_CLASSES] * int(by_weight))
    trainer = Trainer(
        NoRelabeling(), rule, vector_statistics(prediction.y, weights), prediction, weights, 1, departures
    )
    return training.grow(trainer, options)
