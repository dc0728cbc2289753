"""One chain of the Bayesian causal forest (Hahn, Murray & Carvalho 2020), and the record of its draws."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.bcf.backfitting import Workspace, update_forest
from twinforest.native.bcf.linear import Linear, update_linear
from twinforest.native.bcf.noise import Noise, adapt_to_tails, update_noise
from twinforest.native.bcf.prior import Forest
from twinforest.native.bcf.trees import Trees, copy_tree
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.random.variates import truncated_normal


class Sampler(NamedTuple):
    generator: Array
    covariates: Array
    """columns × padded rows, within [0, 1]."""
    signs: Array
    """For a binary outcome, 1 for an event and -1 for none. Otherwise it is empty."""
    offset: Array
    response: Array
    """The standardised outcome or a binary one's latent variable, less the offset."""
    residuals: Array
    precisions: Array
    forests: tuple[Forest, Forest]
    """The prognostic one, and that of the effect."""
    factors: Array
    """2 × rows: what each forest's fit is multiplied by."""
    linear: Linear
    noise: Noise
    work: Workspace


class Schedule(NamedTuple):
    num_burn: int
    thinning: int


class Record(NamedTuple):
    """Room for a chain's draws."""

    sigma: Array
    spreads: Array
    """draws × 2: those of the first grouping."""
    own: Array
    """draws × levels × 2."""
    common: Array
    """draws × the columns of the design."""
    trees: tuple[Trees, Trees]
    """For each forest, every draw's slots in turn."""


@kernel
def run_sweeps(sampler: Sampler, schedule: Schedule, done: int, goal: int, record: Record) -> None:
    for sweep in range(done, goal):
        # The stumps wait, or they would explain away as noise what the trees have yet to find.
        sigma = _sweep(sampler, 3 * sweep >= schedule.num_burn)
        if sweep < schedule.num_burn and len(sampler.noise.stumps):
            adapt_to_tails(sampler.noise, sampler.residuals)
        num_draws, remainder = divmod(sweep + 1 - schedule.num_burn, schedule.thinning)
        if 0 < num_draws <= len(record.sigma) and not remainder:
            _record(sampler, sigma, record, num_draws - 1)


@helper
def _sweep(sampler: Sampler, moves_stumps: bool) -> float:
    """Return the noise's typical standard deviation."""
    generator, covariates = sampler.generator, sampler.covariates
    precisions, residuals = sampler.precisions, sampler.residuals
    for row, sign in enumerate(sampler.signs):
        fit = sampler.response[row] - residuals[row]
        residuals[row] = sign * truncated_normal(generator, -sign * (fit + sampler.offset[row]))
        sampler.response[row] = fit + residuals[row]
    update_linear(generator, sampler.linear, sampler.forests[1], precisions, residuals)
    for number, forest in enumerate(sampler.forests):
        if len(forest.trees.sizes) > 1:
            update_forest(generator, forest, covariates, sampler.factors[number], precisions, residuals, sampler.work)
    if len(sampler.signs):
        return 1.0
    return update_noise(generator, sampler.noise, covariates, residuals, moves_stumps, precisions)


@helper
def _record(sampler: Sampler, sigma: float, record: Record, draw: int) -> None:
    linear, record.sigma[draw] = sampler.linear, sigma
    for column in range(record.common.shape[1]):
        record.common[draw, column] = linear.common[column]
    for column in range(record.spreads.shape[1]):
        record.spreads[draw, column] = linear.spreads[0, column]
        for level in range(record.own.shape[1]):
            record.own[draw, level, column] = linear.own[level, column]
    for number, forest in enumerate(sampler.forests):
        num_slots = len(forest.trees.sizes) - 1
        for slot in range(num_slots):
            copy_tree(forest.trees, slot, record.trees[number], draw * num_slots + slot)
