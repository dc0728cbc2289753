"""`RegressionForest`."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from twinforest.core.data import check_outcome, check_sample
from twinforest.core.forest import tasks
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared import forest, local_linear
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class RegressionForest(RegressorMixin, forest.Forest):
    """An honest random forest for the mean of y given X, equal to `grf::regression_forest` for the same seed.

    Examples
    --------
    $data
    >>> forest = twinforest.RegressionForest(num_trees=200, seed=1).fit(X, y)
    >>> forest.predict(X[:3]).round(2).tolist()
    [0.29, 0.24, 0.16]
    """

    _stored_as = "regression_forest"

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
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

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
        """Grow the forest.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.RegressionForest(num_trees=200, seed=1).fit(X, y, clusters=X[:, 0].round(2))
        >>> forest.n_features_in_
        5
        """
        sample = check_sample(X, sample_weight, clusters, y=y)
        return self._keep(grow(self, sample, tasks.Regression(check_outcome(y, sample)), client))

    predict = local_linear.predict
    estimate = local_linear.estimate
    oob_errors = forest.oob_errors
    test_calibration = forest.test_calibration
