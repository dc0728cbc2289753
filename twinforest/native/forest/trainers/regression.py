"""The regression forest, which also estimates the other forests' nuisances."""

from collections.abc import Callable

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tuning import Tuning
from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.weighted import weighting_of
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.prediction.mean import RegressionPrediction
from twinforest.native.forest.relabeling.fixed import NoRelabeling
from twinforest.native.forest.scaling import (
    Scaling,
    departures_of,
    scaling_for,
    working_weights,
)
from twinforest.native.forest.splitting.regression import RegressionRule
from twinforest.native.forest.statistics import LABEL, new_statistics
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training
from twinforest.native.forest.trainers.tuning import grow_tuned


def train_regression(spec: ForestSpec[tasks.Regression], training: Training) -> Trained:
    return Trained(grow_regression_forest(training, spec.task.y, spec.options, spec.tuning))


def grow_regression_forest(
    training: Training, y: Array, options: ForestOptions, tuning: Tuning | None = None
) -> GrownForest:
    return grow_tuned(training, regression_trainer(training, y), options, tuning)


def regression_trainer(training: Training, y: Array) -> Callable[[ForestOptions], Trainer]:
    y_scaling = Scaling() if training.match_r else scaling_for(y, training.sample.weights)
    weights, weight_scaling = working_weights(training.sample, training.match_r)
    prediction, statistics = RegressionPrediction(y_scaling.apply(y)[:, None]), new_statistics(len(y), weights)
    statistics[:, LABEL] = weights * prediction.y[:, 0]

    def trainer(options: ForestOptions) -> Trainer:
        # The penalty is on the scale of the gain, weight × y².
        penalty = options.imbalance_penalty / weight_scaling.scale / y_scaling.scale / y_scaling.scale
        rule = RegressionRule(options.alpha, penalty, weighting_of(training.sample.weights))
        departures = departures_of(y_scaling, weight_scaling)
        return Trainer(NoRelabeling(), rule, statistics, prediction, weights, 1, departures, y_scaling, y_scaling)

    return trainer
