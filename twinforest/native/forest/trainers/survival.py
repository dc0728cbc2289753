"""The survival forest."""

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.prediction.mean import RegressionPrediction
from twinforest.native.forest.relabeling.hazard import hazard_relabeling, hazard_statistics
from twinforest.native.forest.splitting.logrank import logrank_rule
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training


def train_survival(spec: ForestSpec[tasks.Survival], training: Training) -> Trained:
    return Trained(grow_survival_forest(training, spec.task, spec.options))


def grow_survival_forest(training: Training, task: tasks.Survival, options: ForestOptions) -> GrownForest:
    num_rows, steps = len(task.y), np.searchsorted(task.failure_times, task.y, side="right")
    relabeling = hazard_relabeling(task.fast_logrank, len(task.failure_times))
    trainer = Trainer(
        relabeling,
        logrank_rule(options.alpha, relabeling, num_rows),
        hazard_statistics(steps, task.d, task.fast_logrank),
        RegressionPrediction(np.empty((num_rows, 0))),
        np.ones(num_rows),
        num_responses=2,
    )
    return training.grow(trainer, options)
