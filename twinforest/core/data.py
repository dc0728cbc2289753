"""The checked training data that both the kernels and R receive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.alignment import align_columns, align_rows, shared_index
from twinforest.core.covariates import Schema, check_covariates, sorted_labels
from twinforest.core.messages import counted, quoted
from twinforest.core.propensities import check_propensities
from twinforest.core.tables import as_frame, as_series
from twinforest.core.treatment import Treatment, check_treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import (
    check_clusters,
    check_numbers,
    check_numbers_or_scalar,
    check_weights,
    is_scalar,
    refuse_constant,
    refuse_missing,
    varies,
)
from twinforest.core.weighting import Weighted, observation_weights


@dataclass(frozen=True)
class Sample:
    """The rows of a fit: covariates, and how each row counts. All arrays are private copies."""

    X: Array
    schema: Schema
    index: pd.Index
    weights: Array | None = None
    clusters: Array | None = None
    has_user_index: bool = False

    @property
    def num_rows(self) -> int:
        return len(self.X)

    @property
    def num_units(self) -> int:
        """How many clusters there are, or else rows."""
        return self.num_rows if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def weighted(self) -> Weighted:
        return Weighted(observation_weights(self.num_rows, self.weights, self.clusters, False), self.clusters)

    def take(self, rows: Array) -> "Sample":
        """The rows of a mask. Cluster numbers stay as they are."""
        weights, clusters = (None if each is None else each[rows] for each in (self.weights, self.clusters))
        return self if rows.all() else Sample(self.X[rows], self.schema, self.index[rows], weights, clusters)

    def part(self, rows: Array) -> "Sample":
        """The rows at these positions, as a sample of their own, whose clusters are numbered afresh."""
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return Sample(self.X[rows], self.schema, self.index[rows], weights, clusters, self.has_user_index)

    def align(self, value: Any, name: str) -> Any:
        """An argument that has a value for each row, in the order of the fit's rows if both have labels."""
        return align_rows(value, self.index if self.has_user_index else None, name)


@dataclass(frozen=True)
class CausalData:
    y: Array
    treatment: Treatment
    y_hat: Array | None = None
    w_hat: Array | None = None

    @property
    def columns(self) -> dict[str, Array | None]:
        return {"y": self.y, "w": self.treatment.values, "y_hat": self.y_hat, "w_hat": self.w_hat}


def check_sample(
    X: Table, sample_weight: Vector | None = None, clusters: Vector | None = None, **per_row: object
) -> Sample:
    """`per_row` holds the call's other data arguments, whose pandas indexes must have the same labels as these."""
    index = shared_index(X=X, **per_row, sample_weight=sample_weight, clusters=clusters)
    matrix, schema = check_covariates(X)
    num_rows = len(matrix)
    return Sample(
        matrix,
        schema,
        pd.RangeIndex(num_rows) if index is None else index,
        check_weights(align_rows(sample_weight, index, "sample_weight"), num_rows),
        check_clusters(align_rows(clusters, index, "clusters"), num_rows),
        has_user_index=index is not None,
    )


def check_outcome(y: Vector, sample: Sample) -> Array:
    if y is None:
        raise ValueError("The fit requires y to be passed, but the target y is None.")
    outcome = check_numbers(sample.align(y, "y"), "y", sample.num_rows)
    refuse_constant(outcome, "y", sample.weights)
    return outcome


def check_outcomes(table: Table, sample: Sample, name: str = "y", all_vary: bool = False) -> tuple[Array, list[str]]:
    """A matrix of one or more columns, and their names. Without `all_vary`, it is enough that one column varies."""
    if table is None:
        raise ValueError(f"The fit requires {name} to be passed, but the target {name} is None.")
    frame = as_frame(sample.align(table, name), name)
    names = [f"{name}{label}" if isinstance(label, int) else str(label) for label in frame.columns]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{name} must have at least one column, and no two with the same name.")
    matrix = np.column_stack([check_numbers(column, name, sample.num_rows) for _, column in frame.items()])
    if all_vary or not varies(matrix, sample.weights).any():
        for label, column in zip(names, matrix.T, strict=True):
            refuse_constant(column, name if len(names) == 1 else f"{name}'s column {label!r}", sample.weights)
    return matrix, names


def check_classes(
    vector: Vector, name: str, sample: Sample, first: Any = None, fewest: int = 1, keep_unused: bool = False
) -> tuple[Array, list[Any]]:
    """Class numbers from 0, and the classes: numbers in rising order, and text as R would order it.

    With `keep_unused`, the classes of a categorical are all its levels, as those of a factor are in R.
    """
    series = as_series(sample.align(vector, name), name, sample.num_rows)
    refuse_missing(series, name)
    classes = sorted_labels(series)
    if not 2 <= len(classes) <= max(10, sample.num_rows / 2):
        raise ValueError(
            f"{name} must hold two or more classes, but has {len(classes):,} different values: {quoted(classes)}."
        )
    if keep_unused and isinstance(series.dtype, pd.CategoricalDtype):
        classes = series.cat.categories.tolist()
    if first is not None:
        if first not in classes:
            raise ValueError(f"reference={first!r} is not a value of {name}, which has {quoted(classes)}.")
        classes.insert(0, classes.pop(classes.index(first)))
    codes = pd.Index(classes, dtype=object).get_indexer(series.astype(object))
    sizes = np.bincount(codes if sample.weights is None else codes[sample.weights > 0], minlength=len(classes))
    if fewest > 1 and sizes.min() < fewest:
        raise ValueError(
            f"{name} is {classes[sizes.argmin()]!r} in only {counted(sizes.min())}. Each arm needs at least two."
        )
    return codes, classes


def check_survival(y: Vector, d: Vector, sample: Sample) -> tuple[Array, Array]:
    times, events = check_outcome(y, sample), check_numbers(sample.align(d, "d"), "d", sample.num_rows)
    if (times < 0).any():
        raise ValueError(f"y is a time, but is negative in {counted((times < 0).sum())}.")
    if not (np.isin(events, (0, 1)).all() and events.any()):
        raise ValueError(
            f"d must be 1 for an event and 0 for censoring, with some events, but has {quoted(np.unique(events))}."
        )
    return times, events


def check_causal_data(
    sample: Sample,
    y: Vector,
    w: Vector,
    *,
    y_hat: Vector | None = None,
    w_hat: Vector | None = None,
    treated: Any = None,
    match_r: bool = False,
) -> CausalData:
    outcome = check_outcome(y, sample)
    treatment = check_treatment(sample.align(w, "w"), sample.num_rows, sample.weights, treated=treated, match_r=match_r)
    if y_hat is not None:
        y_hat = check_numbers_or_scalar(sample.align(y_hat, "y_hat"), "y_hat", sample.num_rows)
    if w_hat is not None:
        w_hat = check_propensities(sample.align(w_hat, "w_hat"), sample.num_rows, treatment)
    return CausalData(outcome, treatment, y_hat, w_hat)


def check_two_arms(w: Vector, sample: Sample, treated: Any, method: str) -> Treatment:
    treatment = check_treatment(sample.align(w, "w"), sample.num_rows, sample.weights, treated=treated)
    if not treatment.is_binary:
        levels = np.unique(treatment.values)
        raise ValueError(
            f"w has {len(levels):,} different values, {quoted(levels)}, but {method} compares two arms. "
            "Correct any stray codes, or use CausalForest for a continuous treatment."
        )
    return treatment


def check_fitted_matrix(
    table: Table | None, name: str, sample: Sample, columns: list[Any], named: bool
) -> Array | None:
    """Supplied nuisance estimates: one number, one for each of `columns`, or the whole matrix.

    Without `named`, the columns' names are ours and not the user's, so those of `table` mean nothing.
    """
    if table is None:
        return None
    table = align_columns(table, columns, name) if named else table
    if is_scalar(table) or is_one_per_column(table, len(columns)):
        table = np.broadcast_to(table, (sample.num_rows, len(columns)))
    frame = as_frame(sample.align(table, name), name)
    if frame.shape[1] != len(columns):
        raise ValueError(f"{name} has {counted(frame.shape[1], 'column')}, but should have {len(columns)}.")
    return np.column_stack([check_numbers(column, name, sample.num_rows) for _, column in frame.items()])


def is_one_per_column(table: Table, num_columns: int) -> bool:
    return np.ndim(table) == 1 and len(table) == num_columns
