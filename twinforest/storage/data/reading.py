"""`read_table`: the one reader of data files, for Python and the command line."""

import bz2
import functools
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import counted, quoted
from twinforest.storage.data import spreadsheets, typed
from twinforest.storage.data.cells import to_data_file
from twinforest.storage.data.delimited import read_delimited
from twinforest.storage.data.file import DataFile

_READERS: dict[str, Callable[[Path], typed.Tables]] = {
    ".parquet": typed.read_parquet,
    **dict.fromkeys([".xlsx", ".xlsm"], spreadsheets.read_xlsx),
    ".xls": spreadsheets.read_xls,
    **dict.fromkeys([".rds", ".rda", ".rdata"], typed.read_r_data),
    **{
        suffix: functools.partial(typed.read_statistical, f"read_{kind}")
        for suffix, kind in {
            ".dta": "dta",
            ".sav": "sav",
            ".zsav": "sav",
            ".por": "por",
            ".sas7bdat": "sas7bdat",
            ".xpt": "xport",
        }.items()
    },
}
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_UNSUPPORTED = (".ods", ".xlsb", ".json", ".feather")


def read_table(
    path: str | os.PathLike[str],
    table: str | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    value_labels: bool = True,
) -> pd.DataFrame:
    r"""Read a data file as the command line does. Numbers in text get the bits that R's `read.csv` gives them.

    Parameters
    ----------
    path : str or path
        CSV or TSV, plain or compressed; Excel; Parquet; or a file of Stata, SPSS, SAS or R.
    table : str, optional
        The sheet, data frame or archive member, in a file that holds several.
    encoding : str, optional
        Of a text file. UTF-8, UTF-16 and Windows-1252 are recognised without it.
    decimal : {".", ","}, optional
        The decimal mark of a text file, if its numbers do not show it. The other mark may then separate thousands.
    value_labels : bool
        False gives the codes behind the value labels of Stata and SPSS.

    Returns
    -------
    pandas.DataFrame
        Row names, if the file has them, are the index. Otherwise rows are numbered from 0. A column whose values all
        have value labels is categorical.

    Raises
    ------
    ValueError
        If the file cannot be read, or can be read in more than one way. The message names the cause.

    Examples
    --------
    >>> from pathlib import Path
    >>> from twinforest import read_table
    >>> _ = Path("trial.csv").write_text("y,w\n1.5,0\n2.25,1\n")
    >>> read_table("trial.csv")
          y  w
    0  1.50  0
    1  2.25  1
    """
    return read_file(Path(path), table, encoding, decimal, value_labels).table


def read_file(
    path: Path,
    table: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    value_labels: bool = True,
) -> DataFile:
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    suffix, decimal = path.suffix.lower(), None if decimal is None else settings.one_of("decimal", decimal, (".", ","))
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{suffix} files are not supported. Save {path} as CSV, .xlsx or Parquet.")
    if suffix in _READERS and (encoding or decimal):
        raise ValueError(f"encoding= and decimal= are for text files, but {path} is a {suffix} file. Leave them out.")
    try:
        tables = _READERS[suffix](path) if suffix in _READERS else _text_tables(path, encoding, decimal)
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each library has its own exceptions for a damaged or foreign file.
        raise ValueError(f"{path} could not be read as a {path.suffix} file: {error}") from None
    if not tables:
        raise ValueError(f"{path} holds no table of data.")
    table = next(iter(tables)) if table is None and len(tables) == 1 else table
    if table not in tables:
        held = "one unnamed table" if "" in tables else f"{counted(len(tables), 'table')}: {quoted(tables, most=20)}"
        raise ValueError(f"{path} holds {held}. Name one with table=, or leave it out if there is only one.")
    data = tables[table]()
    return data if settings.flag("value_labels", value_labels) else data.without_value_labels()


def _text_tables(path: Path, encoding: str | None, decimal: str | None) -> typed.Tables:
    def read(contents: bytes) -> DataFile:
        data = to_data_file(read_delimited(contents, str(path), encoding, decimal), str(path))
        return replace(data, plain_positions=None) if path.suffix.lower() in (".zip", *_DECOMPRESSORS) else data

    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden companion for each file.
            names = [
                name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")
            ]
            return {name: functools.partial(read, archive.read(name)) for name in names}
    return {"": functools.partial(read, _DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes()))}
