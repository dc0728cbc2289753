"""`predict` and `estimate` for the forests that offer local linear correction."""

import math
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.covariates import Schema
from twinforest.core.forest.engine import LinearCorrection
from twinforest.core.forest.tasks import LocalLinear
from twinforest.core.typing import Array, Table
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.forest import Forest
from twinforest.estimators.shared.growing import intervals, predictions


@documented
def predict(
    self: Forest,
    X: Table | None = None,
    *,
    linear_correction_variables: Any = None,
    ll_lambda: float | None = None,
    ll_weight_penalty: bool = False,
) -> Array:
    """Give the estimates for the rows of X, or out of bag for the training rows.

    Returns
    -------
    array
        One value for each row.

    Examples
    --------
    $forest
    >>> forest.predict(X[:3]).round(2).tolist()
    [3.5, 3.04, 3.61]
    """
    return predictions(self, X, _correction(self, X, linear_correction_variables, ll_lambda, ll_weight_penalty))


@documented
def estimate(
    self: Forest,
    X: Table | None = None,
    level: float = 0.95,
    *,
    linear_correction_variables: Any = None,
    ll_lambda: float | None = None,
    ll_weight_penalty: bool = False,
) -> pd.DataFrame:
    """Give the estimates with standard errors and intervals; out of bag without X.

    This is grf's `predict` with `estimate.variance = TRUE`.

    Returns
    -------
    DataFrame
        `estimate`, `std_error`, `lower` and `upper`, on the index of X.

    Examples
    --------
    $forest
    >>> forest.estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      3.50       0.15   3.20   3.79
    1      3.04       0.25   2.55   3.52
    """
    return intervals(self, X, level, _correction(self, X, linear_correction_variables, ll_lambda, ll_weight_penalty))


def _correction(
    forest: Forest, X: Table | None, variables: Any, ridge: float | None, weighted: bool
) -> LinearCorrection | None:
    sample = forest._sample
    if variables is None and not isinstance(forest._fitted.forest.spec.task, LocalLinear):
        if ridge is not None or weighted:
            raise ValueError("ll_lambda and ll_weight_penalty have no effect without linear_correction_variables.")
        return None
    if sample.weights is not None:
        raise ValueError("Local linear correction does not support sample weights.")
    columns = check_columns(variables, sample.schema, "linear_correction_variables")
    for matrix in (sample.X, forest._encode(X)[0]):
        if matrix is not None:
            used = np.isin(np.arange(matrix.shape[1]), columns)
            sample.schema.refuse_incomplete(np.where(used, matrix, 0), "Local linear correction")
    ridge = None if ridge is None else settings.number_in("ll_lambda", ridge, 0, math.inf, "[)")
    return LinearCorrection(columns, ridge, settings.flag("ll_weight_penalty", weighted))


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
