"""Running the chains, in short steps between which Python can make room, show progress and stop."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart.rowsets import new_row_sets, padded
from twinforest.native.bart.state import SCALARS, Chain, Model, Record
from twinforest.native.bart.sweep import run_sweeps, start_chain
from twinforest.native.bart.trees import NODE
from twinforest.native.random.mt32 import POSITION, generator_from, seeded_generator
from twinforest.native.random.r_random import RRandom

MOST_NODES = 2**14
# A prior that gives larger trees than this usually gives endless ones.
_MOST_STARTING_NODES = 2**10
_FIRST_ROOM = 32
# About a tenth of a second, counting a tree's own upkeep as so many rows.
_ROWS_PER_STEP = 200_000_000
_UPKEEP_ROWS = 1000
_MOST_TREES_PER_STEP = 100_000


class _Run:
    def __init__(self, model: Model, options: BartOptions, generator: Array, response: Array, variance: float) -> None:
        self.records: list[Record] = []
        self._model, self._options = model, options
        scalars = np.zeros(1, SCALARS)
        scalars["variance"], scalars["k"] = variance, 2.0 if isinstance(options.k, Chi) else options.k
        trees, sizes = np.zeros((options.n_trees, 0), NODE), np.zeros(options.n_trees, np.int64)
        sets = new_row_sets(0, len(response))
        self._chain = Chain(generator, trees, sizes, trees[0], padded(response), padded(response), scalars, sets)
        self._make_room(_FIRST_ROOM)
        before = generator.copy()
        while not start_chain(model, self._chain, options.start == "prior"):
            if len(self._chain.proposed) >= _MOST_STARTING_NODES:
                raise ValueError(
                    f"A starting tree drawn from the prior has over {_MOST_STARTING_NODES:,} nodes. "
                    'Raise power, lower base, or use start="leaves".'
                )
            generator[:] = before
            self._make_room(2 * len(self._chain.proposed))

    def steps(self, num_sweeps: int, thinning: int) -> Iterator[int]:
        """Yield how many sweeps each step made."""
        num_trees = self._options.n_trees
        per_sweep = (self._model.rows.size + _UPKEEP_ROWS) * (num_trees + 100 * bool(len(self._model.rows.signs)))
        step, done = max(1, min(_ROWS_PER_STEP // per_sweep, _MOST_TREES_PER_STEP // num_trees)), 0
        while done < num_sweeps:
            if self._chain.sizes.max() + 2 > len(self._chain.proposed):
                self._make_room(2 * len(self._chain.proposed))
            room = (step if thinning else 1) * (int(self._chain.sizes.sum()) + 2 * num_trees) + 4 * num_trees
            record = Record(
                np.empty(room, np.int32), np.empty(room), np.empty((step, 2), np.int64), *np.empty((2, step))
            )
            reached, count = run_sweeps(self._model, self._chain, done, min(done + step, num_sweeps), thinning, record)
            if count:
                num_rules, num_values = record.ends[count - 1]
                kept = record.rules[:num_rules].copy(), record.values[:num_values].copy()
                self.records.append(Record(*kept, *(part[:count] for part in record[2:])))
            yield reached - done
            done = reached

    def _make_room(self, room: int) -> None:
        if room > MOST_NODES:
            raise ValueError(f"A tree has grown beyond {MOST_NODES:,} nodes. Raise power or n_trees, or lower base.")
        trees = np.zeros((self._options.n_trees, room), NODE)
        trees[:, : self._chain.trees.shape[1]] = self._chain.trees
        sets = new_row_sets(4 * room, self._model.rows.size)
        self._chain = self._chain._replace(trees=trees, proposed=np.zeros(room, NODE), sets=sets)


def run_chains(model: Model, options: BartOptions, response: Array, variance: float) -> tuple[Record, Array | None]:
    """All chains' draws, one chain after another, and the state in which they leave a stream given as the seed."""
    generators = _generators(options)
    runs = [_Run(model, options, generator, response, variance) for generator in generators]
    burn_in, kept = options.n_burn // options.n_thin * options.n_thin, options.draws_per_chain * options.n_thin
    shares_stream = isinstance(options.seed, RStream)
    with Progress("Sampling", options.n_chains * (burn_in + kept)) as progress:
        for phase in ((burn_in, 0), (kept, options.n_thin)):
            _finish([run.steps(*phase) for run in runs], 1 if shares_stream else options.n_threads, progress.advance)
    return _joined([record for run in runs for record in run.records]), generators[0][
        : POSITION + 1
    ] if shares_stream else None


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


def _joined(records: list[Record]) -> Record:
    lengths = np.concatenate([np.diff(record.ends, axis=0, prepend=0) for record in records])
    rules, values, _, sigma, k = (np.concatenate(parts) for parts in zip(*records, strict=True))
    return Record(rules, values, np.cumsum(lengths, axis=0), sigma, k)
