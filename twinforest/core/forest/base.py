"""What every grf-style forest offers, whoever computes it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.estimator import Estimator
from twinforest.core.forest.options import ForestOptions, check_options, check_sample_size
from twinforest.core.messages import NoSplitWarning, counted, warn
from twinforest.core.results import normal_intervals
from twinforest.core.typing import Array, Table


class FittedForest(Protocol):
    """The numbers of one fit. X is an encoded matrix, or None for out of bag. NaN marks too few votes."""

    @property
    def departures(self) -> tuple[Departure, ...]: ...
    def predict(self, X: Array | None) -> Array: ...
    def predict_with_variance(self, X: Array | None) -> tuple[Array, Array]: ...
    def oob_errors(self) -> tuple[Array, Array]: ...
    def split_frequencies(self, max_depth: int) -> Array: ...
    def variable_importance(self, decay_exponent: float, max_depth: int) -> Array: ...


@dataclass(kw_only=True, eq=False, repr=False)
class BaseForest(Estimator):
    """The settings are grf's, in snake_case; docs/forests.md describes each."""

    _accepts_missing = True

    num_trees: int = 2000
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    ci_group_size: int = 2
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    def predict(self, X: Table | None = None) -> Array:
        """Estimates for the rows of X, or out of bag for the training rows."""
        matrix, _ = self._encode(X)
        return self._require_votes(self._fitted.predict(matrix), "estimate", X is None).copy()

    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Estimates with standard errors and intervals, on the index of X; out of bag without X."""
        level = settings.confidence_level(level)
        matrix, index = self._encode(X)
        if self._options.ci_group_size < 2:
            raise ValueError("Standard errors need groups of trees. Fit with ci_group_size=2 or more.")
        estimates, variances = self._fitted.predict_with_variance(matrix)
        self._require_votes(estimates, "estimate", X is None)
        self._require_votes(variances, "variance", X is None)
        return normal_intervals(estimates, variances, level, index)

    def oob_errors(self) -> pd.DataFrame:
        """Each row's squared out-of-bag error, split into `debiased_error` and `excess_error`.

        The excess is the part that comes from having finitely many trees.
        """
        debiased, excess = self._fitted.oob_errors()
        self._require_votes(debiased, "error estimate", out_of_bag=True)
        return pd.DataFrame({"debiased_error": debiased, "excess_error": excess}, index=self._sample.index)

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

    def _check_options(self, sample: Sample) -> ForestOptions:
        options = check_options(self.get_params(deep=False), sample)
        needs_out_of_bag = settings.flag("compute_oob_predictions", self.compute_oob_predictions)
        check_sample_size(options, sample, needs_out_of_bag)
        return options

    def _adopt(self, forest: FittedForest, sample: Sample, options: ForestOptions) -> None:
        if self.compute_oob_predictions:
            forest.predict(None)
        could_split = forest.split_frequencies(1).any()
        self._keep(forest, sample, options.seed, forest.departures)
        self._options = options
        if not could_split:
            warn(
                f"No tree could split ({counted(sample.num_rows)}, min_node_size={options.min_node_size}), so "
                "differences between rows' estimates are noise. Use more rows or a smaller min_node_size.",
                NoSplitWarning,
            )

    def _require_votes(self, values: Array, what: str, out_of_bag: bool) -> Array:
        return require_votes(values, what, self._options.trees_grown, out_of_bag)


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
