"""The local linear forest."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.machine import one_blas_thread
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
    coefficients = _global_coefficients(terms, y, task.ll_split_lambda)[: 1 + len(columns)]
    fitted = np.cumsum(design[:, :-1] * coefficients, axis=1)[:, -1]  # Unlike `sum`, this adds from left to right.
    relabeling = ridge_relabeling(design, task.ll_split_lambda, task.ll_split_weight_penalty, task.ll_split_cutoff)
    return relabeling, ridge_statistics(fitted - y)


def _global_coefficients(terms: Array, y: Array, ridge: float) -> Array:
    """By the calls that R makes to its linear algebra library, which give its bits where the two libraries agree."""
    count, transposed = terms.shape[1], np.asfortranarray(terms.T)
    with one_blas_thread():
        gram = blas.dgemm(1.0, transposed, terms) + ridge * np.diag(np.arange(count) > 0)
        factors, _, inverse, _ = lapack.dgesv(gram, np.eye(count))
        if not lapack.dgecon(factors, np.linalg.norm(gram, 1))[0] >= np.finfo(np.float64).eps:
            return np.linalg.lstsq(gram, transposed @ y)[0]  # R stops here, as with collinear columns and no ridge.
        return blas.dgemv(1.0, blas.dgemm(1.0, inverse, transposed), y)
