"""The data arguments of a BART model, which may come as a formula and a table, brought to one form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.alignment import align_rows, shared_index
from twinforest.core.covariates import Schema, sorted_labels
from twinforest.core.data import Sample, check_sample
from twinforest.core.departures import Departure
from twinforest.core.formulas import Formula, read_formula
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, as_series, has_names
from twinforest.core.typing import Array, Table
from twinforest.core.vectors import is_scalar


@dataclass(frozen=True)
class Given:
    sample: Sample
    per_row: dict[str, Any]
    """`y` and the other arguments, still unchecked, for the rows of the sample."""
    formula: Formula | None
    cluster_labels: pd.Index | None
    """What the sample's cluster numbers stand for. They are in the order of R's factor levels."""
    departures: tuple[Departure, ...]
    treatment_place: int | None = None
    """How many covariates a formula listed before the treatment, if it listed that too."""


def read_given(X: Table | str, y: Any, match_r: bool, keeps_missing_y: bool = False, **others: Any) -> Given:
    """With a formula as X, y is the table, and any of `others` can name a column of it.

    As in R, a formula leaves out the rows that lack a response, a weight or an offset. Rows that lack a covariate are
    left out only under `match_r`.
    """
    formula, place, per_row = None, None, {"y": y, **others}
    is_complete = needed = np.ones(0, bool)
    if isinstance(X, str):
        table, frame = as_frame(y, "data") if has_names(y) else y, read_formula(X, y)
        per_row = {"y": frame.y} | {name: _column_or_value(table, name, value) for name, value in others.items()}
        if frame.offset is not None and others.get("offset") is not None:
            raise ValueError("The formula has an offset() term, and offset= was given too. Put their sum in one place.")
        per_row |= {} if frame.offset is None else {"offset": frame.offset}
        formula, X, place = _without_treatment(frame.formula, frame.X, table, others.get("w"))
        named = [per_row[name] for name in ("sample_weight", "offset") if isinstance(others.get(name), str)]
        required = [*([] if keeps_missing_y else [frame.y]), *named, *([] if frame.offset is None else [frame.offset])]
        needed = ~np.any([np.zeros(len(X), bool), *(each.isna().to_numpy() for each in required)], axis=0)
        is_complete = np.where(frame.y.isna(), X.notna().all(axis=1), frame.is_complete)
    elif match_r:
        is_complete = as_frame(X, "X").notna().all(axis=1).to_numpy()
        needed = np.ones(len(is_complete), bool)
    if not (kept := needed & (is_complete | (not match_r))).all():
        X, per_row = _take(X, per_row, kept)

    weights, clusters = per_row.pop("sample_weight", None), per_row.pop("clusters", None)
    sample, labels = check_sample(X, weights, clusters, **per_row), None
    refuse_infinite(sample.X, sample.schema)
    if clusters is not None:
        series = as_series(sample.align(clusters, "clusters"), "clusters")
        levels = sorted_labels(series)
        if len(levels) < 2:
            raise ValueError(f"clusters is {quoted(levels)} in every row. Leave it out, or pass the right column.")
        labels = pd.Index(levels, tupleize_cols=False, name=series.name if isinstance(series.name, str) else None)
        sample = replace(sample, clusters=labels.get_indexer(series.astype(object)).astype(np.int64))
    has_gaps = np.isnan(sample.X).any() or (kept & ~is_complete).any()
    return Given(sample, per_row, formula, labels, (Departure.MISSING_COVARIATES,) if has_gaps else (), place)


def covariates_of(table: Table, schema: Schema, formula: Formula | None) -> Table:
    """New rows as the schema takes them. A table that has the terms' own columns needs no formula."""
    if formula is None or not (has_names(table) or isinstance(table, dict)):
        return table
    frame = pd.DataFrame(table) if isinstance(table, dict) else as_frame(table, "X")
    frame = frame.T if isinstance(table, pd.Series) and len(schema.columns) > 1 else frame
    return frame if {each.name for each in schema.columns} <= set(frame) else formula.covariates(frame.infer_objects())


def refuse_infinite(matrix: Array, schema: Schema) -> None:
    if (infinite := np.isinf(matrix)).any():
        names = [column.name for column in schema.columns if infinite[:, schema.find(column.name)[1]].any()]
        raise ValueError(
            f"X has infinite values in {counted(infinite.any(axis=1).sum())}, in {quoted(names)}. BART cannot place "
            "its cuts among them. Make them finite, or mark them as missing."
        )


def _column_or_value(table: Any, name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in table:
        raise ValueError(f"{name}={value!r} is not a column of the table, which has {quoted(table, most=30)}.")
    return pd.Series(table[value], name=value)


def _without_treatment(formula: Formula, X: Any, table: Any, w: Any) -> tuple[Formula, pd.DataFrame, int | None]:
    """A dot takes in the treatment's column, which the estimator adds itself."""
    name = w if isinstance(w, str) else getattr(w, "name", None)
    if not isinstance(name, str) or name not in table:
        return formula, X, None
    formula = replace(formula, terms=tuple(term for term in formula.terms if term.strip("`") != name))
    try:
        covariates = formula.covariates(pd.DataFrame(table).drop(columns=name))
    except ValueError:
        raise ValueError(
            f"The formula's terms must be confounders, and cannot rest on the treatment {name!r}."
        ) from None
    return formula, covariates, X.columns.get_loc(name) if name in X else None


def _take(X: Table, per_row: dict[str, Any], kept: Array) -> tuple[Table, dict[str, Any]]:
    """The rows keep their labels, or else are labelled by their positions."""
    if not kept.any():
        raise ValueError(f"All {counted(len(kept))} have missing values, so none is left to fit.")
    index = shared_index(X=X, **per_row)
    labels, taken = pd.RangeIndex(len(kept)) if index is None else index, dict(per_row)
    for name, value in per_row.items():
        if value is not None and not is_scalar(value):
            taken[name] = as_series(align_rows(value, index, name), name, len(kept)).set_axis(labels)[kept]
    frame = as_frame(X, "X").set_axis(labels)[kept]
    return frame if has_names(X) else frame.to_numpy(), taken
