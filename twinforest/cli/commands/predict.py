"""`twinforest predict`."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import twinforest
from twinforest.cli.files import find_column, read_table
from twinforest.cli.terminal import to_json
from twinforest.core.covariates import Column
from twinforest.core.export import spreadsheet_safe, write_csv
from twinforest.core.messages import NotAvailable


def run(arguments: Namespace) -> int:
    model = _open(arguments.model)
    table, schema = read_table(arguments.file, arguments.table), model._sample.schema
    if schema.named:
        found = {
            column.name: _with_fitted_labels(table[find_column(table, column.name, "The model's covariate")], column)
            for column in schema.columns
        }
        table = pd.DataFrame(found)
    results = _results(model, table, arguments.level).rename_axis("row").reset_index()
    if arguments.out:
        write_csv(results, arguments.out)
    if arguments.json:
        print(to_json({"rows": results.to_dict("records")}))
    elif not arguments.out:
        spreadsheet_safe(results).to_csv(sys.stdout, index=False)
    return 0


def _open(path: Path) -> Any:
    path = path / "model.twinforest" if path.is_dir() else path
    return twinforest.read_rds(path) if path.suffix.lower() == ".rds" else twinforest.load(path)


def _with_fitted_labels(values: pd.Series, column: Column) -> pd.Series:
    """A few rows of a text column can all look like numbers, and then come back from the file as numbers."""
    if column.levels is None:
        return values
    by_text = {str(level).removesuffix(".0"): level for level in column.levels}
    return values.astype(object).map(
        lambda value: value if value in column.levels else by_text.get(str(value).removesuffix(".0"), value),
        na_action="ignore",
    )


def _results(model: Any, table: pd.DataFrame, level: float) -> pd.DataFrame:
    try:
        results = model.estimate(table, level=level) if hasattr(model, "estimate") else None
    except NotAvailable:
        results = None
    if results is None:
        labels = getattr(model, "_labels", None)
        return pd.DataFrame(
            model.predict(table),
            table.index,
            ["estimate"] if labels is None else [f"estimate {name}" for name in labels],
        )
    return results.set_axis(
        [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in results.columns], axis=1
    )
