"""grf's tuning: small forests at random settings, their errors smoothed, and the best setting tried at length."""

import math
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
from twinforest.native.arithmetic import sums
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.trainers.trainer import Trainer, Training
from twinforest.native.inference.kriging import smooth
from twinforest.native.parallel import run_tasks
from twinforest.native.random.r_random import RRandom

_FEWEST_USABLE_TRIALS = 10
_LEAST_VARIATION = 1e-10
_FINAL_TRIAL_FACTOR = 4
_OF_HONESTY = ("honesty_fraction", "honesty_prune_leaves")


def grow_tuned(
    training: Training, trainer: Callable[[ForestOptions], Trainer], options: ForestOptions, tuning: Tuning | None
) -> GrownForest:
    """`trainer` gives the trainer for any options, since splitting rules depend on them."""
    output = None if tuning is None else tune(training, trainer, options, tuning)
    options = options if output is None else replace(options, **output.params)
    return replace(training.grow(trainer(options), options), tuning=output)


def tune(
    training: Training, trainer: Callable[[ForestOptions], Trainer], options: ForestOptions, tuning: Tuning
) -> TuningOutput:
    names = [name for name in tuning.parameters if options.honesty or name not in _OF_HONESTY]

    def draw(count: int) -> tuple[Array, pd.DataFrame]:
        uniforms = _stream(options).runif((count, len(names)))
        return uniforms, _settings(uniforms, names, *training.sample.X.shape)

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
    default_params = {name: getattr(defaults, name) for name in names}

    def failure(reason: str, trials: pd.DataFrame | None) -> TuningOutput:
        warn(f"Could not tune, so the defaults are used: {reason}", UserWarning)
        return TuningOutput("failure", default_params, np.nan, None, trials)

    if not names:
        return failure("without honesty, none of tune_parameters has an effect.", None)
    final = {"num_trees": _FINAL_TRIAL_FACTOR * tuning.num_trees, "num_threads": training.num_threads}
    default_error = error(default_params, **final)
    uniforms, trials = draw(tuning.num_reps)
    errors = np.array(run_tasks(error, trials.to_dict("records"), training.num_threads, "Tuning"))
    usable, trials = np.isfinite(errors), trials.assign(error=errors)
    # The smoother has absolute thresholds too, so under the departure "units" it sees the units that the trees do.
    unit = trainer(options).outcome_scaling.scale
    scores = errors[usable] / unit / unit
    if reason := _flaw_in(scores):
        return failure(reason, trials)

    candidates, grid = draw(tuning.num_draws)
    try:
        smoothed = smooth(uniforms[usable], scores, sums.variance(scores) / 2, candidates, _stream(options))
    except (ArithmeticError, ValueError) as problem:
        return failure(f"the trial forests' errors cannot be smoothed ({problem}).", trials)
    best = typed(grid.iloc[smoothed.argmin()].to_dict())
    best_error = error(best, **final)
    if np.isnan(best_error) or default_error < best_error:
        return TuningOutput("default", default_params, default_error, None, trials)
    return TuningOutput("tuned", best, best_error, grid.assign(error=smoothed * unit * unit), trials)


def _stream(options: ForestOptions) -> RRandom:
    """The trials, the smoother and the candidates each start afresh. R cannot tune with a seed of 2³¹ or more."""
    return RRandom(options.seed % (2**31 - 1) if options.seed >= 2**31 else options.seed)


def _settings(draws: Array, names: list[str], num_rows: int, num_columns: int) -> pd.DataFrame:
    """`math` has the C library's logarithms and powers, as R does. numpy's own can differ in the last bit."""
    mappings: dict[str, Callable[[float], float]] = {
        "sample_fraction": lambda u: 0.05 + 0.45 * u,
        "mtry": lambda u: math.ceil(min(num_columns, math.sqrt(num_columns) + 20) * u),
        "min_node_size": lambda u: math.floor(math.pow(2, u * (math.log(num_rows) / math.log(2) - 4))),
        "honesty_fraction": lambda u: 0.5 + (0.8 - 0.5) * u,
        "honesty_prune_leaves": lambda u: u < 0.5,
        "alpha": lambda u: u / 4,
        "imbalance_penalty": lambda u: -math.log(u),
    }
    columns = zip(names, draws.T.tolist(), strict=True)
    return pd.DataFrame({name: map(mappings[name], column) for name, column in columns}, dtype=np.float64)


def _flaw_in(scores: Array) -> str | None:
    if len(scores) < _FEWEST_USABLE_TRIALS:
        return f"fewer than {_FEWEST_USABLE_TRIALS} trial forests gave an error. Raise tune_num_trees or tune_num_reps."
    # grf divides by the mean with its sign, so it also gives up if the debiased errors are negative on average.
    if not math.sqrt(sums.variance(scores)) > _LEAST_VARIATION * sums.mean(scores) >= 0:
        return "the trial forests' errors are all alike, or are mostly noise. Raise tune_num_trees."
    return None
