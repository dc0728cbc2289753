"""Reading a user's data file into a tidy table, and finding columns in it."""

import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from twinforest.cli.delimited import MISSING_MARKS, read_delimited
from twinforest.core.messages import counted, quoted

_TRUTH_VALUES = {"true": True, "false": False}


def read_table(path: Path, table_name: str | None = None) -> pd.DataFrame:
    """Row names, if the file has them, become the index. Otherwise rows are numbered from 0."""
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".sav", ".sas7bdat", ".gz", ".zip", ".json"):
        raise ValueError(f"{suffix} files are not supported. Save {path} as CSV, TSV, Parquet, .dta, .xlsx or .rds.")
    tables = _read_binary(path, _READERS[suffix]) if suffix in _READERS else {"": read_delimited(path)}
    return _tidy(_choose_table(tables, table_name, path), path)


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """The column of that name, or else the one that differs from it only in case and padding."""
    matches = [column for column in table.columns if column == name.strip()] or [
        column for column in table.columns if column.casefold() == name.strip().casefold()
    ]
    if not matches:
        raise ValueError(
            f"{option} {name!r} is not a column. The first row of the file must name the columns, "
            f"and has {quoted(table.columns, most=30)}."
        )
    if len(matches) > 1:
        raise ValueError(f"{option} {name!r} matches {len(matches)} columns: {quoted(matches)}. Rename the copies.")
    return matches[0]


def refuse_mixed_spellings(table: pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if table[name].dtype.kind == "O" and not isinstance(table[name].dtype, pd.CategoricalDtype):
            labels = pd.Series(table[name].dropna().unique()).astype(str)
            if len(clashes := labels[labels.str.casefold().duplicated(keep=False)]):
                raise ValueError(
                    f"Column {name!r} has labels that differ only in case: {quoted(clashes)}. "
                    "Spell each one way, or list the column after --categorical if they really differ."
                )


def _read_binary(path: Path, reader: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    try:
        return reader(path)
    except ImportError as error:
        raise ValueError(f"Reading {path} needs another package: {error}") from None
    except Exception as error:  # Each library has its own exceptions for a damaged or foreign file.
        raise ValueError(f"{path} could not be read as a {path.suffix} file: {error}") from None


def _read_excel(path: Path) -> dict[str, Any]:
    sheets = pd.read_excel(path, sheet_name=None, header=None, keep_default_na=False, na_values=MISSING_MARKS)
    filled = {name: sheet.dropna(how="all") for name, sheet in sheets.items() if sheet.notna().any(axis=None)}
    # The header is read as data, because pandas would rename duplicates.
    return {
        name: sheet.iloc[1:].set_axis(sheet.iloc[0].fillna("").tolist(), axis=1).reset_index(drop=True).infer_objects()
        for name, sheet in filled.items()
    }


def _read_r_data(path: Path) -> dict[str, Any]:
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About classes such as tibbles, which it reads as data frames.
        objects = {"": rdata.read_rds(path)} if path.suffix.lower() == ".rds" else rdata.read_rda(path)
    return {name: value.reset_index(drop=True) for name, value in objects.items() if isinstance(value, pd.DataFrame)}


_READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".parquet": lambda path: {"": pd.read_parquet(path)},
    # Labelled values keep their numbers, as in R's haven.
    ".dta": lambda path: {"": pd.read_stata(path, convert_categoricals=False)},
    ".xlsx": _read_excel,
    ".rds": _read_r_data,
    ".rda": _read_r_data,
    ".rdata": _read_r_data,
}


def _choose_table(tables: dict[str, Any], name: str | None, path: Path) -> pd.DataFrame:
    if not tables:
        raise ValueError(f"{path} holds no table of data.")
    if name is None and len(tables) == 1:
        return next(iter(tables.values()))
    if name not in tables:
        held = "one unnamed table" if "" in tables else f"{counted(len(tables), 'table')}: {quoted(tables, most=20)}"
        raise ValueError(f"{path} holds {held}. Name one with --table, or leave it out if there is only one.")
    return tables[name]


def _tidy(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = [re.sub(r"^Unnamed: \d+$", "", str(name).strip()) for name in table.columns]
    index, kept = table.index, []
    for position, name in enumerate(names):
        column = _tidy_text(table.iloc[:, position])
        if name:
            kept.append(column.rename(name))
        elif position == 0 and column.notna().all() and column.is_unique:
            index = pd.Index(column.to_numpy())
        elif column.notna().any():
            raise ValueError(
                f"Column {position + 1} of {path} has values but no name. "
                "The first row must name every column, with no title above it."
            )
    if not kept:
        raise ValueError(f"{path} has no named columns.")
    return pd.concat(kept, axis=1).set_axis(index)


def _tidy_text(column: pd.Series) -> pd.Series:
    """Strip padding, which can hide missing marks, numbers and truth values."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    column = column.astype(object).map(lambda value: value.strip() if isinstance(value, str) else value)
    column = column.mask(column.isin(MISSING_MARKS) | column.isna())
    observed = column.dropna().astype(str)
    if observed.str.lower().isin(_TRUTH_VALUES).all():
        return column.map(lambda value: _TRUTH_VALUES.get(str(value).lower())).infer_objects()
    # Long digit strings are identifiers that a double would merge.
    if pd.to_numeric(observed, errors="coerce").notna().all() and not observed.str.fullmatch(r"\d{16,}").any():
        return column.astype(float)
    return column
