"""Summarising results that were computed elsewhere."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.core.tables import as_frame
from twinforest.core.typing import Table
from twinforest.core.vectors import refuse_text, to_floats
from twinforest.storage.data.reading import read_table
from twinforest.validation.designs import SOLE_TARGET, truth_of
from twinforest.validation.studies.answers import ANSWER_FIELDS, read_answer
from twinforest.validation.studies.measures import OwnMeasures
from twinforest.validation.studies.outcomes import FAILED, FIELDS, OK, Outcome, describe_error
from twinforest.validation.studies.provenance import as_column
from twinforest.validation.studies.results import StudyResults

_LABELS = ("design", "estimator", "target", "replication", "point")
# Most are the names of broom's tidy tables.
_OTHER_NAMES = {"method": "estimator", "term": "target", "se": "std_error", "conf_low": "lower", "conf_high": "upper"}


def summarise(
    table: Table | str | os.PathLike[str],
    *,
    truth: float | Mapping[str, float] | None = None,
    by: Sequence[str] | str | None = None,
    level: float = 0.95,
    measures: OwnMeasures | None = None,
) -> StudyResults:
    """Give results that were computed elsewhere the measures, tables and plots of a study.

    Parameters
    ----------
    table : DataFrame or path
        A row for each estimate, with any of the columns `estimate`, `std_error`, `lower`, `upper`, `p_value` and
        `truth`. The columns `design`, `estimator`, `target`, `replication` and `point` say whose it is, where there
        are several. Without `replication`, rows are numbered in their order. A gap is a failed fit. Case and
        punctuation in the names do not count, and `method`, `term`, `se`, `conf.low` and `conf.high` are understood.
    truth : float or dict, optional
        The true value, or that of each target, if the table has no such column.
    by : list of str, optional
        The columns that hold the designs' parameters. It must be given, even if empty, when other columns vary.
    level : float, default 0.95
        Of the table's intervals.
    measures : dict, optional
        Your own measures, as `Study` takes them.

    Returns
    -------
    StudyResults
        It has no seeds, times or versions.

    Examples
    --------
    >>> import pandas as pd
    >>> from twinforest import validation
    >>> table = pd.DataFrame({"estimate": [0.9, 1.5, 1.2], "std_error": [0.1, 0.2, 0.2]})
    >>> validation.summarise(table, truth=1).table(measures=["bias", "coverage"])
       design estimator  fits  failed        bias      coverage
    0  design    method     3       0  0.2 (0.17)  0.667 (0.27)
    """
    level = settings.confidence_level(level)
    frame = read_table(table) if isinstance(table, str | os.PathLike) else as_frame(table, "table")
    by = None if by is None else settings.as_names(by)
    frame = _with_our_names(frame.reset_index(drop=not any(frame.index.names)), by or ())
    numbers, by = _numbers(frame), _parameter_columns(frame, by)
    labels, designs = _labels(frame, by)
    if (truth is None) == ("truth" not in frame) and (truth is not None or "estimate" in frame):
        raise ValueError('Give the true values once: as truth=, or as a column "truth".')
    if truth is not None:
        known = truth if isinstance(truth, Mapping) else dict.fromkeys(labels["target"], truth)
        if unknown := [target for target in labels["target"].unique() if target not in known]:
            raise ValueError(f"truth has no value for the targets {quoted(unknown)}.")
        numbers["truth"] = labels["target"].map(known).to_numpy(np.float64)

    # A field that a method never gives for a target is not offered. One that it gives only at times has failed.
    cells = [labels[name] for name in _LABELS[:3]]
    offered = {
        name: pd.Series(values).notna().groupby(cells).transform("any").to_numpy() for name, values in numbers.items()
    }
    fits: dict[Any, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, design, estimator, target, replication, _ in labels.sort_values("point", kind="stable").itertuples():
        fits[design, estimator, replication][target].append(row)
    outcomes = []
    for (design, estimator, replication), targets in fits.items():
        results, messages = {}, []
        for target, rows in targets.items():
            given = {name: values[rows] for name, values in numbers.items() if offered[name][rows[0]]}
            try:
                true_values = truth_of({"truth": {target: given.pop("truth", None)}})
                results[target] = read_answer(given, target, true_values, level)
            except ValueError as error:
                messages.append(describe_error(error))
        status, message = (FAILED, messages[0]) if messages else (OK, "")
        identity = {"design": design, "estimator": estimator, "replication": replication, "seed": 0}
        outcomes.append(Outcome(**identity, status=status, message=message, seconds=math.nan, results=results))
    estimators = dict.fromkeys(labels["estimator"])
    return StudyResults(
        {"level": level, "designs": designs, "estimators": estimators, "versions": {}}, outcomes, measures
    )


def _with_our_names(frame: pd.DataFrame, parameters: Sequence[str]) -> pd.DataFrame:
    """A column that already has one of our names wins over another spelling of it."""
    renamed = {}
    for name in (name for name in frame if name not in parameters):
        plain = "_".join(re.findall(r"[^\W_]+", str(name).lower()))
        if (ours := _OTHER_NAMES.get(plain, plain)) in (*FIELDS, *_LABELS) and ours not in frame:
            renamed[name] = ours
    frame = frame.rename(columns=renamed)
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"Several columns stand for {quoted(repeated.unique())}. Keep one, or rename the others.")
    return frame


def _numbers(frame: pd.DataFrame) -> dict[str, Any]:
    if not (len(frame) and {*frame.columns} & (ANSWER_FIELDS.keys() - {"std_error"})):
        raise ValueError(
            f"The table needs rows, and some of the columns {quoted(ANSWER_FIELDS)}. "
            f"It has {quoted(frame.columns, most=20)}."
        )
    for name in (name for name in FIELDS if name in frame and frame[name].notna().any()):
        refuse_text(frame[name].dropna().infer_objects(), f"Column {name!r}")
    return {name: to_floats(frame[name].infer_objects()) for name in FIELDS if name in frame}


def _parameter_columns(frame: pd.DataFrame, by: Sequence[str] | None) -> list[str]:
    others = [name for name in frame if name not in (*FIELDS, *_LABELS)]
    if by is not None:
        return [settings.one_of("by", name, others) for name in by]
    designs = frame["design"] if "design" in frame else np.zeros(len(frame))
    if varying := [name for name in others if frame[name].groupby(designs).nunique(dropna=False).max() > 1]:
        raise ValueError(
            f"The columns {quoted(varying, most=20)} vary, so the rows may come from different designs. Name those "
            f"that are parameters in by=, or pass by=[]. Results are read only from {quoted(FIELDS, most=6)}."
        )
    return others


def _labels(frame: pd.DataFrame, by: list[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Whose each row is, and the designs with their parameters."""
    for name in (name for name in _LABELS if name in frame and frame[name].isna().any()):
        raise ValueError(f"Column {name!r} has gaps, so it is not known whose some results are.")
    defaults = {"design": "", "estimator": "method", "target": SOLE_TARGET}
    labels = pd.DataFrame({name: frame.get(name, default) for name, default in defaults.items()}, frame.index).astype(
        str
    )
    for name in by:
        if frame[name].groupby(labels["design"]).nunique(dropna=False).max() > 1 or "design" not in frame:
            labels["design"] += f" {name}=" + frame[name].map(str).astype(str)
    labels["design"] = labels["design"].str.strip().replace("", "design")
    labels["point"] = pd.factorize(frame["point"], sort=True)[0] if "point" in frame else 0
    if "replication" not in frame:
        labels["replication"] = labels.groupby([*defaults, "point"]).cumcount()
    else:
        is_whole = frame["replication"].dtype.kind in "iu"
        labels["replication"] = frame["replication"] if is_whole else pd.factorize(frame["replication"])[0]
    if (repeated := labels.duplicated()).any():
        raise ValueError(
            f"Row {repeated.idxmax()} repeats the design, estimator, target and replication of an earlier one. "
            "Name the column that tells them apart in by=."
        )
    first_rows = labels["design"].drop_duplicates().items()
    designs = {
        name: {"parameters": {str(key): as_column(frame.at[row, key]) for key in by}} for row, name in first_rows
    }
    return labels[list(_LABELS)], designs
