"""`QuantileForest`."""

from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_outcome, check_sample
from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import Quantiles
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import forest
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow, predictions


@estimator
class QuantileForest(forest.Forest):
    """A forest for the quantiles of y given X, equal to `grf::quantile_forest` for the same seed.

    Parameters
    ----------
    quantiles : list of float
        Splits separate the rows by their place among these quantiles of the node. grf's `quantiles`.
    regression_splitting : bool
        Split as a regression forest does instead (Meinshausen 2006). grf's `regression.splitting`.

    Examples
    --------
    $data
    >>> forest = twinforest.QuantileForest(num_trees=200, seed=1).fit(X, y)
    >>> forest.predict(X[:1]).round(2).tolist()
    [[-2.51, 0.36, 3.29]]
    """

    _stored_as = "quantile_forest"

    quantiles: Any = (0.1, 0.5, 0.9)
    regression_splitting: bool = False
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
    compute_oob_predictions: bool = False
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
        >>> forest = twinforest.QuantileForest(num_trees=200, seed=1, quantiles=[0.25, 0.75]).fit(X, y)
        >>> forest.predict().shape
        (400, 2)
        """
        sample = check_sample(X, None, clusters, y=y)
        quantiles, by_means = (
            _check_quantiles(self.quantiles),
            settings.flag("regression_splitting", self.regression_splitting),
        )
        departures = [Departure.UNSORTED_QUANTILES] * int(not self._follows_r() and (np.diff(quantiles) < 0).any())
        task = tasks.Quantile(check_outcome(y, sample), quantiles, by_means)
        return self._keep(grow(self, sample, task, client, departures, labels=pd.Index(quantiles)))

    @documented
    def predict(self, X: Table | None = None, *, quantiles: Any = None) -> Array:
        """Give the quantiles for the rows of X, or out of bag for the training rows.

        Parameters
        ----------
        quantiles : list of float
            Which quantiles, by default those of the fit. grf's `quantiles`.

        Returns
        -------
        array
            Rows × quantiles.

        Examples
        --------
        $data
        >>> forest = twinforest.QuantileForest(num_trees=200, seed=1).fit(X, y)
        >>> forest.predict(X[:2], quantiles=[0.5]).round(2).tolist()
        [[0.36], [0.19]]
        """
        return predictions(
            self, X, Quantiles(_check_quantiles(self._fitted.labels if quantiles is None else quantiles))
        )


def _check_quantiles(given: Any) -> Array:
    quantiles = np.array([settings.number_in("quantiles", share, 0, 1) for share in np.ravel(given).tolist()])
    if not len(quantiles):
        raise ValueError("quantiles is empty. List at least one number between 0 and 1.")
    return quantiles
