"""Checks of the arguments that hold one value per row."""

import numpy as np
import pandas as pd

from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Vector

_NUMBER_KINDS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


def holds_numbers(series: pd.Series) -> bool:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return False
    return pd.api.types.infer_dtype(series, skipna=True) in _NUMBER_KINDS


def to_floats(series: pd.Series) -> Array:
    return np.array(series.to_numpy(dtype=np.float64, na_value=np.nan))


def refuse_missing(series: pd.Series, name: str) -> None:
    missing = series.isna().to_numpy()
    if holds_numbers(series):
        missing = missing | np.isinf(to_floats(series))
    if missing.any():
        raise ValueError(
            f"{name} is missing or infinite in {counted(missing.sum())} (the first is at position "
            f"{missing.argmax()}). Remove those rows or fill in the values."
        )


def refuse_text(series: pd.Series, name: str) -> None:
    if not holds_numbers(series):
        words = series[pd.to_numeric(series.astype(str), errors="coerce").isna()]
        culprits = words if len(words) else series
        raise ValueError(
            f"{name} must hold real numbers, but has {quoted(culprits.unique())} "
            f"in {counted(len(culprits))}. Convert it to numbers."
        )


def check_numbers(vector: Vector, name: str, num_rows: int) -> Array:
    """A private float64 copy of a vector of finite numbers."""
    # A sampler that is stepped by hand checks a vector in each sweep, and pandas would take longer than the sweep.
    is_plain = type(vector) is np.ndarray and vector.dtype == np.float64 and vector.shape == (num_rows,)
    if is_plain and np.isfinite(vector).all():
        return vector.copy()
    series = as_series(vector, name, num_rows)
    refuse_missing(series, name)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    refuse_text(series, name)
    return to_floats(series)


def check_numbers_or_scalar(vector: Vector, name: str, num_rows: int) -> Array:
    return check_numbers(np.full(num_rows, vector) if is_scalar(vector) else vector, name, num_rows)


def check_grid(vector: Vector, name: str) -> Array:
    grid = check_numbers(np.atleast_1d(vector), name, np.size(vector))
    if not len(grid) or (np.diff(grid) <= 0).any():
        raise ValueError(f"{name} must be a strictly rising list of numbers.")
    return grid


def is_scalar(value: object) -> bool:
    return np.isscalar(value) or (isinstance(value, np.ndarray) and value.ndim == 0)


def check_weights(sample_weight: Vector | None, num_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_numbers(sample_weight, "sample_weight", num_rows)
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative in {counted((weights < 0).sum())}. Weights must be 0 or more.")
    if not weights.any():
        raise ValueError(f"sample_weight is zero in all {counted(num_rows)}. Give some rows a weight above 0.")
    return weights


def check_clusters(clusters: Vector | None, num_rows: int) -> Array | None:
    """Cluster numbers from 0, in the order of the labels."""
    if clusters is None:
        return None
    labels = as_series(clusters, "clusters", num_rows)
    refuse_missing(labels, "clusters")
    return pd.factorize(labels, sort=True)[0]


def varies(values: Array, weights: Array | None) -> Array:
    """Whether a vector, or each column of a matrix, has several values among the rows of positive weight."""
    used = values if weights is None else values[weights > 0]
    return used.min(axis=0) < used.max(axis=0)


def refuse_constant(values: Array, name: str, weights: Array | None) -> None:
    if not varies(values, weights):
        used = values if weights is None else values[weights > 0]
        which = "" if len(used) == len(values) else " of positive weight"
        raise ValueError(
            f"{name} is constant: it is {used[0]:g} in all {counted(len(used))}{which}. "
            "Check that you passed the right column."
        )
