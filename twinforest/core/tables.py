"""Bringing the containers that users pass to one form: pandas objects."""

import numpy as np
import pandas as pd
from scipy import sparse

from twinforest.core.messages import counted
from twinforest.core.typing import Array, Table, Vector


def is_polars(value: object) -> bool:
    return type(value).__module__.startswith("polars.")


def has_names(table: Table) -> bool:
    return isinstance(table, pd.DataFrame | pd.Series) or (is_polars(table) and hasattr(table, "columns"))


def as_frame(table: Table, name: str) -> pd.DataFrame:
    """A frame of the table's columns. One dimension is read as one column."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(table).to_frame()
    if is_polars(table):
        columns = table.get_columns() if hasattr(table, "get_columns") else [table]
        return pd.DataFrame({column.name: _from_polars(column) for column in columns})
    if sparse.issparse(table):
        raise ValueError(f"{name} is a sparse matrix, which is not supported. Pass {name}.toarray().")
    array = _as_array(table, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, but its shape is {array.shape}.")
    return pd.DataFrame(array, copy=False)


def as_series(vector: Vector, name: str, num_rows: int | None = None) -> pd.Series:
    frame = as_frame(vector, name)
    if frame.shape[1] != 1:
        raise ValueError(f"{name} must hold one value per row, but it has {frame.shape[1]} columns.")
    if num_rows is not None and len(frame) != num_rows:
        raise ValueError(f"{name} has {counted(len(frame), 'value')}, but X has {counted(num_rows)}.")
    return frame.iloc[:, 0].infer_objects()


def _as_array(table: Table, name: str) -> Array:
    if np.ma.isMaskedArray(table):
        return np.ma.filled(table.astype(object), np.nan)
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length.") from error
    # A list that mixes numbers and text would otherwise become all text.
    if array.dtype.kind in "US":
        return np.asarray(table, dtype=object)
    # pandas takes neither half precision nor a foreign byte order.
    if array.dtype == np.float16 or (array.dtype.kind in "fiu" and not array.dtype.isnative):
        return array.astype(np.float64)
    return array


def _from_polars(column: Vector) -> pd.Series:
    # polars' own to_pandas needs pyarrow.
    if type(column.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True))
    return pd.Series(column.to_numpy())
