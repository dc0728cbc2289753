"""`CausalKNN`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_outcome, check_sample, check_two_arms
from twinforest.core.engines import NeighboursEngine, NeighboursSpec
from twinforest.core.fits import NeighboursFit
from twinforest.core.messages import counted
from twinforest.core.results import normal_intervals
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import (
    explaining,
    reports,
)
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator, estimator
from twinforest.native.neighbours import index_neighbours


@estimator
class CausalKNN(Estimator[NeighboursFit]):
    """The effect at a point as the difference between the means of its k nearest rows in each arm.

    Distances are Euclidean, in standardised covariates if their scales differ more than tenfold. Rows that tie for the
    k-th place share the remaining weight equally, so the order of rows never matters.

    Parameters
    ----------
    k : int
        The number of neighbours in each arm. FNN's `k`.
    num_threads : int
        How many threads each call uses, by default all cores. It never changes a result.

    Examples
    --------
    $data
    >>> twinforest.CausalKNN(k=20).fit(X, y, w).estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      3.37       0.32   2.74   3.99
    1      2.91       0.36   2.20   3.62
    """

    _stored_as = "causal_knn"
    honesty = True

    k: int = 10
    num_threads: int | None = None
    match_r: bool = False

    treated_: Any = field(init=False)

    @property
    def fewest_rows(self) -> int:
        """The fewest rows that can be fitted, which `validation.check_estimator` reads."""
        return 2 * self.k

    @documented
    def fit(self, X: Table, y: Vector, w: Vector, *, treated: Any = None) -> Self:
        """Store the two arms.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.CausalKNN().fit(X, y, ["drug" if arm else "none" for arm in w], treated="drug").treated_
        'drug'
        """
        sample, match_r, _ = check_sample(X, y=y, w=w), self._follows_r(), self._threads
        self._check_complete(sample.X, sample)
        outcome = check_outcome(y, sample)
        treatment = check_two_arms(w, sample, treated, type(self).__name__)
        self._refuse_misleading(sample, {"y": outcome, "w": treatment.values})
        k, smaller_arm = settings.whole_number("k", self.k, least=2), np.bincount(treatment.values.astype(int)).min()
        if k > smaller_arm:
            raise ValueError(f"k={k} is more than the {counted(smaller_arm)} of the smaller arm. Lower k.")
        found = self._engine()(NeighboursSpec(sample.X, outcome, treatment.values, k, match_r))
        return self._keep(
            NeighboursFit(
                sample=sample,
                seed=None,
                departures=found.departures,
                match_r=match_r,
                treated=treatment.treated,
                neighbours=found,
            )
        )

    @documented
    def predict(self, X: Table | None = None) -> Array:
        """Give the effects for the rows of X, or for the training rows, each of which is its own nearest neighbour.

        Returns
        -------
        array
            One effect for each row.

        Examples
        --------
        $data
        >>> twinforest.CausalKNN().fit(X, y, w).predict(X[:3]).round(2).tolist()
        [3.52, 3.17, 3.7]
        """
        return self.estimate(X)["estimate"].to_numpy(copy=True)

    @documented
    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Give the effects with standard errors and intervals, from the spread of the neighbours' outcomes.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $data
        >>> twinforest.CausalKNN().fit(X, y, w).estimate(X[:1], level=0.8).round(2)
           estimate  std_error  lower  upper
        0      3.52       0.52   2.85   4.19
        """
        level, (points, index), neighbours = settings.confidence_level(level), self._points(X), self._fitted.neighbours
        estimates, variances = (
            neighbours.predict_with_variance(points, self._threads) if len(points) else np.empty((2, 0))
        )
        return normal_intervals(estimates, variances, level, index)

    shap_values = explaining.shap_values
    report = reports.report

    def _effects_at(self, inputs: Array) -> Array:
        return self._fitted.neighbours.predict_with_variance(inputs, self._threads)[0]

    def _engine(self) -> NeighboursEngine:
        return index_neighbours

    def _keep(self, fit: NeighboursFit) -> Self:
        self.treated_ = fit.treated
        return super()._keep(fit)
