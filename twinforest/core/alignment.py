"""Matching labelled input by its labels. Every argument with a value for each row, or for each column, comes here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Array, Table

_WAY_ON = "Put its rows in order with .loc, or pass .to_numpy() to pair the rows by position."


def labels_of(value: object) -> pd.Index | None:
    return value.index if isinstance(value, pd.Series | pd.DataFrame) else None


def align_rows(value: Any, index: pd.Index | None, name: str) -> Any:
    """A pandas `value` with the rows that `index` names, in that order. Anything else comes back as it is.

    pandas numbers the rows 0, 1, 2, … when it has no labels, as in `pd.Series(predictions)`. Such numbers pair by
    position if they cannot be the labels. If they could be either, and the two pairings differ, that is an error.
    """
    labels = labels_of(value)
    if labels is None or index is None or labels.equals(index):
        return value
    positions = _positions(labels, index)
    if positions is not None and not (_is_numbering(labels) and len(labels) == len(index)):
        return value.iloc[positions]
    if len(labels) != len(index) or (positions is None and _is_numbering(labels)):
        return value  # A wrong length has a message of its own.
    raise ValueError(_mismatch(name, labels, "the rows that it describes", index))


def shared_index(**arguments: object) -> pd.Index | None:
    """The index of a fit, which is that of its first pandas argument. The others must have the same labels.

    A table that was rebuilt from an array, as by a scaler, is numbered 0, 1, 2, … whatever its rows were called. So
    such numbers count as labels, to which other arguments can be reordered, only if a second argument has them too.
    """
    indexes = {name: labels for name, value in arguments.items() if (labels := labels_of(value)) is not None}
    if not indexes:
        return None
    first_name, first = next(iter(indexes.items()))
    differing = {name: labels for name, labels in indexes.items() if not labels.equals(first)}
    is_trusted = not _is_numbering(first) or len(indexes) - len(differing) > 1
    for name, labels in differing.items():
        if len(labels) != len(first):
            raise ValueError(f"{name} has {counted(len(labels), 'value')}, but {first_name} has {counted(len(first))}.")
        if not is_trusted or _is_numbering(labels) or _positions(labels, first) is None:
            raise ValueError(_mismatch(name, labels, first_name, first))
    return first


def find_labels(labels: pd.Index, index: pd.Index, name: str) -> Array:
    """The positions of the rows with these labels."""
    if not index.is_unique:
        raise ValueError(f"{name} lists labels, but the fit's index repeats some. Pass a boolean mask.")
    positions = index.get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(f"{name} has labels that are not in the fit's index: {quoted(labels[positions < 0])}.")
    return positions


def align_columns(table: Table, wanted: Sequence[Any], name: str) -> Table:
    """A table whose columns have names, in the order of `wanted`. Any other comes back as it is.

    Names may differ from `wanted` in case, and by a start and an end that they all share, as `p_a` and `p_b` do.
    """
    if len(wanted) < 2 or not has_names(table):
        return table
    is_one_row = isinstance(table, pd.Series)
    frame = table.to_frame().T if is_one_row else as_frame(table, name)
    if frame.shape[1] != len(wanted):
        return table  # A wrong width has a message of its own.
    if _is_numbering(frame.columns) and set(frame.columns) != set(wanted):
        return table
    order = _match_names([_plain(label) for label in frame.columns], [_plain(label) for label in wanted])
    if order is None:
        raise ValueError(
            f"{name} has the columns {quoted(frame.columns, most=20)}, which cannot be matched with "
            f"{quoted(wanted, most=20)}. Give its columns those names."
        )
    return table.iloc[order] if is_one_row else frame.iloc[:, order]


def _is_numbering(labels: pd.Index) -> bool:
    return labels.dtype.kind in "iu" and labels.equals(pd.RangeIndex(len(labels)))


def _positions(labels: pd.Index, wanted: pd.Index) -> Array | None:
    """Where each of `wanted` is among `labels`, or None unless each is there exactly once."""
    if not labels.is_unique or labels.nlevels != wanted.nlevels:
        return None
    positions = labels.get_indexer(wanted)
    return None if (positions < 0).any() or (len(labels) == len(wanted) and not wanted.is_unique) else positions


def _mismatch(name: str, labels: pd.Index, other: str, index: pd.Index) -> str:
    differing = [place for place, pair in enumerate(zip(labels, index, strict=True)) if pair[0] != pair[1]] or [0]
    return (
        f"The index of {name} differs from that of {other} in {counted(len(differing))}, first with "
        f"{quoted([labels[differing[0]]])} for {quoted([index[differing[0]]])}, and there is no one way to pair them. "
        f"{_WAY_ON}"
    )


def _plain(label: Any) -> str:
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if is_whole else label).strip()


def _match_names(names: list[str], wanted: list[str]) -> list[int] | None:
    if len({name.casefold() for name in wanted}) == len(wanted):
        names, wanted = [name.casefold() for name in names], [name.casefold() for name in wanted]
    first = names[0]
    affixes = [
        (first[:start], first[start + len(label) :])
        for label in wanted
        for start in range(len(first))
        if first.startswith(label, start)
    ]
    for prefix, suffix in affixes:
        decorated = [prefix + label + suffix for label in wanted]
        if sorted(decorated) == sorted(names):
            return [names.index(name) for name in decorated]
    return None
