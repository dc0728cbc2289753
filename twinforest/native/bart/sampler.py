"""dbarts' Gibbs sampler: one ensemble, then sigma or the probit model's latent variables, then k."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.bart.ensemble import draw_k, has_room, sum_residuals, update_ensemble, write_trees
from twinforest.native.bart.state import Ensemble, Residuals
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.random.variates import gamma, truncated_normal


class Probit(NamedTuple):
    signs: Array
    """1 for an event and -1 otherwise. This is empty for a continuous outcome."""
    offset: Array
    precise_latents: bool
    """Whether a latent variable's variance is 1 / weight, as in dbarts, or 1, as sampling weights need."""


class Hyperpriors(NamedTuple):
    sigma_df: float
    sigma_squares: float
    """The sum of squares that the prior on sigma adds to that of the residuals."""
    k_df: float
    """0 if k is fixed."""
    k_rate: float


class Sampler(NamedTuple):
    """One chain, between two sweeps."""

    generator: Array
    ensemble: Ensemble
    response: Array
    """What the trees fit: the scaled outcome less the offset, or under probit the latent variable less the offset."""
    residuals: Residuals
    variance: Array
    """One number, sigma²."""
    probit: Probit
    hyperpriors: Hyperpriors


class KeptDraws(NamedTuple):
    """Kept draws, one after another, each as `ensemble.write_trees` gives it."""

    rules: Array
    values: Array
    ends: Array
    """draws × 2: where each ends in `rules` and in `values`."""
    sigma: Array
    k: Array


@kernel
def run_sweeps(sampler: Sampler, done: int, goal: int, thinning: int, record: KeptDraws) -> tuple[int, int]:
    """Sweep until `done` reaches `goal`, or a tree or the record might run out of room.

    Return the new count and how many draws were recorded. With a thinning of 0 none are.
    """
    num_recorded = 0
    while done < goal and has_room(sampler.ensemble) and _can_record(sampler.ensemble, record, num_recorded):
        _sweep(sampler)
        done += 1
        if thinning and done % thinning == 0:
            _record(sampler, record, num_recorded)
            num_recorded += 1
    return done, num_recorded


@helper
def _sweep(sampler: Sampler) -> None:
    generator, priors, num_rows = sampler.generator, sampler.hyperpriors, sampler.ensemble.rows.size
    update_ensemble(sampler.ensemble, generator, sampler.residuals, sampler.variance[0])
    if len(sampler.probit.signs):
        draw_latents(generator, sampler.probit, sampler.response, sampler.residuals)
    else:
        sampler.variance[0] = draw_variance(generator, priors, sampler.residuals, num_rows)
    if priors.k_df:
        draw_k(sampler.ensemble, generator, priors.k_df, priors.k_rate)


@helper
def draw_latents(generator: Array, probit: Probit, response: Array, residuals: Residuals) -> None:
    """Draw each row's latent variable, on the side of 0 that its outcome shows (Albert & Chib 1993)."""
    for row in range(len(probit.signs)):
        fit = response[row] - residuals.values[row]
        noise = 1 / math.sqrt(residuals.weights[row]) if probit.precise_latents else 1.0
        margin = probit.signs[row] * (fit + probit.offset[row])
        residuals.values[row] = probit.signs[row] * noise * truncated_normal(generator, -margin / noise)
        response[row] = fit + residuals.values[row]


@helper
def draw_variance(generator: Array, priors: Hyperpriors, residuals: Residuals, num_rows: int) -> float:
    chi_square = gamma(generator, (priors.sigma_df + num_rows) / 2, 2.0)
    return (priors.sigma_squares + sum_residuals(residuals, num_rows)[1]) / chi_square


@helper
def _can_record(ensemble: Ensemble, record: KeptDraws, num_recorded: int) -> bool:
    needed = record.ends[num_recorded - 1, 0] if num_recorded else 0
    for size in ensemble.sizes:
        needed += size + 2
    return needed <= len(record.rules)


@helper
def _record(sampler: Sampler, record: KeptDraws, draw: int) -> None:
    first_rule, first_value = (record.ends[draw - 1, 0], record.ends[draw - 1, 1]) if draw else (0, 0)
    num_rules, num_values = write_trees(sampler.ensemble, record.rules[first_rule:], record.values[first_value:])
    record.ends[draw, 0], record.ends[draw, 1] = first_rule + num_rules, first_value + num_values
    record.sigma[draw], record.k[draw] = math.sqrt(sampler.variance[0]), sampler.ensemble.scalars[0].k
