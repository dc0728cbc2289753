"""Reading the formats that store each column's type: Parquet, and those of Stata, SPSS, SAS and R."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.dates import holds_dates
from twinforest.storage.data.file import DataFile

Tables = dict[str, Callable[[], DataFile]]
ValueLabels = Mapping[Any, str]


def read_parquet(path: Path) -> Tables:
    return {"": functools.partial(_tidy, pd.read_parquet(path), {})}


def read_statistical(reader: str, path: Path) -> Tables:
    """`reader` names a function of pyreadstat. It gives NaN for every kind of missing value that a file declares."""
    import pyreadstat

    frame, details = getattr(pyreadstat, reader)(str(path))
    return {"": functools.partial(_tidy, frame, details.variable_value_labels)}


def read_r_data(path: Path) -> Tables:
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D").to_numpy(),
        "POSIXct": lambda seconds, _: pd.to_datetime(_floats(seconds), unit="s").to_numpy(),
        "data.frame": _r_frame,
        "haven_labelled": _RLabelled,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About classes such as tibbles, which it reads as data frames.
        found = (rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda)(
            path, constructor_dict=constructors
        )
    objects = {"": found} if path.suffix.lower() == ".rds" else found
    return {str(name): value for name, value in objects.items() if isinstance(value, functools.partial)}


class _RLabelled:
    """A column that the package haven read from another format, with that format's value labels."""

    def __init__(self, values: Any, attributes: Mapping[str, Any]) -> None:
        codes = attributes.get("labels")
        self.values = values
        self.labels = (
            {} if codes is None else dict(zip(codes.values.tolist(), codes[codes.dims[0]].values, strict=True))
        )


def _r_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> Callable[[], DataFile]:
    import rdata

    labelled = {name: column for name, column in columns.items() if isinstance(column, _RLabelled)}
    values = {**columns, **{name: column.values for name, column in labelled.items()}}
    frame = rdata.conversion.dataframe_constructor(values, attributes)
    has_row_names = pd.api.types.infer_dtype(frame.index) == "string"
    labels = {name: column.labels for name, column in labelled.items()}
    return functools.partial(_tidy, frame if has_row_names else frame.reset_index(drop=True), labels)


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values).astype(np.float64), np.nan)


def _tidy(frame: pd.DataFrame, value_labels: Mapping[str, ValueLabels]) -> DataFile:
    """Text stays text, but loses its padding. Empty text is a gap, as it is in Stata, SPSS and SAS."""
    columns, codes = [], {}
    for stored_name, column in frame.items():
        name = str(stored_name).strip()
        if holds_dates(column):
            column = pd.to_datetime(column)
        elif not isinstance(column.dtype, pd.CategoricalDtype) and pd.api.types.infer_dtype(column) == "string":
            column = column.str.strip().replace("", None)
        elif column.dtype == object:
            column = column.where(column.notna(), np.nan).infer_objects()
        if (labelled := _with_labels(column, value_labels.get(stored_name, {}))) is not None:
            codes[name], column = column.rename(name), labelled
        columns.append(column.rename(name))
    if not columns or not len(frame):
        raise ValueError("The file's table has no rows or no columns.")
    return DataFile(pd.concat(columns, axis=1), codes=codes)


def _with_labels(column: pd.Series, labels: ValueLabels) -> pd.Series | None:
    """Categories in the order of their codes, if every value has a label. A scale with some labels stays numbers."""
    codes = sorted(column.dropna().unique().tolist()) if labels else []
    if not codes or not all(code in labels for code in codes):
        return None
    uses = Counter(labels[code] for code in codes)
    names = [str(labels[code]) if uses[labels[code]] == 1 else f"{labels[code]} ({code})" for code in codes]
    return pd.Series(pd.Categorical(column, codes).rename_categories(names), column.index)
