"""The checked training data that both the kernels and R receive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.covariates import Schema, check_covariates, observed_levels
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, as_series, shared_index
from twinforest.core.treatment import Treatment, check_treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import (
    check_clusters,
    check_numbers,
    check_numbers_or_scalar,
    check_subset,
    check_weights,
    holds_numbers,
    refuse_constant,
    refuse_missing,
)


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

    def check_alignment(self, **arguments: object) -> None:
        """Refuse per-row pandas arguments of a later call whose index is not that of the fit."""
        if self.has_user_index:
            shared_index(X=self.index.to_series(), **arguments)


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
    """`per_row` holds the call's other data arguments, whose pandas indexes must agree with these."""
    index = shared_index(X=X, **per_row, sample_weight=sample_weight, clusters=clusters)
    matrix, schema = check_covariates(X)
    num_rows = len(matrix)
    return Sample(
        matrix,
        schema,
        pd.RangeIndex(num_rows) if index is None else index,
        check_weights(sample_weight, num_rows),
        check_clusters(clusters, num_rows),
        has_user_index=index is not None,
    )


def check_outcome(y: Vector, sample: Sample) -> Array:
    if y is None:
        raise ValueError("The fit requires y to be passed, but the target y is None.")
    outcome = check_numbers(y, "y", sample.num_rows)
    refuse_constant(outcome, "y", sample.weights)
    return outcome


def check_outcomes(table: Table, sample: Sample, name: str = "y") -> tuple[Array, list[str]]:
    """A matrix of one or more columns, and their names."""
    if table is None:
        raise ValueError(f"The fit requires {name} to be passed, but the target {name} is None.")
    frame = as_frame(table, name)
    names = [f"{name}{label}" if isinstance(label, int) else str(label) for label in frame.columns]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{name} must have at least one column, and no two with the same name.")
    matrix = np.column_stack([check_numbers(column, name, sample.num_rows) for _, column in frame.items()])
    for label, column in zip(names, matrix.T, strict=True):
        refuse_constant(column, name if len(names) == 1 else f"{name}'s column {label!r}", sample.weights)
    return matrix, names


def check_classes(
    vector: Vector, name: str, sample: Sample, first: Any = None, fewest: int = 1
) -> tuple[Array, list[Any]]:
    """Class numbers from 0, and the classes: numbers in rising order, and text as R would order it."""
    series = as_series(vector, name, sample.num_rows)
    refuse_missing(series, name)
    classes = sorted(series.unique().tolist()) if holds_numbers(series) else observed_levels(series)
    if not 2 <= len(classes) <= max(10, sample.num_rows / 2):
        raise ValueError(
            f"{name} must hold two or more classes, but has {len(classes):,} different values: {quoted(classes)}."
        )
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
    times, events = check_outcome(y, sample), check_numbers(d, "d", sample.num_rows)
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
    treatment = check_treatment(w, sample.num_rows, sample.weights, treated=treated, match_r=match_r)
    if y_hat is not None:
        y_hat = check_numbers_or_scalar(y_hat, "y_hat", sample.num_rows)
    if w_hat is not None:
        w_hat = check_propensities(w_hat, sample.num_rows, treatment)
    return CausalData(outcome, treatment, y_hat, w_hat)


def check_propensities(given: Vector, num_rows: int, treatment: Treatment | None, name: str = "w_hat") -> Array:
    """Without a `treatment`, it is known to have two values."""
    values = check_numbers_or_scalar(given, name, num_rows)
    outside = np.count_nonzero((values < 0) | (values > 1))
    if outside and (treatment is None or treatment.is_binary):
        arm = "the treated value" if treatment is None else repr(treatment.treated)
        raise ValueError(
            f"{name} is outside [0, 1] in {counted(outside)}. For a treatment with two values, "
            f"pass the probability that {name[0]} is {arm}."
        )
    return values


def select_rows(sample: Sample, subset: Vector | None) -> Array:
    if subset is not None and as_series(subset, "subset").dtype.kind == "b":
        sample.check_alignment(subset=subset)
    return check_subset(subset, sample.num_rows)
