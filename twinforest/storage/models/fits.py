"""How a model file holds the fit of each estimator but BART, apart from what its engine computed."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twinforest.core import fits
from twinforest.core.covariates import Column, Schema
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions, check_legacy_seed_threads, check_options, check_sample_size
from twinforest.core.forest.seeding import Seeding
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.results import Average
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.storage.models.schema import (
    ANY,
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    ArrayOf,
    ByEngine,
    Context,
    Derived,
    Each,
    Field,
    Maybe,
    OneOf,
    Record,
    Value,
    earlier,
    require,
    require_within,
)


class EngineFormat(NamedTuple):
    name: str
    parts: Mapping[str, Field]
    """What the engine computed, for each family that `ByEngine` can name."""
    settings: Mapping[str, Field]
    """The settings that only estimators with this engine have."""


def per_row(*dimensions: int | str | None) -> ArrayOf:
    return ArrayOf(np.float64, "rows", *dimensions, finite=True)


DEPARTURES = Each(Value(Departure))


def _check_sample(sample: Sample, context: Context) -> None:
    require(sample.X.size and len(sample.schema.encoded_names) == sample.X.shape[1], "the columns do not fit X")
    require(len(sample.index) == sample.num_rows, "the index does not fit X")
    require(sample.weights is None or (sample.weights.min() >= 0 and sample.weights.any()), "a weight is negative")
    if sample.clusters is not None:
        require_within(sample.clusters, 0, sample.num_rows - 1, "the clusters")


def _check_column(column: Column, context: Context) -> None:
    levels = column.levels or ()
    require(len(levels) - len(column.indicated) in (0, 1), "a column's levels do not fit its indicators")


_COLUMN = Record(Column, _check_column, name=TEXT, levels=Maybe(Each(ANY)), indicated=Each(ANY), dates=FLAG)
SAMPLE = Record(
    Sample,
    _check_sample,
    X=ArrayOf(np.float64, "rows", "columns"),
    schema=Record(Schema, columns=Each(_COLUMN), named=FLAG),
    index=Value(pd.Index),
    weights=Maybe(per_row()),
    clusters=Maybe(ArrayOf(np.int64, "rows")),
    has_user_index=FLAG,
)
_FIT: dict[str, Any] = {
    "sample": SAMPLE,
    "seed": Maybe(Value(int, RStream)),
    "departures": DEPARTURES,
    "match_r": FLAG,
    "treated": ANY,
    "labels": Maybe(Value(pd.Index)),
}


def fit_record(kind: type, /, **fields: Any) -> Record:
    return Record(kind, **{**_FIT, **fields})


# grf's forests.


def _check_options(options: ForestOptions, context: Context) -> None:
    sample = context.earlier["sample"]
    check_options({**asdict(options), "min_node_size": options.min_node_size or 1}, sample)  # Tuning can choose 0.
    check_sample_size(options, sample, needs_out_of_bag=False)


def _check_seeding(seeding: Seeding, context: Context) -> None:
    require(seeding.num_groups > 0, "a forest has no trees")
    check_legacy_seed_threads(seeding.legacy_seed_threads)


def _check_tuning(output: TuningOutput, context: Context) -> None:
    tables = [table for table in (output.grid, output.trials) if table is not None]
    require(all((table.dtypes == np.float64).all() for table in tables), "its tables do not hold numbers")


def _check_task(task: tasks.ForestTask, context: Context) -> None:
    if (events := task.columns.get("d")) is not None:
        require(np.isin(events, (0, 1)).all(), "the events are not 0 or 1")
    if isinstance(task, tasks.LocalLinear):
        require_within(task.ll_split_variables, 0, context.sizes["columns"] - 1, "the split variables")
    if isinstance(task, tasks.Quantile):
        require_within(task.quantiles, 0, 1, "the quantiles")


def _grid_of(task: tasks.ForestTask) -> Array | None:
    """The quantiles or times at which the forest predicts, if it is of such a kind."""
    if isinstance(task, tasks.Quantile):
        return task.quantiles
    return task.failure_times if isinstance(task, tasks.Survival) else None


def num_outputs(task: tasks.ForestTask, num_levels: int) -> int:
    """How many columns a prediction has."""
    if (grid := _grid_of(task)) is not None:
        return len(grid)
    if isinstance(task, tasks.MultiArm | tasks.LinearModel):
        return task.y.shape[1] * (num_levels - 1 if isinstance(task, tasks.MultiArm) else task.w.shape[1])
    return num_levels if isinstance(task, tasks.Probability | tasks.MultiRegression) else 1


def _check_forest_fit(fit: fits.ForestFit, context: Context) -> None:
    task, num_levels = fit.forest.spec.task, len(fit.levels)
    num_labels = 1 if fit.labels is None else len(fit.labels)
    require(num_labels == num_outputs(task, num_levels), "the labels do not fit the predictions")
    if (grid := _grid_of(task)) is not None:
        require(np.array_equal(np.asarray(fit.labels), grid), "the labels do not fit the predictions")
    require(fit.seedings, "the seeds are missing")
    shapes = {f"{name}_hat": np.shape(values) for name in "ywz" if (values := task.columns.get(name)) is not None}
    if isinstance(task, tasks.Probability):
        require(task.num_classes == num_levels, "the names do not fit the classes")
        require_within(task.y, 0, num_levels - 1, "the classes")
    if isinstance(task, tasks.MultiArm):
        require(np.array_equal(np.unique(task.w), np.arange(num_levels)), "the arms are out of range")
        shapes["w_hat"] = (len(task.w), num_levels)
    if isinstance(task, tasks.MultiRegression):
        require(task.y.shape[1] == num_levels, "the names do not fit the outcomes")
    wanted = {name: shapes[name] for name in shapes if "w" in task.columns}
    require({name: means.shape for name, means in fit.forest.nuisances.items()} == wanted, "a nuisance does not fit")
    require((fit.forest.step_errors is None) != isinstance(task, tasks.Boosted), "the errors do not fit the forest")


class _Nuisances(Field):
    """Their shapes depend on the task, against which the whole fit is checked."""

    def write(self, value: Any, context: Context) -> Any:
        return {name: context.convert(means) for name, means in value.items()}

    def read(self, stored: Any, context: Context) -> Any:
        found = {name: context.convert(means) for name, means in stored.items()}
        return {name: per_row(*np.shape(means)[1:]).checked(means, context.sizes) for name, means in found.items()}


def _task(kind: type, **fields: Field) -> Record:
    return Record(kind, _check_task, None, **fields)


_VECTOR, _MEANS, _OUTCOMES, _CLASSES = per_row(), Maybe(per_row()), per_row("outcomes"), ArrayOf(np.int64, "rows")
_GRID = ArrayOf(np.float64, None, finite=True)
_TASKS = {
    "regression": _task(tasks.Regression, y=_VECTOR),
    "multi_regression": _task(tasks.MultiRegression, y=_OUTCOMES),
    "probability": _task(tasks.Probability, y=_CLASSES, num_classes=WHOLE),
    "quantile": _task(tasks.Quantile, y=_VECTOR, quantiles=_GRID, regression_splitting=FLAG),
    "survival": _task(
        tasks.Survival, y=_VECTOR, d=_VECTOR, failure_times=_GRID, prediction_type=TEXT, fast_logrank=FLAG
    ),
    "local_linear": _task(
        tasks.LocalLinear,
        y=_VECTOR,
        enable_ll_split=FLAG,
        ll_split_weight_penalty=FLAG,
        ll_split_lambda=REAL,
        ll_split_variables=ArrayOf(np.int64, None),
        ll_split_cutoff=WHOLE,
    ),
    "boosted_regression": _task(
        tasks.Boosted,
        y=_VECTOR,
        boost_steps=Maybe(WHOLE),
        boost_error_reduction=REAL,
        boost_max_steps=WHOLE,
        boost_trees_tune=WHOLE,
    ),
    "causal": _task(tasks.Causal, y=_VECTOR, w=_VECTOR, y_hat=_MEANS, w_hat=_MEANS, stabilize_splits=FLAG),
    "instrumental": _task(
        tasks.Instrumental,
        y=_VECTOR,
        w=_VECTOR,
        z=_VECTOR,
        y_hat=_MEANS,
        w_hat=_MEANS,
        z_hat=_MEANS,
        stabilize_splits=FLAG,
        reduced_form_weight=REAL,
    ),
    "causal_survival": _task(
        tasks.CausalSurvival,
        y=_VECTOR,
        w=_VECTOR,
        d=_VECTOR,
        w_hat=_MEANS,
        horizon=REAL,
        target=TEXT,
        failure_times=Maybe(_GRID),
        stabilize_splits=FLAG,
        fast_logrank=FLAG,
    ),
    "multi_arm_causal": _task(
        tasks.MultiArm,
        y=_OUTCOMES,
        w=_CLASSES,
        y_hat=Maybe(_OUTCOMES),
        w_hat=Maybe(per_row(None)),
        stabilize_splits=FLAG,
    ),
    "lm": _task(
        tasks.LinearModel,
        y=_OUTCOMES,
        w=per_row("regressors"),
        y_hat=Maybe(_OUTCOMES),
        w_hat=Maybe(per_row("regressors")),
        stabilize_splits=FLAG,
        gradient_weights=Maybe(ArrayOf(np.float64, "regressors")),
    ),
}
NUISANCES = _Nuisances()
FOREST_OPTIONS = Record(
    ForestOptions,
    _check_options,
    num_trees=WHOLE,
    mtry=WHOLE,
    seed=WHOLE,
    legacy_seed_threads=Maybe(WHOLE),
    equalize_cluster_weights=FLAG,
    sample_fraction=REAL,
    min_node_size=WHOLE,
    honesty=FLAG,
    honesty_fraction=REAL,
    honesty_prune_leaves=FLAG,
    alpha=REAL,
    imbalance_penalty=REAL,
    ci_group_size=WHOLE,
)
_SEEDING = Record(Seeding, _check_seeding, seed=WHOLE, num_groups=WHOLE, legacy_seed_threads=Maybe(WHOLE))
_TABLE = Maybe(Value(pd.DataFrame))
TUNING = Maybe(
    Record(TuningOutput, _check_tuning, status=TEXT, params=Value(dict), error=REAL, grid=_TABLE, trials=_TABLE)
)
FOREST_SPEC = Record(
    ForestSpec,
    sample=earlier("sample"),
    match_r=earlier("match_r"),
    task=OneOf(**_TASKS),
    options=FOREST_OPTIONS,
    # These three matter only while the forest grows.
    tuning=Derived(lambda _: None),
    compute_oob_predictions=Derived(lambda _: False),
    given=Derived(lambda _: frozenset()),
)


def _forest_fit(task: str) -> Record:
    def check(fit: fits.ForestFit, context: Context) -> None:
        require(type(fit.forest.spec.task) is _TASKS[task].kind, "the forest is of another kind than the estimator")
        _check_forest_fit(fit, context)

    seedings, levels = Each(_SEEDING, list), Each(ANY, list)
    return fit_record(
        fits.ForestFit, check=check, seed=WHOLE, levels=levels, seedings=seedings, forest=ByEngine("forest")
    )


_SLOPE = Record(Average, estimate=REAL, std_error=REAL, departures=DEPARTURES, degrees_of_freedom=Maybe(WHOLE))
FITS: dict[str, Field] = {
    **{f"{task}_forest": _forest_fit(task) for task in _TASKS},
    "double_sample_forest": ByEngine("wager_athey"),
    "propensity_forest": ByEngine("wager_athey"),
    "causal_knn": fit_record(fits.NeighboursFit, neighbours=ByEngine("neighbours")),
    "partially_linear": fit_record(fits.SlopeFit, w=_VECTOR, y_hat=_VECTOR, w_hat=_VECTOR, slope=_SLOPE),
    "r_function": fit_record(fits.FunctionFit, y=_VECTOR, w=_VECTOR, last_call=Derived(lambda _: {})),
}
"""By the name under which each estimator is stored. `bart.py` has the rest."""
