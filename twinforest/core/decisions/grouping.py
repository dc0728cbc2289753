"""Putting rows into groups: by a column's levels or quantiles, or by their rank within a fold."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from twinforest.core.covariates import Column, sorted_labels
from twinforest.core.dates import holds_dates, to_days
from twinforest.core.typing import Array
from twinforest.core.vectors import holds_numbers, to_floats

QUARTERS = 4
_FEW_VALUES = 10
_MISSING = "(missing)"


class Grouping(NamedTuple):
    codes: Array
    labels: pd.Index
    """Named for what the rows were grouped by. Every label has rows."""


def by_column(values: pd.Series, name: str, num_groups: int | None, weights: Array) -> Grouping:
    """Numbers with many values go by quantiles. Rows that lack a value form a group of their own."""
    is_known, are_dates = values.notna().to_numpy(), holds_dates(values)
    known = values[is_known]
    if (are_dates or holds_numbers(known)) and known.nunique() > (num_groups or _FEW_VALUES):
        numbers = to_days(known) if are_dates else to_floats(known)
        found, labels = _by_quantiles(numbers, Column(name, dates=are_dates), num_groups or QUARTERS, weights[is_known])
    else:
        labels = sorted_labels(known)
        found = pd.Index(labels, dtype=object).get_indexer(known.astype(object))
        labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
    codes = np.full(len(values), len(labels))
    codes[is_known] = found
    return Grouping(codes, pd.Index(labels + [_MISSING] * (not is_known.all()), name=name, tupleize_cols=False))


def _by_quantiles(numbers: Array, column: Column, num_groups: int, weights: Array) -> tuple[Array, list[str]]:
    """Equal values stay together, so there can be fewer groups. Each is labelled by its range."""
    values, places = np.unique(numbers, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    _, firsts, codes = np.unique(_quantile_of(shares, num_groups), return_index=True, return_inverse=True)
    ranges = zip(values[firsts], values[np.append(firsts[1:], len(values)) - 1], strict=True)
    return codes[places], [" to ".join(dict.fromkeys(map(column.shown, ends))) for ends in ranges]


def by_rank(effects: Array, folds: Array, num_groups: int, weights: Array, seed: int) -> Grouping:
    """Each fold is ranked by itself, since each has its own fit. Lots decide between equal predictions."""
    codes, lots = np.zeros(len(folds), np.int64), np.random.default_rng(seed).random(len(folds))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        rows = rows[np.lexsort((lots[rows], effects[rows]))]
        codes[rows] = _quantile_of(weights[rows] / weights[rows].sum(), num_groups)
    labels = np.array(["1 (lowest)", *map(str, range(2, num_groups)), f"{num_groups} (highest)"], object)
    present, codes = np.unique(codes, return_inverse=True)
    return Grouping(codes, pd.Index(labels[present], name="predicted effect"))


def _quantile_of(shares: Array, num_groups: int) -> Array:
    """Sorted items that have these shares of the weight each go where their middle falls."""
    return np.minimum((np.cumsum(shares) - shares / 2) * num_groups, num_groups - 1).astype(np.int64)
