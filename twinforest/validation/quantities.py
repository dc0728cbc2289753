"""Reading from a fit all that a user would report, in the order in which it arises."""

import copy
import functools
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.errors import RSetupError, RWorkerDied
from twinforest.core import settings
from twinforest.core.departures import Departure
from twinforest.core.messages import quoted
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.core.tables import as_frame, is_polars
from twinforest.core.typing import Array, Table
from twinforest.estimators.boosted_regression_forest import BoostedRegressionForest
from twinforest.estimators.causal_survival_forest import CausalSurvivalForest
from twinforest.estimators.lm_forest import LMForest
from twinforest.estimators.local_linear_forest import LocalLinearForest
from twinforest.estimators.multi_arm_causal_forest import MultiArmCausalForest
from twinforest.estimators.shared.bart import BaseBart
from twinforest.estimators.shared.forest import Forest
from twinforest.validation.sameness import ROUNDING_TOLERANCE
from twinforest.validation.samplers import Procedure
from twinforest.validation.subjects import accepts, required_arguments

SAMPLER_TOLERANCE = 1e-8
# rbart_vi's optimiser amplifies rounding, and so does the prior on k in bartCause's treatment model.
_AMPLIFIED_TOLERANCE = 1e-6
_LEVELS = (0.95, 0.8)
_AVERAGE = "average effect"
_SOLVING_FORESTS = (CausalSurvivalForest, LMForest, LocalLinearForest, MultiArmCausalForest)
_TARGET_SAMPLES = {target: f"{_AVERAGE} ({target})" for target in ("all", "treated", "control", "overlap")}
_ANALYSES = {
    "scores": "get_scores",
    "linear projection": "best_linear_projection",
    "calibration test": "test_calibration",
    "variable importance": "variable_importance",
    "split frequencies": "split_frequencies",
    "out-of-bag errors": "oob_errors",
}
FURTHER_ANALYSES = (*_TARGET_SAMPLES.values(), *_ANALYSES, "rank-weighted average")
QUANTITIES = (
    *("nuisances", "split counts", "sigma draws", "intercepts", "latent variables", "own steps", "losses"),
    *("effects", "predictions", "variances", "intervals"),
    *("new points", "training rows", _AVERAGE, "average's intervals", *FURTHER_ANALYSES),
)
_NEW_POINTS = 100
_STRETCH = 1.25
_RANKING_SAMPLES = 20


def rounding_caveat(fit: Any) -> str | None:
    """Why this fit's trees can differ from R's even under `match_r=True`."""
    if isinstance(fit, BaseBart) and fit._fitted.posterior.tau is not None:
        return (
            "R's update of tau amplifies rounding once tau is above about 1, so that R's own draws change with the "
            "last bit of y. Compare on y over its standard deviation. Where tau falls below 0.001, as it does if "
            "clusters do not differ, that update fails and is not followed."
        )
    if (
        isinstance(fit, _SOLVING_FORESTS)
        and getattr(fit, "enable_ll_split", True)
        and getattr(fit, "target", "RMST") == "RMST"
    ):
        return "Here grf's choice between tied splits depends on the processor. Use validation.check_seed_noise."
    return None


@dataclass(frozen=True)
class Quantity:
    values: Any
    """An array, a table, or a dict of them."""
    tolerance: float
    """As `assert_same` takes it."""


@dataclass
class Readings:
    quantities: dict[str, Quantity] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """Why a quantity that the estimator offers could not be had."""
    average: Any = None
    departures: tuple[Departure, ...] = ()
    """Those of the fit and of all its analyses."""


def check_skip(skip: Collection[str] | str) -> set[str]:
    names = set(settings.as_names(skip))
    if unknown := names - set(QUANTITIES):
        raise ValueError(f"skip names {quoted(unknown)}, but the quantities are {quoted(QUANTITIES, most=30)}.")
    return names


def read_quantities(
    fit: Any,
    X: Table | None = None,
    X_new: Table | None = None,
    *,
    is_causal: bool = False,
    average_options: Mapping[str, Any] | None = None,
    skip: Collection[str] = (),
) -> Readings:
    """X is the training data, where that is known. Without `X_new`, the main estimates are those of its rows."""
    if isinstance(fit, Procedure):
        found = {name: each for name, each in (fit.found or {}).items() if each is not None and name not in skip}
        return Readings(
            {name: Quantity(each, SAMPLER_TOLERANCE) for name, each in found.items()}, departures=fit.departures_
        )
    reader = _Reader(fit, X, skip)
    reader.read_internals()
    reader.read_estimates("effects" if is_causal else "predictions", X_new)
    # The user asked for none of these by name, so their warnings would only confuse.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        reader.read_other_points(X_new)
    if hasattr(fit, "average_treatment_effect"):
        reader.read_average(dict(average_options or {}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        reader.read_analyses(dict(average_options or {}))
    return reader.readings


class _Reader:
    def __init__(self, fit: Any, X: Table | None, skip: Collection[str]) -> None:
        self.fit, self.skip = fit, skip
        self.X: Any = fit._sample.schema.decode(fit._sample.X) if X is None and hasattr(fit, "_sample") else X
        self.row_labels = getattr(X, "index", None) if isinstance(X, pd.DataFrame | pd.Series) else None
        self.readings = Readings(departures=tuple(getattr(fit, "departures_", ())))
        self.rounding = SAMPLER_TOLERANCE if isinstance(fit, BaseBart) else ROUNDING_TOLERANCE
        if isinstance(fit, BaseBart) and (
            fit._fitted.posterior.tau is not None or getattr(fit, "convention", "plain") != "plain"
        ):
            self.rounding = _AMPLIFIED_TOLERANCE
        has_rs_bits = isinstance(fit, Forest | BoostedRegressionForest) and not isinstance(fit, _SOLVING_FORESTS)
        self.tolerance = 0.0 if has_rs_bits else self.rounding

    def read_internals(self) -> None:
        fit = self.fit
        nuisances = [getattr(fit, name, None) for name in ("y_hat_", "w_hat_", "z_hat_")]
        if nuisances := [values for values in nuisances if values is not None]:
            self._add("nuisances", lambda: np.column_stack(nuisances), self.tolerance)
        if isinstance(fit, BaseBart):
            self._add("split counts", fit.split_counts, 0.0)
            if fit.event_ is None:
                self._add("sigma draws", lambda: fit.sigma_)
            if (posterior := fit._fitted.posterior).tau is not None:
                self._add("intercepts", lambda: {"tau": posterior.tau, "ranef": posterior.intercepts})

    def read_estimates(self, name: str, points: Table | None) -> None:
        if name not in self.skip:
            self.readings.quantities[name] = Quantity(self._predictions(points), self.tolerance)
        if hasattr(self.fit, "estimate"):
            table = functools.cache(lambda level: self._table(points, level))
            self._add("variances", lambda: signed_square(table(_LEVELS[0])["std_error"].to_numpy(np.float64)))
            self._add("intervals", lambda: _by_level(table, self.fit.estimate))

    def read_other_points(self, X_new: Table | None) -> None:
        """Estimators often take another path for their training rows than for new ones, so both are read."""
        if X_new is not None and not required_arguments(self.fit.predict):
            self._add("training rows", lambda: self._all_at(None))
        elif X_new is None and self.X is not None:
            self._add("new points", lambda: self._all_at(new_points(self.X)))

    def read_average(self, options: dict[str, Any]) -> None:
        def plain() -> Array:
            self.readings.average = average = self._call("average_treatment_effect", **options)
            return np.array([average.estimate, average.std_error], np.float64)

        self._add(_AVERAGE, plain)
        if hasattr(self.readings.average, "lower") or _AVERAGE in self.skip:
            self._add("average's intervals", lambda: self._average_intervals(options))

    def read_analyses(self, average_options: dict[str, Any]) -> None:
        fit = self.fit
        if hasattr(fit, "average_treatment_effect") and accepts(fit.average_treatment_effect, "target_sample"):
            main_target = getattr(self.readings.average, "target_sample", average_options.get("target_sample", "all"))
            for target in (target for target in _TARGET_SAMPLES if target != main_target):
                options = {**average_options, "target_sample": target}
                self._add(_TARGET_SAMPLES[target], functools.partial(self._average_intervals, options))
        for name, method in _ANALYSES.items():
            if hasattr(fit, method):
                read = self._projection if name == "linear projection" else functools.partial(self._call, method)
                self._add(name, read)
        if hasattr(fit, "rank_average_treatment_effect") and self.X is not None:
            self._add("rank-weighted average", self._ranking)

    def _add(self, name: str, read: Callable[[], Any], tolerance: float | None = None) -> None:
        if name in self.skip:
            return
        try:
            self.readings.quantities[name] = Quantity(read(), self.rounding if tolerance is None else tolerance)
        except (RSetupError, RWorkerDied):
            raise  # These are no fault of the estimator's.
        except Exception as error:
            kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            self.readings.unavailable[name] = f"{kind}{error}"

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        result = getattr(self.fit, method)(*arguments, **keywords)
        self.readings.departures = tuple(dict.fromkeys((*self.readings.departures, *getattr(result, "departures", ()))))
        return result

    def _at(self, method: str, points: Table | None, **keywords: Any) -> Any:
        """Without points, the estimator is asked about its training rows in whichever way it allows."""
        points = self.X if points is None and required_arguments(getattr(self.fit, method)) else points
        return self._call(method, *(() if points is None else (copy.deepcopy(points),)), **keywords)

    def _predictions(self, points: Table | None) -> Array:
        return np.array(self._at("predict", points), np.float64)

    def _table(self, points: Table | None, level: float) -> pd.DataFrame:
        found = self._at("estimate", points, **_level_argument(level))
        table = as_frame(found, "estimate") if is_polars(found) else pd.DataFrame(found)
        labels = points.index if isinstance(points, pd.DataFrame) else self.row_labels if points is None else None
        if labels is not None and table.index.equals(pd.RangeIndex(len(labels))):
            table = table.set_axis(labels)  # It carries no labels of its own, so it is in the order of the points.
        return table[[name for name in INTERVAL_COLUMNS if name in table]]

    def _all_at(self, points: Table | None) -> dict[str, Any]:
        found: dict[str, Any] = {"predict": self._predictions(points)}
        if "intervals" in self.readings.quantities:
            found["estimate"] = self._table(points, _LEVELS[0])
        return found

    def _average_intervals(self, options: dict[str, Any]) -> dict[str, Any]:
        def at(level: float) -> Any:
            average = self._call("average_treatment_effect", **options | _level_argument(level))
            fields = {name: getattr(average, name) for name in INTERVAL_COLUMNS if hasattr(average, name)}
            return pd.DataFrame(fields) if np.ndim(average.estimate) else pd.Series(fields, dtype=np.float64)

        return _by_level(at, self.fit.average_treatment_effect)

    def _projection(self) -> Any:
        """On the row's position, which every data set has, whatever its columns hold."""
        terms = () if self.X is None else (np.linspace(0, 1, len(self.X)),)
        return self._call("best_linear_projection", *terms)

    def _ranking(self) -> dict[str, Any]:
        priorities = np.random.default_rng(0).permutation(len(self.X))
        found = self._call("rank_average_treatment_effect", priorities, R=_RANKING_SAMPLES, seed=1)
        # The curve is zero at q = 1 apart from rounding, which the other rows of its columns put in proportion.
        return {"average": found, "curve": found.toc[INTERVAL_COLUMNS]}


def _by_level(read: Callable[[float], Any], method: Callable[..., Any]) -> dict[str, Any]:
    return {f"{level:.0%}": read(level) for level in (_LEVELS if accepts(method, "level") else _LEVELS[:1])}


def _level_argument(level: float) -> dict[str, float]:
    """The usual level is left to the method, so that its default is checked too."""
    return {} if level == _LEVELS[0] else {"level": level}


def as_far_as(ours: Any, theirs: Any) -> Any:
    """Our value of a quantity, without the parts that the reference does not give."""
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return {name: as_far_as(part, theirs[name]) for name, part in ours.items() if name in theirs}
    return ours


def signed_square(std_errors: Array) -> Array:
    """A negative standard error must not pass for a positive one."""
    return std_errors * np.abs(std_errors)


def new_points(X: Table) -> Table:
    """Rows like those of X that no fit has seen, in the same kind of table.

    Each column is drawn from on its own. Half of a continuous column's values are then moved away from their median,
    so that they fall between and beyond the training values.
    """
    frame, rng = as_frame(X, "X"), np.random.default_rng(0)
    count = min(len(frame), _NEW_POINTS)
    columns = []
    for _, column in frame.items():
        drawn = column.iloc[rng.choice(len(frame), count, replace=False)].reset_index(drop=True)
        if drawn.dtype.kind == "f" and np.isfinite(finite := drawn[np.isfinite(drawn)]).any() and (finite % 1).any():
            stretched = finite.median() + _STRETCH * (drawn - finite.median())
            drawn = drawn.where(drawn.index % 2 == 0, stretched.astype(drawn.dtype))
        columns.append(drawn)
    points = pd.concat(columns, axis=1)
    if is_polars(X):
        return type(X)(points if np.ndim(X) == 2 else points.iloc[:, 0])
    if isinstance(X, pd.DataFrame | pd.Series):
        return points if X.ndim == 2 else points.iloc[:, 0].rename(X.name)
    return points.to_numpy().reshape(count, *np.shape(X)[1:])
