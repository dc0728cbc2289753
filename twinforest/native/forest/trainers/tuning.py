"""grf's tuning: small forests at random settings, their errors smoothed, and the best setting tried at length."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import progress
from twinforest.core.forest.options import ForestOptions, check_sample_size, default_mtry
from twinforest.core.forest.tuning import Tuning, TuningOutput, typed
from twinforest.core.machine import Resources
from twinforest.core.messages import warn
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.trainers.trainer import Trainer, Training
from twinforest.native.inference.kriging import smooth
from twinforest.native.parallel import run_tasks
from twinforest.native.random.r_random import RRandom

_FEWEST_USABLE_TRIALS = 10
_FINAL_TRIAL_FACTOR = 4


def grow_tuned(
    training: Training, trainer: Callable[[ForestOptions], Trainer], options: ForestOptions, tuning: Tuning | None
) -> GrownForest:
    """`trainer` gives the trainer for any options, since splitting rules depend on them."""
    output = None if tuning is None else tune(training, trainer, options, tuning)
    options = options if output is None else replace(options, **output.params)
    return replace(training.grow(trainer(options), options), tuning=output)


def _settings(draws: Array, names: tuple[str, ...], num_rows: int, num_columns: int) -> pd.DataFrame:
    mappings: dict[str, Callable[[Array], Array]] = {
        "sample_fraction": lambda u: 0.05 + 0.45 * u,
        "mtry": lambda u: np.ceil(min(num_columns, np.sqrt(num_columns) + 20) * u),
        "min_node_size": lambda u: np.floor(2 ** (u * (np.log(num_rows) / np.log(2) - 4))),
        "honesty_fraction": lambda u: 0.5 + (0.8 - 0.5) * u,
        "honesty_prune_leaves": lambda u: 1.0 * (u < 0.5),
        "alpha": lambda u: u / 4,
        "imbalance_penalty": lambda u: -np.log(u),
    }
    return pd.DataFrame({name: mappings[name](column) for name, column in zip(names, draws.T, strict=True)})


def tune(
    training: Training, trainer: Callable[[ForestOptions], Trainer], options: ForestOptions, tuning: Tuning
) -> TuningOutput:
    def draw(count: int) -> tuple[Array, pd.DataFrame]:
        uniforms = RRandom(options.seed % (2**31 - 1) if options.seed >= 2**31 else options.seed).runif(
            (count, len(tuning.parameters))
        )
        return uniforms, _settings(uniforms, tuning.parameters, *training.sample.X.shape)

    def error(params: dict[str, Any], num_trees: int = tuning.num_trees, num_threads: int = 1) -> float:
        trial = replace(options, num_trees=num_trees, ci_group_size=1, **typed(params))
        try:
            check_sample_size(trial, training.sample, needs_out_of_bag=True)
        except ValueError:
            return np.nan
        with progress.hidden():
            local = replace(training, resources=Resources(num_threads))
            return local.grow(trainer(trial), trial).mean_error(num_threads)

    defaults = ForestOptions(num_trees=1, mtry=default_mtry(training.sample.X.shape[1]), seed=0)
    default_params = {name: getattr(defaults, name) for name in tuning.parameters}
    final = {"num_trees": _FINAL_TRIAL_FACTOR * tuning.num_trees, "num_threads": training.num_threads}
    default_error = error(default_params, **final)
    uniforms, trials = draw(tuning.num_reps)
    errors = np.array(run_tasks(error, trials.to_dict("records"), training.num_threads, "Tuning"))
    usable, trials = np.isfinite(errors), trials.assign(error=errors)
    if usable.sum() < _FEWEST_USABLE_TRIALS or not errors[usable].std() > 1e-10 * abs(errors[usable].mean()):
        warn(
            "Could not tune: too few trial forests gave an error, or all gave the same. Raise tune_num_trees.",
            UserWarning,
        )
        return TuningOutput("failure", default_params, np.nan, None, trials)

    candidates, grid = draw(tuning.num_draws)
    smoothed = smooth(uniforms[usable], errors[usable], errors[usable].var(ddof=1) / 2, candidates)
    best = typed(grid.iloc[smoothed.argmin()].to_dict())
    best_error = error(best, **final)
    if np.isnan(best_error) or default_error < best_error:
        return TuningOutput("default", default_params, default_error, None, trials)
    return TuningOutput("tuned", best, best_error, grid.assign(error=smoothed), trials)
