"""Local linear correction: its settings at predict time."""

import math
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.covariates import Schema
from twinforest.core.forest.base import WithErrors
from twinforest.core.typing import Array, Table


class Correctable(WithErrors):
    """`linear_correction_variables` are names or positions. Without `ll_lambda`, it is tuned out of bag."""

    _corrects_by_default = False

    def predict(
        self,
        X: Table | None = None,
        *,
        linear_correction_variables: Any = None,
        ll_lambda: float | None = None,
        ll_weight_penalty: bool = False,
    ) -> Array:
        """Estimates for the rows of X, or out of bag for the training rows."""
        return self._predict(X, **self._correction(X, linear_correction_variables, ll_lambda, ll_weight_penalty))

    def estimate(
        self,
        X: Table | None = None,
        level: float = 0.95,
        *,
        linear_correction_variables: Any = None,
        ll_lambda: float | None = None,
        ll_weight_penalty: bool = False,
    ) -> pd.DataFrame:
        """Estimates with standard errors and intervals, on the index of X; out of bag without X."""
        return self._estimate(
            X, level, **self._correction(X, linear_correction_variables, ll_lambda, ll_weight_penalty)
        )

    def _correction(self, X: Table | None, variables: Any, ridge: float | None, weighted: bool) -> dict[str, Any]:
        _ = self._fitted
        if variables is None and not self._corrects_by_default:
            if ridge is not None or weighted:
                raise ValueError("ll_lambda and ll_weight_penalty have no effect without linear_correction_variables.")
            return {}
        if self._sample.weights is not None:
            raise ValueError("Local linear correction does not support sample weights.")
        columns = check_columns(variables, self._sample.schema, "linear_correction_variables")
        for matrix in (self._sample.X, self._encode(X)[0]):
            if matrix is not None:
                used = np.isin(np.arange(matrix.shape[1]), columns)
                self._sample.schema.refuse_incomplete(np.where(used, matrix, 0), "Local linear correction")
        return {
            "linear_correction_variables": columns,
            "ll_lambda": None if ridge is None else settings.number_in("ll_lambda", ridge, 0, math.inf, "[)"),
            "ll_weight_penalty": settings.flag("ll_weight_penalty", weighted),
        }


def check_columns(given: Any, schema: Schema, name: str) -> Array:
    """Positions in the encoded matrix. None stands for all."""
    everything = np.arange(len(schema.encoded_names))
    if given is None:
        return everything
    listed = list(given) if pd.api.types.is_list_like(given) else [given]
    columns = np.concatenate([everything[:0], *(everything[schema.find(column)[1]] for column in listed)])
    if not 0 < len(columns) == len(set(columns)) or any(isinstance(column, bool | np.bool_) for column in listed):
        raise ValueError(f"{name} must list some columns by name or position, each once, not {given!r}.")
    return columns
