"""Reading labelled tables for the forests that estimate several coefficients at once."""

import pandas as pd

from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Table


def coefficient_labels(coefficients: list[str], outcomes: list[str]) -> pd.Index:
    several = [f"{outcome}: {each}" for outcome in outcomes for each in coefficients]
    return pd.Index(coefficients if len(outcomes) == 1 else several)


def is_named(table: Table) -> bool:
    """Whether the user named the table's columns, or the entries of a series that has one for each column."""
    if not has_names(table):
        return False
    labels = table.index if isinstance(table, pd.Series) else as_frame(table, "").columns
    return not labels.equals(pd.RangeIndex(len(labels)))


def by_row(**nuisances: Table | None) -> dict[str, Table]:
    """Those that surely have a row for each of the fit's. A series can have an entry for each column instead."""
    return {name: table for name, table in nuisances.items() if isinstance(table, pd.DataFrame)}
