"""The regression forest's public face."""

from dataclasses import dataclass
from typing import Self

from sklearn.base import RegressorMixin

from twinforest.core.data import Sample, check_outcome, check_sample
from twinforest.core.forest.base import BaseForest, FittedForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.typing import Array, Table, Vector


@dataclass(kw_only=True, eq=False, repr=False)
class BaseRegressionForest(RegressorMixin, BaseForest):
    def fit(self, X: Table, y: Vector, *, sample_weight: Vector | None = None, clusters: Vector | None = None) -> Self:
        """Estimate the mean of y given X. Trees draw whole `clusters` instead of rows."""
        sample = check_sample(X, sample_weight, clusters, y=y)
        options = self._check_options(sample)
        self._adopt(self._grow(sample, check_outcome(y, sample), options), sample, options)
        return self

    def _grow(self, sample: Sample, y: Array, options: ForestOptions) -> FittedForest:
        raise NotImplementedError
