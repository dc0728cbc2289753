"""Python's values in the form that the worker carries, from which `untagged` in values.R makes R's.

Each value travels as a dict: its R `type`, its `values` as doubles, bytes or further such dicts, and its `attributes`.
"""

import datetime
import numbers
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.tables import is_polars
from twinforest.core.typing import Array

Tagged = dict[str, Any]

NO_ZONE = "GMT"
"""The zone of times that have none in Python. R treats it as UTC, and it tells the two apart on the way back."""
_LARGEST_INTEGER, _LARGEST_EXACT = 2**31 - 1, 2**53
_SCALARS = (str, numbers.Number, np.generic, datetime.date, datetime.timedelta, type(pd.NA))
_TYPES = {
    "floating": "double",
    "mixed-integer-float": "double",
    "decimal": "double",
    "boolean": "logical",
    "empty": "logical",
}


def tagged(value: Any, name: str) -> Tagged:
    """Refuse, by its `name`, whatever R could not hold unchanged."""
    if value is None:
        return {"type": "NULL"}
    if isinstance(value, bytes):
        return {"type": "raw", "values": value}
    if is_polars(value):
        value = _from_polars(value)
    if isinstance(value, Mapping):
        return _with(_list(value.items(), name), names=_labels(value, f"The keys of {name}"))
    if isinstance(value, pd.DataFrame):
        return _frame(value, name)
    if isinstance(value, pd.Series):
        names = None if _is_unlabelled(value.index) else _labels(value.index, f"The index of {name}")
        return _with(_vector(value, name), names=names)
    if "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray):
        labels = {axis: value[axis].to_numpy().astype(str) if axis in value.coords else None for axis in value.dims}
        return _with(tagged(value.to_numpy(), name), dimnames=tagged(labels, name))
    if isinstance(value, np.ndarray):
        return _with(_array(value, name), dim=_integers(value.shape) if value.ndim > 1 else None)
    if isinstance(value, list | tuple | range | pd.Index | pd.api.extensions.ExtensionArray):
        return _vector(pd.Series(value, dtype=object if isinstance(value, list | tuple) else None), name)
    if isinstance(value, _SCALARS):
        cell = _cells(pd.Series([value], dtype=object), name)
        # A whole number in Python is like one written in R, which is a double and so cannot overflow.
        return {**cell, "type": "double"} if type(value) is int else cell
    raise _refusal(name, f"it is of type {type(value).__name__}")


def _from_polars(value: Any) -> Any:
    if hasattr(value, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in value.get_columns()})
    if not hasattr(value, "dtype"):
        return value
    # polars' own conversion would turn whole numbers with gaps into doubles.
    return (
        pd.Series(value.to_list(), dtype=object)
        if value.dtype.is_integer() and value.null_count()
        else value.to_pandas()
    )


def _refusal(name: str, reason: str) -> ValueError:
    return ValueError(
        f"{name} cannot be given to R: {reason}. R takes numbers, truth values, text, categories, dates and "
        "durations, alone or in arrays, series, data frames, lists and dicts."
    )


def _with(value: Tagged, **attributes: Tagged | None) -> Tagged:
    given = {name.strip("_").replace("_", "."): each for name, each in attributes.items() if each is not None}
    return {**value, "attributes": {**value.get("attributes", {}), **given}} if given else value


def _list(items: Iterable[tuple[Any, Any]], name: str) -> Tagged:
    return {
        "type": "list",
        "values": {str(place): tagged(each, f"{name}[{key!r}]") for place, (key, each) in enumerate(items)},
    }


def _frame(frame: pd.DataFrame, name: str) -> Tagged:
    index = frame.index
    if not index.is_unique or index.hasnans if index.nlevels == 1 else True:
        raise ValueError(
            f"{name} cannot be given to R, whose row names must be single and distinct. Use reset_index()."
        )
    if _is_unlabelled(index):
        rows = _integers([np.nan, -len(index)])  # This is R's short form for rows that are only numbered.
    else:
        rows = _cells(pd.Series(index), name) if index.dtype.kind in "iu" else {}
        rows = rows if rows.get("type") == "integer" else _labels(index, f"The index of {name}")
    columns = {str(place): _vector(cells, f"{name}[{label!r}]") for place, (label, cells) in enumerate(frame.items())}
    names = _labels(frame.columns, f"The columns of {name}")
    return _with({"type": "list", "values": columns}, names=names, row_names=rows, class_=_text(["data.frame"]))


def _is_unlabelled(index: pd.Index) -> bool:
    return not len(index) or (index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index))))


def _labels(labels: Iterable[Any], what: str) -> Tagged:
    listed = list(labels)
    if any(isinstance(label, tuple) for label in listed):
        raise ValueError(f"{what} cannot be given to R, which has only one level of labels.")
    return _text([None if pd.isna(label) else str(label) for label in listed])


def _array(values: Array, name: str) -> Tagged:
    if isinstance(values, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(values).ravel(order="F")
        return _vector(pd.Series(pd.array(np.asarray(values).ravel(order="F"))).mask(gaps), name)
    flat = np.asarray(values).ravel(order="F")
    if flat.dtype.kind == "f" and flat.itemsize <= 8:
        return {"type": "double", "values": flat}
    if flat.dtype.kind in "SVf":
        raise _refusal(name, f"its type is {flat.dtype}")
    return _vector(pd.Series(flat, dtype=object if flat.dtype.kind == "O" else None), name)


def _vector(cells: pd.Series, name: str) -> Tagged:
    """One of R's vectors if the cells are of one kind, and else a list."""
    is_mixed = cells.dtype == object and (not len(cells) or _kind(cells) in ("mixed", "mixed-integer", "bytes"))
    return _list(enumerate(cells), name) if is_mixed else _cells(cells, name)


def _kind(cells: pd.Series) -> str:
    return pd.api.types.infer_dtype(cells.dropna() if cells.dtype == object else cells)


def _cells(cells: pd.Series, name: str) -> Tagged:
    kind = _kind(cells)
    if kind == "empty" and cells.dtype == object and any(isinstance(cell, float) for cell in cells):
        kind = "floating"
    if kind == "categorical":
        levels = [str(level) for level in cells.cat.categories]
        if len(set(levels)) < len(levels):
            raise _refusal(name, "two of its categories have the same text")
        classes = _text(["ordered"] * cells.cat.ordered + ["factor"])
        codes = cells.cat.codes.to_numpy(np.float64)
        return _with(_integers(np.where(codes < 0, np.nan, codes + 1)), levels=_text(levels), class_=classes)
    if kind == "string":
        texts = cells.to_numpy(object, na_value=None).tolist()
        if any(text and "\0" in text for text in texts):
            raise _refusal(name, "its text has a NUL character")
        return _text(texts)
    if kind in ("date", "datetime", "datetime64"):
        return _times(cells, name)
    if kind in ("timedelta", "timedelta64"):
        seconds = {"type": "double", "values": (pd.to_timedelta(cells) / pd.Timedelta(1, "s")).to_numpy(np.float64)}
        return _with(seconds, class_=_text(["difftime"]), units=_text(["secs"]))
    if kind == "complex":
        return {"type": "complex", "values": np.array(cells.to_numpy(complex, na_value=np.nan)).view(np.float64)}
    if kind != "integer" and kind not in _TYPES:
        raise _refusal(name, f"it holds values of the kind {kind!r}")
    whole = [cell for cell in cells if isinstance(cell, numbers.Integral)] if kind == "mixed-integer-float" else []
    whole = [cells.dropna().min(), cells.dropna().max()] if kind == "integer" and cells.count() else whole
    if (largest := max((abs(int(each)) for each in whole), default=0)) > _LARGEST_EXACT:
        raise ValueError(f"{name} cannot be given to R, which would round {largest:,}. Pass such numbers as text.")
    r_type = _TYPES.get(kind, "integer" if largest <= _LARGEST_INTEGER else "double")
    return {"type": r_type, "values": cells.to_numpy(np.float64, na_value=np.nan)}


def _times(cells: pd.Series, name: str) -> Tagged:
    """pandas has no type for days, so times without a zone that all fall on midnight are dates."""
    try:
        times = pd.to_datetime(cells)
        zone, moments = times.dt.tz, times.dt.tz_convert(None) if times.dt.tz else times
    except (ValueError, AttributeError):
        raise _refusal(name, "its times are in several zones, or out of pandas' range") from None
    if (moments.dt.nanosecond > 0).any():
        raise ValueError(f"{name} cannot be given to R, which cannot hold nanoseconds. Round it with .dt.round('us').")
    seconds = (moments.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    if zone is None and not np.nan_to_num(seconds % 86400).any():
        return _with({"type": "double", "values": seconds / 86400}, class_=_text(["Date"]))
    # A fixed offset has no name that R knows, so such times are shown in UTC.
    zone_name = NO_ZONE if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", "UTC")
    return _with({"type": "double", "values": seconds}, class_=_text(["POSIXct", "POSIXt"]), tzone=_text([zone_name]))


def _integers(values: Any) -> Tagged:
    return {"type": "integer", "values": np.asarray(values, np.float64)}


def _text(texts: list[Any]) -> Tagged:
    """R reads texts that end in NUL much faster than it takes them one at a time."""
    gaps = np.array([text is None for text in texts], np.float64)
    return {"type": "character", "values": "".join(f"{text or ''}\0" for text in texts).encode(), "gaps": gaps}
