"""Grown trees with what they need to predict, on the scale of the user's data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.typing import Array
from twinforest.native.arithmetic import sums
from twinforest.native.forest.membership import Members, PointWeights, members_from, point_weights, redraw_members
from twinforest.native.forest.prediction.averaging import NEW_POINTS, LeafAverages, add_excess_errors, average_leaves
from twinforest.native.forest.prediction.strategy import PredictionStrategy, WithErrors
from twinforest.native.forest.prediction.variance import little_bags_variance
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.sampling import SamplingPlan, plan_sampling
from twinforest.native.forest.scaling import Scaling
from twinforest.native.forest.trees import Trees, join_trees
from twinforest.native.parallel import run_tasks, split_evenly

# A visit is one point's way down one tree. These are the most in one task. The lower figures bound the memory when the
# leaves reached, or their rows, are kept.
_MOST_VISITS = 30_000_000
_MOST_KEPT_VISITS = 12_000_000
_MOST_WEIGHED_VISITS = 500_000
_FEWEST_VISITS_TO_SHARE = 100_000

BlockReader = Callable[[LeafAverages, slice], list[Array]]
"""From a block's leaf averages, and its place among the points, to one array for each result."""
WeightsReader = Callable[[PointWeights, Array, slice], list[Array]]
"""The same from its forest weights, and the leaves that it reaches as points × trees."""


@dataclass(frozen=True, kw_only=True, eq=False)
class GrownForest:
    """In each method X holds the points, or is None for the training rows, out of bag."""

    sample: Sample
    covariates: RankedCovariates
    options: ForestOptions
    """As they were after any tuning."""
    trees: Trees
    prediction: PredictionStrategy
    estimate_scaling: Scaling
    outcome_scaling: Scaling
    least_spread: float
    departures: tuple[Departure, ...]
    tuning: TuningOutput | None = None
    stored_members: Members | None
    """Only for trees whose rows cannot be drawn again."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """Results that can be computed again."""

    def departing(self, *departures: Departure) -> Self:
        return replace(self, departures=tuple(sorted({*self.departures, *departures})))

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    def predict(self, X: Array | None, num_threads: int) -> Array:
        """One column is returned as a vector."""

        def compute() -> Array:
            (estimates,) = self.read_blocks(
                X, num_threads, lambda averages, _: [self.prediction.estimates(averages.means)], _MOST_VISITS
            )
            return self.estimate_scaling.restore(estimates[:, 0] if estimates.shape[1] == 1 else estimates)

        return self.cached("estimates", compute) if X is None else compute()

    def predict_with_variance(self, X: Array | None, num_threads: int) -> tuple[Array, Array]:
        def read(averages: LeafAverages, rows: slice) -> list[Array]:
            gradients, divisors = self.prediction.gradients(averages.means)
            variances = little_bags_variance(
                self.trees.leaves, averages.leaves, gradients, self.options.ci_group_size, self.least_spread
            )
            return [self.prediction.estimates(averages.means), variances / divisors]

        estimates, variances = self.read_blocks(X, num_threads, read)
        scale = self.estimate_scaling.scale
        return self.estimate_scaling.restore(estimates), variances * scale * scale

    def oob_errors(self, num_threads: int) -> tuple[Array, Array]:
        assert isinstance(self.prediction, WithErrors)
        prediction = self.prediction.for_errors()

        def read(averages: LeafAverages, rows: slice) -> list[Array]:
            excess = np.zeros(len(averages.counts))
            add_excess_errors(prediction, self.trees.leaves, averages, rows.start, excess)
            residuals = prediction.residuals(averages.means, averages.counts, rows)
            return [residuals**2 - excess, np.where(np.isnan(residuals), np.nan, excess)]

        debiased, excess = self.read_blocks(None, num_threads, read)
        scale = self.outcome_scaling.scale
        return debiased * scale * scale, excess * scale * scale

    def mean_error(self, num_threads: int) -> float:
        errors = self.oob_errors(num_threads)[0]
        return float(sums.mean(errors[~np.isnan(errors)])) if not np.isnan(errors).all() else np.nan

    def forest_weights(self, X: Array | None, num_threads: int) -> Any:
        def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
            return [found.weights[: found.starts[-1]], found.rows[: found.starts[-1]], np.diff(found.starts)]

        weights, rows, sizes = self.read_weights(X, num_threads, read)
        shape = len(sizes), self.sample.num_rows
        return sparse.csr_array((weights, rows, np.r_[0, np.cumsum(sizes)]), shape).sorted_indices()

    def merged_with(self, others: list[Self], num_threads: int) -> Self:
        forests, members = [self, *others], None
        for forest in others:
            if not np.array_equal(forest.covariates.values, self.covariates.values):
                raise ValueError("Forests on different covariates cannot be merged.")
            if (forest.estimate_scaling, forest.outcome_scaling) != (self.estimate_scaling, self.outcome_scaling):
                raise ValueError("These forests were grown in different units. Give them all the same y_hat and w_hat.")
        if any(forest.stored_members or not self._samples_like(forest) for forest in forests):
            parts = [forest.members(num_threads) for forest in forests]
            members = members_from([each.rows for each in parts], [np.diff(each.starts[:-1]) for each in parts])
        return replace(self, trees=join_trees([forest.trees for forest in forests]), stored_members=members, cache={})

    def members(self, num_threads: int) -> Members:
        return self.stored_members or self.cached(
            "members", lambda: redraw_members(self.trees, self.covariates.ranks, self._sampling(), num_threads)
        )

    def read_weights(self, X: Array | None, num_threads: int, read: WeightsReader) -> list[Array]:
        members = self.members(num_threads)

        def weigh(averages: LeafAverages, rows: slice) -> list[Array]:
            reached = np.ascontiguousarray(averages.leaves.T)
            return read(point_weights(members, reached, self.sample.num_rows), reached, rows)

        return self.read_blocks(X, num_threads, weigh, _MOST_WEIGHED_VISITS)

    def read_blocks(
        self, X: Array | None, num_threads: int, read: BlockReader, most_visits: int = _MOST_KEPT_VISITS
    ) -> list[Array]:
        keep_leaves = most_visits < _MOST_VISITS

        def read_block(block: range) -> list[Array]:
            rows = slice(block.start, block.stop)
            ranks = self.covariates.ranks[rows] if X is None else self.covariates.rank_new_rows(X[rows])
            # A point for which no tree counts comes out as NaN, which the estimator turns into an error.
            with np.errstate(all="ignore"):
                averages = average_leaves(self.trees, ranks, block.start if X is None else NEW_POINTS, keep_leaves)
                return [np.array(result) for result in read(averages, rows)]

        # Each block reads the whole forest, so it should be large beside a tree, yet stay in the cache.
        num_points, num_trees = self.sample.num_rows if X is None else len(X), self.trees.num_trees
        for_the_cache = min(max(4 * len(self.trees.splits) // num_trees, 2048), 65_536)
        for_the_threads = max(-(-num_points // num_threads), _FEWEST_VISITS_TO_SHARE // num_trees)
        blocks = split_evenly(num_points, min(for_the_cache, for_the_threads, most_visits // num_trees), num_threads)
        results = run_tasks(read_block, blocks or [range(0)], num_threads, "Predicting")
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _sampling(self) -> SamplingPlan:
        return plan_sampling(self.options, self.sample.num_rows, self.sample.clusters)

    def _samples_like(self, other: Self) -> bool:
        plans: tuple[Any, Any] = self._sampling(), other._sampling()
        return all(map(np.array_equal, *plans))
