"""Python's values from the form that `tagged` in values.R gives to R's."""

from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.to_r import NO_ZONE, Tagged
from twinforest.core.typing import Array

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 7 * 86400}


def untagged(value: Tagged) -> Any:
    """A vector with names becomes a Series, a matrix with names a DataFrame, and such an array a DataArray."""
    (r_type,) = value["type"]
    if r_type in ("NULL", "raw"):
        return value.get("values")
    attributes = {name: untagged(each) for name, each in value.get("attributes", {}).items()}
    if r_type != "list":
        cells = _cells(r_type, value, attributes)
    else:
        cells = [untagged(each) for each in value["values"].values()]
        if "data.frame" in attributes.get("class", ()):
            return _frame(cells, attributes)
    if "dim" in attributes:
        return _array(cells, tuple(attributes["dim"]), attributes.get("dimnames"))
    names = attributes.get("names")
    if names is None:
        return cells
    if r_type == "list" and all(names) and len(set(names)) == len(names):
        return dict(zip(names, cells, strict=True))
    return pd.Series(_objects(cells) if r_type == "list" else cells, names)


def _cells(r_type: str, value: Tagged, attributes: dict[str, Any]) -> Any:
    values, classes = value["values"], attributes.get("class", ())
    if r_type == "character":
        texts = values.decode(errors="backslashreplace").split("\0")[:-1]
        for place in value["gaps"].astype(np.int64):
            texts[place - 1] = None
        return texts
    gaps = np.isnan(values)
    values[gaps] = np.nan  # R's NA is a signalling NaN, of which numpy would warn.
    if "factor" in classes:
        levels = pd.Index(attributes["levels"])
        kept = levels.dropna().unique()
        codes = np.append(-1, kept.get_indexer(levels))[np.where(gaps, 0, values).astype(np.int64)]
        return pd.Categorical.from_codes(codes, kept, ordered="ordered" in classes)
    if "Date" in classes:
        return _counts(np.floor(values), "M8[D]")
    if "difftime" in classes:
        return _counts(_microseconds(values * _SECONDS[attributes["units"][0]]), "m8[us]")
    if "POSIXct" in classes:
        moments, zone = _counts(_microseconds(values), "M8[us]"), attributes["tzone"][0]
        return moments if zone == NO_ZONE else pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone).array
    if r_type in ("double", "complex"):
        return values.view(complex if r_type == "complex" else np.float64)
    filled = np.where(gaps, 0, values).astype(bool if r_type == "logical" else np.int64)
    with_gaps = pd.arrays.BooleanArray if r_type == "logical" else pd.arrays.IntegerArray
    return with_gaps(filled, gaps) if gaps.any() else filled


def _microseconds(seconds: Array) -> Array:
    fractions, whole = np.modf(seconds)
    return whole * 1e6 + np.round(fractions * 1e6)


def _counts(values: Array, unit: str) -> Array:
    """numpy has no infinite times, so those are missing."""
    is_known = np.isfinite(values)
    return np.where(is_known, np.where(is_known, values, 0).astype(np.int64), np.iinfo(np.int64).min).view(unit)


def _objects(cells: list[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _array(cells: Any, shape: tuple[int, ...], dimnames: Any) -> Any:
    if dimnames is not None:
        titles = list(dimnames.keys()) if isinstance(dimnames, dict | pd.Series) else [None] * len(shape)
        labels = list(dimnames.values() if isinstance(dimnames, dict) else dimnames)
        axes = [
            pd.RangeIndex(length, name=title or None) if each is None else pd.Index(each, name=title or None)
            for length, each, title in zip(shape, labels, titles, strict=True)
        ]
        if len(shape) == 1:
            return pd.Series(cells, axes[0])
        if len(shape) == 2:
            columns = {place: cells[place * shape[0] : (place + 1) * shape[0]] for place in range(shape[1])}
            return pd.DataFrame(columns, pd.RangeIndex(shape[0])).set_axis(axes[0]).set_axis(axes[1], axis=1)
    if isinstance(cells, pd.arrays.BooleanArray | pd.arrays.IntegerArray):
        cells = np.ma.array(cells.to_numpy(cells.dtype.numpy_dtype, na_value=0), mask=cells.isna())
    shaped = (_objects(cells) if isinstance(cells, list) else np.asanyarray(cells)).reshape(shape, order="F")
    if dimnames is None or all(each is None for each in labels):
        return shaped
    import xarray  # It is slow to import.

    dims = titles if all(titles) and len(set(titles)) == len(titles) else [f"dim_{axis}" for axis in range(len(shape))]
    return xarray.DataArray(shaped, {dim: each for dim, each in zip(dims, labels, strict=True) if each}, dims)


def _frame(columns: list[Any], attributes: dict[str, Any]) -> pd.DataFrame:
    """A column that is itself a matrix or a table gives one for each of its own, named as R prints them."""
    names, parts = [], []
    for name, column in zip(attributes.get("names", ()), columns, strict=True):
        if getattr(column, "ndim", 1) == 2:
            inner = column if isinstance(column, pd.DataFrame) else pd.DataFrame(column).rename(columns=lambda j: j + 1)
            names += [name] if inner.shape[1] == 1 else [f"{name}.{label}" for label in inner]
            parts += [cells.array for _, cells in inner.items()]
        else:
            cells = list(column.values()) if isinstance(column, dict) else column
            is_list = isinstance(cells, list) and not all(isinstance(cell, str | None) for cell in cells)
            names.append(name)
            parts.append(_objects(cells) if is_list else getattr(cells, "array", cells))
    rows = attributes.get("row.names")
    index = pd.RangeIndex(int(attributes["rows"][0])) if rows is None else pd.Index(rows)
    return pd.DataFrame(dict(enumerate(parts)), index).set_axis(pd.Index(names), axis=1)
