"""The public faces of the forests that estimate a mean."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_outcome, check_outcomes, check_sample
from twinforest.core.forest.base import BaseForest, ForestEstimator
from twinforest.core.forest.calibration import Calibrated
from twinforest.core.forest.local_linear import Correctable, check_columns
from twinforest.core.forest.settings import Grouped, OutOfBag, Penalised, Tunable
from twinforest.core.scikit_learn import RegressorMixin
from twinforest.core.typing import Array, Table, Vector


@dataclass(kw_only=True, eq=False, repr=False)
class BaseRegressionForest(RegressorMixin, Grouped, OutOfBag, Tunable, Calibrated, Correctable):
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Estimate the mean of y given X. Trees draw whole `clusters` instead of rows."""
        sample = check_sample(X, sample_weight, clusters, y=y)
        self._fit(sample, client, {"y": check_outcome(y, sample)})
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class BaseLocalLinearForest(RegressorMixin, Grouped, Tunable, Correctable):
    _accepts_missing = False
    _corrects_by_default = True

    enable_ll_split: bool = False
    ll_split_weight_penalty: bool = False
    ll_split_lambda: float = 0.1
    ll_split_variables: Any = None
    ll_split_cutoff: int | None = None

    def fit(self, X: Table, y: Vector, *, clusters: Vector | None = None, client: Any = None) -> Self:
        """Predictions come from a ridge regression around each point, weighted by the forest."""
        sample = check_sample(X, None, clusters, y=y)
        self._check_complete(sample.X, sample)
        cutoff = math.isqrt(sample.num_rows) if self.ll_split_cutoff is None else self.ll_split_cutoff
        own = {
            "enable_ll_split": settings.flag("enable_ll_split", self.enable_ll_split),
            "ll_split_weight_penalty": settings.flag("ll_split_weight_penalty", self.ll_split_weight_penalty),
            "ll_split_lambda": settings.number_in("ll_split_lambda", self.ll_split_lambda, 0, math.inf, "[)"),
            "ll_split_variables": check_columns(self.ll_split_variables, sample.schema, "ll_split_variables"),
            "ll_split_cutoff": settings.whole_number("ll_split_cutoff", cutoff, least=0, most=sample.num_rows),
        }
        self._fit(sample, client, {"y": check_outcome(y, sample)}, own)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class BaseMultiRegressionForest(RegressorMixin, Penalised, OutOfBag, BaseForest):
    def fit(
        self,
        X: Table,
        y: Table,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Estimate the means of y's columns with one set of trees."""
        sample = check_sample(X, sample_weight, clusters, y=y)
        outcomes, names = check_outcomes(y, sample)
        self._fit(sample, client, {"y": outcomes})
        self.outcomes_ = names
        self._labels = None if np.ndim(np.asarray(y)) == 1 else pd.Index(names)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class BaseBoostedRegressionForest(RegressorMixin, Grouped, Tunable, ForestEstimator):
    tune_num_trees: int = 10
    boost_steps: int | None = None
    boost_error_reduction: float = 0.97
    boost_max_steps: int = 5
    boost_trees_tune: int = 10

    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Fit a regression forest, then further ones to its out-of-bag residuals for as long as that helps."""
        sample = check_sample(X, sample_weight, clusters, y=y)
        own = {
            "boost_steps": None if self.boost_steps is None else settings.whole_number("boost_steps", self.boost_steps),
            "boost_error_reduction": settings.number_in(
                "boost_error_reduction", self.boost_error_reduction, 0, 1, "[]"
            ),
            "boost_max_steps": settings.whole_number("boost_max_steps", self.boost_max_steps),
            "boost_trees_tune": settings.whole_number("boost_trees_tune", self.boost_trees_tune, least=2),
            "compute_oob_predictions": True,
        }
        self._fit(sample, client, {"y": check_outcome(y, sample)}, own)
        self.errors_ = self._fitted.step_errors().copy()
        self.num_steps_ = len(self.errors_)
        return self

    def predict(self, X: Table | None = None, *, boost_predict_steps: int | None = None) -> Array:
        """Estimates for the rows of X, from the first so many steps; out of bag, from all, without X."""
        if boost_predict_steps is None:
            return self._predict(X)
        if X is None:
            raise ValueError("boost_predict_steps applies only to new rows. Pass X.")
        return self._predict(X, boost_predict_steps=settings.whole_number("boost_predict_steps", boost_predict_steps))
