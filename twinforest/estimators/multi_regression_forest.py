"""`MultiRegressionForest`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from twinforest.core.data import check_outcomes, check_sample
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared import forest
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class MultiRegressionForest(RegressorMixin, forest.Forest):
    """One set of trees for the means of several outcomes, equal to `grf::multi_regression_forest` for the same seed.

    Attributes
    ----------
    outcomes_ : list of str
        The outcomes' names, in the order of a prediction's columns.

    Examples
    --------
    $data
    >>> forest = twinforest.MultiRegressionForest(num_trees=200, seed=1).fit(X, list(zip(y, w)))
    >>> forest.predict(X[:1]).round(2).tolist()
    [[0.22, 0.53]]
    """

    _stored_as = "multi_regression_forest"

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
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    outcomes_: list[str] = field(init=False)

    @documented
    def fit(
        self,
        X: Table,
        y: Table,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        y : vector, or table of rows × outcomes
            The outcomes. grf's `Y`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.MultiRegressionForest(num_trees=200, seed=1).fit(X, list(zip(y, w)))
        >>> forest.outcomes_
        ['y0', 'y1']
        """
        sample = check_sample(X, sample_weight, clusters, y=y)
        outcomes, names = check_outcomes(y, sample)
        labels = None if np.ndim(np.asarray(y)) == 1 else pd.Index(names)
        return self._keep(grow(self, sample, tasks.MultiRegression(outcomes), client, labels=labels, levels=names))

    predict = forest.predict

    def _keep(self, fit: ForestFit) -> Self:
        self.outcomes_ = list(fit.levels)
        return super()._keep(fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
