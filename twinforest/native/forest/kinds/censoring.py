"""The causal survival forest's pseudo-outcomes, which correct for censoring with two survival forests.

R takes these sums in extended precision, and their last bits choose between tied splits, so they do here too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twinforest.core.forest.base import require_votes
from twinforest.core.forest.request import ForestRequest
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.typing import Array
from twinforest.native.forest.kinds.survival import GrownSurvivalForest, grow_survival_forest
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.training import TrainingRows
from twinforest.native.forest.voting import collect_votes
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
            return _sums(curves[:, :-1] * np.diff(grid, prepend=0))
        return curves[:, np.searchsorted(grid, self.horizon, side="right")]

    def expected_if_alive(self, grid: Array, survival: Array) -> Array:
        """rows × grid."""
        if not self.is_mean:
            last = np.searchsorted(grid, self.horizon, side="right") - 1
            return np.where(np.arange(len(grid)) < last, 1 / survival * survival[:, last, None], 1.0)
        areas = survival[:, :-1] * np.diff(grid)
        remaining = np.subtract.accumulate(np.column_stack([_sums(areas), areas[:, :-1]]), axis=1)
        return np.column_stack([remaining / survival[:, :-1] + grid[:-1], np.full(len(areas), grid[-1])])


def _sums(terms: Array) -> Array:
    return np.cumsum(np.column_stack([np.zeros(len(terms)), terms]), axis=1, dtype=np.longdouble)[:, -1].astype(
        np.float64
    )


def _curves(forest: GrownSurvivalForest, block: slice, last_rank: int | None = None) -> Array:
    """Out of bag, with the last covariate set to `last_rank` if that is given."""
    ranks = forest.rows.covariates.ranks[block].copy()
    if last_rank is not None:
        ranks[:, -1] = last_rank
    return forest.curves(forest.weigh(collect_votes(forest.trees, ranks, block.start, True))[0], "Nelson-Aalen")


def _on_grid(forest: GrownSurvivalForest, block: slice, grid: Array) -> Array:
    return _curves(forest, block).take(np.searchsorted(forest.grid, grid, side="right"), axis=1)


def pseudo_outcomes(request: ForestRequest, rows: TrainingRows, w_hat: Array) -> tuple[Array, Array, Array, Array]:
    """The pseudo-outcomes, `y_hat`, the outcomes corrected for censoring, and the events.

    A pseudo-outcome is (corrected outcome - y_hat)·(w - w_hat), in grf's order of operations. Those who pass the
    horizon count as observed events.
    """
    times, w, events = (request.columns[name] for name in "ywd")
    target = _Target(request.settings["target"] == "RMST", request.settings["horizon"])
    passed = times >= target.horizon if target.is_mean else times > target.horizon
    cut_times, cut_events = np.minimum(times, target.horizon), np.where(passed, 1.0, events)
    outcomes = cut_times if target.is_mean else 1.0 * passed
    times, events = (cut_times, cut_events) if target.is_mean else (times, events)
    grid = np.unique(times) if request.settings["failure_times"] is None else request.settings["failure_times"]

    options = request.options.for_nuisance()
    options = replace(options, num_trees=min(options.num_trees, 500), min_node_size=15, honesty_prune_leaves=True)
    settings = {**request.settings, "prediction_type": "Nelson-Aalen"}

    def grow(on: TrainingRows, observed: Array, description: str) -> GrownSurvivalForest:
        forest = grow_survival_forest(on, times, observed, options, settings, request.match_r, description)
        _ = forest.members  # Once, before the threads need them.
        return forest

    with_treatment = replace(
        rows, covariates=RankedCovariates.of(np.column_stack([request.sample.X, w]), request.options.num_threads)
    )
    survival, censoring = (
        grow(with_treatment, events, "Estimating survival"),
        grow(with_treatment, 1 - events, "Estimating censoring"),
    )
    marginal = None if np.isin(w, (0, 1)).all() else grow(rows, events, "Estimating y_hat")

    def correct(numbers: range) -> Array:
        block = slice(numbers.start, numbers.stop)
        with np.errstate(all="ignore"):
            if marginal is None:
                control, treated = (target.expected(survival.grid, _curves(survival, block, rank)) for rank in (1, 2))
                y_hat = w_hat[block] * treated + (1 - w_hat[block]) * control
            else:
                y_hat = target.expected(marginal.grid, _curves(marginal, block))
            last = np.searchsorted(grid, cut_times[block], side="right")[:, None] - 1
            ahead = (
                target.expected_if_alive(grid, _on_grid(survival, block, grid))[:, : last.max() + 1] - y_hat[:, None]
            )
            uncensored = _on_grid(censoring, block, grid[: last.max() + 1])
            # xlogy takes the C library's logarithm, as R does. numpy's own can differ in the last bit.
            hazards = np.diff(-special.xlogy(1, uncensored), axis=1, prepend=0)
            integral = _sums(np.where(np.arange(ahead.shape[1]) <= last, hazards / uncensored * ahead, 0))
            own_ahead, own_chance = (np.take_along_axis(values, last, 1)[:, 0] for values in (ahead, uncensored))
            seen, centred_w = cut_events[block], (w - w_hat)[block]
            observed = seen * (outcomes[block] - y_hat) + (1 - seen) * own_ahead
            numerators = observed * centred_w / own_chance - integral * centred_w
            return np.array([numerators, y_hat, y_hat + observed / own_chance - integral, own_chance])

    blocks = split_evenly(len(w), min(1000, _CURVE_VALUES_PER_BLOCK // len(grid)), options.num_threads)
    numerators, y_hat, corrected, chances = np.concatenate(
        run_tasks(correct, blocks, options.num_threads, "Correcting for censoring"), axis=1
    )
    limit = _HEAVY_CENSORING[request.settings["target"]]
    if rare := np.count_nonzero(chances < limit):
        warn(
            f"The chance of staying uncensored is below {limit} in {counted(rare)}. Consider an earlier horizon.",
            OverlapWarning,
        )
    return require_votes(numerators, "survival curve", options.num_trees), y_hat, corrected, cut_events
