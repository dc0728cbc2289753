"""From data and settings to the sampler's model: its cuts, its priors and its outcome."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.departures import Departure
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.bart.cuts import Cuts, choose_cuts
from twinforest.native.bart.ensemble import new_ensemble, rows_of, start_ensemble
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.rowsets import padded
from twinforest.native.bart.sampler import SCALES, Hyperpriors, Outcome, Sampler, set_offset
from twinforest.native.bart.state import Residuals, Rows
from twinforest.native.bart.trees import MOST_NODES, TreePrior
from twinforest.native.inference.least_squares import independent_columns


@dataclass(frozen=True)
class Model:
    """What the chains share, since none of them writes to it."""

    data: BartData
    options: BartOptions
    cuts: Cuts
    rows: Rows
    sigest: float
    departures: frozenset[Departure]

    @classmethod
    def of(cls, data: BartData, options: BartOptions) -> Self:
        cuts, departures = cuts_for(data.X, options.n_cuts, options)
        if cuts.cutless.any() and options.n_chains > 1 and isinstance(options.seed, int) and not options.match_r:
            departures.add(Departure.CONSTANT_COLUMN)
        weights = data.weights
        if data.probit and weights is not None and (weights != 1).any() and not options.precise_latents:
            data = replace(data, weights=weights / weights.mean())
            departures.add(Departure.PROBIT_WEIGHTS)
        sigest = 1.0 if data.probit else options.sigest or _residual_spread(data, data.X)
        if not sigest > 0:
            if options.match_r or not np.ptp(data.y - data.offset):
                raise ValueError("A linear fit leaves no residuals from which to estimate sigma. Pass sigest=.")
            sigest = _residual_spread(data, data.X[:, :0])
            departures.add(Departure.WIDE_SIGEST)
        return cls(data, options, cuts, rows_of(cuts, data.X), sigest, frozenset(departures))

    def start(self, generator: Array) -> Sampler:
        data, options = self.data, self.options
        # On a span of sigest the variance is 1, from which the outcome is then scaled.
        scales = np.array([(-0.5, self.sigest, 1.0, prior_squares(options))], SCALES)
        outcome, chances = outcome_of(data, options, scales), options.proposal_probs
        ensemble = new_ensemble(
            self.rows,
            tree_prior(self.cuts, options),
            Moves(chances.birth_death, chances.swap, chances.birth, options.exact_change),
            options.n_trees,
            leaf_range=3.0 if data.probit else 0.5,
            k=2.0 if isinstance(options.k, Chi) else options.k,
        )
        ensemble = start_ensemble(ensemble, generator, outcome.residuals.weights, options.start == "prior")
        return Sampler(generator, ensemble, outcome, hyperpriors(data, options), np.empty((0, 0)))


def cuts_for(X: Array, counts: Array, options: BartOptions) -> tuple[Cuts, set[Departure]]:
    num_cuts = int(np.minimum(counts, len(X) if options.use_quantiles else math.inf).sum())
    require_memory(num_cuts * (16 + len(X) / 8), f"{counted(num_cuts, 'cut')} on {counted(len(X))}", "Lower n_cuts.")
    cuts, respaced = choose_cuts(X, counts, bool(options.use_quantiles) if options.match_r else options.use_quantiles)
    return cuts, {Departure.CROWDED_CUTS} if respaced else set()


def outcome_of(data: BartData, options: BartOptions, scales: Array) -> Outcome:
    """Rescaled from `scales`, which it takes over, and with the residuals of trees that are all 0."""
    weights = np.empty(0) if data.weights is None else padded(data.weights)
    latents = 2 * data.y - 1 if data.probit else np.zeros(len(data.y))
    precise = options.precise_latents and data.weights is not None
    residuals, offset = Residuals(padded(latents), weights), np.zeros(len(data.y))
    outcome = Outcome(np.array(data.y), offset, data.probit, precise, scales, padded(latents), residuals)
    set_offset(outcome, np.array(data.offset), True)
    return outcome


def prior_squares(options: BartOptions) -> float:
    """Those of the prior on sigma, for a sigest of 1."""
    return float(special.chdtri(options.sigdf, options.sigquant))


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


def hyperpriors(data: BartData, options: BartOptions) -> Hyperpriors:
    k, num_rows = options.k, len(data.y) if data.weights is None or options.match_r else np.count_nonzero(data.weights)
    return Hyperpriors(
        sigma_df=0.0 if options.fixed_sigma else float(options.sigdf + num_rows),
        k_df=k.df if isinstance(k, Chi) else 0.0,
        k_rate=1 / (2 * k.scale**2) if isinstance(k, Chi) else 0.0,
    )


def _residual_spread(data: BartData, X: Array) -> float:
    """The residual standard error of R's `lm` of the outcome on X, or 0 if there is none."""
    net, root = data.y - data.offset, np.ones(len(X)) if data.weights is None else np.sqrt(data.weights)
    span = float(np.ptp(net)) or 1.0
    scaled = X / np.maximum(np.abs(X).max(axis=0), 1e-300), (net - net.min()) / span - 0.5
    kept, residuals = independent_columns(np.column_stack([np.ones(len(X)), *scaled]) * root[:, None])
    degrees = np.count_nonzero(root) - len(kept)
    return span * float(np.linalg.norm(residuals) / math.sqrt(degrees)) if degrees > 0 else 0.0
