"""The seed of each group of trees."""

import numpy as np

from twinforest.core.forest.seeding import NUM_SEEDS, Seeding
from twinforest.core.typing import Array
from twinforest.native.jit.compiler import kernel
from twinforest.native.random.mt64 import new_generator, next_word, seed_generator


def group_seeds(seeding: Seeding) -> Array:
    seeds = seeding.seed + np.arange(seeding.num_groups)
    if seeding.legacy_seed_threads is not None:
        _draw_in_batches(np.append(seeding.batch_starts(), len(seeds)), new_generator(), seeds)
    return seeds % NUM_SEEDS


@kernel
def _draw_in_batches(starts: Array, generator: Array, seeds: Array) -> None:
    """Replace each batch's seeds by the outputs of a generator that has the first of them."""
    for batch in range(len(starts) - 1):
        seed_generator(generator, seeds[starts[batch]])
        for group in range(starts[batch], starts[batch + 1]):
            seeds[group] = np.int64(next_word(generator))
