"""Letting R read a data file itself, to check that both sides of a comparison start from the same numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core.messages import counted, quoted
from twinforest.core.vectors import holds_numbers, to_floats
from twinforest.storage.data.file import DataFile


@dataclass(frozen=True)
class Reading:
    """How R came by the data, when the command `twinforest compare` is given a file.

    Attributes
    ----------
    note : str
        What happened, as the verdict tells it.
    agrees : bool or None
        Whether R's `read.csv` found the same values. It is None if R did not read the file.
    largest_difference : float
        In the first column that differs. It is 0 if none does, and NaN where there are no two numbers to subtract.

    Examples
    --------
    >>> from twinforest.validation.reading import Reading
    >>> Reading("R was given our reading of the file.").agrees is None
    True
    """

    note: str
    agrees: bool | None = None
    largest_difference: float = np.nan


def compare_reading(path: Path, data: DataFile, names: list[str], labels: list[str], r: R | None = None) -> Reading:
    """Compare the columns `names` with what R's `read.csv` makes of them. Numbers must have the same bits.

    `labels` are those among them that name clusters or categories.
    """
    if data.plain_positions is None:
        return Reading(f"{path.name} is not a plain CSV file, so R was given our reading of it, which is not checked.")
    positions = np.array([data.plain_positions[name] + 1 for name in names])
    found = session_for(r).call("read_csv_columns", path=str(path.absolute()), positions=positions)
    for name, theirs in zip(names, found.values(), strict=True):
        if difference := _difference(data, data.labels(name) if name in labels else data.numbers(name), theirs):
            return Reading(f"R's read.csv reads {path.name} differently. {difference[0]}", False, difference[1])
    return Reading(f"R read {path.name} itself, and found the same values in the columns used.", True, 0.0)


def _difference(data: DataFile, column: pd.Series, theirs: dict[str, Any]) -> tuple[str, float] | None:
    """A description of the first, and the size of the largest."""
    name, values = column.name, theirs["values"]
    if len(values) != len(column):
        return f"It finds {counted(len(values))}, and we find {len(column):,}.", np.nan
    are_numbers = isinstance(values, np.ndarray)
    # R takes Python's True and False as text, which gives the same indicator as our truth values.
    if are_numbers != holds_numbers(column) and pd.api.types.infer_dtype(column) != "boolean":
        kinds = ("numbers", "text") if are_numbers else ("text", "numbers")
        return f"It takes column {name!r} as {kinds[0]}, and we take it as {kinds[1]}.", np.nan
    ours = to_floats(column) if are_numbers else data.text(name).to_numpy(object)
    is_missing = pd.isna(ours)
    # R's NA is a signalling NaN, of which numpy would warn.
    with np.errstate(invalid="ignore"):
        differs = (is_missing != (theirs["missing"] == 1)) | (~is_missing & (ours != np.asarray(values, ours.dtype)))
        size = np.abs(ours - values)[differs].max(initial=0) if are_numbers else np.nan
    if not differs.any():
        return None
    row = differs.argmax()
    where = f"Column {name!r} differs in {counted(differs.sum())}, first in row {row}"
    return f"{where}, with {quoted([values[row]])} for our {quoted([ours[row]])}.", float(size)
