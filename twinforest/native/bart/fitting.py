"""Running a model's chains from start to end, in the order in which `bart2` or `rbart_vi` spends its random numbers."""

import copy
from collections.abc import Iterator

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions
from twinforest.core.departures import Departure
from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart.chains import Chain, chain_generators, finish, joined, new_traces, of_chain
from twinforest.native.bart.intercepts import start_intercepts
from twinforest.native.bart.model import Model
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.bart.sampler import KeptTrees, Schedule
from twinforest.native.random.mt32 import POSITION, seeded_generator
from twinforest.native.random.r_random import RRandom

MOST_SEED = 2**31 - 1


def sample_posterior(data: BartData, options: BartOptions, num_threads: int) -> SampledPosterior:
    model, has_clusters = Model.of(data, options), data.clusters is not None
    generators, global_stream = _generators(options, has_clusters)
    num_threads = 1 if isinstance(options.seed, RStream) else num_threads
    num_burn, thinning, numbers = options.n_burn // options.n_thin, options.n_thin, range(options.n_chains)
    traces, chains = new_traces(options.n_chains, options.draws_per_chain), dict[int, Chain]()
    kept: list[list[KeptTrees]] = [[] for _ in numbers]

    def whole_chain(number: int) -> Iterator[int]:
        sampler = model.start(generators[number])
        chains[number] = Chain(sampler, start_intercepts(sampler, model.data, options))
        yield from chains[number].steps(Schedule(num_burn, thinning), of_chain(traces, number), kept[number])

    with Progress("Sampling", options.n_chains * (num_burn + options.draws_per_chain) * thinning) as progress:
        if has_clusters:
            finish([whole_chain(number) for number in numbers], num_threads, progress)
        else:
            chains.update((number, Chain(model.start(generators[number]))) for number in numbers)
            for burn, phase in ((num_burn, new_traces(options.n_chains, 0)), (0, traces)):
                steps = [
                    chains[each].steps(Schedule(burn, thinning), of_chain(phase, each), kept[each]) for each in numbers
                ]
                finish(steps, num_threads, progress)

    scales = np.concatenate([chains[number].sampler.outcome.scales for number in numbers])
    parts, departures = [chains[number].part for number in numbers if has_clusters], set(model.departures)
    if any(part.state[0]["used_exact"] for part in parts):
        departures.add(Departure.TAU_UPDATE)
    if any((part.weights != 1).any() for part in parts):
        departures.add(Departure.INTERCEPT_WEIGHTS)
    return SampledPosterior.of(
        model.cuts,
        joined(record for records in kept for record in records),
        scales,
        probit=data.probit,
        sigma=traces.sigma,
        k=traces.k,
        tau=np.array([part.tau_draws for part in parts]) if parts else None,
        intercepts=np.array([part.draws for part in parts]) if parts else None,
        sigest=model.sigest,
        stream_state=global_stream[: POSITION + 1],
        departures=tuple(sorted(departures)),
    )


def _generators(options: BartOptions, has_clusters: bool) -> tuple[list[Array], Array]:
    """Each chain's generator, and the one that stands for R's global stream."""
    seed, count = copy.deepcopy(options.seed), options.n_chains
    if isinstance(seed, RStream) or count == 1:
        generators = chain_generators(seed, count)
        return generators, generators[0]
    stream = RRandom(seed)
    if has_clusters:
        return [seeded_generator(int(own) + 1) for own in stream.sample(MOST_SEED, count)], stream.generator
    return chain_generators(seed, count), stream.generator
