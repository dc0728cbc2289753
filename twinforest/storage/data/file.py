"""A table as it was read from a file, with what the file says beyond its values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twinforest.storage.data.numbers import read_numbers


@dataclass(frozen=True)
class DataFile:
    table: pd.DataFrame
    cells: dict[str, pa.LargeStringArray] = field(default_factory=dict)
    """Each column as it was written, if the format keeps text."""
    codes: dict[str, pd.Series] = field(default_factory=dict)
    """The numbers behind each column that is not numeric in `table`: one with value labels, or with spellings that
    differ as text only.
    """
    plain_positions: dict[str, int] | None = None
    """Each column's place in the file, if that is a plain CSV which R's `read.csv` can read as it is."""

    def without_value_labels(self) -> "DataFile":
        table = self.table.copy()
        for name in (name for name in self.codes if name not in self.cells):
            table[name] = self.codes[name]
        return replace(self, table=table)

    def text(self, name: str) -> pd.Series:
        """A column as it was written, so that 007 is not 7."""
        column = self.table[name]
        if name not in self.cells:
            return column
        return pd.Series(self.cells[name].to_pylist(), column.index, object, name).where(column.notna())

    def labels(self, name: str) -> pd.Series:
        """A column whose values name groups. It stays numbers, as in R, unless that would merge different labels."""
        column = self.table[name]
        is_merged = name in self.cells and column.dtype.kind in "fi" and merges_labels(self.cells[name], column)
        return self.text(name) if is_merged else column

    def numbers(self, name: str) -> pd.Series:
        """A column that is known to hold amounts, as numbers if it can be had so."""
        column = self.codes.get(name, self.table[name])
        if pd.api.types.infer_dtype(column) != "string":
            return column
        values = read_numbers(pa.array(column.fillna(""), pa.large_string())).values
        return pd.Series(values, column.index, name=name) if (np.isnan(values) == column.isna()).all() else column


def merges_labels(cells: pa.LargeStringArray, values: Any) -> bool:
    """Whether two spellings give one number, as 1.1 and 1.10 do. Those that differ as 1, +1 and 1.0 do are one."""
    values = np.asarray(values, np.float64)
    spellings, num_values = (
        cells.filter(pa.array(~np.isnan(values))).unique(),
        len(pd.unique(values[~np.isnan(values)] + 0)),
    )
    if len(spellings) == num_values:
        return False
    plain = pd.Series(spellings.to_pylist()).str.replace(r"^\+|[.,]0*$", "", regex=True).replace("-0", "0")
    return plain.nunique() > num_values
