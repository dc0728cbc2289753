"""`twinforest predict`."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import twinforest
from twinforest.cli.columns import complete_rows, find_column, open_data, read_propensity, with_row_labels
from twinforest.cli.commands.fit import MODEL
from twinforest.cli.methods import accepts_propensity
from twinforest.cli.outputs import refuse_overwriting
from twinforest.cli.terminal import to_json
from twinforest.core.covariates import Column, Schema
from twinforest.core.export import print_csv, write_csv
from twinforest.core.formulas import Formula
from twinforest.core.messages import NotAvailable, counted, warn
from twinforest.storage.data.file import DataFile


def run(arguments: Namespace) -> int:
    path = arguments.model / MODEL if arguments.model.is_dir() else arguments.model
    refuse_overwriting([arguments.out] if arguments.out else [], [path, arguments.file])
    model = twinforest.read_rds(path) if path.suffix.lower() == ".rds" else twinforest.load(path)
    if not hasattr(model, "fit"):
        raise ValueError(f"{path} holds a sampler, and no fit. Open it with twinforest.load in Python.")
    data = open_data(arguments)
    ids = None if arguments.id is None else data.text(find_column(data.table, arguments.id, "--id"))
    formula = getattr(model._fitted, "formula", None)
    table, w_hat = _covariates(data, model._sample.schema, formula, ids), None
    if arguments.propensity is not None:
        if not accepts_propensity(model):
            raise ValueError(f"A {type(model).__name__} has no use for --propensity when it predicts.")
        w_hat = pd.Series(read_propensity(data, arguments.propensity), table.index)

    is_kept = complete_rows(table, [w_hat], model) if arguments.drop_missing else np.ones(len(table), bool)
    if num_dropped := int(np.count_nonzero(~is_kept)):
        warn(f"{counted(num_dropped)} with missing values dropped.", UserWarning)
    options = {} if w_hat is None else {"w_hat": w_hat[is_kept]}
    if formula is not None and formula.offsets:
        options["offset"] = formula.offset(data.table[is_kept])
    results = with_row_labels(
        _results(model, table[is_kept], arguments.level, options), None if ids is None else ids[is_kept]
    )
    if arguments.out:
        write_csv(results, arguments.out)
    if arguments.json:
        print(
            to_json({"rows": results.to_dict("records"), "dropped_rows": num_dropped, "warnings": arguments.warnings})
        )
    elif not arguments.out:
        print_csv(results, sys.stdout)
    return 0


def _covariates(data: DataFile, schema: Schema, formula: Formula | None, ids: pd.Series | None) -> pd.DataFrame:
    if formula is not None and any(column.name not in data.table for column in schema.columns):
        return formula.covariates(data.table)
    if not schema.named:
        table = data.without_value_labels().table
        return table if ids is None else table.drop(columns=ids.name)
    names = [find_column(data.table, column.name, "The model's covariate") for column in schema.columns]
    return pd.DataFrame(
        {column.name: _as_in_the_fit(data, name, column) for name, column in zip(names, schema.columns, strict=True)}
    )


def _as_in_the_fit(data: DataFile, name: str, column: Column) -> pd.Series:
    """A few rows do not show a column's type: labels can all look like numbers, dates or truth values."""
    if column.levels is None:
        return data.numbers(name)
    # A whole number is the same label with ".0" as without, unless the fit had both.
    stems = {str(level).removesuffix(".0"): level for level in column.levels}
    by_text = (
        stems | {f"{stem}.0": level for stem, level in stems.items()} | {str(level): level for level in column.levels}
    )
    written = data.text(name).astype(object).map(lambda value: by_text.get(str(value), value), na_action="ignore")
    readings = (written, data.table[name], data.numbers(name))
    return next((values for values in readings if values.dropna().astype(object).isin(column.levels).all()), written)


def _results(model: Any, table: pd.DataFrame, level: float, options: dict[str, Any]) -> pd.DataFrame:
    try:
        results = model.estimate(table, level=level, **options) if hasattr(model, "estimate") else None
    except NotAvailable:
        results = None
    if results is None:
        labels = model._fitted.labels
        return pd.DataFrame(
            model.predict(table),
            table.index,
            ["estimate"] if labels is None else [f"estimate {name}" for name in labels],
        )
    return results.set_axis(
        [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in results.columns], axis=1
    )
