"""Finding the outcome or the treatment among the covariates, where it erases the effect or makes one up."""

import numpy as np

from twinforest.core.covariates import Schema
from twinforest.core.machine import one_blas_thread
from twinforest.core.typing import Array

# Suspects are found on a few rows, which costs little beside a fit, and then confirmed on all.
_ROWS_TO_SUSPECT = 128
_FEWEST_ROWS = 16
_FEWEST_LEVELS = 20
_MOST_PAIRS = 1000
# What a relation may leave unexplained, as a share of the standard deviation. It allows for single precision.
_EXACT = 1e-5


def refuse_leakage(X: Array, schema: Schema, target: Array, name: str, is_outcome: bool) -> None:
    """Refuse a column that is `target` on another scale, and two of which it is a sum, a difference or the like.

    An outcome may not be any other exact combination either, nor a column cut into classes. A treatment can be, when
    it is assigned by site or by a threshold, and that is then a matter of overlap.
    """
    if len(X) < _FEWEST_ROWS:
        return
    rows = _telling_rows(X, target)
    with one_blas_thread(), np.errstate(all="ignore"):
        searches = [_ordered_alike, _collinear_pairs, *[_exact_combination] * is_outcome]
        suspects = (columns for search in searches for columns in search(X[rows], target[rows]))
        found = next((columns for columns in suspects if _reveals(X[:, columns], target, is_outcome)), None)
    if found is not None:
        owners = [column.name for column in schema.columns for _ in column.encoded_names]
        names = list(dict.fromkeys(repr(owners[column]) for column in found))
        how = (
            f"the covariate {names[0]}, or that recoded. Leave it out,"
            if len(names) == 1
            else f"an exact combination of the covariates {' and '.join(names)}. Leave one out,"
        )
        raise ValueError(f"{name} is {how} since covariates must be known before the treatment is given.")


def _telling_rows(X: Array, target: Array) -> Array:
    """Rows with few gaps, half from each side of the target's middle, in rising order of the target."""
    rows = np.random.default_rng(0).permutation(len(X))
    is_high = target[rows] > target.min() / 2 + target.max() / 2
    sides = [rows[side][: 8 * _ROWS_TO_SUSPECT] for side in (is_high, ~is_high)]
    high, low = (side[np.argsort(np.isnan(X[side]).sum(axis=1), kind="stable")] for side in sides)
    num_high = min(len(high), max(_ROWS_TO_SUSPECT // 2, _ROWS_TO_SUSPECT - len(low)))
    rows = np.r_[high[:num_high], low[: _ROWS_TO_SUSPECT - num_high]]
    return rows[np.argsort(target[rows], kind="stable")]


def _ordered_alike(X: Array, target: Array) -> list[list[int]]:
    """The columns that only rise, or only fall, as the target rises. Rows are in the target's order."""
    starts = np.flatnonzero(np.r_[True, np.diff(target) > 0])
    lowest, highest = np.fmin.reduceat(X, starts), np.fmax.reduceat(X, starts)
    falls = (lowest[1:] < np.fmax.accumulate(highest)[:-1]).any(axis=0)
    rises = (highest[1:] > np.fmin.accumulate(lowest)[:-1]).any(axis=0)
    return [[column] for column in np.flatnonzero(falls != rises).tolist()]


def _collinear_pairs(X: Array, target: Array) -> list[list[int]]:
    """If the target combines two columns, what it leaves unexplained of each points the same way.

    Sorting by one random projection of that direction puts such columns side by side, without trying every pair.
    """
    columns, target = _unit_vectors(X), _unit_vectors(target)
    along = np.einsum("i,ij->j", target, columns)
    directions = _unit_vectors(columns - np.outer(target, along))
    keys = np.abs(np.einsum("i,ij->j", np.random.default_rng(0).normal(size=len(X)), directions))
    order = np.argsort(keys)
    first, second = order[:-1], order[1:]
    # Two copies of one column also point the same way, but they lie alike along the target too.
    close = keys[second] - keys[first] < 100 * _EXACT
    copies = np.abs(np.einsum("ij,ij->j", columns[:, first], columns[:, second])) > 1 - _EXACT**2
    parallel = np.abs(np.einsum("ij,ij->j", directions[:, first], directions[:, second])) > 1 - _EXACT
    return np.sort(np.column_stack([first, second])[close & parallel & ~copies])[:_MOST_PAIRS].tolist()


def _exact_combination(X: Array, target: Array) -> list[list[int]]:
    """The columns that a regression needs to leave no residual, if there are rows enough to tell."""
    columns, target = _unit_vectors(X), _unit_vectors(target)
    usable = np.flatnonzero(np.isfinite(columns).all(axis=0))
    if not 2 < len(usable) <= len(X) - _FEWEST_ROWS:
        return []
    coefficients = np.linalg.lstsq(columns[:, usable], target)[0]
    is_exact = np.linalg.norm(target - columns[:, usable] @ coefficients) < _EXACT
    return [usable[np.abs(coefficients) > _EXACT].tolist()] if is_exact else []


def _unit_vectors(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def _reveals(columns: Array, target: Array, is_outcome: bool) -> bool:
    known = np.isfinite(columns).all(axis=1)
    if known.sum() < _FEWEST_ROWS:
        return False
    columns, target = columns[known], target[known]
    design, response = _unit_vectors(columns), _unit_vectors(target)
    if not (np.isfinite(design).all() and np.isfinite(response).all()):
        return False
    if np.linalg.norm(response - design @ np.linalg.lstsq(design, response)[0]) < _EXACT:
        return True
    # A rounded copy or a logarithm is not linear in the target, but keeps its order over many values.
    counts = np.unique(target, return_counts=True)[1]
    is_telling = len(counts) >= _FEWEST_LEVELS or (is_outcome and len(target) - counts.max() >= _FEWEST_LEVELS)
    if columns.shape[1] > 1 or len(np.unique(columns)) < _FEWEST_LEVELS or not is_telling:
        return False
    order = np.argsort(target, kind="stable")
    return bool(_ordered_alike(columns[order], target[order]))
