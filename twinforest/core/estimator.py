"""What every estimator has, whatever its method and whoever computes it."""

import os
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_rows, labels_of
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.misleading import refuse_misleading
from twinforest.core.scikit_learn import BaseEstimator, NotFittedError
from twinforest.core.summary import Summary, overview, summarise
from twinforest.core.typing import Array, Table, Vector


class Estimator(BaseEstimator):
    _accepts_missing = False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its training data, to one file that `twinforest.load` reads."""
        from twinforest.core.storage.files import save

        _ = self._fitted
        save(self, path)

    def summary(self) -> Summary:
        _ = self._fitted
        return summarise(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return (overview(self) if hasattr(self, "_model") else Summary(repr(self), ["Not fitted."]))._repr_html_()

    @property
    def _fitted(self) -> Any:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _follows_r(self) -> bool:
        return settings.flag("match_r", getattr(self, "match_r", False))

    def _keep(self, model: Any, sample: Sample, seed: Any, departures: tuple[Departure, ...]) -> None:
        """Take on a finished fit. Nothing is set before this, so a failed refit leaves the last fit whole."""
        self._model, self._sample = model, sample
        self._matches_r = self._follows_r()
        self.seed_, self.departures_ = seed, departures
        self.n_features_in_ = len(sample.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if sample.schema.named:
            self.feature_names_in_ = np.array([column.name for column in sample.schema.columns], dtype=object)

    def _encode(self, X: Table | None) -> tuple[Array | None, pd.Index]:
        """The matrix of new rows, or None for the training rows, and their index."""
        _ = self._fitted
        if X is None:
            return None, self._sample.index
        matrix, index = self._sample.schema.encode(X)
        self._check_complete(matrix, self._sample)
        return matrix, index

    def _aligned(self, value: Vector | None, name: str, X: Table | None) -> Vector | None:
        """An argument with a value for each row of X, or for each training row, in the order of those rows."""
        if X is None:
            return self._sample.align(value, name)
        is_one_row = isinstance(X, pd.Series) and self.n_features_in_ > 1
        return align_rows(value, None if is_one_row else labels_of(X), name)

    def _refuse_misleading(self, sample: Sample, columns: dict[str, Array | None]) -> None:
        if not self._follows_r():
            refuse_misleading(sample, columns)

    def _check_complete(self, matrix: Array, sample: Sample) -> None:
        if not self._accepts_missing:
            sample.schema.refuse_incomplete(matrix, type(self).__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._accepts_missing
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags
