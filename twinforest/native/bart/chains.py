"""Running the chains, in short steps between which Python can make room, show progress and stop."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart.ensemble import with_more_room
from twinforest.native.bart.sampler import KeptTrees, Sampler, Schedule, Traces, TreesAlone, run_sweeps
from twinforest.native.random.mt32 import seeded_generator
from twinforest.native.random.r_random import RRandom

# About a tenth of a second, counting a tree's own upkeep as so many rows, and a row's latent variable as so many trees.
_ROWS_PER_STEP = 200_000_000
_UPKEEP_ROWS = 1000
_TREES_PER_LATENT = 100
_MOST_TREES_PER_STEP = 100_000
_NO_TREES = KeptTrees(np.empty(0, np.int32), np.empty(0), np.empty((0, 2), np.int64))


class Chain:
    """A sampler, and any other part of its model."""

    def __init__(self, sampler: Sampler, part: Any = None) -> None:
        self.sampler = sampler
        self.part: Any = TreesAlone() if part is None else part

    @property
    def sweeps_per_step(self) -> int:
        num_trees, outcome = len(self.sampler.ensemble.sizes), self.sampler.outcome
        per_sweep = (len(outcome.y) + _UPKEEP_ROWS) * (num_trees + _TREES_PER_LATENT * outcome.is_probit)
        return max(1, min(_ROWS_PER_STEP // per_sweep, _MOST_TREES_PER_STEP // num_trees))

    def steps(self, schedule: Schedule, traces: Traces, kept: list[KeptTrees] | None) -> Iterator[int]:
        """Sweep until the traces are full, and add the same draws' trees to any `kept`. Yield each step's sweeps."""
        num_draws, done = len(traces.sigma), 0
        total, step = (schedule.num_burn + num_draws) * schedule.thinning, self.sweeps_per_step
        while done < total:
            is_stale = len(self.sampler.stale_fits) > 0
            record = _NO_TREES if kept is None else self._new_record(min(step // schedule.thinning + 1, num_draws))
            goal = min(done + (1 if is_stale else step), total)
            reached, count, has_room = run_sweeps(self.sampler, self.part, schedule, done, goal, traces, record)
            if count and kept is not None:
                num_rules, num_values = record.ends[count - 1]
                rules, values = record.rules[:num_rules].copy(), record.values[:num_values].copy()
                kept.append(KeptTrees(rules, values, record.ends[:count]))
            if is_stale and reached > done:
                self.sampler = self.sampler._replace(stale_fits=np.empty((0, 0)))
            if not has_room:
                self.sampler = self.sampler._replace(ensemble=with_more_room(self.sampler.ensemble))
            yield reached - done
            done = reached

    def _new_record(self, num_draws: int) -> KeptTrees:
        sizes = self.sampler.ensemble.sizes
        room = num_draws * (int(sizes.sum()) + 2 * len(sizes))
        return KeptTrees(np.empty(room, np.int32), np.empty(room), np.empty((num_draws, 2), np.int64))


def new_traces(num_chains: int, num_draws: int, num_rows: int = 0, num_columns: int = 0) -> Traces:
    """Each array has a first axis for the chains, which `of_chain` removes."""
    shape = num_chains, num_draws
    return Traces(
        np.empty(shape), np.empty(shape), np.empty((*shape, num_rows)), np.zeros((*shape, num_columns), np.int64)
    )


def of_chain(traces: Traces, chain: int) -> Traces:
    return Traces(traces.sigma[chain], traces.k[chain], traces.fits[chain], traces.split_counts[chain])


def chain_generators(seed: int | RStream, num_chains: int) -> list[Array]:
    """dbarts' generators. Under a stream all chains share its own, and so advance it."""
    if isinstance(seed, RStream):
        assert isinstance(seed, RRandom)
        return [seed.generator] * num_chains
    if num_chains == 1:
        return [seeded_generator(seed)]
    stream, seeds = RRandom(seed), [-1]
    while len(seeds) <= num_chains:
        if (own := int((2**32 - 1) * stream.runif(1)[0])) != seeds[-1]:
            seeds.append(own)
    return [seeded_generator(own) for own in seeds[1:]]


def finish(chains: list[Iterator[int]], num_threads: int, progress: Progress) -> None:
    """One thread takes the chains in order, as a shared stream requires. Several take a step of each in turn."""
    if num_threads == 1 or len(chains) == 1:
        for steps in chains:
            for amount in steps:
                progress.advance(amount)
        return
    progress.advance(next(chains[0], 0))  # Compile on this thread, where Ctrl-C can interrupt the compiler.
    with ThreadPoolExecutor(num_threads, thread_name_prefix="twinforest") as threads:
        while chains:
            made = list(threads.map(lambda steps: next(steps, None), chains))
            progress.advance(sum(filter(None, made)))
            chains = [steps for steps, amount in zip(chains, made, strict=True) if amount is not None]


def joined(records: Iterable[KeptTrees]) -> KeptTrees:
    rules, values, ends = zip(*records, strict=True)
    if len(ends) == 1:
        return KeptTrees(rules[0], values[0], ends[0])
    lengths = np.concatenate([np.diff(each, axis=0, prepend=0) for each in ends])
    return KeptTrees(np.concatenate(rules), np.concatenate(values), np.cumsum(lengths, axis=0))
