"""Chains that are stepped by hand, and whose data and priors can change between sweeps, as those of `dbarts()` can."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Nodes, Query, Sweeps
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.departures import Departure
from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart import editing
from twinforest.native.bart.chains import Chain, chain_generators, finish, joined, new_traces, of_chain
from twinforest.native.bart.cuts import Cuts
from twinforest.native.bart.ensemble import rows_of, start_ensemble, with_trees
from twinforest.native.bart.model import Model, cuts_for, hyperpriors, outcome_of, prior_squares, tree_prior
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.bart.rowsets import padded
from twinforest.native.bart.sampler import KeptTrees, Sampler, Schedule, redraw_latents, set_offset
from twinforest.native.bart.state import Ensemble
from twinforest.native.bart.trees import LEAF
from twinforest.native.random.mt32 import POSITION, generator_from


class Draw(NamedTuple):
    """One draw's trees in post-order, in a form that outlasts a change of the cuts."""

    columns: Array
    """The column of each split, and -1 for a leaf."""
    values: Array
    """The cut of each split, and the working value of each leaf."""


@dataclass(frozen=True)
class ChainState:
    """All that decides a chain's later draws, to the last bit."""

    generator: Array
    rules: Array
    sizes: Array
    values: Array
    """For each node, as are `weights`."""
    weights: Array
    k: float
    scales: Array
    """The fields of `sampler.SCALES`."""
    response: Array
    residuals: Array
    stale_fits: Array
    kept: list[Draw]


@dataclass(frozen=True)
class LiveState:
    data: BartData
    options: BartOptions
    cuts: Cuts
    sigest: float
    departures: tuple[Departure, ...]
    num_kept: int | None
    chains: list[ChainState]

    def resume(self) -> "LiveChains":
        model = Model(self.data, self.options, self.cuts, rows_of(self.cuts, self.data.X), self.sigest, frozenset())
        live = LiveChains.start(model, False)
        live.departures, live.num_kept = set(self.departures), self.num_kept
        live.kept = [list(state.kept) for state in self.chains]
        for chain, state in zip(live.chains, self.chains, strict=True):
            sampler, outcome = chain.sampler, chain.sampler.outcome
            if not isinstance(self.options.seed, RStream):
                sampler.generator[:] = generator_from(state.generator)
            ensemble = with_trees(sampler.ensemble, state.sizes, state.rules, state.values)
            editing.settle(ensemble, outcome.residuals.weights, False)
            ensemble.trees["weight"][_in_use(ensemble)], ensemble.scalars["k"] = state.weights, state.k
            outcome.scales[0], outcome.response[:] = tuple(state.scales), padded(state.response)
            outcome.residuals.values[:] = padded(state.residuals)
            chain.sampler = sampler._replace(ensemble=ensemble, stale_fits=state.stale_fits.copy())
        return live


class LiveChains:
    """A `LiveSampler`."""

    def __init__(self, model: Model, generators: list[Array], keep_trees: bool) -> None:
        self.data, self.options, self.cuts, self.sigest = model.data, model.options, model.cuts, model.sigest
        self.departures = set(model.departures)
        self.chains = [Chain(model.start(generator)) for generator in generators]
        # Each chain's kept draws fill a ring of n_samples slots. The count is None if none are to be kept.
        self.kept: list[list[Draw]] = [[] for _ in generators]
        self.num_kept = 0 if keep_trees else None

    @classmethod
    def start(cls, model: Model, keep_trees: bool) -> Self:
        return cls(model, chain_generators(model.options.seed, model.options.n_chains), keep_trees)

    def __reduce__(self) -> tuple[Any, ...]:
        return LiveState.resume, (self.state,)

    @property
    def state(self) -> LiveState:
        def of(sampler: Sampler, kept: list[Draw]) -> ChainState:
            ensemble, outcome, num_rows = sampler.ensemble, sampler.outcome, len(self.data.y)
            nodes = ensemble.trees[_in_use(ensemble)]
            is_leaf = nodes["rule"] == LEAF
            return ChainState(
                generator=sampler.generator[: POSITION + 1].copy(),
                rules=nodes["rule"].copy(),
                sizes=ensemble.sizes.copy(),
                values=np.where(is_leaf, nodes["value"], 0.0),
                weights=np.where(is_leaf, nodes["weight"], 0.0),
                k=float(ensemble.scalars[0]["k"]),
                scales=np.array(outcome.scales[0].item()),
                response=outcome.response[:num_rows].copy(),
                residuals=outcome.residuals.values[:num_rows].copy(),
                stale_fits=sampler.stale_fits.copy(),
                kept=list(kept),
            )

        chains = [of(sampler, kept) for sampler, kept in zip(self._samplers, self.kept, strict=True)]
        departures = tuple(sorted(self.departures))
        return LiveState(self._present_data(), self.options, self.cuts, self.sigest, departures, self.num_kept, chains)

    def run(self, n_burn: int, n_samples: int, test: Array | None, num_threads: int) -> Sweeps:
        if n_burn and not n_samples and self.num_kept is not None:
            # dbarts gives a slot of the ring to the last draw of a run that is all burn-in.
            last = self.run(n_burn - 1, 1, test, num_threads)
            return Sweeps._make(None if each is None else each[:, :0] for each in last)
        chains, schedule = self.chains, Schedule(n_burn, self.options.n_thin)
        traces = new_traces(len(chains), n_samples, *self.data.X.shape)
        needs_trees = n_samples > 0 and (test is not None or self.num_kept is not None)
        kept: list[Any] = [[] if needs_trees else None for _ in chains]
        steps = [chain.steps(schedule, of_chain(traces, number), kept[number]) for number, chain in enumerate(chains)]
        total = len(chains) * (n_burn + n_samples) * schedule.thinning
        # A short run is over before threads or a progress bar could start.
        if total * 20 < chains[0].sweeps_per_step:
            for chain_steps in steps:
                sum(chain_steps)
        else:
            with Progress("Sampling", total) as progress:
                finish(steps, 1 if isinstance(self.options.seed, RStream) else num_threads, progress)
        if self.data.probit and self.options.match_r:
            traces.sigma[:] = 1.0  # dbarts reports that, whatever was set.
        trees = [joined(records) for records in kept] if needs_trees else []
        if trees and self.num_kept is not None:
            self._keep(trees, self.num_kept)
        if test is None:
            return Sweeps(*traces, None)
        no_fits = np.empty((len(chains), 0, len(test)))
        return Sweeps(*traces, self.fits(self.cuts, trees, test, num_threads) if trees else no_fits)

    def set_response(self, y: Array) -> None:
        for sampler in self._samplers:
            sampler.outcome.y[:] = y
            if self.data.probit:
                redraw_latents(sampler.generator, sampler.outcome)
            else:
                set_offset(sampler.outcome, sampler.outcome.offset, True)

    def set_offset(self, offset: Array, update_scale: bool) -> None:
        for chain in self.chains:
            set_offset(chain.sampler.outcome, offset, update_scale)

    def set_weights(self, weights: Array) -> None:
        self.data, shared = replace(self.data, weights=weights), padded(weights)
        for chain in self.chains:
            outcome = chain.sampler.outcome
            outcome = outcome._replace(residuals=outcome.residuals._replace(weights=shared), precise_latents=True)
            chain.sampler = chain.sampler._replace(outcome=outcome, hyperpriors=hyperpriors(self.data, self.options))
            editing.settle(chain.sampler.ensemble, shared, False)

    def set_sigma(self, sigma: Array) -> None:
        if self.data.probit and self.options.match_r:
            sigma = sigma / 2
        elif self.data.probit:
            self.departures.add(Departure.PROBIT_SIGMA)
        for chain, value in zip(self.chains, sigma, strict=True):
            scales = chain.sampler.outcome.scales[0]
            scales["variance"] = (value / scales["span"]) ** 2

    def set_model(self, options: BartOptions) -> None:
        self.take_priors(options)
        if self.data.probit or options.fixed_sigma:
            return
        if not options.match_r:
            self.departures.add(Departure.SIGMA_PRIOR)
        for sampler in self._samplers:
            scales = sampler.outcome.scales[0]
            # dbarts forgets sigest here, and so takes the outcome's whole range in its place.
            scales["prior_squares"] = (
                prior_squares(options) * (1 if options.match_r else self.sigest / scales["span"]) ** 2
            )

    def take_priors(self, options: BartOptions) -> None:
        """Those on the trees and their leaves. The last trees are dropped, or leaves of 0 added, to suit `n_trees`."""
        self.options = options
        for chain in self.chains:
            sampler = chain.sampler
            ensemble = sampler.ensemble._replace(prior=tree_prior(self.cuts, options))
            if not isinstance(options.k, Chi):
                ensemble.scalars["k"] = options.k
            chain.sampler = sampler._replace(ensemble=ensemble, hyperpriors=hyperpriors(self.data, options))
            if options.n_trees != len(ensemble.sizes):
                added = max(0, options.n_trees - len(ensemble.sizes))
                sizes = np.r_[ensemble.sizes[: options.n_trees], np.ones(added, np.int64)]
                nodes = ensemble.trees[_in_use(ensemble)][: sizes.sum() - added]
                rules, values = np.r_[nodes["rule"], np.full(added, LEAF)], np.r_[nodes["value"], np.zeros(added)]
                _refit(chain, with_trees(ensemble, sizes, rules, values), prunes=False)

    def set_predictor(self, X: Array, columns: Array, force_update: bool, update_cut_points: bool) -> bool:
        cuts, departures = self.cuts, set[Departure]()
        if update_cut_points:
            fresh, departures = cuts_for(X[:, columns], self.options.n_cuts[columns], self.options)
            cuts = cuts.replaced(columns, fresh)
        rows, keeps_rules = rows_of(cuts, X), np.array_equal(cuts.starts, self.cuts.starts)
        ensembles = [sampler.ensemble._replace(rows=rows) for sampler in self._samplers]
        if update_cut_points:
            ensembles = [self._on_cuts(ensemble, cuts, moves_rules=not keeps_rules) for ensemble in ensembles]
        if not force_update and any(map(editing.has_empty_leaf, ensembles)):
            return False
        self.data, self.cuts = replace(self.data, X=X), cuts
        self.departures |= departures
        for chain, ensemble in zip(self.chains, ensembles, strict=True):
            _refit(chain, ensemble, prunes=force_update)
        return True

    def set_data(self, data: BartData) -> None:
        cuts, departures = cuts_for(data.X, self.options.n_cuts, self.options)
        rows = rows_of(cuts, data.X)
        for chain in self.chains:
            sampler = chain.sampler
            outcome = outcome_of(data, self.options, sampler.outcome.scales)
            chain.sampler = sampler._replace(outcome=outcome, hyperpriors=hyperpriors(data, self.options))
            _refit(chain, self._on_cuts(sampler.ensemble.with_rows(rows), cuts, moves_rules=True), prunes=True)
        self.data, self.cuts = data, cuts
        self.departures |= departures

    def sample_trees_from_prior(self) -> None:
        for chain in self.chains:
            sampler, old, num_rows = chain.sampler, chain.sampler.ensemble, len(self.data.y)
            stale = sampler.stale_fits
            if not len(stale) and old.trees["value"][_in_use(old)].any():
                stale = np.empty((len(old.sizes), num_rows))
                for number in range(len(stale)):
                    editing.subtract_trees(old, number, number + 1, negated := padded(np.zeros(num_rows)))
                    stale[number] = -negated[:num_rows]
            ensemble = start_ensemble(_own_copy(old), sampler.generator, sampler.outcome.residuals.weights, True)
            chain.sampler = sampler._replace(ensemble=ensemble, stale_fits=stale)

    def sample_node_parameters_from_prior(self) -> None:
        for chain in self.chains:
            editing.draw_leaves_from_prior(chain.sampler.ensemble, chain.sampler.generator)
            _refit(chain, chain.sampler.ensemble, prunes=False)

    def latents(self) -> Array:
        return np.array([each.outcome.response[: len(self.data.y)] + each.outcome.offset for each in self._samplers])

    def sigmas(self) -> Array:
        scales = self._scales
        return np.sqrt(scales["variance"]) * scales["span"]

    def squared_residuals(self) -> Array:
        spans = self._scales["span"]
        sums = np.array([np.sum(each.outcome.residuals.values[: len(self.data.y)] ** 2) for each in self._samplers])
        if self.options.match_r:
            return sums * spans
        self.departures.add(Departure.SQUARED_RESIDUALS)
        return sums * spans**2

    def predict(self, X: Array, num_threads: int) -> Array:
        return self.fits(*self._shown_trees(), X, num_threads)

    def nodes(self) -> Nodes:
        return self._posterior(*self._shown_trees()).nodes(self.data.X)

    def fits(self, cuts: Cuts, trees: list[KeptTrees], X: Array, num_threads: int) -> Array:
        """chains × draws × rows, for each chain's trees on the present scale."""
        return self._posterior(cuts, trees).draws(Query(X, np.zeros(len(X)), "latent", num_threads))

    @property
    def _samplers(self) -> list[Sampler]:
        return [chain.sampler for chain in self.chains]

    @property
    def _scales(self) -> Array:
        return np.array([sampler.outcome.scales[0] for sampler in self._samplers])

    def _present_data(self) -> BartData:
        """The chains hold the outcome and the offset themselves, since those can change in every sweep."""
        outcome = self.chains[0].sampler.outcome
        return replace(self.data, y=outcome.y.copy(), offset=outcome.offset.copy())

    def _on_cuts(self, ensemble: Ensemble, cuts: Cuts, moves_rules: bool) -> Ensemble:
        ensemble = _own_copy(ensemble)._replace(prior=tree_prior(cuts, self.options))
        if moves_rules:
            editing.move_rules(ensemble, self.cuts.columns, self.cuts.values, cuts.values)
            editing.settle(ensemble, np.empty(0), False)
        return ensemble

    def _keep(self, trees: list[KeptTrees], num_earlier: int) -> None:
        num_slots = self.options.n_samples
        for ring, (rules, values, ends) in zip(self.kept, trees, strict=True):
            together = _draw_of(self.cuts, rules, values)
            parts = zip(*(np.split(each, ends[:-1, 0]) for each in together), strict=True)
            for number, part in enumerate(parts, start=num_earlier):
                slot = number % num_slots
                ring[slot : slot + 1] = [Draw(*part)]
        self.num_kept = num_earlier + len(trees[0].ends)

    def _shown_trees(self) -> tuple[Cuts, list[KeptTrees]]:
        """The kept draws or else the current trees, with all the cuts that they use."""
        rings = self.kept
        if not self.num_kept:
            current = (sampler.ensemble.trees[_in_use(sampler.ensemble)] for sampler in self._samplers)
            rings = [[_draw_of(self.cuts, nodes["rule"], nodes["value"][nodes["rule"] == LEAF])] for nodes in current]
        chains = [Draw(*map(np.concatenate, zip(*ring, strict=True))) for ring in rings]
        everything = Draw(*map(np.concatenate, zip(*chains, strict=True)))
        cuts, trees = Cuts.used_by(everything.columns, everything.values, self.data.X.shape[1]), []
        for ring, (columns, values) in zip(rings, chains, strict=True):
            node_ends = np.cumsum([len(draw.columns) for draw in ring])
            ends = np.column_stack([node_ends, np.cumsum(columns == LEAF)[node_ends - 1]])
            trees.append(KeptTrees(cuts.rules_at(columns, values), values[columns == LEAF], ends))
        return cuts, trees

    def _posterior(self, cuts: Cuts, trees: list[KeptTrees]) -> SampledPosterior:
        """It uses up the trees."""
        unknown = np.full((len(trees), len(trees[0].ends)), np.nan)
        return SampledPosterior.of(
            cuts, joined(trees), self._scales, probit=self.data.probit, sigma=unknown, k=unknown, sigest=self.sigest
        )


def _in_use(ensemble: Ensemble) -> Array:
    """The mask of the nodes within the ensemble's room."""
    return np.arange(ensemble.trees.shape[1]) < ensemble.sizes[:, None]


def _own_copy(ensemble: Ensemble) -> Ensemble:
    """One whose trees can change, while the original's stay in case the change fails."""
    return ensemble._replace(trees=ensemble.trees.copy(), sizes=ensemble.sizes.copy())


def _draw_of(cuts: Cuts, rules: Array, leaf_values: Array) -> Draw:
    is_leaf, values = rules == LEAF, cuts.values[rules]
    values[is_leaf] = leaf_values
    return Draw(np.where(is_leaf, LEAF, cuts.columns[rules]), values)


def _refit(chain: Chain, ensemble: Ensemble, prunes: bool) -> None:
    """Give the chain this ensemble, and the residuals that it leaves."""
    outcome = chain.sampler.outcome
    editing.settle(ensemble, outcome.residuals.weights, prunes)
    outcome.residuals.values[:] = outcome.response
    editing.subtract_trees(ensemble, 0, len(ensemble.sizes), outcome.residuals.values)
    chain.sampler = chain.sampler._replace(ensemble=ensemble, stale_fits=np.empty((0, 0)))
