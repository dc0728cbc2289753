"""What every grf-style forest offers, whoever computes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import machine, settings
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.options import check_options, check_sample_size
from twinforest.core.forest.request import FittedForest, ForestRequest
from twinforest.core.forest.settings import TreeSettings
from twinforest.core.forest.tree import Tree
from twinforest.core.forest.tuning import check_tuning
from twinforest.core.messages import NoSplitWarning, NotAvailable, counted, warn
from twinforest.core.results import normal_intervals
from twinforest.core.typing import Array, Table


@dataclass(kw_only=True, eq=False, repr=False)
class ForestEstimator(TreeSettings):
    """Fitting and predicting."""

    _labels = None  # type: Any
    """The names of the columns of a prediction, if it has columns."""

    def predict(self, X: Table | None = None) -> Array:
        """Estimates for the rows of X, or out of bag for the training rows."""
        return self._predict(X)

    def _grow(self, request: ForestRequest) -> FittedForest:
        raise NotImplementedError

    def _fit(
        self,
        sample: Sample,
        client: Any,
        columns: dict[str, Any],
        own: dict[str, Any] | None = None,
        departures: Iterable[Departure] = (),
    ) -> None:
        given = self.get_params(deep=False)
        tuning = check_tuning(given)
        own = {**{name: settings.flag(name, given[name]) for name in _FLAGS if name in given}, **(own or {})}
        self._refuse_misleading(sample, columns)
        options = check_options(given, sample)
        check_sample_size(options, sample, own.get("compute_oob_predictions", False) or tuning is not None)
        if any(column is None for column in columns.values()):
            check_sample_size(options.for_nuisance(), sample, needs_out_of_bag=True)
        request = ForestRequest(
            sample, options, columns, own, tuning, self._follows_r(), self.__dict__.pop("_source", None)
        )
        with machine.on_cluster(client):
            forest = self._grow(request)
        could_split = forest.split_frequencies(1).any()
        self._adopt(forest, request, {*departures, *forest.departures})
        if not could_split:
            warn(
                f"No tree could split ({counted(sample.num_rows)}, min_node_size={options.min_node_size}), so "
                "differences between rows' estimates are noise. Use more rows or a smaller min_node_size.",
                NoSplitWarning,
            )

    def _adopt(self, forest: FittedForest, request: ForestRequest, departures: Iterable[Departure]) -> None:
        if request.settings.get("compute_oob_predictions"):
            forest.predict(None)
        self._keep(forest, request.sample, request.options.seed, tuple(sorted(departures)))
        self._columns, self._options, self._settings = request.columns, request.options, request.settings
        self._seeds = [(request.options.seed, request.options.num_groups)]
        self.tuning_output_ = forest.tuning
        self.__dict__.update({f"{name}_": values.copy() for name, values in forest.nuisances.items()})

    def _predict(self, X: Table | None, **options: Any) -> Array:
        matrix, _ = self._encode(X)
        return self._shaped(self._require_votes(self._fitted.predict(matrix, **options), "estimate", X is None)).copy()

    def _estimate(self, X: Table | None, level: float, **options: Any) -> pd.DataFrame:
        level, (matrix, index) = settings.confidence_level(level), self._encode(X)
        if self._options.ci_group_size < 2:
            raise NotAvailable("Standard errors need groups of trees. Fit with ci_group_size=2 or more.")
        estimates, variances = map(self._shaped, self._fitted.predict_with_variance(matrix, **options))
        self._require_votes(estimates, "estimate", X is None)
        self._require_votes(variances, "variance", X is None)
        return normal_intervals(estimates, variances, level, index, self._labels)

    def _shaped(self, values: Array) -> Array:
        if self._labels is None:
            return values.ravel()
        return values if values.ndim == 2 and len(values) else values.reshape(len(values), len(self._labels))

    def _require_votes(self, values: Array, what: str, out_of_bag: bool) -> Array:
        return require_votes(values, what, self._options.trees_grown, out_of_bag)


_FLAGS = ("compute_oob_predictions", "stabilize_splits", "fast_logrank", "regression_splitting")


@dataclass(kw_only=True, eq=False, repr=False)
class BaseForest(ForestEstimator):
    """Looking inside."""

    def split_frequencies(self, max_depth: int = 4) -> pd.DataFrame:
        """How often each covariate is split on at each depth, the root being depth 0."""
        counts = self._fitted.split_frequencies(settings.whole_number("max_depth", max_depth, most=10_000))
        return pd.DataFrame(counts, columns=self._sample.schema.encoded_names).rename_axis("depth")

    def variable_importance(self, decay_exponent: float = 2, max_depth: int = 4) -> pd.Series:
        """Each covariate's share of the splits, with those near the root counting most."""
        importance = self._fitted.variable_importance(
            settings.number_in("decay_exponent", decay_exponent, -50, 50, "[]"),
            settings.whole_number("max_depth", max_depth, most=10_000),
        )
        return pd.Series(importance, index=self._sample.schema.encoded_names, name="importance")

    def get_forest_weights(self, X: Table | None = None) -> Any:
        """A sparse matrix, points × training rows, of the weights behind each estimate; out of bag without X."""
        weights = self._fitted.forest_weights(self._encode(X)[0])
        self._require_votes(np.where(np.diff(weights.indptr), 1, np.nan), "set of weights", X is None)
        return weights

    def get_tree(self, index: int) -> Tree:
        """One tree, counting from 0."""
        forest, count = self._fitted, sum(groups for _, groups in self._seeds) * self._options.ci_group_size
        index = settings.whole_number("index", index, least=0, most=count - 1)
        return Tree.of(index, forest.tree(index), self._sample.schema.encoded_names)

    def get_leaf_node(self, tree: Tree | int, X: Table) -> Array:
        """The node of that tree which each row of X reaches."""
        index = (tree if isinstance(tree, Tree) else self.get_tree(tree)).index
        matrix = self._encode(X)[0]
        return self._fitted.leaf_nodes(index, self._sample.X if matrix is None else matrix).astype(np.int64)


class WithVariances(BaseForest):
    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Estimates with standard errors and intervals, on the index of X; out of bag without X.

        If predictions have columns, so does each of `estimate`, `std_error`, `lower` and `upper`.
        """
        return self._estimate(X, level)


class WithErrors(WithVariances):
    def oob_errors(self) -> pd.DataFrame:
        """Each row's squared out-of-bag error, split into `debiased_error` and `excess_error`.

        The excess is the part that comes from having finitely many trees.
        """
        debiased, excess = self._fitted.oob_errors()
        self._require_votes(debiased, "error estimate", out_of_bag=True)
        return pd.DataFrame({"debiased_error": debiased, "excess_error": excess}, index=self._sample.index)


def require_votes(values: Array, what: str, num_trees: int, out_of_bag: bool = True) -> Array:
    undefined = ~np.isfinite(values)
    if undefined.any():
        num_rows = undefined.reshape(len(values), -1).any(axis=1).sum()
        raise ValueError(
            f"There is no {'out-of-bag ' if out_of_bag else ''}{what} for {counted(num_rows)}: too few of the "
            f"{counted(num_trees, 'tree')} {'leave them out of bag and ' if out_of_bag else ''}have usable "
            "rows in their leaves. Use more trees (num_trees) or larger leaves (min_node_size)."
        )
    return values
