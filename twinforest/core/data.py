"""The checked training data that both the kernels and R receive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.covariates import Schema, check_covariates
from twinforest.core.messages import counted
from twinforest.core.tables import as_series, shared_index
from twinforest.core.treatment import Treatment, check_treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import (
    check_clusters,
    check_numbers,
    check_numbers_or_scalar,
    check_subset,
    check_weights,
    refuse_constant,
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
