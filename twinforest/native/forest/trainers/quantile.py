"""The quantile forest."""

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.native.forest.prediction.mean import RegressionPrediction
from twinforest.native.forest.relabeling.quantile import quantile_relabeling, quantile_statistics
from twinforest.native.forest.splitting.vector import class_rule
from twinforest.native.forest.trainers.regression import grow_regression_forest
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training


def train_quantile(spec: ForestSpec[tasks.Quantile], training: Training) -> Trained:
    y, quantiles, options = spec.task.y, spec.task.quantiles, spec.options
    if spec.task.regression_splitting and not training.saved:
        return Trained(grow_regression_forest(training, y, options))
    trainer = Trainer(
        quantile_relabeling(quantiles if spec.match_r else np.sort(quantiles), len(y)),
        class_rule(options.alpha, options.imbalance_penalty, len(quantiles) + 1),
        quantile_statistics(y, len(quantiles)),
        RegressionPrediction(y[:, None]),
        np.ones(len(y)),
        num_responses=1,
    )
    return Trained(training.grow(trainer, options))
