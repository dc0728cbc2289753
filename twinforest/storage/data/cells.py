"""From a grid of text to a table with types: what text files and spreadsheets share."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twinforest.core.dates import parse_dates
from twinforest.core.messages import counted, quoted, warn
from twinforest.native.text.numbers import EMPTY, WHOLE, WORD, Numbers
from twinforest.storage.data.file import DataFile, merges_labels
from twinforest.storage.data.layout import count_summary_rows

_GAPS_FOR_R = ["", "NA"]
_GAPS = [*_GAPS_FOR_R, "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "#NULL!", "<NA>", "."]
_TRUTH_VALUES = {"true": True, "false": False, "T": True, "F": False}


@dataclass(frozen=True)
class Grid:
    """The cells below a header, without padding and without blank rows."""

    names: list[str]
    columns: list[pa.LargeStringArray]
    numbers: list[Numbers]
    stored_as_text: frozenset[int] = field(default_factory=frozenset)
    """The columns that the file itself marks as text, which are therefore never numbers or gaps."""
    is_plain_csv: bool = False


def to_data_file(grid: Grid, source: str) -> DataFile:
    end = len(grid.columns[0]) - count_summary_rows(grid.columns, grid.numbers)
    is_plain = grid.is_plain_csv and end == len(grid.columns[0])
    if dropped := len(grid.columns[0]) - end:
        warn(f"The last {counted(dropped)} of {source} held totals or means, and not data: left out.", UserWarning)
    index, kept, cells, codes, positions = pd.RangeIndex(end), [], {}, {}, {}
    for place, name in enumerate(grid.names):
        written, numbers = grid.columns[place][:end], grid.numbers[place].head(end)
        if place in grid.stored_as_text:
            column = _text(written, numbers.kinds == EMPTY)
        else:
            is_gap = _is_in(written, _GAPS) if (numbers.kinds == WORD).any() else numbers.kinds == EMPTY
            is_plain = is_plain and not (is_gap.any() and (is_gap & ~_is_in(written, _GAPS_FOR_R)).any())
            column = _typed(written, numbers, is_gap)
            if column.dtype.kind == "O" and numbers.num_numbers == np.count_nonzero(~is_gap):
                codes[name] = pd.Series(numbers.values, name=name)
        if name and not name.startswith("Unnamed: "):
            kept.append((name, column))
            cells[name], positions[name] = written, place
        elif place == 0 and column.notna().all() and column.is_unique:
            index = pd.Index(column.to_numpy())
        elif column.notna().any():
            raise ValueError(
                f"Column {place + 1} of {source} has values but no name: {quoted(column.dropna().unique()[:3])}. "
                "Name every column in one row."
            )
    if not kept:
        raise ValueError(f"{source} has no named columns.")
    codes = {name: column.set_axis(index) for name, column in codes.items()}
    table = pd.DataFrame({place: values for place, (_, values) in enumerate(kept)}).set_axis(index)
    return DataFile(table.set_axis([name for name, _ in kept], axis=1), cells, codes, positions if is_plain else None)


def _typed(cells: pa.LargeStringArray, numbers: Numbers, is_gap: np.ndarray) -> pd.Series:
    if (numbers.kinds == WHOLE).all() and 2**53 <= np.abs(numbers.values).max() < 2**63:
        return pd.Series([int(cell) for cell in cells.to_pylist()])  # A long identifier keeps its digits.
    if numbers.num_numbers == np.count_nonzero(~is_gap):
        return _text(cells, is_gap) if _are_labels(cells, numbers) else _numeric(cells, numbers)
    text = _text(cells, is_gap)
    spellings = text.dropna().unique()[: 2 * len(_TRUTH_VALUES)]
    truths = {word: _TRUTH_VALUES.get(word, _TRUTH_VALUES.get(word.lower())) for word in spellings}
    if None not in truths.values() and text.dropna().isin(truths).all():
        return text.astype(object).map(truths).infer_objects()
    dates = parse_dates(text)
    return text if dates is None else dates


def _are_labels(cells: pa.LargeStringArray, numbers: Numbers) -> bool:
    """Numbers that repeat, or are whole, may be labels. They must stay text if reading them would merge some."""
    suspects = numbers.values[numbers.is_unusual & (numbers.kinds > WORD)]
    if not len(suspects):
        return False
    if (numbers.kinds > WHOLE).any():
        ordered = np.sort(numbers.values)
        if 2 * np.count_nonzero(ordered[1:] == ordered[:-1]) < numbers.num_numbers:
            return False
    has_their_value = pd.Series(numbers.values).isin(suspects).to_numpy()
    return merges_labels(cells.filter(pa.array(has_their_value)), numbers.values[has_their_value])


def _numeric(cells: pa.LargeStringArray, numbers: Numbers) -> pd.Series:
    are_integers = (numbers.kinds == WHOLE).all() and np.abs(numbers.values).max() < 2**53
    return pd.Series(numbers.values.astype(np.int64) if are_integers else numbers.values)


def _text(cells: pa.LargeStringArray, is_gap: np.ndarray) -> pd.Series:
    return cells.to_pandas().mask(is_gap)


def _is_in(cells: pa.LargeStringArray, words: list[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(words, pa.large_string())).to_numpy(zero_copy_only=False)
