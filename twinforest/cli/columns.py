"""Finding the columns that the options name, and giving each the form that its role needs."""

import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.covariates import observed_levels
from twinforest.core.messages import quoted
from twinforest.core.typing import Array
from twinforest.core.vectors import holds_numbers
from twinforest.storage.data.file import DataFile
from twinforest.storage.data.reading import read_file

_CONTROL_LABEL = re.compile(
    r"(\d+\W+)?(controls?|placebo|comparison|untreated|not treated|no treatment|no|none)( group| arm)?", re.IGNORECASE
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])id([\W_]|$))|[a-z]I[dD]$|(?i:^(row|case|record|person|resp|subj|hh|p)\w{0,7}id$)")
_FEWEST_IDS = 20


def open_data(arguments: Namespace) -> DataFile:
    reading = {name: getattr(arguments, name) for name in ("table", "encoding", "decimal", "value_labels")}
    return read_file(arguments.file, **reading)


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """The column of that name, or else the one that differs from it only in case and padding."""
    matches = [column for column in table.columns if column == name.strip()] or [
        column for column in table.columns if column.casefold() == name.strip().casefold()
    ]
    if not matches:
        raise ValueError(f"{option} {name!r} is not a column. The file has {quoted(table.columns, most=30)}.")
    if len(matches) > 1:
        raise ValueError(f"{option} {name!r} matches {len(matches)} columns: {quoted(matches)}. Rename the copies.")
    return matches[0]


def find_columns(table: pd.DataFrame, names: list[str], option: str) -> list[str]:
    """Names may also come as one list with commas."""
    parts = [part for name in names for part in ([name] if name in table.columns else name.split(",")) if part]
    unique = set(table.columns[~table.columns.duplicated(keep=False)])
    return [part if part in unique else find_column(table, part, option) for part in parts]


def read_propensity(data: DataFile, given: str) -> pd.Series | float:
    """A column, or one number for all rows."""
    try:
        number = None if given in data.table.columns else float(given)
    except ValueError:
        number = None
    return data.numbers(find_column(data.table, given, "--propensity")) if number is None else number


def read_outcome(data: DataFile, name: str) -> pd.Series:
    """Numbers, unless there are just two labels, of which one is then the event."""
    column = data.table[name]
    return column if isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() == 2 else data.numbers(name)


def choose_event(data: DataFile, outcome: pd.Series, given: str | None) -> Any:
    """The value whose probability is the outcome, or None if the outcome is an amount."""
    if given is None and (holds_numbers(outcome) or outcome.nunique() != 2):
        return None
    levels = observed_levels(outcome)
    event = levels[1] if given is None else value_named(data, outcome, given)
    if len(levels) != 2 or event not in levels:
        raise ValueError(f"--event {given!r} must be one of the outcome's two values, but it has {quoted(levels)}.")
    return event


def choose_treated(data: DataFile, treatment: pd.Series, given: str | None) -> Any:
    """None leaves the choice to the estimator. Value labels decide it if one of two means "control", or is coded 0."""
    if given is not None:
        return value_named(data, treatment, given)
    if not isinstance(treatment.dtype, pd.CategoricalDtype) or treatment.name not in data.codes:
        return None
    labels = observed_levels(treatment)
    others = [label for label in labels if not _CONTROL_LABEL.fullmatch(label.strip())]
    if len(labels) == 2 and len(others) == 1:
        return others[0]
    return labels[1] if set(data.codes[treatment.name].dropna()) == {0, 1} and len(labels) == 2 else None


def value_named(data: DataFile, column: pd.Series, text: str) -> Any:
    """The value that `text` spells, in any case: as it was read, as the file writes it, or by its code."""
    whole, wanted = data.table[column.name], text.strip().casefold()
    first_rows = np.flatnonzero(~whole.duplicated() & whole.notna())
    for spellings in (whole, data.text(column.name), data.numbers(column.name)):
        for row, spelling in zip(first_rows, spellings.iloc[first_rows].tolist(), strict=True):
            if wanted in (str(spelling).casefold(), str(spelling).removesuffix(".0")):
                return (data.numbers(column.name) if holds_numbers(column) else whole).iloc[[row]].tolist()[0]
    return text


def refuse_mixed_spellings(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
            labels = pd.Series(column.dropna().unique()).astype(str)
            if len(clashes := labels[labels.str.casefold().duplicated(keep=False)]):
                raise ValueError(
                    f"Column {name!r} has labels that differ only in case: {quoted(clashes)}. "
                    "Spell each one way, or list the column after --categorical if they really differ."
                )


def refuse_identifiers(table: pd.DataFrame) -> None:
    """An identifier follows the order of the file, which often follows the outcome or the treatment."""
    for name, column in table.items():
        if column.dtype.kind in "fi" and _is_identifier(name, column.dropna()):
            raise ValueError(
                f"Column {name!r} looks like an identifier: it has {column.nunique():,} different whole numbers, such "
                f"as {quoted(column.dropna().unique()[:3])}. Name it after --id, --cluster or --exclude. If it is a "
                "real covariate, list the covariates after --covariates."
            )


def _is_identifier(name: str, values: pd.Series) -> bool:
    if (values % 1 != 0).any() or values.nunique() < _FEWEST_IDS:
        return False
    if _ID_NAME.search(name):
        return True
    # Amounts that are drawn at random would repeat if they lay as close together as serial numbers do.
    is_serial = float(values.max()) - float(values.min()) < len(values) ** 2 / 20
    return values.is_unique and (is_serial or values.is_monotonic_increasing or values.is_monotonic_decreasing)


def complete_rows(X: pd.DataFrame, others: Iterable[Any], estimator: Any) -> Array:
    """A mask of the rows that the method can use. A forest or BART can use those with gaps in their covariates.

    Of `others`, the series must have no gap either.
    """
    needed = [
        X.loc[:, [not estimator._uses_gaps_in(place) for place in range(X.shape[1])]],
        *(each for each in others if isinstance(each, pd.Series)),
    ]
    missing = pd.concat(needed, axis=1).isna()
    if missing.any(axis=1).all():
        raise ValueError(f"--drop-missing leaves no rows. The most gaps are in {missing.sum().idxmax()!r}.")
    return ~missing.any(axis=1).to_numpy()


def with_row_labels(results: pd.DataFrame, ids: pd.Series | None) -> pd.DataFrame:
    """The file's row names or row numbers come first, and then the column of --id."""
    table = results.reset_index(drop=True)
    if ids is not None:
        table.insert(0, "id" if ids.name in ("row", *table.columns) else ids.name, ids.to_numpy())
    table.insert(0, "row", results.index.to_flat_index())
    return table
