"""The public faces of the forests that estimate a distribution: of classes, quantiles or survival."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_classes, check_outcome, check_sample, check_survival
from twinforest.core.departures import Departure
from twinforest.core.forest.base import BaseForest, WithVariances
from twinforest.core.forest.settings import Grouped, OutOfBag, Penalised
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid, check_numbers

_CURVE_TYPES = ("Kaplan-Meier", "Nelson-Aalen")


@dataclass(kw_only=True, eq=False, repr=False)
class BaseProbabilityForest(Grouped, OutOfBag, WithVariances):
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Estimate each class's probability. Predictions have a column for each of `classes_`."""
        sample = check_sample(X, sample_weight, clusters, y=y)
        codes, classes = check_classes(y, "y", sample)
        self._fit(sample, client, {"y": codes})
        self.classes_, self._labels = classes, pd.Index(classes)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class BaseQuantileForest(Penalised, OutOfBag, BaseForest):
    quantiles: Any = (0.1, 0.5, 0.9)
    regression_splitting: bool = False
    compute_oob_predictions: bool = False

    def fit(self, X: Table, y: Vector, *, clusters: Vector | None = None, client: Any = None) -> Self:
        """Splits separate the rows' places among the node's own `quantiles`."""
        sample = check_sample(X, None, clusters, y=y)
        quantiles = _check_quantiles(self.quantiles)
        unsorted = not self._follows_r() and (np.diff(quantiles) < 0).any()
        self._fit(
            sample,
            client,
            {"y": check_outcome(y, sample)},
            {"quantiles": quantiles},
            [Departure.UNSORTED_QUANTILES] * int(unsorted),
        )
        self._labels = pd.Index(quantiles)
        return self

    def predict(self, X: Table | None = None, *, quantiles: Any = None) -> Array:
        """rows × quantiles, by default those of the fit; out of bag without X."""
        wanted = self._settings["quantiles"] if quantiles is None and self._fitted else _check_quantiles(quantiles)
        return self._predict(X, quantiles=wanted)


def _check_quantiles(given: Any) -> Array:
    quantiles = np.array([settings.number_in("quantiles", share, 0, 1) for share in np.ravel(given).tolist()])
    if not len(quantiles):
        raise ValueError("quantiles is empty. List at least one number between 0 and 1.")
    return quantiles


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSurvivalForest(OutOfBag, BaseForest):
    num_trees: int = 1000
    min_node_size: int = 15
    failure_times: Any = None
    prediction_type: str = "Kaplan-Meier"
    fast_logrank: bool = False

    def fit(
        self,
        X: Table,
        y: Vector,
        d: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """y is the time, and d is 1 for an event and 0 for censoring. Times are rounded down to `failure_times_`."""
        sample = check_sample(X, sample_weight, clusters, y=y, d=d)
        times, events = check_survival(y, d, sample)
        grid = (
            np.unique(times[events == 1])
            if self.failure_times is None
            else check_grid(self.failure_times, "failure_times")
        )
        own = {
            "failure_times": grid,
            "prediction_type": settings.one_of("prediction_type", self.prediction_type, _CURVE_TYPES),
        }
        if self.compute_oob_predictions:
            _require_room_for_curves(sample.num_rows, len(grid))
        early = not self._follows_r() and times[events == 1].min() < grid[0]
        self._fit(sample, client, {"y": times, "d": events}, own, [Departure.EARLY_EVENTS] * int(early))
        self.failure_times_, self._labels = grid.copy(), pd.Index(grid)
        return self

    def predict(
        self,
        X: Table | None = None,
        *,
        failure_times: Any = None,
        prediction_times: str = "curve",
        prediction_type: str | None = None,
    ) -> Array:
        """Survival curves, rows × times; out of bag without X. `prediction_times="time"` takes a time per row."""
        options: dict[str, Any] = {}
        num_rows = len(self._encode(X)[1])
        if prediction_type is not None:
            options["prediction_type"] = settings.one_of("prediction_type", prediction_type, _CURVE_TYPES)
        if settings.one_of("prediction_times", prediction_times, ("curve", "time")) == "time":
            given: Any = [] if failure_times is None else self._aligned(failure_times, "failure_times", X)
            times = check_numbers(np.atleast_1d(given), "failure_times", num_rows)
            return self._predict(X, failure_times=times, prediction_times="time", **options).ravel()
        if failure_times is not None:
            options["failure_times"] = check_numbers(
                np.atleast_1d(failure_times), "failure_times", np.size(failure_times)
            )
        _require_room_for_curves(num_rows, len(options.get("failure_times", self.failure_times_)))
        return self._predict(X, **options)


def _require_room_for_curves(num_rows: int, num_times: int) -> None:
    require_memory(
        24 * num_rows * num_times,
        f"Curves of {counted(num_times, 'time')} for {counted(num_rows)}",
        "Pass fewer failure_times.",
    )
