"""Random intercepts beside the trees, as `rbart_vi` samples them. The trees see them as part of the offset."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions
from twinforest.core.typing import Array
from twinforest.native.bart.sampler import Sampler, after_sweeps, before_sweeps, move_offset, set_offset
from twinforest.native.bart.tau import TauPrior, draw_tau
from twinforest.native.jit.compiler import implements, kernel
from twinforest.native.random.variates import normal

# Outside these limits R's update of tau is biased, or is decided by rounding.
_LEAST_CLUSTERS_TIMES_THINNING = 20
_USUAL_SPREADS = 2.0**-5, 2.0**8
_STATE = np.dtype([("tau", np.float64), ("is_first", np.bool_), ("used_exact", np.bool_)], align=True)


class Intercepts(NamedTuple):
    clusters: Array
    weights: Array
    """Each row's precision in the draw of its cluster's intercept."""
    cluster_weights: Array
    own_offset: Array
    """The user's."""
    prior: TauPrior
    exact_tau: bool
    state: Array
    """One record of _STATE."""
    values: Array
    offset: Array
    """Workspace."""
    tau_draws: Array
    draws: Array
    """draws × clusters."""


def start_intercepts(sampler: Sampler, data: BartData, options: BartOptions) -> Intercepts:
    """Draw the first intercepts, and add them to the sampler's offset."""
    assert data.clusters is not None
    spread = 0.5 if data.probit else float(np.std(data.y, ddof=1))
    weights = np.ones(len(data.y)) if data.weights is None or options.match_r else np.array(data.weights)
    cluster_weights = np.bincount(data.clusters, weights)
    has_enough = len(cluster_weights) * options.n_thin >= _LEAST_CLUSTERS_TIMES_THINNING
    is_usual = has_enough and _USUAL_SPREADS[0] < spread < _USUAL_SPREADS[1]
    part = Intercepts(
        clusters=np.array(data.clusters, np.int64),
        weights=weights,
        cluster_weights=cluster_weights,
        own_offset=np.array(data.offset),
        prior=TauPrior(2.5 * spread, options.tau_prior == "gamma"),
        exact_tau=not (is_usual or options.match_r),
        state=np.array([(spread / 5, True, False)], _STATE),
        values=np.empty(len(cluster_weights)),
        offset=np.empty(len(data.y)),
        tau_draws=np.empty(options.draws_per_chain),
        draws=np.empty((options.draws_per_chain, len(cluster_weights))),
    )
    _draw_from_prior(sampler.generator, spread / 5, part.values)
    set_offset(sampler.outcome, data.offset + part.values[part.clusters], True)
    return part


@kernel
def _draw_from_prior(generator: Array, tau: float, values: Array) -> None:
    for cluster in range(len(values)):
        values[cluster] = tau * normal(generator)


@implements(before_sweeps, Intercepts)
def _draw_intercepts(part: Intercepts, sampler: Sampler, is_burn_in: bool) -> None:
    outcome, state, scales = sampler.outcome, part.state[0], sampler.outcome.scales[0]
    for row in range(len(part.clusters)):
        part.offset[row] = outcome.residuals.values[row] * scales.span + part.values[part.clusters[row]]
        # R's first fit leaves out the user's offset and subtracts the intercepts. It is only a starting point.
        part.offset[row] += outcome.offset[row] if state.is_first else 0.0
    state.is_first = False
    for cluster in range(len(part.values)):
        part.values[cluster] = 0.0
    for row in range(len(part.clusters)):
        part.values[part.clusters[row]] += part.weights[row] * part.offset[row]
    sigma = math.sqrt(scales.variance) * scales.span
    for cluster in range(len(part.values)):
        share = 1 / (part.cluster_weights[cluster] + (sigma / state.tau) ** 2)
        part.values[cluster] = share * part.values[cluster] + sigma * math.sqrt(share) * normal(sampler.generator)
    for row in range(len(part.clusters)):
        part.offset[row] = part.own_offset[row] + part.values[part.clusters[row]]
    move_offset(outcome, part.offset, is_burn_in)


@implements(after_sweeps, Intercepts)
def _draw_spread(part: Intercepts, sampler: Sampler, thinning: int, draw: int) -> None:
    state, squares = part.state[0], 0.0
    for value in part.values:
        squares += value * value
    state.tau, was_exact = draw_tau(
        sampler.generator, part.prior, state.tau, squares, len(part.values), thinning, part.exact_tau
    )
    state.used_exact |= was_exact
    if draw >= 0:
        part.tau_draws[draw] = state.tau
        for cluster in range(len(part.values)):
            part.draws[draw, cluster] = part.values[cluster]
