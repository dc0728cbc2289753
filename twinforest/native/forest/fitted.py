"""A grown forest with what it needs to answer questions, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.options import ForestOptions
from twinforest.core.typing import Array
from twinforest.native.forest.training import TrainingRows
from twinforest.native.forest.trees import Trees, importance, split_frequencies
from twinforest.native.forest.units import Units
from twinforest.native.forest.variance import little_bags_variance
from twinforest.native.forest.voting import NEW_POINTS, Votes, add_excess_errors, collect_votes
from twinforest.native.parallel import run_tasks, split_evenly

# Points × trees in one task. The lower figure bounds memory when the leaves reached are kept.
_MOST_VOTES = 30_000_000
_MOST_KEPT_VOTES = 4_000_000
_FEWEST_VOTES_TO_SHARE = 100_000

BlockReader = Callable[[Votes, Array, slice], list[Array]]
"""From a block's votes, solutions and rows to one array for each result."""


@dataclass
class GrownForest:
    rows: TrainingRows
    options: ForestOptions
    trees: Trees
    summary: Any
    estimate_units: Units
    outcome_units: Units
    departures: tuple[Departure, ...]
    _out_of_bag: Array | None = field(default=None, kw_only=True)

    def predict(self, X: Array | None) -> Array:
        if X is None and self._out_of_bag is not None:
            return self._out_of_bag
        (estimates,) = self._read_blocks(X, lambda votes, solutions, rows: [solutions[:, 0]], keep_leaves=False)
        estimates = self.estimate_units.restore(estimates)
        if X is None:
            self._out_of_bag = estimates
        return estimates

    def predict_with_variance(self, X: Array | None) -> tuple[Array, Array]:
        def read(votes: Votes, solutions: Array, rows: slice) -> list[Array]:
            group_size = self.options.ci_group_size
            variances = little_bags_variance(self.summary, self.trees.leaves, votes.leaves, solutions, group_size)
            return [solutions[:, 0], variances]

        estimates, variances = self._read_blocks(X, read, keep_leaves=True)
        scale = self.estimate_units.scale
        return self.estimate_units.restore(estimates), variances * scale * scale

    def oob_errors(self) -> tuple[Array, Array]:
        def read(votes: Votes, solutions: Array, rows: slice) -> list[Array]:
            excess = np.zeros(len(solutions))
            add_excess_errors(self.summary, self.trees.leaves, votes, solutions, rows.start, excess)
            return [self.summary.residuals(solutions, votes.counts, rows) ** 2 - excess, excess]

        debiased, excess = self._read_blocks(None, read, keep_leaves=True)
        scale = self.outcome_units.scale
        return debiased * scale * scale, excess * scale * scale

    def split_frequencies(self, max_depth: int) -> Array:
        return split_frequencies(self.trees, self.rows.covariates.ranks.shape[1], max_depth)

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        return importance(self.split_frequencies(max_depth), decay_exponent)

    def _read_blocks(self, X: Array | None, read: BlockReader, keep_leaves: bool) -> list[Array]:
        covariates = self.rows.covariates

        def read_block(block: range) -> list[Array]:
            rows = slice(block.start, block.stop)
            ranks = covariates.ranks[rows] if X is None else covariates.rank_new_rows(X[rows])
            # Points without votes come out as NaN, which the estimator turns into an error.
            with np.errstate(all="ignore"):
                votes = collect_votes(self.trees, ranks, block.start if X is None else NEW_POINTS, keep_leaves)
                return [np.array(result) for result in read(votes, self.summary.solve(votes.means), rows)]

        num_points = len(self.rows if X is None else X)
        blocks = split_evenly(num_points, self._block_size(num_points, keep_leaves), self.options.num_threads)
        results = run_tasks(read_block, blocks or [range(0)], self.options.num_threads, "Predicting")
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _block_size(self, num_points: int, keep_leaves: bool) -> int:
        """Each block reads the whole forest, so it should be large beside a tree, yet stay in the cache."""
        num_trees = self.trees.num_trees
        for_the_cache = int(np.clip(4 * len(self.trees.splits) // num_trees, 1024, 16384))
        for_the_threads = max(-(-num_points // self.options.num_threads), _FEWEST_VOTES_TO_SHARE // num_trees)
        return min(for_the_cache, for_the_threads, (_MOST_KEPT_VOTES if keep_leaves else _MOST_VOTES) // num_trees)
