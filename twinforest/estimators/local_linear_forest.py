"""`LocalLinearForest`."""

import math
from typing import Any, Self

from sklearn.base import RegressorMixin

from twinforest.core import settings
from twinforest.core.data import (
    check_outcome,
    check_sample,
)
from twinforest.core.forest import tasks
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared import forest, local_linear
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class LocalLinearForest(RegressorMixin, forest.Forest):
    """A regression forest with a ridge regression around each point, as `grf::ll_regression_forest`.

    It refuses missing covariates.

    Parameters
    ----------
    enable_ll_split : bool
        Split on the residuals of a ridge regression in each node. grf's `enable.ll.split`.
    ll_split_weight_penalty : bool
        Scale that regression's penalty by each covariate's own spread. grf's `ll.split.weight.penalty`.
    ll_split_lambda : float
        That regression's penalty. grf's `ll.split.lambda`.
    ll_split_variables : list of names or positions
        That regression's covariates, by default all. grf's `ll.split.variables`.
    ll_split_cutoff : int
        Smaller nodes use one regression on all rows. By default it is √n. grf's `ll.split.cutoff`.

    Examples
    --------
    $data
    >>> forest = twinforest.LocalLinearForest(num_trees=200, seed=1).fit(X, y)
    >>> forest.predict(X[:3], ll_lambda=0.1).round(2).tolist()
    [1.03, 0.38, 0.29]
    """

    _stored_as = "local_linear_forest"
    _accepts_missing = False

    enable_ll_split: bool = False
    ll_split_weight_penalty: bool = False
    ll_split_lambda: float = 0.1
    ll_split_variables: Any = None
    ll_split_cutoff: int | None = None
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
    tune_num_trees: int = 50
    tune_num_reps: int = 100
    tune_num_draws: int = 1000
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    @documented
    def fit(self, X: Table, y: Vector, *, clusters: Vector | None = None, client: Any = None) -> Self:
        """Grow the forest.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.LocalLinearForest(num_trees=200, seed=1).fit(X, y)
        >>> forest.n_features_in_
        5
        """
        sample = check_sample(X, None, clusters, y=y)
        self._check_complete(sample.X, sample)
        cutoff = math.isqrt(sample.num_rows) if self.ll_split_cutoff is None else self.ll_split_cutoff
        task = tasks.LocalLinear(
            enable_ll_split=settings.flag("enable_ll_split", self.enable_ll_split),
            ll_split_weight_penalty=settings.flag("ll_split_weight_penalty", self.ll_split_weight_penalty),
            ll_split_lambda=settings.number_in("ll_split_lambda", self.ll_split_lambda, 0, math.inf, "[)"),
            ll_split_variables=local_linear.check_columns(self.ll_split_variables, sample.schema, "ll_split_variables"),
            ll_split_cutoff=settings.whole_number("ll_split_cutoff", cutoff, least=0, most=sample.num_rows),
            y=check_outcome(y, sample),
        )
        return self._keep(grow(self, sample, task, client))

    predict = local_linear.predict
    estimate = local_linear.estimate
    oob_errors = forest.oob_errors
