"""The numbers in columns of text, and which of the point and the comma is their decimal mark."""

import numpy as np
import pyarrow as pa

from twinforest.core.machine import thread_count
from twinforest.core.messages import quoted
from twinforest.native.parallel import run_tasks
from twinforest.native.text.numbers import FRACTIONAL, WHOLE, WORD, Numbers, parse_numbers

_NO_MARK = -1
_OTHER_MARK = {".": ",", ",": "."}
_FEWEST_HUNDREDS = 3
_FIRST_CELLS = 50


def read_numbers(cells: pa.LargeStringArray, decimal: str = ".", grouped: bool = False) -> Numbers:
    """With `grouped`, the other mark may separate thousands."""
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(memoryview(offsets).toreadonly(), np.int64)[cells.offset : cells.offset + len(cells) + 1]
    found = Numbers(np.empty(len(cells)), np.empty(len(cells), np.uint8), np.empty(len(cells), bool))
    group_mark = ord(_OTHER_MARK[decimal]) if grouped else _NO_MARK
    text = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
    parse_numbers(text, starts, ord(decimal), group_mark, found)
    return found


def read_columns(
    columns: list[pa.LargeStringArray], names: list[str], separator: str, decimal: str | None
) -> list[Numbers]:
    """The numbers of every column of a text file.

    A column's own cells usually settle its mark, as 0.5 or 1.234,56 does. A column such as 804, 1.370 can be read
    either way, and follows the file's other columns or else the custom of its separator.
    """
    if decimal is not None:
        return [read_numbers(cells, decimal, grouped=True) for cells in columns]
    readings = run_tasks(lambda cells: _best_readings(cells, separator), columns, thread_count(None), "Reading")
    settled = {next(iter(each)) for each in readings if len(each) == 1 and _is_numeric(*each.values())}
    return [_choose(*column, separator, settled) for column in zip(readings, columns, names, strict=True)]


def _best_readings(cells: pa.LargeStringArray, separator: str) -> dict[str, Numbers]:
    """By decimal mark, the readings that make numbers of the most cells. Without any mark there is one, under ""."""
    # Between commas, a comma within a number is too unusual to guess at.
    point = read_numbers(cells, ".", grouped=separator != ",")
    if (point.kinds <= WHOLE).all() and not (point.kinds == WORD).any():
        return {"": point}
    # A few cells mostly rule out the other reading of a column that is all numbers.
    if not (point.kinds == WORD).any() and (read_numbers(cells[:_FIRST_CELLS], ",", grouped=True).kinds == WORD).any():
        return {".": point}
    comma = read_numbers(cells, ",", grouped=True)
    if point.num_numbers == comma.num_numbers:
        is_same = np.array_equal(point.values, comma.values, equal_nan=True)
        return {"": point} if is_same else {".": point, ",": comma}
    return {".": point} if point.num_numbers > comma.num_numbers or separator == "," else {",": comma}


def _is_numeric(numbers: Numbers) -> bool:
    return numbers.num_numbers > int(np.count_nonzero(numbers.kinds == WORD))


def _choose(
    readings: dict[str, Numbers], cells: pa.LargeStringArray, name: str, separator: str, settled: set[str]
) -> Numbers:
    first = next(iter(readings.values()))
    if len(readings) == 1 or not _is_numeric(first):
        return first
    written = "." if (readings["."].kinds == FRACTIONAL).any() else ","
    marks = {"."} if separator == "," else settled - {""}
    if not marks and written == ("," if separator == ";" else "."):
        marks = {written}
    # Bare hundreds beside numbers that all have three decimals are no way to write decimals.
    hundreds = first.values[(first.kinds == WHOLE) & (np.abs(first.values) >= 100)]
    if len(marks) == 1 and not (marks == {written} and len(np.unique(hundreds)) >= _FEWEST_HUNDREDS):
        return readings[marks.pop()]
    examples = cells.filter(pa.array(first.kinds > WHOLE))[:3].to_pylist()
    raise ValueError(
        f"Column {name!r} has numbers such as {quoted(examples)}, in which {written!r} may mark decimals or separate "
        "thousands. Say which mark is the decimal one, with decimal='.' or decimal=','."
    )
