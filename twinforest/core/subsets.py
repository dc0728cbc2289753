"""The rows of a fit that an analysis uses, and its other arguments on those rows."""

import numpy as np
import pandas as pd

from twinforest.core.alignment import align_rows, find_labels
from twinforest.core.data import Sample
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, as_series
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers, holds_numbers, refuse_missing

# The chance that so many positions fall into the order of their labels by accident is 1 in 40,320.
_FEWEST_TO_TELL = 8


def select_rows(sample: Sample, subset: Vector | None) -> Array:
    """Row positions, from a mask, from positions, or from labels: a pandas `Index`, or values that are not numbers."""
    if subset is None:
        return np.arange(sample.num_rows)
    series = as_series(subset.to_flat_index() if isinstance(subset, pd.MultiIndex) else subset, "subset")
    refuse_missing(series, "subset")
    if pd.api.types.infer_dtype(series) == "boolean":
        rows = np.flatnonzero(as_series(sample.align(subset, "subset"), "subset", sample.num_rows).to_numpy(dtype=bool))
    elif len(series) and sample.has_user_index and (isinstance(subset, pd.Index) or not holds_numbers(series)):
        rows = find_labels(subset if isinstance(subset, pd.Index) else pd.Index(series), sample.index, "subset")
    else:
        _refuse_labels_as_positions(sample, pd.Index(series), isinstance(subset, pd.Index))
        rows = _check_positions(series, sample.num_rows)
    if not len(rows):
        raise ValueError("subset is empty. Select at least two rows.")
    if repeats := len(rows) - len(np.unique(rows)):
        raise ValueError(f"subset repeats {counted(repeats)}. List each row once; a 0/1 mask must have a boolean type.")
    return rows


def on_rows(sample: Sample, table: Table, name: str, rows: Array) -> pd.DataFrame:
    """The part of `table` that belongs to `rows`. It has a row for each of the fit, or for each of `rows`."""
    frame = as_frame(table, name)
    if len(frame) == sample.num_rows:
        return as_frame(sample.align(table, name), name).iloc[rows]
    # A fit without labels numbers its rows, and a table that has just the subset's numbers is labelled by those.
    is_labelled = sample.has_user_index or frame.index.isin(rows).all()
    frame = as_frame(align_rows(table, sample.index[rows] if is_labelled else None, name), name)
    if len(frame) != len(rows):
        given = counted(len(frame), "value" if frame.shape[1] == 1 else "row")
        raise ValueError(f"{name} has {given}. Give one for each row of the fit, or of the subset.")
    return frame


def _check_positions(series: pd.Series, num_rows: int) -> Array:
    positions = check_numbers(series, "subset", len(series))
    invalid = (positions != np.floor(positions)) | (positions < 0) | (positions >= num_rows)
    if invalid.any():
        raise ValueError(
            f"subset has {counted(invalid.sum(), 'value')} out of range ({quoted(series[invalid])}). "
            f"Pass a boolean mask, or whole row positions from 0 to {num_rows - 1}."
        )
    return positions.astype(np.int64)


def _refuse_labels_as_positions(sample: Sample, given: pd.Index, is_index: bool) -> None:
    """Positions that were picked by a mask rise. Labels that were picked from a shuffled table follow its order."""
    if given.is_monotonic_increasing:
        return
    if is_index:
        raise ValueError("subset is a pandas Index, but the fit was given rows without labels. Pass a boolean mask.")
    if len(given) >= _FEWEST_TO_TELL and sample.index.is_unique and sample.index.dtype.kind in "iu":
        as_labels = sample.index.get_indexer(given)
        if as_labels[0] >= 0 and (np.diff(as_labels) > 0).all():
            raise ValueError(
                f"subset lists {quoted(given)}, which are labels of the fit's rows, but a list of numbers means "
                "positions. Pass pd.Index(subset) for labels, or a boolean mask."
            )
