"""From data and settings to the sampler's model, and from its draws to a posterior."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.departures import Departure
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.bart.chains import run_chains
from twinforest.native.bart.cuts import Cuts, choose_cuts
from twinforest.native.bart.ensemble import new_ensemble, rows_of, start_ensemble
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.bart.rowsets import padded
from twinforest.native.bart.sampler import Hyperpriors, Probit, Sampler
from twinforest.native.bart.state import Residuals
from twinforest.native.bart.trees import MOST_NODES, TreePrior
from twinforest.native.inference.least_squares import independent_columns


def sample_posterior(data: BartData, options: BartOptions, num_threads: int) -> SampledPosterior:
    match_r = options.match_r
    num_cuts = int(np.minimum(options.n_cuts, len(data.y) if options.use_quantiles else math.inf).sum())
    require_memory(
        num_cuts * (16 + len(data.y) / 8), f"{counted(num_cuts, 'cut')} on {counted(len(data.y))}", "Lower n_cuts."
    )
    cuts, respaced = choose_cuts(
        data.X, options.n_cuts, bool(options.use_quantiles) if match_r else options.use_quantiles
    )
    departures = {Departure.CROWDED_CUTS} if respaced else set()
    if cuts.cutless.any() and options.n_chains > 1 and isinstance(options.seed, int) and not match_r:
        departures.add(Departure.CONSTANT_COLUMN)

    if data.probit and data.weights is not None and (data.weights != 1).any() and not match_r:
        data = replace(data, weights=data.weights / data.weights.mean())
        departures.add(Departure.PROBIT_WEIGHTS)

    if data.probit:
        response, scale, centre, sigest = 2 * data.y - 1 - data.offset, 1.0, 0.0, 1.0
    else:
        net = data.y - data.offset
        scale = float(np.ptp(net)) or 1.0
        response, centre = (net - net.min()) / scale - 0.5, net.min() + scale / 2
        sigest = options.sigest or scale * _residual_spread(data.X, response, data.weights)
        if not sigest > 0:
            if match_r or not np.ptp(net):
                raise ValueError("A linear fit leaves no residuals from which to estimate sigma. Pass sigest=.")
            sigest = scale * _residual_spread(data.X[:, :0], response, data.weights)
            departures.add(Departure.WIDE_SIGEST)

    start = _starter(data, cuts, options, response, (sigest / scale) ** 2)
    record, stream_state = run_chains(start, options, num_threads)
    record.values[:] *= scale
    return SampledPosterior(
        cuts=cuts,
        rules=record.rules,
        values=record.values,
        ends=record.ends,
        centre=float(centre),
        probit=data.probit,
        sigma=record.sigma.reshape(options.n_chains, -1) * scale,
        k=record.k.reshape(options.n_chains, -1),
        sigest=sigest,
        stream_state=stream_state,
        departures=tuple(sorted(departures)),
    )


def _residual_spread(X: Array, y: Array, weights: Array | None) -> float:
    """The residual standard error of R's `lm`, or 0 if there is none."""
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    columns = np.column_stack([np.ones(len(y)), X / np.maximum(np.abs(X).max(axis=0), 1e-300), y]) * root[:, None]
    kept, residuals = independent_columns(columns)
    degrees = np.count_nonzero(root) - len(kept)
    return float(np.linalg.norm(residuals) / math.sqrt(degrees)) if degrees > 0 else 0.0


def _starter(
    data: BartData, cuts: Cuts, options: BartOptions, response: Array, variance: float
) -> Callable[[Array], Sampler]:
    """What makes a chain's sampler from its generator. The chains share all that none of them writes to."""
    rows, prior, chances = (
        rows_of(cuts.rows_above(data.X), len(data.y)),
        tree_prior(cuts, options),
        options.proposal_probs,
    )
    moves = Moves(chances.birth_death, chances.swap, chances.birth, options.exact_change)
    weights = np.empty(0) if data.weights is None else padded(data.weights)
    signs = 2 * data.y - 1 if data.probit else np.empty(0)
    probit = Probit(signs, np.array(data.offset), precise_latents=options.match_r and data.weights is not None)
    leaf_range, k = 3.0 if data.probit else 0.5, 2.0 if isinstance(options.k, Chi) else options.k

    def start(generator: Array) -> Sampler:
        ensemble = new_ensemble(rows, prior, moves, options.n_trees, leaf_range, k)
        ensemble = start_ensemble(ensemble, generator, weights, options.start == "prior")
        residuals, priors = Residuals(padded(response), weights), _hyperpriors(options, variance)
        return Sampler(generator, ensemble, padded(response), residuals, np.array([variance]), probit, priors)

    return start


def tree_prior(cuts: Cuts, options: BartOptions) -> TreePrior:
    num_columns, given = len(cuts.cutless), options.split_probs
    return TreePrior(
        starts=cuts.starts,
        columns=cuts.columns,
        cutless=cuts.cutless,
        split_chances=np.full(num_columns, 1 / num_columns) if given is None else given,
        even_chances=given is None,
        growth=options.base * np.arange(1.0, MOST_NODES // 2 + 2) ** -options.power,
    )


def _hyperpriors(options: BartOptions, variance: float) -> Hyperpriors:
    k = options.k
    return Hyperpriors(
        sigma_df=options.sigdf,
        sigma_squares=variance * float(special.chdtri(options.sigdf, options.sigquant)),
        k_df=k.df if isinstance(k, Chi) else 0.0,
        k_rate=1 / (2 * k.scale**2) if isinstance(k, Chi) else 0.0,
    )
