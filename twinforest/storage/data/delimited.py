"""Reading CSV and TSV files as people save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from twinforest.storage.data.cells import Grid
from twinforest.storage.data.layout import ROWS_TO_INSPECT, find_header
from twinforest.storage.data.numbers import read_columns

# Of separators that fit equally well the first is taken, since commas also occur within numbers.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_BLOCK_BYTES = 2**23
_MOST_SOUGHT = 10


class _Record(NamedTuple):
    fields: list[str]
    end: int
    """Its end's position in the text."""


def read_delimited(contents: bytes, source: str, encoding: str | None, decimal: str | None) -> Grid:
    text, is_utf8 = decode(contents, source, encoding)
    heads = {separator: _first_records(text, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda separator: _fit_of(heads[separator]))
    records = heads[separator]
    if len(records) < 2:
        raise ValueError(f"{source} has no rows of data.")
    width = _usual_width(records)
    place = find_header([record.fields for record in records], width)
    names, start = records[place]
    if len(names) not in (width - 1, width):
        width = len(names)  # The first row that differs is reported below.
    columns, num_blank = _read_cells(text, start, separator, width, source)
    is_plain = is_utf8 and separator == "," and not (place or num_blank or decimal) and len(names) == width
    if len(names) < width:
        # Either each row ends in a separator, or R's write.table left the row names without a heading.
        names = ["", *names] if _is_filled(columns[-1]).any() else [*names, ""]
    return Grid(names, columns, read_columns(columns, names, separator, decimal), is_plain_csv=is_plain)


def decode(contents: bytes, source: str, encoding: str | None) -> tuple[bytes, bool]:
    """The text as UTF-8, and whether it was that already."""
    advice = "Name its encoding, as in encoding='cp1250'."
    if encoding is None:
        found = charset_normalizer.from_bytes(contents, cp_isolation=_ENCODINGS, threshold=np.inf).best()
        if found is None:
            raise ValueError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. {advice}")
        return (contents, True) if found.encoding == "utf_8" else (str(found).encode(), False)
    try:
        return contents.decode(encoding).encode(), False
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{source} cannot be read as {encoding!r}: {error}. {advice}") from None


def _first_records(text: bytes, separator: str) -> list[_Record]:
    """Without blank ones. They stop where the text is not valid with this separator."""
    end, records = 0, []

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
            end = line.end()
            yield line[0].decode("utf-8-sig")

    try:
        for fields in itertools.islice(
            csv.reader(lines(), delimiter=separator, skipinitialspace=True), 10 * ROWS_TO_INSPECT
        ):
            if any(map(str.strip, fields)):
                records.append(_Record([field.strip() for field in fields], end))
            if len(records) == ROWS_TO_INSPECT:
                break
    except csv.Error:
        pass  # A field grew without end, as it does between quotes that another separator would close.
    return records


def _usual_width(records: list[_Record]) -> int:
    """Of widths that are equally common the later one is taken, since titles come first."""
    return Counter(len(record.fields) for record in reversed(records)).most_common(1)[0][0]


def _fit_of(records: list[_Record]) -> int:
    """How many records a separator cuts to one width, allowing for a header that is one short."""
    width = _usual_width(records) if records else 0
    return sum(len(record.fields) > 1 and width - 1 <= len(record.fields) <= width for record in records) * (width > 1)


def _read_cells(
    text: bytes, start: int, separator: str, width: int, source: str
) -> tuple[list[pa.LargeStringArray], int]:
    """The columns from `start` on, and how many blank rows were left out of them."""
    body: Any = memoryview(text)[start:]
    has_quotes, ragged = text.find(b'"', start) >= 0, []
    if has_quotes and text.find(separator.encode() + b" ", start) >= 0:
        # Arrow opens a quotation only directly after the separator.
        body = re.sub(re.escape(separator.encode()) + b' +"(?!")', separator.encode() + b'"', body)

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    names = [str(place) for place in range(width)]
    table = arrow_csv.read_csv(
        pa.py_buffer(body),
        arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    if broken := [row for row in ragged if row.text.replace(separator, "").replace('""', "").strip()]:
        row = min(broken[:_MOST_SOUGHT], key=lambda row: _line_of(row.text, text, start))
        raise ValueError(
            f"Line {_line_of(row.text, text, start)} of {source} has {row.actual_columns} fields, but the table has "
            f"{width} columns. Each line below the header must be one whole row, with its quotes closed."
        )
    columns = [column.combine_chunks() for column in table.columns]
    # The last byte is that of a no-break space.
    if any(text.find(space, start) >= 0 for space in b" \t\xa0" if chr(space) != separator):
        columns = [pc.utf8_trim_whitespace(cells) for cells in columns]
    if has_quotes:
        _refuse_swallowed_rows(columns, text, start, separator, source)
    is_blank = np.ones(len(table), bool)
    for cells in columns:
        if is_blank.any():
            is_blank &= ~_is_filled(cells)
    if is_blank.all():
        raise ValueError(f"{source} has no rows of data.")
    if is_blank.any():
        columns = [cells.filter(pa.array(~is_blank)) for cells in columns]
    return columns, len(ragged) + int(is_blank.sum())


def _refuse_swallowed_rows(
    columns: list[pa.LargeStringArray], text: bytes, start: int, separator: str, source: str
) -> None:
    """A quote that is never closed takes the next rows into its cell, and can leave the right number of fields."""
    for cells in (cells for cells in columns if b"\n" in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()):
        for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
            if any(line.count(separator) == len(columns) - 1 > 0 for line in cell.splitlines()[1:]):
                line = text.count(b"\n", 0, text.find(cell.splitlines()[0].encode(), start)) + 1
                raise ValueError(f"A quote near line {line} of {source} is not closed, and takes in the next rows.")


def _line_of(row: str, text: bytes, start: int) -> int:
    found = re.compile(rb"(?<![^\r\n])" + re.escape(row.splitlines()[0].encode()) + rb"(?![^\r\n])").search(text, start)
    return len(re.findall(rb"\r\n?|\n", text[: found.start() if found else start])) + 1


def _is_filled(cells: pa.LargeStringArray) -> np.ndarray:
    return pc.binary_length(cells).to_numpy() > 0
