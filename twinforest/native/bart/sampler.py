"""dbarts' Gibbs sampler: one ensemble, then sigma or the probit model's latent variables, then k."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bart.ensemble import draw_k, has_room, sum_residuals, update_trees, write_trees
from twinforest.native.bart.state import Ensemble, Residuals
from twinforest.native.bart.trees import LEAF
from twinforest.native.jit.compiler import helper, kernel, strategy
from twinforest.native.random.variates import gamma, truncated_normal

# The trees work on (y - offset - lowest) / span - 1/2. Under probit that changes nothing: lowest is -1/2 and span is 1.
SCALES = np.dtype(
    [
        ("lowest", np.float64),
        ("span", np.float64),
        ("variance", np.float64),  # sigma², in working units.
        ("prior_squares", np.float64),  # The sum of squares that the prior on sigma adds to that of the residuals.
    ]
)


class Outcome(NamedTuple):
    y: Array
    offset: Array
    is_probit: bool
    precise_latents: bool
    """Whether a latent variable's variance is 1 / weight, as in dbarts, or 1, as sampling weights need."""
    scales: Array
    """One record of SCALES."""
    response: Array
    """What the trees fit: the scaled outcome less the offset, or under probit the latent variable less the offset."""
    residuals: Residuals


class Hyperpriors(NamedTuple):
    sigma_df: float
    """The prior's degrees of freedom and the rows together, or 0 if sigma is fixed."""
    k_df: float
    """0 if k is fixed."""
    k_rate: float


class Sampler(NamedTuple):
    """One chain, between two sweeps."""

    generator: Array
    ensemble: Ensemble
    outcome: Outcome
    hyperpriors: Hyperpriors
    stale_fits: Array
    """trees × rows, or empty: the fits of trees that were replaced, which dbarts keeps until each tree's next update.
    """


class Traces(NamedTuple):
    """Room for the kept draws of one run, in the outcome's units.

    The last two have no columns unless they are wanted.
    """

    sigma: Array
    k: Array
    fits: Array
    split_counts: Array


class KeptTrees(NamedTuple):
    """Kept draws, one after another, each as `ensemble.write_trees` gives it."""

    rules: Array
    values: Array
    ends: Array
    """draws × 2: where each ends in `rules` and in `values`."""


class Schedule(NamedTuple):
    """A run is made of iterations, each of `thinning` sweeps. Those after the first `num_burn` are kept."""

    num_burn: int
    thinning: int


class TreesAlone(NamedTuple):
    """The model that has no other part. Another part implements the two steps below."""


@strategy
def before_sweeps(part: Any, sampler: Sampler, is_burn_in: bool) -> None:
    """Begin an iteration."""


@strategy
def after_sweeps(part: Any, sampler: Sampler, thinning: int, draw: int) -> None:
    """End an iteration, and record it as this draw unless that is negative."""


@kernel
def run_sweeps(
    sampler: Sampler, part: Any, schedule: Schedule, done: int, goal: int, traces: Traces, record: KeptTrees
) -> tuple[int, int, bool]:
    """Sweep until `done` reaches `goal`, or a tree or the record might run out of room. An empty record is not used.

    Return the new count, how many draws' trees were recorded, and whether the trees have room for another sweep.
    """
    num_recorded = 0
    while done < goal and has_room(sampler.ensemble) and _can_record(sampler.ensemble, record, num_recorded):
        draw = done // schedule.thinning - schedule.num_burn
        if done % schedule.thinning == 0:
            before_sweeps(part, sampler, draw < 0)
        _sweep(sampler)
        done += 1
        if done % schedule.thinning == 0:
            after_sweeps(part, sampler, schedule.thinning, draw)
            if draw >= 0:
                _trace(sampler, traces, draw)
            if draw >= 0 and len(record.rules):
                _record(sampler.ensemble, record, num_recorded)
                num_recorded += 1
    return done, num_recorded, has_room(sampler.ensemble)


@helper
def _sweep(sampler: Sampler) -> None:
    generator, ensemble, outcome, priors = sampler.generator, sampler.ensemble, sampler.outcome, sampler.hyperpriors
    scales, stale = outcome.scales[0], sampler.stale_fits
    together = 1 if len(stale) else len(ensemble.sizes)
    for first in range(0, len(ensemble.sizes), together):
        for row in range(stale.shape[1] if len(stale) else 0):
            outcome.residuals.values[row] += stale[first, row]
            stale[first, row] = 0.0
        update_trees(ensemble, generator, outcome.residuals, scales.variance, first, first + together)
    if outcome.is_probit:
        _draw_latents(generator, outcome)
    elif priors.sigma_df:
        squares = scales.prior_squares + sum_residuals(outcome.residuals, len(outcome.y))[1]
        scales.variance = squares / gamma(generator, priors.sigma_df / 2, 2.0)
    if priors.k_df:
        draw_k(ensemble, generator, priors.k_df, priors.k_rate)


@helper
def _draw_latents(generator: Array, outcome: Outcome) -> None:
    """Draw each row's latent variable, on the side of 0 that its outcome shows (Albert & Chib 1993)."""
    response, residuals = outcome.response, outcome.residuals
    for row in range(len(outcome.y)):
        fit, sign = response[row] - residuals.values[row], 2 * outcome.y[row] - 1
        noise = 1 / math.sqrt(residuals.weights[row]) if outcome.precise_latents else 1.0
        margin = sign * (fit + outcome.offset[row])
        residuals.values[row] = sign * noise * truncated_normal(generator, -margin / noise)
        response[row] = fit + residuals.values[row]


@kernel
def redraw_latents(generator: Array, outcome: Outcome) -> None:
    _draw_latents(generator, outcome)


@helper
def move_offset(outcome: Outcome, offset: Array, rescales: bool) -> None:
    """Take on this offset and the present y. The trees keep their working values, and latent variables stay.

    Rescaling fits the working scale to y less the offset. Sigma and its prior keep their size in the outcome's units.
    """
    scales, response, residuals = outcome.scales[0], outcome.response, outcome.residuals.values
    if rescales and not outcome.is_probit:
        lowest, highest = math.inf, -math.inf
        for row in range(len(offset)):
            lowest, highest = min(lowest, outcome.y[row] - offset[row]), max(highest, outcome.y[row] - offset[row])
        span = highest - lowest if highest > lowest else 1.0
        scales.variance *= (scales.span / span) ** 2
        scales.prior_squares *= (scales.span / span) ** 2
        scales.lowest, scales.span = lowest, span
    lowest, span = scales.lowest, scales.span
    for row in range(len(offset)):
        fit = response[row] - residuals[row]
        if outcome.is_probit:
            response[row] += outcome.offset[row] - offset[row]
        else:
            response[row] = (outcome.y[row] - offset[row] - lowest) / span - 0.5
        residuals[row], outcome.offset[row] = response[row] - fit, offset[row]


@kernel
def set_offset(outcome: Outcome, offset: Array, rescales: bool) -> None:
    move_offset(outcome, offset, rescales)


@helper
def _trace(sampler: Sampler, traces: Traces, draw: int) -> None:
    ensemble, outcome = sampler.ensemble, sampler.outcome
    lowest, span = outcome.scales[0].lowest, outcome.scales[0].span
    traces.sigma[draw], traces.k[draw] = math.sqrt(outcome.scales[0].variance) * span, ensemble.scalars[0].k
    for row in range(traces.fits.shape[1]):
        fit = outcome.response[row] - outcome.residuals.values[row]
        traces.fits[draw, row] = (fit + 0.5) * span + lowest + outcome.offset[row]
    for number in range(len(ensemble.sizes) if traces.split_counts.shape[1] else 0):
        for node in ensemble.trees[number, : ensemble.sizes[number]]:
            if node.rule != LEAF:
                traces.split_counts[draw, ensemble.prior.columns[node.rule]] += 1


@helper
def _can_record(ensemble: Ensemble, record: KeptTrees, num_recorded: int) -> bool:
    needed = record.ends[num_recorded - 1, 0] if num_recorded else 0
    for size in ensemble.sizes:
        needed += size + 2
    return needed <= len(record.rules) or not len(record.rules)


@helper
def _record(ensemble: Ensemble, record: KeptTrees, draw: int) -> None:
    first_rule, first_value = (record.ends[draw - 1, 0], record.ends[draw - 1, 1]) if draw else (0, 0)
    num_rules, num_values = write_trees(ensemble, record.rules[first_rule:], record.values[first_value:])
    record.ends[draw, 0], record.ends[draw, 1] = first_rule + num_rules, first_value + num_values
