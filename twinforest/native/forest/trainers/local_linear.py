"""The local linear forest."""

from dataclasses import replace
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.relabeling.ridge import ridge_relabeling, ridge_statistics
from twinforest.native.forest.scaling import Scaling, scaling_for
from twinforest.native.forest.trainers.regression import grow_regression_forest, regression_trainer
from twinforest.native.forest.trainers.trainer import Trained, Training
from twinforest.native.forest.trainers.tuning import tune


def train_local_linear(spec: ForestSpec[tasks.LocalLinear], training: Training) -> Trained:
    if spec.task.enable_ll_split:
        forest = _grow_on_residuals(spec, training)
    else:
        forest = grow_regression_forest(training, spec.task.y, spec.options, spec.tuning)
    regroups = not spec.match_r and spec.options.ci_group_size > 1 and forest.options.sample_fraction < 0.5
    return Trained(forest.departing(*[Departure.LL_VARIANCE_GROUPS] * regroups))


def _grow_on_residuals(spec: ForestSpec[tasks.LocalLinear], training: Training) -> GrownForest:
    plain = regression_trainer(training, spec.task.y)
    # As in grf, the trials are plain regression forests.
    tuned = None if spec.tuning is None else tune(training, plain, spec.options, spec.tuning)
    options = spec.options if tuned is None else replace(spec.options, **tuned.params)
    relabeling, statistics = _ridge_relabeling(spec)
    forest = training.grow(replace(plain(options), relabeling=relabeling, statistics=statistics), options)
    return replace(forest, tuning=tuned).departing(*[Departure.LL_SPLIT_COLUMNS] * (not spec.match_r))


def _ridge_relabeling(spec: ForestSpec[tasks.LocalLinear]) -> tuple[Any, Array]:
    """Also its statistics, which start with the residuals of one ridge regression on all rows."""
    task, columns = spec.task, spec.task.ll_split_variables
    y = (Scaling() if spec.match_r else scaling_for(task.y, None)).apply(task.y)
    everything = np.column_stack([np.ones(len(y)), spec.sample.X, y])
    # grf reads its column numbers, which count from 1, as if they counted from 0.
    design = np.ascontiguousarray(everything[:, [0, *(columns + 1 + spec.match_r), -1]])
    terms = everything[:, :-1] if spec.match_r else design[:, :-1]
    gram = np.einsum("ij,ik->jk", terms, terms) + task.ll_split_lambda * np.diag(np.arange(terms.shape[1]) > 0)
    coefficients = np.linalg.lstsq(gram, np.einsum("ij,i->j", terms, y))[0][: 1 + len(columns)]
    relabeling = ridge_relabeling(design, task.ll_split_lambda, task.ll_split_weight_penalty, task.ll_split_cutoff)
    return relabeling, ridge_statistics(np.einsum("ij,j->i", design[:, :-1], coefficients) - y)
