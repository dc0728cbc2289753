"""Running the chains, in short steps between which Python can make room, show progress and stop."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from twinforest.core.bart.options import BartOptions
from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart.ensemble import has_room, with_more_room
from twinforest.native.bart.sampler import KeptDraws, Sampler, run_sweeps
from twinforest.native.random.mt32 import POSITION, generator_from, seeded_generator
from twinforest.native.random.r_random import RRandom

# About a tenth of a second, counting a tree's own upkeep as so many rows, and a row's latent variable as so many trees.
_ROWS_PER_STEP = 200_000_000
_UPKEEP_ROWS = 1000
_TREES_PER_LATENT = 100
_MOST_TREES_PER_STEP = 100_000


class Chain:
    """A sampler and the draws that it has kept so far."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.records: list[KeptDraws] = []

    def steps(self, num_sweeps: int, thinning: int) -> Iterator[int]:
        """Sweep, keeping every `thinning`-th draw, or none if that is 0. Yield how many sweeps each step made."""
        num_trees, is_probit = len(self.sampler.ensemble.sizes), len(self.sampler.probit.signs) > 0
        per_sweep = (self.sampler.ensemble.rows.size + _UPKEEP_ROWS) * (num_trees + _TREES_PER_LATENT * is_probit)
        step, done = max(1, min(_ROWS_PER_STEP // per_sweep, _MOST_TREES_PER_STEP // num_trees)), 0
        while done < num_sweeps:
            ensemble = self.sampler.ensemble
            if not has_room.py_func(ensemble):  # type: ignore[attr-defined]
                self.sampler = self.sampler._replace(ensemble=with_more_room(ensemble))
            room = (step if thinning else 1) * (int(ensemble.sizes.sum()) + 2 * num_trees) + 4 * num_trees
            record = KeptDraws(
                np.empty(room, np.int32), np.empty(room), np.empty((step, 2), np.int64), *np.empty((2, step))
            )
            reached, count = run_sweeps(self.sampler, done, min(done + step, num_sweeps), thinning, record)
            if count:
                num_rules, num_values = record.ends[count - 1]
                kept = record.rules[:num_rules].copy(), record.values[:num_values].copy()
                self.records.append(KeptDraws(*kept, *(part[:count] for part in record[2:])))
            yield reached - done
            done = reached


def run_chains(
    start: Callable[[Array], Sampler], options: BartOptions, num_threads: int
) -> tuple[KeptDraws, Array | None]:
    """All chains' draws, one chain after another, and the state in which they leave a stream given as the seed.

    `start` makes a sampler from its generator.
    """
    generators = _generators(options)
    chains = [Chain(start(generator)) for generator in generators]
    burn_in, kept = options.n_burn // options.n_thin * options.n_thin, options.draws_per_chain * options.n_thin
    shares_stream = isinstance(options.seed, RStream)
    with Progress("Sampling", options.n_chains * (burn_in + kept)) as progress:
        for phase in ((burn_in, 0), (kept, options.n_thin)):
            _finish([chain.steps(*phase) for chain in chains], 1 if shares_stream else num_threads, progress.advance)
    record = _joined([record for chain in chains for record in chain.records])
    return record, generators[0][: POSITION + 1] if shares_stream else None


def _generators(options: BartOptions) -> list[Array]:
    if isinstance(options.seed, RStream):
        return [generator_from(options.seed.state)] * options.n_chains
    if options.n_chains == 1:
        return [seeded_generator(options.seed)]
    stream, seeds = RRandom(options.seed), [-1]
    while len(seeds) <= options.n_chains:
        if (seed := int((2**32 - 1) * stream.runif(1)[0])) != seeds[-1]:
            seeds.append(seed)
    return [seeded_generator(seed) for seed in seeds[1:]]


def _finish(chains: list[Iterator[int]], num_threads: int, advance: Callable[[int], None]) -> None:
    """One thread takes the chains in order, as a shared stream requires. Several take a step of each in turn."""
    if num_threads == 1 or len(chains) == 1:
        for steps in chains:
            for num_sweeps in steps:
                advance(num_sweeps)
        return
    advance(next(chains[0], 0))  # Compile on this thread, where Ctrl-C can interrupt the compiler.
    with ThreadPoolExecutor(num_threads, thread_name_prefix="twinforest") as threads:
        while chains:
            made = list(threads.map(lambda steps: next(steps, None), chains))
            advance(sum(filter(None, made)))
            chains = [steps for steps, num_sweeps in zip(chains, made, strict=True) if num_sweeps is not None]


def _joined(records: list[KeptDraws]) -> KeptDraws:
    lengths = np.concatenate([np.diff(record.ends, axis=0, prepend=0) for record in records])
    rules, values, _, sigma, k = (np.concatenate(parts) for parts in zip(*records, strict=True))
    return KeptDraws(rules, values, np.cumsum(lengths, axis=0), sigma, k)
