"""The one comparison of numbers, arrays and tables, on which comparisons, baselines and resumed studies rest."""

import datetime
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from twinforest.core import settings
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, is_polars
from twinforest.core.typing import Array

ROUNDING_TOLERANCE = 1e-9
_WIDEST_SPAN = 1000
_SMALLEST_TYPICAL_SIZE = 1e-6
_COMPARED_AS_TEXT = (str, bytes, complex, datetime.date, datetime.time, datetime.timedelta, pd.Period, pd.Interval)


@dataclass(frozen=True)
class Cells:
    """A number, array or table in the one form in which it is compared and recorded."""

    numbers: Array
    """In the shape of the original, with NaN where a cell is missing or holds text."""
    text: Array | None = None
    """In the same shape, with None where a cell holds no text. It is None as a whole if no cell does."""
    rows: pd.Index | None = None
    columns: pd.Index | None = None

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if is_polars(value):
            value = as_frame(value, "The table") if hasattr(value, "columns") else value.to_numpy()
        elif sparse.issparse(value):
            value = value.toarray()
        elif np.ma.isMaskedArray(value):
            value = np.ma.filled(value.astype(object), np.nan)
        elif hasattr(value, "to_frame") and not isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            value = value.to_frame()
        rows = _as_labels(value.index) if isinstance(value, pd.DataFrame | pd.Series) else None
        columns = _as_labels(value.columns) if isinstance(value, pd.DataFrame) else None
        array = np.asarray(value)
        if array.dtype.kind in "fiub":
            return cls(array.astype(np.float64), None, rows, columns)
        array = array.astype("M8[us]" if array.dtype.kind == "M" else "m8[us]") if array.dtype.kind in "Mm" else value
        pairs = np.array([_read_cell(cell) for cell in np.asarray(array, object).ravel()], object).reshape(-1, 2)
        found, text = (part.reshape(np.shape(array)) for part in pairs.T)
        return cls(found.astype(np.float64), None if pd.isna(text).all() else text, rows, columns)

    def rearranged(self, move: Callable[[Array], Array]) -> "Cells":
        """With the numbers and the text moved alike. The labels stay as they are."""
        return replace(self, numbers=move(self.numbers), text=None if self.text is None else move(self.text))

    def matched_to(self, other: "Cells") -> "Cells":
        """In the other's order of rows and columns, where both have labels. A `Mismatch` says what prevents that."""
        matched = self
        for axis, name in enumerate(("rows", "columns")):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours is None or theirs is None or ours.equals(theirs):
                continue
            order = _order_of(ours.astype(str), theirs.astype(str), name)
            matched = replace(matched.rearranged(methodcaller("take", order, axis)), **{name: theirs})
        shape = other.numbers.shape
        # R has no scalars, so one number is one number in any shape.
        if matched.numbers.shape != shape and not matched.numbers.size == other.numbers.size == 1:
            raise Mismatch(f"the shape is {matched.numbers.shape}, against {shape}")
        return matched.rearranged(methodcaller("reshape", shape))

    def shown(self, place: tuple[int, ...]) -> str:
        has_text = self.text is not None and self.text[place] is not None
        return repr(self.text[place] if self.text is not None and has_text else self.numbers[place].item())


class Mismatch(Exception):
    """Two values cannot be paired cell by cell."""


class Difference(NamedTuple):
    """How two values differ. Both sizes are NaN if the values cannot be paired."""

    largest: float
    """The largest difference among the cells that differ by too much, or if there are none, among all."""
    allowed: float
    """What that cell allows."""
    complaint: str | None
    """Where they first differ and by how much, or None if they are the same."""


def assert_same(ours: Any, theirs: Any, *, tolerance: float = ROUNDING_TOLERANCE, absolute: float = 0.0) -> None:
    """Fail unless two numbers, arrays, tables or dicts of them are the same.

    Where both sides have labels, rows and columns are paired by label, and else by position. Shapes must be equal,
    as must text, infinities and the places of missing values.

    Parameters
    ----------
    ours, theirs : number, array, pandas or polars table, result with `to_frame`, or dict of these
        What to compare.
    tolerance : float, default 1e-9
        The difference allowed, as a share of the largest finite value in the cell's column. A vector is one column.
        So that a huge value cannot hide the others, it counts for at most 1,000 times the greatest of the cell's
        own size, the column's median size, and 1e-6. A tolerance of 0 demands equal numbers.
    absolute : float, default 0
        A further difference allowed in every cell, for values that are zero apart from rounding.

    Raises
    ------
    AssertionError
        With the first place at which they differ, both values, and the size of the difference.

    Examples
    --------
    >>> import pandas as pd
    >>> from twinforest.validation import assert_same
    >>> assert_same(pd.Series({"a": 1.0, "b": 2.0}), pd.Series({"b": 2.0, "a": 1.0}))
    >>> assert_same(1.0, 1.5)
    Traceback (most recent call last):
    AssertionError: They differ: 1.0 against 1.5, a difference of 0.5 where 1.5e-09 is allowed.
    """
    __tracebackhide__ = True
    if complaint := find_difference(ours, theirs, tolerance, absolute).complaint:
        raise AssertionError(f"They differ: {complaint}.")


def find_difference(ours: Any, theirs: Any, tolerance: float = ROUNDING_TOLERANCE, absolute: float = 0.0) -> Difference:
    """The comparison of `assert_same`, without raising."""
    tolerance = settings.number_in("tolerance", tolerance, 0, math.inf, "[)")
    absolute = settings.number_in("absolute", absolute, 0, math.inf, "[)")
    try:
        if not (isinstance(ours, Mapping) or isinstance(theirs, Mapping)):
            reference = Cells.of(theirs)
            return _compare_cells(Cells.of(ours).matched_to(reference), reference, tolerance, absolute)
        first, second = _parts(ours), _parts(theirs)
        _order_of(pd.Index(list(first)), pd.Index(list(second)), "entries")
    except Mismatch as mismatch:
        return Difference(math.nan, math.nan, str(mismatch))
    parts = {name: find_difference(first[name], second[name], tolerance, absolute) for name in second}
    for name, part in parts.items():
        if part.complaint:
            return part._replace(complaint=f"in {name!r}, {part.complaint}")
    return max(parts.values(), default=Difference(0.0, 0.0, None))


def _parts(value: Any) -> dict[str, Any]:
    """A table counts as a dict of its columns."""
    if not isinstance(value, Mapping | pd.DataFrame | pd.Series):
        raise Mismatch(f"one side is a dict, and the other is of type {type(value).__name__}")
    return {str(name): part for name, part in value.items()}


def _compare_cells(ours: Cells, theirs: Cells, tolerance: float, absolute: float) -> Difference:
    first, second = ours.numbers, theirs.numbers
    if not first.size:
        return Difference(0.0, 0.0, None)
    # R's NA is a signalling NaN, of which numpy would warn.
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = np.maximum(*(np.where(np.isfinite(side), np.abs(side), 0) for side in (first, second)))
        allowed = tolerance * _scales(np.asarray(sizes)) + absolute
        equal = (first == second) | (np.isnan(first) & np.isnan(second))
        gaps = np.where(equal, 0.0, np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf))
    if ours.text is not None or theirs.text is not None:
        gaps = np.where(ours.text != theirs.text, np.inf, gaps)
    differs = gaps > allowed
    worst = np.unravel_index(np.where(differs | ~differs.any(), gaps, 0).argmax(), gaps.shape)
    if not differs.any():
        return Difference(float(gaps[worst]), float(allowed[worst]), None)

    place = tuple(map(int, np.unravel_index(differs.argmax(), gaps.shape)))
    complaint = f"{ours.shown(place)} against {theirs.shown(place)}"
    if np.isfinite(gaps[place]):
        complaint += f", a difference of {gaps[place]:.3g} where {allowed[place]:.3g} is allowed"
    if first.size > 1:
        complaint = f"first at {_name_of(place, ours, theirs)}, {complaint}; {differs.sum():,} of "
        complaint += f"{counted(first.size, 'value')} differ{'s' * int(differs.sum() == 1)}"
        complaint += f", by up to {gaps[worst]:.3g}" * bool(gaps[worst] > gaps[place])
    return Difference(float(gaps[worst]), float(allowed[worst]), complaint)


def _scales(sizes: Array) -> Array:
    """For each cell, the size of which the tolerance is a share. Zeros and gaps do not count towards a median."""
    columns = sizes.reshape(-1, sizes.shape[-1] if sizes.ndim > 1 else 1)
    ordered = np.sort(columns, axis=0)
    medians = np.take_along_axis(ordered, (len(columns) - 1 - np.count_nonzero(columns, axis=0) // 2)[None], axis=0)
    typical = np.maximum(np.maximum(columns, medians), _SMALLEST_TYPICAL_SIZE)
    return np.minimum(ordered[-1], _WIDEST_SPAN * typical).reshape(sizes.shape)


def _name_of(place: tuple[int, ...], ours: Cells, theirs: Cells) -> str:
    names = []
    for position, name in zip(place, ("rows", "columns"), strict=False):
        if (labels := getattr(ours if getattr(theirs, name) is None else theirs, name)) is not None:
            names.append(f"{name[:-1]} {quoted([labels[position]])}")
    return ", ".join(names) or str(list(place))


def _order_of(ours: pd.Index, theirs: pd.Index, noun: str) -> Array:
    """Where each of their labels stands among ours."""
    lacking, extra = theirs.difference(ours, sort=False), ours.difference(theirs, sort=False)
    if len(lacking) or len(extra):
        sides = [(lacking, "are missing"), (extra, "have no partner")]
        raise Mismatch(" and ".join(f"the {noun} {quoted(labels)} {fate}" for labels, fate in sides if len(labels)))
    if ours.equals(theirs):
        return np.arange(len(ours))
    if not (ours.is_unique and theirs.is_unique):
        raise Mismatch(f"the {noun} have repeated labels, which differ in order or in number")
    return ours.get_indexer(theirs)


def _as_labels(index: pd.Index) -> pd.Index:
    """Whole numbers, or else text, so that labels survive a baseline's file."""
    is_whole = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu"
    return index if is_whole else pd.Index([str(label) for label in index], dtype=object)


def _read_cell(cell: Any) -> tuple[float, str | None]:
    if isinstance(cell, numbers.Real | np.bool_):
        return float(cell), None
    if pd.isna(cell) is True:
        return math.nan, None
    if isinstance(cell, _COMPARED_AS_TEXT):
        return math.nan, str(cell)
    raise ValueError(f"Only numbers, text and dates can be compared, not a value of type {type(cell).__name__}.")
