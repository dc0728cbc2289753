"""Which random streams a forest's groups of trees use."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array

NUM_SEEDS = 2**32


class Seeding(NamedTuple):
    """Group j has the seed `seed + j`.

    Before 2.4.0, grf gave each thread a batch of groups. The batch that began with group j drew its groups' seeds
    from a generator with the seed `seed + j`.
    """

    seed: int
    num_groups: int
    legacy_seed_threads: int | None = None

    def batch_starts(self) -> Array:
        """The first group of each batch. Under today's seeds, every group is a batch."""
        count = min(self.legacy_seed_threads or self.num_groups, self.num_groups)
        size, num_longer = divmod(self.num_groups, count)
        return np.arange(count) * size + np.minimum(np.arange(count), num_longer)

    def shares_trees_with(self, other: "Seeding") -> bool:
        if (self.legacy_seed_threads is None) != (other.legacy_seed_threads is None):
            return False
        return bool(np.isin(*((each.seed + each.batch_starts()) % NUM_SEEDS for each in (self, other))).any())
