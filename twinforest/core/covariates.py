"""Turning a table of covariates into a float64 matrix, the same way at fit and predict time."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.dates import holds_dates, look_like_dates, parse_dates, to_days
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Array, Table
from twinforest.core.vectors import holds_numbers, to_floats

_FEW_LEVELS = 10
_WRITE_DATES = "Write each as a valid date in the form 2024-01-31, since 01/02/03 can be read in several ways."
_DECORATIONS = "[ \u00a0\u202f,.'’%$€£¥−()]"


@dataclass(frozen=True)
class Column:
    """A column of the user's table. `levels` is None for numbers; `indicated` get a 0/1 column each."""

    name: str
    levels: tuple[Any, ...] | None = None
    indicated: tuple[Any, ...] = ()
    dates: bool = False
    """The numbers are days since 1970."""

    @property
    def encoded_names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}.{level}" for level in self.indicated]

    def encode(self, series: pd.Series) -> Array:
        if self.levels is None:
            return self._numbers(series)[:, None]
        missing = series.isna().to_numpy()
        codes = pd.Index(self.levels, dtype=object).get_indexer(series.astype(object))
        unseen = (codes < 0) & ~missing
        if unseen.any():
            raise ValueError(
                f"Column {self.name!r} has levels that the fit never saw in {counted(unseen.sum())}: "
                f"{quoted(series[unseen].unique())}. Recode them as one of {quoted(self.levels)}."
            )
        first_indicated = len(self.levels) - len(self.indicated)
        indicators = (codes[:, None] == np.arange(first_indicated, len(self.levels))).astype(np.float64)
        indicators[missing] = np.nan
        return indicators

    def decode(self, encoded: Array) -> Array:
        if self.levels is None:
            return encoded[:, 0]
        # A row without a 1 has the level that gets no indicator, which comes first.
        indicators = np.column_stack([1 - encoded.sum(axis=1), encoded])[:, -len(self.levels) :]
        levels = np.fromiter(self.levels, object)[indicators.argmax(axis=1)]
        levels[np.isnan(encoded).any(axis=1)] = None
        return levels

    def typical(self, encoded: Array) -> Any:
        """The median or the commonest level of the encoded training values."""
        observed = encoded[~np.isnan(encoded).any(axis=1)]
        if not len(observed) or self.levels is None:
            return np.quantile(observed, 0.5, method="nearest") if len(observed) else np.nan
        counts = np.append(len(observed) - observed.sum(), observed.sum(axis=0))
        return self.levels[counts[-len(self.levels) :].argmax()]

    def shown(self, value: float) -> str:
        """A number or a date of this column, for a reader. A number that was typed keeps all its digits."""
        if self.dates:
            return str(pd.Timestamp(value, unit="D").round("s")).removesuffix(" 00:00:00")
        return typed if float(typed := f"{value:.10g}") == value else f"{value:.6g}"

    def varies(self, encoded: Array) -> bool:
        return len(np.unique(encoded[np.isfinite(encoded)])) > 1

    def _numbers(self, series: pd.Series) -> Array:
        if series.isna().all():
            return np.full(len(series), np.nan)
        if self.dates and not holds_numbers(series):
            if (dates := _as_dates(series)) is None:
                raise ValueError(
                    f"Column {self.name!r} held dates in the fit, but now has {quoted(series.dropna().unique())}. "
                    f"{_WRITE_DATES}"
                )
            return to_days(dates)
        if not holds_numbers(series):
            raise ValueError(
                f"Column {self.name!r} held numbers in the fit, but now has text or categories such as "
                f"{quoted(_words(series).unique()) or quoted(series.dropna().unique())}. Convert it to numbers."
            )
        return to_floats(series)


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on. Without `named`, they are matched by position."""

    columns: tuple[Column, ...]
    named: bool

    @property
    def encoded_names(self) -> list[str]:
        return [name for column in self.columns for name in column.encoded_names]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def sources(self) -> Array:
        """For each encoded column, the position of its covariate."""
        return np.repeat(np.arange(len(self.columns)), [len(column.encoded_names) for column in self.columns])

    def encode(self, table: Table) -> tuple[Array, pd.Index]:
        """The matrix for new rows, and their index."""
        frame = self._orient(table)
        if self.named and has_names(table):
            frame = self._select_by_name(frame)
        elif frame.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {frame.shape[1]} features, but twinforest is expecting {len(self.columns)} features "
                "as input. Pass the columns of the fit, in the same order."
            )
        return self._encode_frame(frame), frame.index

    def decode(self, matrix: Array) -> pd.DataFrame:
        """A table that encodes to this matrix. Dates stay numbers."""
        blocks = np.split(matrix, np.cumsum([len(column.encoded_names) for column in self.columns])[:-1], axis=1)
        return pd.DataFrame({each.name: each.decode(block) for each, block in zip(self.columns, blocks, strict=True)})

    def find(self, column: str | int) -> tuple[Column, slice]:
        """A column by name or position, and where it lies in the encoded matrix."""
        if not isinstance(column, Hashable) or column not in self._places:
            raise ValueError(f"{column!r} is not a column. The fit has {quoted(self.names, most=30)}.")
        return self._places[column]

    def refuse_incomplete(self, matrix: Array, method: str) -> None:
        unusable = ~np.isfinite(matrix)
        if unusable.any():
            names = [column.name for column in self.columns if unusable[:, self.find(column.name)[1]].any()]
            raise ValueError(
                f"X has missing (NaN) or infinite values in {counted(unusable.any(axis=1).sum())}, in {quoted(names)}. "
                f"{method} cannot use them. Fill them in or remove those rows, or use a forest or BART, which can."
            )

    @cached_property
    def _places(self) -> dict[str | int, tuple[Column, slice]]:
        starts = np.cumsum([0, *(len(column.encoded_names) for column in self.columns)]).tolist()
        blocks = list(zip(self.columns, map(slice, starts, starts[1:]), strict=True))
        return dict([*zip(self.names, blocks, strict=True), *enumerate(blocks)])

    def _orient(self, table: Table) -> pd.DataFrame:
        """One dimension is one row, unless the model has only one column."""
        frame = as_frame(table, "X")
        if len(self.columns) > 1 and frame.shape[1] == 1 and np.ndim(table) == 1:
            return frame.T
        return frame

    def _select_by_name(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = [str(name) for name in frame.columns]
        wanted = self.names
        positions = {name: position for position, name in enumerate(names)}
        if absent := [name for name in wanted if name not in positions]:
            raise ValueError(f"X is missing {counted(len(absent), 'column')} of the fit: {quoted(absent)}.")
        _refuse_duplicates([name for name in names if name in self._places])
        return frame.iloc[:, [positions[name] for name in wanted]]

    def _encode_frame(self, frame: pd.DataFrame) -> Array:
        width = len(self.encoded_names)
        require_memory(8 * len(frame) * width, f"A table of {counted(len(frame))} and {width:,} columns")
        # pandas takes long over each column that is asked for alone, so the plain numbers go together.
        is_plain = _are_plain_numbers(frame) & [column.levels is None for column in self.columns]
        if is_plain.all():
            return np.array(frame.to_numpy(dtype=np.float64), order="C")
        matrix = np.empty((len(frame), width))
        matrix[:, is_plain[self.sources]] = frame.iloc[:, is_plain].to_numpy(dtype=np.float64)
        for position in np.flatnonzero(~is_plain).tolist():
            column, block = self.find(position)
            matrix[:, block] = column.encode(frame.iloc[:, position].infer_objects())
        return matrix


def check_covariates(table: Table) -> tuple[Array, Schema]:
    """The training matrix, and the schema that encodes new rows like it."""
    frame = as_frame(table, "X")
    if not frame.size:
        raise ValueError(f"X is empty: it has {counted(len(frame))} and {counted(frame.shape[1], 'column')}.")
    named = has_names(table) and np.ndim(table) == 2
    names = [str(name) if named else f"x{position}" for position, name in enumerate(frame.columns)]
    if isinstance(table, pd.Series) and table.name is not None:
        names = [str(table.name)]
    _refuse_duplicates(names)
    columns = [
        Column(name) if is_plain else _describe(name, frame.iloc[:, place].infer_objects())
        for place, (name, is_plain) in enumerate(zip(names, _are_plain_numbers(frame), strict=True))
    ]
    schema = Schema(tuple(columns), named)
    if not schema.encoded_names:
        raise ValueError("Every column of X is text with a single value, so there is nothing to split on.")
    _refuse_duplicates(schema.encoded_names)
    return schema._encode_frame(frame), schema


def observed_levels(series: pd.Series) -> list[Any]:
    """The values that occur: in a categorical's own order, or else as R sorts text in an English locale."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.cat.remove_unused_categories().cat.categories.tolist()
    return sorted(series.dropna().unique().tolist(), key=lambda v: (str(v).casefold(), str(v).swapcase()))


def sorted_labels(series: pd.Series) -> list[Any]:
    """The levels that R's `factor` would give these values."""
    return sorted(series.unique().tolist()) if holds_numbers(series) else observed_levels(series)


def _are_plain_numbers(frame: pd.DataFrame) -> Array:
    return np.array([isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes])


def _refuse_duplicates(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has duplicate column names: {quoted(repeated)}. Rename or drop the copies.")


def _describe(name: str, series: pd.Series) -> Column:
    if holds_numbers(series):
        return Column(name)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        if _as_dates(series) is not None:
            return Column(name, dates=True)
        _check_text(name, series.dropna())
    levels = tuple(observed_levels(series))
    # A lone level still tells the rows that have it from those where it is missing.
    indicate_all = len(levels) > 2 or (len(levels) == 1 and series.isna().any())
    return Column(name, levels, levels if indicate_all else levels[1:])


def _as_dates(series: pd.Series) -> pd.Series | None:
    return series if holds_dates(series) else parse_dates(series.astype(object))


def _words(series: pd.Series) -> pd.Series:
    observed = series.dropna()
    return observed[pd.to_numeric(observed.astype(str), errors="coerce").isna()]


def _check_text(name: str, observed: pd.Series) -> None:
    """Refuse a column whose values were probably not meant as categories."""
    kind = pd.api.types.infer_dtype(observed)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: column {name!r} must hold real numbers.")
    if kind not in ("string", "mixed", "mixed-integer") or not observed.map(np.isscalar).all():
        raise ValueError(
            f"Column {name!r} holds values such as {observed.iloc[0]!r}, which are not numbers, dates or "
            "text. Convert it to numbers."
        )
    words = _words(observed)
    num_levels = observed.nunique()
    as_categories = "To use its values as categories, make it categorical."
    spellings = pd.Series(observed.unique())
    if (is_date := look_like_dates(spellings)).mean() > 0.5:
        doubtful = spellings if is_date.all() else spellings[~is_date]
        raise ValueError(f"Column {name!r} holds dates, but has {quoted(doubtful)}. {_WRITE_DATES} {as_categories}")
    formatted = words[
        pd.to_numeric(words.astype(str).str.replace(_DECORATIONS, "", regex=True), errors="coerce").notna()
    ]
    if len(observed) - len(words) + len(formatted) > len(observed) / 2 and len(formatted):
        raise ValueError(
            f"Column {name!r} holds numbers written like {quoted(formatted.unique()[:3])} in "
            f"{counted(len(formatted))}. Write them with a decimal point, and without separators, "
            f"currency or percent signs. {as_categories}"
        )
    if 0 < len(words) < len(observed) / 2 or (len(words) and num_levels - words.nunique() > _FEW_LEVELS):
        raise ValueError(
            f"Column {name!r} holds numbers, but also {quoted(words.unique())} in {counted(len(words))}. "
            f"Correct those values or mark them as missing. {as_categories}"
        )
    if num_levels > max(_FEW_LEVELS, len(observed) / 2):
        raise ValueError(
            f"Column {name!r} looks like an identifier: it is text with {num_levels:,} different values in "
            f"{counted(len(observed))}, such as {quoted(observed.unique()[:2])}. "
            f"Leave it out, or convert it to numbers. {as_categories}"
        )
    if not len(words) and (twins := pd.to_numeric(spellings.astype(str)).duplicated(keep=False)).any():
        raise ValueError(
            f"Column {name!r} has {quoted(spellings[twins])}, which differ as labels but not as numbers. "
            f"If they are numbers, convert it or spell each one way. {as_categories}"
        )
    if not len(words) and num_levels > _FEW_LEVELS:
        raise ValueError(f"Column {name!r} holds numbers stored as text. Convert it. {as_categories}")
