"""From the rows to the posterior: the priors, the chains' start, and their running."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from twinforest.core.bart.clustering import treated_shares
from twinforest.core.bart.data import BartData
from twinforest.core.bcf.options import BcfOptions, Roles, levels_in
from twinforest.core.bcf.scaling import UnitScale
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.progress import Progress
from twinforest.core.typing import Array
from twinforest.native.bart.chains import chain_generators, finish
from twinforest.native.bcf import linear
from twinforest.native.bcf.backfitting import new_workspace
from twinforest.native.bcf.noise import plain_noise
from twinforest.native.bcf.posterior import ClusterDraws, SoftPosterior
from twinforest.native.bcf.prior import ForestPrior, empty_forest
from twinforest.native.bcf.sampler import Record, Sampler, Schedule, run_sweeps
from twinforest.native.bcf.trees import Trees, compacted, empty_slots, padded

PROGNOSTIC = ForestPrior(
    occupancy=(1.0, 1.0),
    density=0.5,
    mean_bandwidth=0.15,
    leaf_divisor=10.0,
    typical_scale=1.0,
    scale_shapes=(0.5, 0.5),
    num_local_moves=1,
    tries_pairs=False,
)
# Its scale keeps away from 0, or intervals would be too narrow for effects that vary too little to be detected.
EFFECT = ForestPrior(
    occupancy=(1.5, 2.0),
    density=1.0,
    mean_bandwidth=0.1,
    leaf_divisor=5.0,
    typical_scale=0.25,
    scale_shapes=(1.5, 0.5),
    num_local_moves=2,
    tries_pairs=True,
)
_NUM_STUMPS = 10
# If more of the treatment's variance lies between clusters, too little is left to tell its effect from theirs.
_MOST_BETWEEN_CLUSTERS = 2 / 3
# About a tenth of a second, counting a tree's own upkeep as so many rows.
_ROWS_PER_STEP, _UPKEEP_ROWS = 50_000_000, 1000


@dataclass(frozen=True)
class Model:
    """What all chains share. The outcome is standardised unless it is binary."""

    data: BartData
    roles: Roles
    options: BcfOptions
    scale: UnitScale
    covariates: Array
    design: Array
    groupings: list[tuple[Array, int]]
    """Any clusters, and then the categories."""
    centre: float
    spread: float

    @classmethod
    def of(cls, data: BartData, roles: Roles, options: BcfOptions, adjusts_for_shares: bool) -> Self:
        scale, y = UnitScale.of(data.X), data.y - data.offset
        design, largest = np.zeros((len(y), linear.RESIDUAL + 1)), np.abs(y).max() or 1.0
        design[:, linear.INTERCEPT] = 1.0
        if roles.propensity is not None:
            design[:, linear.PROPENSITY] = data.X[:, roles.propensity] - 0.5
        if roles.treatment is not None:
            w, everyone = data.X[:, roles.treatment], np.ones(len(y), bool)
            # Centred, the two forests hardly compete for the same signal, even if one arm is rare.
            design[:, linear.EFFECT] = w - w.mean()
            if data.clusters is not None and adjusts_for_shares:
                shares = treated_shares(w, data.clusters, everyone) - w.mean()
                design[:, linear.TREATED_SHARE] = shares * (shares.var() <= _MOST_BETWEEN_CLUSTERS * w.var())
        moments = (0.0, 1.0) if data.probit else (largest * np.mean(y / largest), largest * np.std(y / largest) or 1.0)
        covariates = padded(scale.apply(data.X, np.flatnonzero(scale.varies)))
        groupings = [] if data.clusters is None else [(data.clusters, int(data.clusters.max()) + 1)]
        groupings += [(levels_in(data.X, columns), len(columns) + 1) for columns in roles.categories]
        return cls(data, roles, options, scale, covariates, design, groupings, *map(float, moments))

    def start(self, generator: Array, priors: tuple[ForestPrior, ForestPrior]) -> Sampler:
        data, options, roles, num_rows = self.data, self.options, self.roles, len(self.data.y)
        forests, effect_slots = [], 0 if roles.treatment is None else options.n_effect_trees
        for prior, num_slots, hidden in (
            (priors[0], options.n_prognostic_trees, [roles.treatment]),
            (priors[1], effect_slots, [roles.treatment, roles.propensity]),
        ):
            shares, num_covariates = self._shares(hidden)
            forests.append(empty_forest(prior, num_slots if shares.any() else 0, shares, num_covariates, num_rows))
        # A power would leave the latent variables of a binary outcome without an exact update.
        weights = np.full(num_rows, 1.0 if data.probit else options.likelihood_power)
        weights *= 1.0 if data.weights is None else data.weights
        num_stumps = _NUM_STUMPS * (options.heteroskedastic and not data.probit)
        response = np.zeros(num_rows) if data.probit else (data.y - data.offset - self.centre) / self.spread
        return Sampler(
            generator=generator,
            covariates=self.covariates,
            signs=2 * data.y - 1 if data.probit else np.empty(0),
            offset=np.array(data.offset, np.float64),
            response=response,
            residuals=response.copy(),
            precisions=weights,
            forests=(forests[0], forests[1]),
            factors=self.design[:, [linear.INTERCEPT, linear.EFFECT]].T.copy(),
            linear=linear.start_linear(self.design, self.groupings),
            noise=plain_noise(num_stumps, forests[1].shares, roles.treatment, weights),
            work=new_workspace(num_rows),
        )

    def _shares(self, hidden: list[Any]) -> tuple[Array, int]:
        """Every covariate is as likely to be split on, however many columns it has. Also return their number."""
        is_open = self.scale.varies & ~np.isin(np.arange(len(self.scale.knots)), hidden)
        widths = np.bincount(self.roles.covariates, is_open)
        count = max(1, int(np.count_nonzero(widths)))
        return is_open / np.maximum(widths[self.roles.covariates], 1) / count, count


def sample_posterior(
    data: BartData,
    roles: Roles,
    options: BcfOptions,
    seed: int,
    num_threads: int,
    adjusts_for_shares: bool = False,
    is_short: bool = False,
) -> SoftPosterior:
    """The data's weights are powers of the rows' likelihoods.

    With `adjusts_for_shares`, a cluster's intercept may depend on its share of treated rows, which stands for whatever
    confounds the cluster as a whole (Mundlak 1978). A short fit only predicts, and does without the costliest move.
    """
    if data.clusters is not None and not data.clusters.any():
        data = replace(data, clusters=None)
    model, records = Model.of(data, roles, options, adjusts_for_shares), dict[int, Record]()
    num_draws = options.n_chains * options.draws_per_chain
    num_levels = sum(count for _, count in model.groupings)
    per_slot = sum(each.nbytes for each in empty_slots(1))
    per_draw = (options.n_prognostic_trees + options.n_effect_trees) * per_slot + 16 * num_levels
    require_memory(
        3 * num_draws * per_draw, f"Keeping {counted(num_draws, 'draw')}", "Lower n_samples, or raise n_thin."
    )
    schedule, total = Schedule(options.n_burn, options.n_thin), options.n_burn + options.n_samples

    def run_chain(number: int, generator: Array) -> Iterator[int]:
        sampler = model.start(generator, (PROGNOSTIC, EFFECT._replace(tries_pairs=not is_short)))
        records[number] = new_record(sampler, options.draws_per_chain, num_levels)
        num_trees = sum(len(forest.trees.sizes) for forest in sampler.forests) + 2 * len(model.groupings)
        step = max(1, _ROWS_PER_STEP // (num_trees * (len(data.y) + _UPKEEP_ROWS)))
        for done in range(0, total, step):
            run_sweeps(sampler, schedule, done, min(done + step, total), records[number])
            yield min(step, total - done)

    chains = [run_chain(*each) for each in enumerate(chain_generators(seed, options.n_chains))]
    with Progress("Sampling", options.n_chains * total) as progress:
        finish(chains, num_threads, progress)
    return _posterior(model, [records[number] for number in range(options.n_chains)])


def new_record(sampler: Sampler, num_draws: int, num_levels: int) -> Record:
    prognostic, effect = (empty_slots(num_draws * (len(forest.trees.sizes) - 1)) for forest in sampler.forests)
    own, common = np.empty((num_draws, num_levels, 2)), np.empty((num_draws, linear.STRETCH))
    return Record(np.empty(num_draws), np.empty((num_draws, 2)), own, common, (prognostic, effect))


def _posterior(model: Model, records: list[Record]) -> SoftPosterior:
    *arrays, forests = zip(*records, strict=True)
    sigma, spreads, own, common = (np.stack(each) for each in arrays)
    prognostic, effect = (
        compacted(Trees(*map(np.concatenate, zip(*chains, strict=True))), sigma.size)
        for chains in zip(*forests, strict=True)
    )
    clusters, roles = None, model.roles
    if model.data.clusters is not None:
        (of_clusters, own), slopes = np.split(own, [model.groupings[0][1]], axis=2), common[..., linear.TREATED_SHARE]
        shares = np.zeros(of_clusters.shape[2])
        shares[model.data.clusters] = model.design[:, linear.TREATED_SHARE]
        spreads[..., 0] = np.hypot(spreads[..., 0], slopes * shares.std())
        clusters = ClusterDraws(of_clusters[..., 0] + slopes[..., None] * shares, of_clusters[..., 1].copy(), spreads)
    return SoftPosterior(
        scale=model.scale,
        roles=roles,
        treated_share=0.0 if roles.treatment is None else float(model.data.X[:, roles.treatment].mean()),
        level_terms=own.copy(),
        probit=model.data.probit,
        centre=model.centre,
        spread=model.spread,
        sigma=sigma * model.spread,
        terms=common[..., [linear.INTERCEPT, linear.EFFECT, linear.PROPENSITY]],
        prognostic=prognostic,
        effect=effect,
        clusters=clusters,
    )
