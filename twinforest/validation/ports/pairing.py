"""Finding each R variable's partner in Python, and each part's, and comparing the two."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter, methodcaller

import numpy as np
import pandas as pd

from twinforest.validation.ports.snapshots import Snapshot
from twinforest.validation.quantities import signed_square
from twinforest.validation.sameness import Cells, Difference, find_difference

# A mean of centred values is 1e-17 in one language and -2e-17 in the other, which no share of their size allows.
_ROUNDING_NEAR_ZERO = 1e-14
_SYNONYMS = {
    "predictions": "estimate",
    "coefficients": "estimate",
    "stderr": "stderror",
    "prt": "pvalue",
    "const": "intercept",
}


@dataclass(frozen=True)
class Leaf:
    """Two arrays that should be equal, and how they differ."""

    path: str
    """As in R: "" for the whole variable, "$age" for a column."""
    in_r: Cells
    in_python: Cells
    difference: Difference

    @property
    def differs(self) -> bool:
        return self.difference.complaint is not None

    @property
    def is_inexact(self) -> bool:
        return not self.differs and self.difference.largest > 0


@dataclass
class Outcome:
    leaves: list[Leaf]
    unpaired: list[str]
    """The paths of R's parts that have no partner."""

    @functools.cached_property
    def by_path(self) -> dict[str, Leaf]:
        return {leaf.path: leaf for leaf in self.leaves}


def pair_variables(in_r: Iterable[str], in_python: Iterable[str], loose: Iterable[str]) -> dict[str, str]:
    """Equal names pair first, then those with `_` for a dot, and last those among `loose` that differ in case."""
    pairs = _pair(in_r, in_python, [str, lambda name: name.replace(".", "_").rstrip("_")])
    r_left, python_left = [name for name in in_r if name not in pairs], set(loose) - set(pairs.values())
    return pairs | _pair(r_left, python_left, [lambda name: name.replace(".", "_").lower()])


def _pair(in_r: Iterable[str], in_python: Iterable[str], spellings: list[Callable[[str], str]]) -> dict[str, str]:
    """Each spelling pairs the names that are left, unless it makes two names of one side alike."""
    pairs: dict[str, str] = {}
    for spelling in spellings:
        sides: list[dict[str, str | None]] = [{}, {}]
        for side, names, taken in zip(sides, (in_r, in_python), (set(pairs), set(pairs.values())), strict=True):
            for name in (name for name in names if name not in taken):
                side[spelling(name)] = None if spelling(name) in side else name
        pairs |= {name: partner for key, name in sides[0].items() if name and (partner := sides[1].get(key))}
    return pairs


def pair_labels(in_r: Iterable[str], in_python: Iterable[str]) -> dict[str, str]:
    """Columns and other parts pair whatever their case and punctuation, which R rewrites as it reads a file."""

    def letters(name: str) -> str:
        bare = re.sub(r"[\W_]", "", re.sub(r"\[T\.(.*)\]$", r"\1", name)).lower()
        return _SYNONYMS.get(bare, re.sub(r"^x(?=\d)", "", bare) if name.startswith("X") else bare)

    return _pair(in_r, in_python, [str, letters])


class Comparer:
    """Compares snapshots. A pair that comes up again, as the untouched columns of a table do, costs nothing."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._known: dict[tuple[Snapshot, Snapshot], Outcome] = {}

    def __call__(self, in_r: Snapshot, in_python: Snapshot) -> Outcome:
        if (in_r, in_python) not in self._known:
            self._known[in_r, in_python] = self._compare(in_r, in_python)
        return self._known[in_r, in_python]

    def differ(self, in_r: Cells, in_python: Cells) -> Difference:
        return find_difference(in_python, in_r, self._tolerance, _ROUNDING_NEAR_ZERO * bool(self._tolerance))

    def _compare(self, in_r: Snapshot, in_python: Snapshot) -> Outcome:
        if "other" in (in_r.kind, in_python.kind):
            return Outcome([], [""])
        r_parts, python_parts = _parts(in_r, in_python), _parts(in_python, in_r)
        if "variance.estimates" in r_parts and (errors := python_parts.get("std_error")) and errors.cells:
            squares = replace(errors.cells, numbers=signed_square(errors.cells.numbers))
            python_parts = {"variance.estimates": Snapshot("array", squares), **python_parts}
        pairs = pair_labels(r_parts, python_parts)
        has_all_names = len(pairs) in (len(r_parts), len(python_parts))
        # Where two arrays share only some labels, such as the intercept, the others are spelled differently.
        if pairs and (has_all_names or "array" not in (in_r.kind, in_python.kind)):
            return _joined(
                (name, self(part, python_parts[pairs[name]]) if name in pairs else None)
                for name, part in r_parts.items()
            )
        r_cells, python_cells = _as_array(in_r), _as_array(in_python)
        is_alike = r_cells and python_cells and r_cells.numbers.size == python_cells.numbers.size
        # R's `predict` gives a table where ours gives its first column, and a fit may stand for its coefficients.
        if in_python.kind == "array" and not is_alike and (main := pair_labels(in_r.parts, ["estimate"])):
            return _joined((name, self(part, in_python) if name in main else None) for name, part in r_parts.items())
        if r_cells is None or python_cells is None:
            return Outcome([], [""])
        r_cells, python_cells = _aligned(r_cells, python_cells)
        return Outcome([Leaf("", r_cells, python_cells, self.differ(r_cells, python_cells))], [])


def _joined(outcomes: Iterator[tuple[str, Outcome | None]]) -> Outcome:
    joined = Outcome([], [])
    for name, outcome in outcomes:
        prefix = name if name.startswith("[[") else f"${name}"
        joined.leaves.extend(replace(leaf, path=prefix + leaf.path) for leaf in (outcome.leaves if outcome else ()))
        joined.unpaired.extend(prefix + path for path in (outcome.unpaired if outcome else [""]))
    return joined


def _parts(snapshot: Snapshot, partner: Snapshot) -> dict[str, Snapshot]:
    """A matrix's named columns are parts, and so are a vector's named entries if its partner has parts."""
    cells = snapshot.cells
    if cells is None:
        return snapshot.parts
    labels = cells.columns if cells.numbers.ndim == 2 else cells.rows if partner.parts else None
    if labels is None or not labels.is_unique:
        return {}
    whole = replace(cells, rows=cells.rows if cells.numbers.ndim == 2 else None, columns=None)
    return {
        name: Snapshot("array", whole.rearranged(itemgetter((..., place))))
        for place, name in enumerate(labels.astype(str))
    }


def _as_array(snapshot: Snapshot) -> Cells | None:
    """A table, or a list of arrays of one shape, becomes a matrix with a column for each."""
    if snapshot.kind != "list":
        return snapshot.cells
    columns = [_as_array(part) for part in snapshot.parts.values()]
    present = [each for each in columns if each is not None]
    if len(present) < len(columns) or len({each.numbers.squeeze().shape for each in present}) > 1:
        return None
    if not present:
        return Cells(np.empty(0))
    texts = [np.full(each.numbers.shape, None) if each.text is None else each.text for each in present]
    numbers, text = (
        np.stack([each.squeeze() for each in arrays], -1) for arrays in ([each.numbers for each in present], texts)
    )
    return Cells(numbers, text if any(each.text is not None for each in present) else None)


def _aligned(in_r: Cells, in_python: Cells) -> list[Cells]:
    """Without axes of length one. Rows go by name if both sides have the same names, and else by position."""
    rows = None
    if in_r.rows is not None and in_python.rows is not None and len(in_r.rows) == len(in_python.rows):
        names = in_python.rows.astype(str)
        pairs = pair_labels(in_r.rows, names) if names.is_unique else {}
        if len(pairs) == len(in_r.rows):
            order, rows = names.get_indexer(pd.Index([pairs[name] for name in in_r.rows])), in_r.rows
            in_python = in_python.rearranged(lambda array: array[order])
    shapes = [(0,) if not each.numbers.size else each.numbers.squeeze().shape for each in (in_r, in_python)]
    keeps_rows = shapes[0] == shapes[1] and in_r.numbers.squeeze().shape[:1] == in_r.numbers.shape[:1]
    return [
        replace(each.rearranged(methodcaller("reshape", shape)), rows=rows if keeps_rows else None, columns=None)
        for each, shape in zip((in_r, in_python), shapes, strict=True)
    ]
