"""`CausalKNN`'s public face."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_outcome, check_sample, check_two_arms
from twinforest.core.departures import Departure
from twinforest.core.estimator import Estimator
from twinforest.core.messages import counted
from twinforest.core.results import normal_intervals
from twinforest.core.typing import Array, Table, Vector


class FittedNeighbours(Protocol):
    @property
    def departures(self) -> tuple[Departure, ...]: ...
    def predict_with_variance(self, X: Array) -> tuple[Array, Array]: ...


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalKNN(Estimator):
    honesty = True

    k: int = 10
    match_r: bool = False

    @property
    def fewest_rows(self) -> int:
        return 2 * self.k

    def fit(self, X: Table, y: Vector, w: Vector, *, treated: Any = None) -> Self:
        """Distances are Euclidean, in standardised covariates if their scales differ more than tenfold."""
        sample = check_sample(X, y=y, w=w)
        self._check_complete(sample.X, sample)
        outcome = check_outcome(y, sample)
        treatment = check_two_arms(w, sample, treated, type(self).__name__)
        self._refuse_misleading(sample, {"y": outcome, "w": treatment.values})
        k, smaller_arm = settings.whole_number("k", self.k, least=2), np.bincount(treatment.values.astype(int)).min()
        if k > smaller_arm:
            raise ValueError(f"k={k} is more than the {counted(smaller_arm)} of the smaller arm. Lower k.")
        neighbours = self._index(sample.X, outcome, treatment.values, k)
        self._keep(neighbours, sample, None, neighbours.departures)
        self.treated_ = treatment.treated
        return self

    def predict(self, X: Table | None = None) -> Array:
        """Effects for the rows of X, or for the training rows, each of which is its own nearest neighbour."""
        return self.estimate(X)["estimate"].to_numpy(copy=True)

    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        level, (matrix, index) = settings.confidence_level(level), self._encode(X)
        points = self._sample.X if matrix is None else matrix
        estimates, variances = self._fitted.predict_with_variance(points) if len(points) else np.empty((2, 0))
        return normal_intervals(estimates, variances, level, index)

    def _index(self, X: Array, y: Array, w: Array, k: int) -> FittedNeighbours:
        raise NotImplementedError
