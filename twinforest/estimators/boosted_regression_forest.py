"""`BoostedRegressionForest`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from twinforest.core import settings
from twinforest.core.data import (
    check_outcome,
    check_sample,
)
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import BoostSteps, ForestEngine
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator, estimator
from twinforest.estimators.shared.growing import grow, predictions
from twinforest.native.forest.engine import NativeForests


@estimator
class BoostedRegressionForest(RegressorMixin, Estimator[ForestFit]):
    """A sum of regression forests, equal to `grf::boosted_regression_forest` for the same seed.

    Each step is fitted to the out-of-bag residuals of those before it.

    Parameters
    ----------
    boost_steps : int
        The number of steps. By default steps are added for as long as they help. grf's `boost.steps`.
    boost_error_reduction : float
        A step helps if a trial brings the error to this share of what it was. grf's `boost.error.reduction`.
    boost_max_steps : int
        The most steps to take by that rule. grf's `boost.max.steps`.
    boost_trees_tune : int
        The number of trees in such a trial. grf's `boost.trees.tune`.

    Attributes
    ----------
    errors_ : array
        The mean debiased out-of-bag error after each step. grf's `error`.
    num_steps_ : int
        How many steps were taken.

    Examples
    --------
    $data
    >>> forest = twinforest.BoostedRegressionForest(num_trees=200, seed=1).fit(X, y)
    >>> forest.predict(X[:3]).round(2).tolist()
    [0.29, 0.24, 0.16]
    """

    _stored_as = "boosted_regression_forest"
    _accepts_missing = True

    boost_steps: int | None = None
    boost_error_reduction: float = 0.97
    boost_max_steps: int = 5
    boost_trees_tune: int = 10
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
    tune_parameters: Any = "none"
    tune_num_trees: int = 10
    tune_num_reps: int = 100
    tune_num_draws: int = 1000
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    tuning_output_: TuningOutput | None = field(init=False)
    errors_: Array = field(init=False)
    num_steps_: int = field(init=False)

    @documented
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Grow the forests, one after another.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.BoostedRegressionForest(num_trees=200, seed=1, boost_steps=2).fit(X, y)
        >>> forest.num_steps_
        2
        """
        sample = check_sample(X, sample_weight, clusters, y=y)
        task = tasks.Boosted(
            boost_steps=None if self.boost_steps is None else settings.whole_number("boost_steps", self.boost_steps),
            boost_error_reduction=settings.number_in("boost_error_reduction", self.boost_error_reduction, 0, 1, "[]"),
            boost_max_steps=settings.whole_number("boost_max_steps", self.boost_max_steps),
            boost_trees_tune=settings.whole_number("boost_trees_tune", self.boost_trees_tune, least=2),
            y=check_outcome(y, sample),
        )
        return self._keep(grow(self, sample, task, client))

    @documented
    def predict(self, X: Table | None = None, *, boost_predict_steps: int | None = None) -> Array:
        """Give the estimates for the rows of X, or out of bag for the training rows.

        Parameters
        ----------
        boost_predict_steps : int
            For new rows, use only the first so many steps. grf's `boost.predict.steps`.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $data
        >>> forest = twinforest.BoostedRegressionForest(num_trees=200, seed=1, boost_steps=2).fit(X, y)
        >>> forest.predict(X[:3], boost_predict_steps=1).round(2).tolist()
        [0.29, 0.24, 0.16]
        """
        if boost_predict_steps is None:
            return predictions(self, X)
        if X is None:
            raise ValueError("boost_predict_steps applies only to new rows. Pass X.")
        return predictions(self, X, BoostSteps(settings.whole_number("boost_predict_steps", boost_predict_steps)))

    def _engine(self) -> ForestEngine:
        return NativeForests()

    def _keep(self, fit: ForestFit) -> Self:
        self.tuning_output_, self.errors_ = fit.forest.tuning, np.array(fit.forest.step_errors)
        self.num_steps_ = len(self.errors_)
        return super()._keep(fit)
