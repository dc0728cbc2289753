"""Predictions for the training rows by fits that never saw them."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.bart.cross_fitting import own_seed
from twinforest.core.folds import NO_FOLD, NUM_FOLDS, deal_folds
from twinforest.core.messages import counted, silenced
from twinforest.core.progress import Progress
from twinforest.core.typing import Array

_FEWEST_UNITS_IN_A_FOLD = 2
_MADE: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

Teachers = Callable[[int], list[int]]
"""For a fold, the folds whose fit predicts it."""


class CrossPredictions(NamedTuple):
    folds: Array
    effects: Array
    """rows × contrasts, and NaN where there is no prediction."""


def earlier_folds(fold: int) -> list[int]:
    return list(range(fold))


def two_folds_before(fold: int) -> list[int]:
    """Around a circle, so that all are predicted, yet no two folds teach each other.

    Two that did would share their luck, and the errors of their averages would be correlated.
    """
    return [(fold - 1) % NUM_FOLDS, (fold - 2) % NUM_FOLDS]


def kept_with_the_fit(compute: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of an estimator and hashable arguments, whose result depends only on the fit."""

    @functools.wraps(compute)
    def look_up(model: Any, *arguments: Any) -> Any:
        made, key = _MADE.setdefault(model._fitted, {}), (compute, *arguments)
        if key not in made:
            made[key] = compute(model, *arguments)
        return made[key]

    return look_up


@kept_with_the_fit
def cross_predict(model: Any, teachers: Teachers) -> CrossPredictions:
    fit, inputs = model._fitted, model._inputs()
    sample, seed = fit.sample, own_seed(fit.seed)
    if sample.weighted.num_units < _FEWEST_UNITS_IN_A_FOLD * NUM_FOLDS:
        unit = "row" if sample.clusters is None else "cluster"
        raise ValueError(
            f"There are {counted(sample.weighted.num_units, unit)}, but ranking rows by fits that did not see them "
            f"needs {_FEWEST_UNITS_IN_A_FOLD * NUM_FOLDS}. Compare the groups of a covariate instead."
        )
    folds = deal_folds(fit.w, sample.weighted.weights > 0, sample.clusters, seed)
    effects = np.full((sample.num_rows, 1 if fit.labels is None else len(fit.labels)), np.nan)
    with Progress("Cross-fitting", NUM_FOLDS) as progress, silenced():
        for fold in range(NUM_FOLDS):
            if len(seen := np.flatnonzero(np.isin(folds, teachers(fold)) & (folds != NO_FOLD))):
                try:
                    found = model._refit(seen, seed, is_quick=True)._effects_at(inputs[folds == fold])
                except ValueError as error:
                    raise ValueError(
                        f"Rows are ranked by fits to others, but that to {counted(len(seen))} failed. {error}"
                    ) from error
                effects[folds == fold] = found.reshape(len(found), -1)
            progress.advance()
    return CrossPredictions(folds, effects)
