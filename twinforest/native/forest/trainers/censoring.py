"""The causal survival forest's pseudo-outcomes, which correct for censoring with two survival forests.

R takes these sums in extended precision, and their last bits choose between tied splits, so they do here too.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions, require_estimates
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.typing import Array
from twinforest.native.arithmetic.sums import total
from twinforest.native.forest.membership import point_weights
from twinforest.native.forest.prediction.averaging import average_leaves
from twinforest.native.forest.prediction.survival import CurveReader
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.trainers.survival import grow_survival_forest
from twinforest.native.forest.trainers.trainer import Training
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.memory import get
from twinforest.native.parallel import run_tasks, split_evenly

_CURVE_VALUES_PER_BLOCK = 500_000
_HEAVY_CENSORING = {"RMST": 0.2, "survival_probability": 0.05}


@dataclass(frozen=True)
class _Target:
    """Mean survival up to the horizon, or the probability of surviving past it."""

    is_mean: bool
    horizon: float

    def expected(self, grid: Array, curves: Array) -> Array:
        """`curves` begin before the grid."""
        if self.is_mean:
            return total(curves[:, :-1] * np.diff(grid, prepend=0))
        return curves[:, np.searchsorted(grid, self.horizon, side="right")].copy()

    def censoring_terms(self, grid: Array, survival: Array, uncensored: Array, last: Array, y_hat: Array) -> Any:
        """Each row's integral over its hazard of censoring, and its expected outcome less y_hat when last seen."""
        if self.is_mean:
            widths = np.diff(grid)
            ends, horizon_step = total(survival[:, :-1] * widths), len(grid) - 1
        else:
            widths, horizon_step = np.empty(0), int(np.searchsorted(grid, self.horizon, side="right")) - 1
            ends = survival[:, horizon_step].copy()
        terms, own_ahead = np.zeros(uncensored.shape), np.empty(len(last))
        curves = _Curves(grid, widths, horizon_step, survival, uncensored)
        count = _write_censoring_terms(curves, ends, last, y_hat, terms, own_ahead)
        return total(terms[:, :count]), own_ahead


class _Curves(NamedTuple):
    grid: Array
    widths: Array
    """The grid's steps for the mean, and empty for the probability."""
    horizon_step: int
    survival: Array
    uncensored: Array


@kernel
def _write_censoring_terms(
    curves: _Curves, ends: Array, last: Array, y_hat: Array, terms: Array, own_ahead: Array
) -> int:
    """Only the steps at which censoring has a hazard add a term. Return the most that any row has.

    `ends` is each row's whole area under its curve, or else its survival at the horizon.
    """
    most = 1
    for row in range(len(last)):
        survival, uncensored, remaining = curves.survival[row], curves.uncensored[row], ends[row]
        chance, hazard, count = 1.0, 0.0, 0
        for step in range(last[row] + 1):
            if get(uncensored, step) != chance:
                chance, before = get(uncensored, step), hazard
                hazard = -math.log(chance)
                ahead = _expected_if_alive(curves, step, get(survival, step), remaining) - y_hat[row]
                terms[row, count] = (hazard - before) / chance * ahead
                count += 1
            if step < min(last[row], len(curves.widths)):
                remaining -= get(survival, step) * get(curves.widths, step)
        own_ahead[row] = _expected_if_alive(curves, last[row], survival[last[row]], remaining) - y_hat[row]
        most = max(most, count)
    return most


@inlined
def _expected_if_alive(curves: _Curves, step: int, survival: float, remaining: float) -> float:
    if len(curves.widths):
        return remaining / survival + curves.grid[step] if step < curves.horizon_step else curves.grid[step]
    return 1 / survival * remaining if step < curves.horizon_step else 1.0


class _SurvivalCurves:
    """A survival forest's Nelson–Aalen curves for blocks of the training rows, out of bag."""

    def __init__(self, training: Training, task: tasks.Survival, options: ForestOptions) -> None:
        self._forest = grow_survival_forest(training, task, options)
        self._members = self._forest.members(training.num_threads)
        self._reader, self.grid = CurveReader(task, training.sample.weights, training.match_r), task.failure_times

    def of(self, block: slice, last_rank: int | None = None, times: Array | None = None) -> Array:
        """At `times`, or else before the grid and on it. The last covariate is set to `last_rank` if that is given."""
        steps = np.arange(len(self.grid) + 1) if times is None else np.searchsorted(self.grid, times, side="right")
        ranks = self._forest.covariates.ranks[block].copy()
        if last_rank is not None:
            ranks[:, -1] = last_rank
        reached = np.ascontiguousarray(average_leaves(self._forest.trees, ranks, block.start, True).leaves.T)
        found = point_weights(self._members, reached, self._forest.sample.num_rows)
        return self._reader.curves(found, "Nelson-Aalen", steps[None])


def pseudo_outcomes(
    spec: ForestSpec[tasks.CausalSurvival], training: Training, w_hat: Array
) -> tuple[Array, Array, Array, Array]:
    """The pseudo-outcomes, `y_hat`, the outcomes corrected for censoring, and the events.

    A pseudo-outcome is (corrected outcome - y_hat)·(w - w_hat), in grf's order of operations. Those who pass the
    horizon count as observed events.
    """
    task = spec.task
    times, w, events = task.y, task.w, task.d
    target = _Target(task.target == "RMST", task.horizon)
    passed = times >= target.horizon if target.is_mean else times > target.horizon
    cut_times, cut_events = np.minimum(times, target.horizon), np.where(passed, 1.0, events)
    outcomes = cut_times if target.is_mean else 1.0 * passed
    times, events = (cut_times, cut_events) if target.is_mean else (times, events)
    grid = np.unique(times) if task.failure_times is None else task.failure_times

    options = spec.options.for_nuisance()
    options = replace(options, num_trees=min(options.num_trees, 500), min_node_size=15, honesty_prune_leaves=True)

    def grow(on: Training, observed: Array, description: str) -> _SurvivalCurves:
        own_grid = np.unique(times[observed == 1]) if task.failure_times is None else task.failure_times
        survival_task = tasks.Survival(times, observed, own_grid, "Nelson-Aalen", task.fast_logrank)
        return _SurvivalCurves(on.aside(description), survival_task, options)

    covariates = RankedCovariates.of(np.column_stack([spec.sample.X, w]), training.num_threads)
    survival = grow(replace(training, covariates=covariates), events, "Estimating survival")
    censoring = grow(replace(training, covariates=covariates), 1 - events, "Estimating censoring")
    marginal = None if np.isin(w, (0, 1)).all() else grow(training, events, "Estimating y_hat")

    def correct(numbers: range) -> Array:
        block = slice(numbers.start, numbers.stop)
        with np.errstate(all="ignore"):
            if marginal is None:
                control, treated = (target.expected(survival.grid, survival.of(block, rank)) for rank in (1, 2))
                y_hat = w_hat[block] * treated + (1 - w_hat[block]) * control
            else:
                y_hat = target.expected(marginal.grid, marginal.of(block))
            last = np.searchsorted(grid, cut_times[block], side="right") - 1
            alive, uncensored = survival.of(block, times=grid), censoring.of(block, times=grid[: last.max() + 1])
            integral, own_ahead = target.censoring_terms(grid, alive, uncensored, last, y_hat)
            own_chance = uncensored[np.arange(len(last)), last]
            seen, centred_w = cut_events[block], (w - w_hat)[block]
            observed = seen * (outcomes[block] - y_hat) + (1 - seen) * own_ahead
            numerators = observed * centred_w / own_chance - integral * centred_w
            return np.array([numerators, y_hat, y_hat + observed / own_chance - integral, own_chance])

    blocks = split_evenly(len(w), min(1000, _CURVE_VALUES_PER_BLOCK // len(grid)), training.num_threads)
    numerators, y_hat, corrected, chances = np.concatenate(
        run_tasks(correct, blocks, training.num_threads, "Correcting for censoring"), axis=1
    )
    limit = _HEAVY_CENSORING[task.target]
    if rare := np.count_nonzero(chances < limit):
        warn(
            f"The chance of staying uncensored is below {limit} in {counted(rare)}. Consider an earlier horizon.",
            OverlapWarning,
        )
    return require_estimates(numerators, "survival curve", options.num_trees), y_hat, corrected, cut_events
