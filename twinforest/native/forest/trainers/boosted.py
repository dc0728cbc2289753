"""The boosted regression forest."""

from dataclasses import replace

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import require_estimates
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.trainers.regression import grow_regression_forest
from twinforest.native.forest.trainers.trainer import Trained, Training


def train_boosted(spec: ForestSpec[tasks.Boosted], training: Training) -> Trained:
    task, num_threads, fitted = spec.task, training.num_threads, np.zeros(spec.sample.num_rows)
    steps: list[GrownForest] = []
    errors: list[float] = []
    for step in range(task.most_steps):
        if steps:
            last = steps[-1]
            fitted = fitted + require_estimates(last.predict(None, num_threads), "estimate", last.trees.num_trees)
        residuals, options = task.y - fitted, steps[0].options if steps else spec.options
        if steps and task.boost_steps is None:
            small = replace(options, num_trees=task.boost_trees_tune)
            trial = grow_regression_forest(training.aside("Trying a step"), residuals, small)
            if not trial.mean_error(num_threads) <= task.boost_error_reduction * errors[-1]:
                break
        this_step = replace(training, description=f"Step {step + 1}", saved=training.saved[step:])
        steps.append(grow_regression_forest(this_step, residuals, options, None if steps else spec.tuning))
        errors.append(steps[-1].mean_error(num_threads))
    first = steps[0].departing(*(departure for each in steps for departure in each.departures))
    return Trained(first, later_steps=tuple(steps[1:]), step_errors=np.array(errors))
