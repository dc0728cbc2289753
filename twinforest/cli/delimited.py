"""Reading CSV and TSV files as people save them."""

import csv
import io
import re
from pathlib import Path

import pandas as pd

MISSING_MARKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "."]
_SEPARATORS = ",;\t|"


def read_delimited(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f'{path} is not UTF-8 text (byte {error.start:,} is invalid). Save it as "CSV UTF-8".'
        ) from None
    separator = _separator(text)
    header, width, skipped = _layout(text, separator, path)
    # Where commas do not separate fields, one between digits is the decimal mark. With tabs, 1,234 could as
    # well be a thousand, so only a comma that cannot be a thousands separator settles it.
    decimal_comma = r"\d,\d" if separator == ";" else r"\d,(\d{1,2}|\d{4,})\b"
    table = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(width),
        skiprows=skipped,
        decimal="," if separator != "," and re.search(decimal_comma, text.partition("\n")[2]) else ".",
        skipinitialspace=True,
        keep_default_na=False,
        na_values=MISSING_MARKS,
        float_precision="round_trip",
        low_memory=False,
    )
    if width > len(header):
        # Either each row ends in a separator, or R's write.table left the row names without a heading.
        header = [*header, ""] if table[width - 1].isna().all() else ["", *header]
    return table.set_axis(header, axis=1)


def _separator(text: str) -> str:
    first_line = re.sub(r'"[^"]*"', "", text.lstrip().partition("\n")[0])
    return max(_SEPARATORS, key=first_line.count)


def _layout(text: str, separator: str, path: Path) -> tuple[list[str], int, list[int]]:
    """The header, the width of the data, and the numbers of the records that are not data.

    pandas would fill a short row with missing values in silence, so the rows are measured here.
    """
    header: list[str] = []
    width, skipped = 0, []
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for number, fields in enumerate(reader):
            if not any(field.strip() for field in fields):
                skipped.append(number)
            elif not header:
                header = fields
                skipped.append(number)
            elif not width and len(fields) - len(header) in (0, 1):
                width = len(fields)
            elif len(fields) != width:
                raise ValueError(
                    f"Line {reader.line_num} of {path} has {len(fields)} fields, but the lines before it have "
                    f"{width or len(header)}. The first line must name the columns, with no title above it, "
                    "and each later line must be one whole row."
                )
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} of {path} is not valid CSV: {error}.") from None
    if not width:
        raise ValueError(f"{path} has no rows of data.")
    return header, width, skipped
