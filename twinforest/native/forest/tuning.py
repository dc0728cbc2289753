"""grf's tuning: small forests at random settings, their errors smoothed, and the best setting tried at length."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from twinforest.core import progress
from twinforest.core.forest.options import ForestOptions, check_sample_size, default_mtry
from twinforest.core.forest.tuning import Tuning, TuningOutput, typed
from twinforest.core.messages import warn
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.training import TrainingRows
from twinforest.native.inference.kriging import smooth
from twinforest.native.parallel import run_tasks
from twinforest.native.random.r_random import RRandom

Forest = TypeVar("Forest", bound=GrownForest)
_FEWEST_USABLE_TRIALS = 10
_FINAL_TRIAL_FACTOR = 4


def grow_tuned(
    grow: Callable[[ForestOptions], Forest], rows: TrainingRows, options: ForestOptions, tuning: Tuning | None
) -> Forest:
    if tuning is None:
        return grow(options)
    output = _tune(grow, rows, options, tuning)
    forest = grow(replace(options, **output.params))
    forest.tuning = output
    return forest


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


def _tune(
    grow: Callable[[ForestOptions], Any], rows: TrainingRows, options: ForestOptions, tuning: Tuning
) -> TuningOutput:
    def draw(count: int) -> tuple[Array, pd.DataFrame]:
        uniforms = RRandom(options.seed % (2**31 - 1) if options.seed >= 2**31 else options.seed).runif(
            (count, len(tuning.parameters))
        )
        return uniforms, _settings(uniforms, tuning.parameters, *rows.covariates.ranks.shape)

    def error(params: dict[str, Any], num_trees: int = tuning.num_trees, num_threads: int = 1) -> float:
        trial = replace(options, num_trees=num_trees, ci_group_size=1, num_threads=num_threads, **typed(params))
        try:
            check_sample_size(trial, rows, needs_out_of_bag=True)
        except ValueError:
            return np.nan
        with progress.hidden():
            return grow(trial).mean_error()

    defaults = ForestOptions(num_trees=1, mtry=default_mtry(rows.covariates.ranks.shape[1]), seed=0, num_threads=1)
    default_params = {name: getattr(defaults, name) for name in tuning.parameters}
    final = {"num_trees": _FINAL_TRIAL_FACTOR * tuning.num_trees, "num_threads": options.num_threads}
    default_error = error(default_params, **final)
    uniforms, trials = draw(tuning.num_reps)
    errors = np.array(run_tasks(error, trials.to_dict("records"), options.num_threads, "Tuning"))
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
