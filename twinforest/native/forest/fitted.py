"""A grown forest with what it needs to answer questions, in the user's units."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from twinforest.core.departures import Departure
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.typing import Array
from twinforest.native.forest.inspection import describe_tree
from twinforest.native.forest.membership import Members, PointWeights, members_from, point_weights, redraw_members
from twinforest.native.forest.sampling import SamplingPlan, plan_sampling
from twinforest.native.forest.training import Recipe, TrainingRows, train
from twinforest.native.forest.trees import Trees, importance, join_trees, split_frequencies
from twinforest.native.forest.units import Units
from twinforest.native.forest.variance import LEAST_SPREAD, little_bags_variance
from twinforest.native.forest.voting import NEW_POINTS, Votes, add_excess_errors, collect_votes
from twinforest.native.parallel import run_tasks, split_evenly

# Points × trees in one task. The lower figures bound memory when the leaves reached, or their rows, are kept.
_MOST_VOTES = 30_000_000
_MOST_KEPT_VOTES = 12_000_000
_MOST_WEIGHED_VOTES = 500_000
_FEWEST_VOTES_TO_SHARE = 100_000

BlockReader = Callable[[Votes, slice], list[Array]]
"""From a block's votes and rows to one array for each result."""


@dataclass(kw_only=True)
class GrownForest:
    rows: TrainingRows
    options: ForestOptions
    trees: Trees
    summary: Any
    estimate_units: Units = field(default_factory=Units)
    outcome_units: Units = field(default_factory=Units)
    departures: tuple[Departure, ...] = ()
    nuisances: dict[str, Array] = field(default_factory=dict)
    nuisances_for_averages: dict[str, Array] | None = None
    """Those that the departure "corrected_average" replaces."""
    tuning: TuningOutput | None = None
    least_spread: float = LEAST_SPREAD
    stored_members: Members | None = None
    """Only for trees whose rows cannot be drawn again."""
    cache: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def grow(
        cls, rows: TrainingRows, recipe: Recipe, options: ForestOptions, description: str, source: Any, **fields: Any
    ) -> Self:
        """`source`, if there is one, supplies trees that R has grown."""
        trees, members = (
            (train(rows, recipe, options, description), None) if source is None else source.adopt(rows, recipe)
        )
        return cls(rows=rows, options=options, trees=trees, summary=recipe.summary, stored_members=members, **fields)

    def predict(self, X: Array | None, **options: Any) -> Array:
        """One column is returned as a vector."""
        if X is None and "estimates" in self.cache:
            return self.cache["estimates"]
        (estimates,) = self.read_blocks(X, lambda votes, rows: [self.summary.estimates(votes.means)], _MOST_VOTES)
        estimates = self.estimate_units.restore(estimates[:, 0] if estimates.shape[1] == 1 else estimates)
        if X is None:
            self.cache["estimates"] = estimates
        return estimates

    def predict_with_variance(self, X: Array | None, **options: Any) -> tuple[Array, Array]:
        def read(votes: Votes, rows: slice) -> list[Array]:
            gradients, divisors = self.summary.gradients(votes.means)
            variances = little_bags_variance(
                self.trees.leaves, votes.leaves, gradients, self.options.ci_group_size, self.least_spread
            )
            return [self.summary.estimates(votes.means), variances / divisors]

        estimates, variances = self.read_blocks(X, read)
        scale = self.estimate_units.scale
        return self.estimate_units.restore(estimates), variances * scale * scale

    def for_averages(self) -> tuple[Self, tuple[Departure, ...]]:
        """This forest as its average effects see it, and the departure that applies if that is another."""
        if self.nuisances_for_averages is None:
            return self, ()
        nuisances = self.nuisances | self.nuisances_for_averages
        forest = replace(self, nuisances=nuisances, nuisances_for_averages=None, **self._recentred(nuisances))
        return forest, (Departure.CORRECTED_AVERAGE,)

    def _recentred(self, nuisances: dict[str, Array]) -> dict[str, Any]:
        """The fields that change with the nuisances. Most forests that have averages keep `centred_y`."""
        return {"centred_y": vars(self)["centred_y"] + (self.nuisances["y_hat"] - nuisances["y_hat"])}

    def oob_errors(self) -> tuple[Array, Array]:
        summary = self.summary.for_errors()

        def read(votes: Votes, rows: slice) -> list[Array]:
            excess = np.zeros(len(votes.counts))
            add_excess_errors(summary, self.trees.leaves, votes, rows.start, excess)
            return [summary.residuals(votes.means, votes.counts, rows) ** 2 - excess, excess]

        debiased, excess = self.read_blocks(None, read)
        scale = self.outcome_units.scale
        return debiased * scale * scale, excess * scale * scale

    def mean_error(self) -> float:
        errors = self.oob_errors()[0]
        return float(errors[~np.isnan(errors)].mean()) if not np.isnan(errors).all() else np.nan

    def split_frequencies(self, max_depth: int) -> Array:
        return split_frequencies(self.trees, self.rows.covariates.ranks.shape[1], max_depth)

    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array:
        return importance(self.split_frequencies(max_depth), decay_exponent)

    def forest_weights(self, X: Array | None) -> Any:
        def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
            return [found.weights[: found.starts[-1]], found.rows[: found.starts[-1]], np.diff(found.starts)]

        weights, rows, sizes = self.read_weights(X, read)
        return sparse.csr_array(
            (weights, rows, np.r_[0, np.cumsum(sizes)]), (len(sizes), len(self.rows))
        ).sorted_indices()

    def tree(self, index: int) -> dict[str, Array]:
        return describe_tree(self.trees, index, self.rows.covariates, self.members)

    def leaf_nodes(self, index: int, X: Array) -> Array:
        tree, nodes = self.tree(index), np.zeros(len(X), np.int64)
        while (moving := np.flatnonzero(tree["left"][nodes] >= 0)).size:
            here = nodes[moving]
            values = X[moving, tree["column"][here]]
            goes_left = np.where(np.isnan(values), tree["missing_left"][here], values <= tree["value"][here])
            nodes[moving] = np.where(goes_left, tree["left"][here], tree["right"][here])
        return nodes

    def merged_with(self, others: list[Self]) -> Self:
        forests, merged = [self, *others], copy.copy(self)
        for forest in others:
            if not np.array_equal(forest.rows.covariates.values, self.rows.covariates.values):
                raise ValueError("Forests on different covariates cannot be merged.")
            if (forest.estimate_units, forest.outcome_units) != (self.estimate_units, self.outcome_units):
                raise ValueError("These forests were grown in different units. Give them all the same y_hat and w_hat.")
        merged.trees, merged.cache = join_trees([forest.trees for forest in forests]), {}
        if any(forest.stored_members or not self._samples_like(forest) for forest in forests):
            members = [forest.members for forest in forests]
            merged.stored_members = members_from(
                [each.rows for each in members], [np.diff(each.starts[:-1]) for each in members]
            )
        return merged

    @property
    def members(self) -> Members:
        if self.stored_members is None and "members" not in self.cache:
            ranks = self.rows.covariates.ranks
            self.cache["members"] = redraw_members(self.trees, ranks, self._sampling(), self.options.num_threads)
        return self.stored_members or self.cache["members"]

    def weigh(self, votes: Votes) -> tuple[PointWeights, Array]:
        """Also the leaves reached, as points × trees."""
        reached = np.ascontiguousarray(votes.leaves.T)
        return point_weights(self.members, reached, len(self.rows)), reached

    def read_weights(self, X: Array | None, read: Callable[[PointWeights, Array, slice], list[Array]]) -> list[Array]:
        _ = self.members  # Once, before the threads need them.
        return self.read_blocks(X, lambda votes, rows: read(*self.weigh(votes), rows), _MOST_WEIGHED_VOTES)

    def read_blocks(self, X: Array | None, read: BlockReader, most_votes: int = _MOST_KEPT_VOTES) -> list[Array]:
        covariates, keep_leaves = self.rows.covariates, most_votes < _MOST_VOTES

        def read_block(block: range) -> list[Array]:
            rows = slice(block.start, block.stop)
            ranks = covariates.ranks[rows] if X is None else covariates.rank_new_rows(X[rows])
            # Points without votes come out as NaN, which the estimator turns into an error.
            with np.errstate(all="ignore"):
                votes = collect_votes(self.trees, ranks, block.start if X is None else NEW_POINTS, keep_leaves)
                return [np.array(result) for result in read(votes, rows)]

        num_points = len(self.rows if X is None else X)
        blocks = split_evenly(num_points, self._block_size(num_points, most_votes), self.options.num_threads)
        results = run_tasks(read_block, blocks or [range(0)], self.options.num_threads, "Predicting")
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _sampling(self) -> SamplingPlan:
        return plan_sampling(self.options, len(self.rows), self.rows.clusters)

    def _samples_like(self, other: Self) -> bool:
        plans: tuple[Any, Any] = self._sampling(), other._sampling()
        return all(map(np.array_equal, *plans))

    def _block_size(self, num_points: int, most_votes: int) -> int:
        """Each block reads the whole forest, so it should be large beside a tree, yet stay in the cache."""
        num_trees = self.trees.num_trees
        for_the_cache = min(max(4 * len(self.trees.splits) // num_trees, 2048), 65_536)
        for_the_threads = max(-(-num_points // self.options.num_threads), _FEWEST_VOTES_TO_SHARE // num_trees)
        return min(for_the_cache, for_the_threads, most_votes // num_trees)
