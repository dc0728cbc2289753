"""Finding the data in a grid that was laid out for people: below any title, and above any totals."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from twinforest.core.typing import Array
from twinforest.native.text.numbers import Numbers

ROWS_TO_INSPECT = 60
_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_TO_SUM = 5
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = r"(grand |sub-?)?totals?|sum|summe|gesamt\w*|somme|totale|totaal|suma"
_TOTAL_LABEL = re.compile(rf"({_TOTAL})\W*", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(rf"\b({_TOTAL}|means?|average|avg|mittelwert|moyenne|all|overall)\b", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]], width: int) -> int:
    """Which of the first rows names the columns. None of them is blank, and the data's rows have `width` cells."""
    filled = [sum(map(bool, row)) for row in rows]
    used = max(count for count, row in zip(filled, rows, strict=True) if len(row) <= width)
    numbers = [sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in rows]
    first_with_numbers = next((place for place, count in enumerate(numbers) if count), 0)
    for place, row in enumerate(rows):
        # R leaves its row names without a heading, so a header can be one short. A title can be that long too, but
        # then a full row of names follows it.
        is_sparse = filled[place] <= max(2, used // 2) and filled[place] < used - (not row[0] or used > 2)
        is_outdone = bool(row[0]) and filled[place] < used and used in filled[place:first_with_numbers]
        if not (is_sparse or is_outdone) and len(row) in (width - 1, width):
            return 0 if 2 * numbers[place] > filled[place] else place
    return 0


def count_summary_rows(columns: list[pa.LargeStringArray], numbers: list[Numbers]) -> int:
    """How many rows at the end hold the sums or the means of those above."""
    num_rows = len(columns[0])
    for count in range(min(_MOST_SUMMARY_ROWS, num_rows - 2), 0, -1):
        end = num_rows - count
        if all(_summarises(columns, numbers, row, end) for row in range(end, num_rows)):
            return count
    for cells in columns:
        last = cells[-1].as_py()
        if _TOTAL_LABEL.fullmatch(last) and cells.to_pylist().count(last) == 1:
            raise ValueError(
                f"The last row is labelled {last!r}, but does not hold the sums of the rows above. "
                "Remove it and any rows of subtotals, or change the label if the row is data."
            )
    return 0


def _summarises(columns: list[pa.LargeStringArray], numbers: list[Numbers], row: int, end: int) -> bool:
    """With a label such as "Total", a sum or a mean will do. Without one, every number must be a sum or a mean."""
    is_labelled = _has_summary_label(columns, numbers, row, end)
    if not is_labelled and end < _FEWEST_ROWS_TO_SUM:
        return False
    num_sums = num_matches = num_others = 0
    for cells, column in zip(columns, numbers, strict=True):
        above, value = column.values[:end], column.values[row]
        if not np.isfinite(value) or not np.isfinite(above).any():
            continue
        is_sum, is_mean = _is_sum_or_mean(above[np.isfinite(above)], value, cells[row].as_py())
        if not (is_sum or is_mean or is_labelled):
            return False
        num_sums += bool(is_sum and np.count_nonzero(np.nan_to_num(above)) > 2 and value not in above)
        num_matches, num_others = num_matches + (is_sum or is_mean), num_others + (not (is_sum or is_mean))
    if is_labelled:
        return num_matches > num_others
    # One sum could be chance, unless the row also leaves cells empty.
    return num_sums > 1 or (num_sums == 1 and any(not cells[row].as_py() for cells in columns))


def _has_summary_label(columns: list[pa.LargeStringArray], numbers: list[Numbers], row: int, end: int) -> bool:
    """A word that is also a value of its column above, as "average" may be, is data."""
    words = (
        (cells, cells[row].as_py())
        for cells, column in zip(columns, numbers, strict=True)
        if np.isnan(column.values[row])
    )
    return any(_SUMMARY_LABEL.search(word) and cells[:end].index(word).as_py() < 0 for cells, word in words)


def _is_sum_or_mean(above: Array, value: float, written: str) -> tuple[bool, bool]:
    """To the digits that are shown. A spreadsheet adds up its own digits, so the terms' rounding counts too."""
    decimals = re.search(r"[.,](\d+)$", written)
    unit = 10.0 ** -len(decimals[1]) if decimals and not value.is_integer() else 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        total, size = above.sum(), np.abs(above).sum()
        are_whole = unit == 1 and (above == np.round(above)).all()
        slack = 1e-12 * size + (0 if are_whole else min(unit * np.sqrt(len(above)), 0.02 * size / len(above)))
        is_mean = abs(total / len(above) - value) <= 1e-12 * size + min(unit, 0.02 * size / len(above))
    return bool(abs(total - value) <= slack), bool(is_mean)
