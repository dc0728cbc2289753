"""The steps of `fit`, `predict` and `estimate` that all of grf's forests share."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from twinforest.core import settings
from twinforest.core.data import Sample
from twinforest.core.defaults import at_defaults
from twinforest.core.departures import Departure
from twinforest.core.fits import ForestFit
from twinforest.core.forest.engine import ForestEngine, ForestQuery, ForestSpec, PredictionOptions
from twinforest.core.forest.options import ForestOptions, check_options, check_sample_size, require_estimates
from twinforest.core.forest.tasks import Boosted, ForestTask, LinearModel, MultiArm, Survival
from twinforest.core.forest.tuning import Tuning, check_tuning
from twinforest.core.machine import Resources
from twinforest.core.messages import NoSplitWarning, NotAvailable, counted, warn
from twinforest.core.results import normal_intervals
from twinforest.core.typing import Array, Table
from twinforest.estimators.shared.estimator import Estimator

AnyForest = Estimator[ForestFit]


def grow(
    estimator: AnyForest,
    sample: Sample,
    task: ForestTask,
    client: Any,
    departures: Iterable[Departure] = (),
    *,
    treated: Any = None,
    labels: pd.Index | None = None,
    levels: Iterable[Any] = (),
) -> ForestFit:
    """Check the settings that forests share, and have the engine grow the forest. `departures` are those so far."""
    spec, resources = _specify(estimator, sample, task), Resources(estimator._threads, client)
    engine: ForestEngine = estimator._engine()
    forest, options = engine.fit(spec, resources), spec.options
    # Every row's curve at every time grows with the square of the data, and few ask for that.
    if spec.compute_oob_predictions and not isinstance(task, Survival):
        forest.predict(ForestQuery(None, resources.num_threads))
    if not forest.split_frequencies(1).any():
        tuned = {} if forest.tuning is None else forest.tuning.params
        warn(
            f"No tree could split ({counted(sample.num_rows)}, "
            f"min_node_size={tuned.get('min_node_size', options.min_node_size)}), so "
            "differences between rows' estimates are noise. Use more rows or a smaller min_node_size.",
            NoSplitWarning,
        )
    return ForestFit(
        sample=sample,
        seed=options.seed,
        departures=tuple(sorted({*departures, *forest.departures})),
        match_r=spec.match_r,
        treated=treated,
        labels=labels,
        forest=forest,
        seedings=[options.seeding],
        levels=list(levels),
    )


def _specify(estimator: AnyForest, sample: Sample, task: ForestTask) -> ForestSpec[ForestTask]:
    given = estimator._settings()
    tuning = check_tuning(given)
    # Boosting has no such setting, since each step needs the one before out of bag.
    wanted = given.get("compute_oob_predictions", isinstance(task, Boosted))
    out_of_bag = settings.flag("compute_oob_predictions", wanted)
    estimator._refuse_misleading(sample, task.columns)
    options = check_options(given, sample)
    _check_rows_left_out(options, sample, task, tuning)
    changed = frozenset(given) - at_defaults(estimator._our_defaults(), given)
    return ForestSpec(sample, task, options, estimator._follows_r(), tuning, out_of_bag, changed)


def _check_rows_left_out(options: ForestOptions, sample: Sample, task: ForestTask, tuning: Tuning | None) -> None:
    """Trees may use every row, unless the fit itself goes on from estimates out of bag."""
    keeps_fraction = tuning is None or "sample_fraction" not in tuning.parameters
    goes_on = tuning is not None or (isinstance(task, Boosted) and task.most_steps > 1)
    check_sample_size(options, sample, goes_on and keeps_fraction)
    if task.estimates_nuisances:
        check_sample_size(options.for_nuisance(), sample, keeps_fraction)


def predictions(estimator: AnyForest, X: Table | None, options: PredictionOptions = None) -> Array:
    fit = estimator._fitted
    found = fit.forest.predict(ForestQuery(estimator._encode(X)[0], estimator._threads, options))
    return shaped(fit, required(fit, found, "estimate", X is None)).copy()


def intervals(estimator: AnyForest, X: Table | None, level: float, options: PredictionOptions = None) -> pd.DataFrame:
    fit, level, (matrix, index) = estimator._fitted, settings.confidence_level(level), estimator._encode(X)
    if isinstance(task := fit.forest.spec.task, MultiArm | LinearModel) and task.y.shape[1] > 1:
        raise NotAvailable("Standard errors are available only for one outcome. Fit a forest for each.")
    if fit.forest.spec.options.ci_group_size < 2:
        raise NotAvailable("Standard errors need groups of trees. Fit with ci_group_size=2 or more.")
    found = fit.forest.predict_with_variance(ForestQuery(matrix, estimator._threads, options))
    estimates, variances = (shaped(fit, values) for values in found)
    required(fit, estimates, "estimate", X is None)
    required(fit, variances, "variance", X is None)
    return normal_intervals(estimates, variances, level, index, fit.labels)


def out_of_bag_estimates(estimator: AnyForest, rows: Array | slice) -> Array:
    """For an analysis of these rows as a whole, which one NaN would spoil."""
    fit = estimator._fitted
    estimates = fit.forest.predict(ForestQuery(None, estimator._threads))[rows]
    return require_estimates(estimates, "estimate", fit.num_trees)


def shaped(fit: ForestFit, values: Array) -> Array:
    """A vector, or with a column for each of the fit's labels."""
    if fit.labels is None:
        return values.ravel()
    return values if values.ndim == 2 and len(values) else values.reshape(len(values), len(fit.labels))


def required(fit: ForestFit, values: Array, what: str, out_of_bag: bool) -> Array:
    """Results for single rows. Where too few trees count, R gives NaN, and by default we give an error."""
    return values if fit.match_r else require_estimates(values, what, fit.num_trees, out_of_bag)
