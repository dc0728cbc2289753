"""Reading the sheets of a workbook."""

import datetime
import functools
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from twinforest.core.messages import counted, quoted
from twinforest.core.typing import Array
from twinforest.native.text.numbers import WHOLE, WORD
from twinforest.storage.data.cells import Grid, to_data_file
from twinforest.storage.data.file import DataFile
from twinforest.storage.data.layout import ROWS_TO_INSPECT, find_header
from twinforest.storage.data.numbers import read_numbers

Merged = tuple[slice, slice]
"""The rows and the columns of a block of merged cells."""


def read_xlsx(path: Path) -> dict[str, Callable[[], DataFile]]:
    book = _open_xlsx(path, data_only=False)
    filled = [sheet for sheet in book.worksheets if any(value is not None for row in sheet.values for value in row)]
    return {sheet.title: functools.partial(_read_xlsx_sheet, sheet, path) for sheet in filled}


def read_xls(path: Path) -> dict[str, Callable[[], DataFile]]:
    from python_calamine import CalamineWorkbook

    tables: dict[str, Callable[[], DataFile]] = {}
    with CalamineWorkbook.from_path(path) as book:
        for sheet in map(book.get_sheet_by_name, book.sheet_names):
            blocks = sheet.merged_cell_ranges or []
            merged = [(slice(top, bottom + 1), slice(left, right + 1)) for (top, left), (bottom, right) in blocks]
            if sheet.height:
                tables[sheet.name] = functools.partial(
                    _read_sheet, sheet.to_python(skip_empty_area=False), merged, path
                )
    return tables


def _open_xlsx(path: Path, data_only: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
        return openpyxl.load_workbook(path, data_only=data_only)


def _read_xlsx_sheet(sheet: Any, path: Path) -> DataFile:
    """A workbook keeps each formula's last result, unless a program wrote it that cannot calculate."""
    if formulas := [cell.coordinate for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]:
        sheet = _open_xlsx(path, data_only=True)[sheet.title]
        # Some of those programs store no result, and others store 0 for every formula.
        uncalculated = [place for place in formulas if sheet[place].value is None and sheet[place].data_type == "n"]
        if uncalculated or (len(formulas) > 2 and all(sheet[place].value == 0 for place in formulas)):
            places = uncalculated or formulas
            raise ValueError(
                f"{path} has {counted(len(places), 'formula')} without a stored result, in {quoted(places)}. "
                "Open it in a spreadsheet program, recalculate and save it, or replace the formulas by their values."
            )
    merged = [
        (slice(block.min_row - 1, block.max_row), slice(block.min_col - 1, block.max_col))
        for block in sheet.merged_cells.ranges
    ]
    return _read_sheet(sheet.values, merged, path)


def _read_sheet(rows: Iterable[Iterable[Any]], merged: list[Merged], path: Path) -> DataFile:
    values = np.array([list(row) for row in rows], object)
    text = np.frompyfunc(_spelling, 1, 1)(values)
    filled = np.flatnonzero((text != "").any(axis=1))
    if len(filled) < 2:
        raise ValueError(f"{path} has no rows of data.")
    used = np.flatnonzero((text != "").any(axis=0))
    header = filled[find_header(text[filled[:ROWS_TO_INSPECT]][:, used].tolist(), len(used))]
    # A merged cell shows its value across its whole block. A heading is only carried down, so as to name one column.
    for down, across in merged:
        across = across if down.start > header else slice(across.start, across.start + 1)
        values[down, across], text[down, across] = values[down.start, across.start], text[down.start, across.start]
    body = filled[filled > header]
    if not len(body):
        raise ValueError(f"{path} has no rows of data.")
    used = np.flatnonzero((text[header:] != "").any(axis=0))
    return to_data_file(_as_grid(text[header, used].tolist(), values[body][:, used], text[body][:, used]), str(path))


def _as_grid(names: list[str], values: Array, text: Array) -> Grid:
    columns = [pa.array(column, pa.large_string()) for column in text.T]
    numbers = [read_numbers(cells) for cells in columns]
    kinds: Any = np.frompyfunc(type, 1, 1)(values)
    for place, column in enumerate(numbers):
        # A cell that holds a number keeps its bits, as R's readxl gives them.
        is_float = np.equal(kinds[:, place], np.array(float, object)) & (column.kinds > WORD) & (column.kinds != WHOLE)
        column.values[is_float] = values[is_float, place]
    is_text = np.equal(kinds, np.array(str, object)) | (text == "")
    return Grid(names, columns, numbers, frozenset(np.flatnonzero(is_text.all(axis=0)).tolist()))


def _spelling(value: Any) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None or value == "#N/A" else str(value).strip()
