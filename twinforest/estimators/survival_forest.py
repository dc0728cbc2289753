"""`SurvivalForest`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import (
    check_sample,
    check_survival,
)
from twinforest.core.departures import Departure
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import Curves
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid, check_numbers
from twinforest.estimators.shared import forest
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow, predictions
from twinforest.native.forest.engine import NativeForests

_CURVE_TYPES = ("Kaplan-Meier", "Nelson-Aalen")


@estimator
class SurvivalForest(forest.Forest):
    """A forest for survival curves given X, equal to `grf::survival_forest` for the same seed.

    Parameters
    ----------
    failure_times : list of float
        The rising grid to which times are rounded down. By default it has the times of the events. grf's
        `failure.times`.
    prediction_type : {"Kaplan-Meier", "Nelson-Aalen"}
        The estimator of the curves. grf's `prediction.type`.
    compute_oob_predictions : bool
        Only the bridge acts on it. Here the training rows' curves are computed when they are first asked for.

    Attributes
    ----------
    failure_times_ : array
        The grid, which has a time for each column of a prediction. grf's `failure.times`.

    Examples
    --------
    $data
    >>> times, events = (y - y.min()).round(1), X[:, 1] < 0.9
    >>> forest = twinforest.SurvivalForest(num_trees=200, seed=1).fit(X, times, events)
    >>> forest.predict(X[:1], failure_times=[2, 4]).round(2).tolist()
    [[0.97, 0.8]]
    """

    _stored_as = "survival_forest"

    failure_times: Any = None
    prediction_type: str = "Kaplan-Meier"
    fast_logrank: bool = False
    num_trees: int = 1000
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 15
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    failure_times_: Array = field(init=False)

    @documented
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
        """Grow the forest.

        Parameters
        ----------
        y : vector
            The time of the event, or of censoring. grf's `Y`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> times, events = (y - y.min()).round(1), X[:, 1] < 0.9
        >>> forest = twinforest.SurvivalForest(num_trees=200, seed=1, failure_times=[0, 2, 4]).fit(X, times, events)
        >>> forest.predict().shape
        (400, 3)
        """
        sample = check_sample(X, sample_weight, clusters, y=y, d=d)
        (times, events), given = check_survival(y, d, sample), self.failure_times
        grid = np.unique(times[events == 1]) if given is None else check_grid(given, "failure_times")
        curve_type = settings.one_of("prediction_type", self.prediction_type, _CURVE_TYPES)
        if self.compute_oob_predictions and not isinstance(self._engine(), NativeForests):
            _require_room_for_curves(sample.num_rows, len(grid))
        departures = [Departure.EARLY_EVENTS] * int(not self._follows_r() and times[events == 1].min() < grid[0])
        task = tasks.Survival(times, events, grid, curve_type, settings.flag("fast_logrank", self.fast_logrank))
        return self._keep(grow(self, sample, task, client, departures, labels=pd.Index(grid)))

    @documented
    def predict(
        self,
        X: Table | None = None,
        *,
        failure_times: Any = None,
        prediction_times: str = "curve",
        prediction_type: str | None = None,
    ) -> Array:
        """Give the survival curves for the rows of X, or out of bag for the training rows.

        Parameters
        ----------
        failure_times : list of float
            The times at which to read the curves, by default `failure_times_`. grf's `failure.times`.
        prediction_times : {"curve", "time"}
            Whether every row is read at all these times, or each row at its own. grf's `prediction.times`.
        prediction_type : {"Kaplan-Meier", "Nelson-Aalen"}
            The estimator of the curves, by default that of the fit. grf's `prediction.type`.

        Returns
        -------
        array
            The probabilities of surviving, as rows × times, or one for each row.

        Examples
        --------
        $data
        >>> times, events = (y - y.min()).round(1), X[:, 1] < 0.9
        >>> forest = twinforest.SurvivalForest(num_trees=200, seed=1).fit(X, times, events)
        >>> forest.predict(X[:2], failure_times=[2, 4], prediction_times="time").round(2).tolist()
        [0.97, 0.73]
        """
        num_rows = len(self._encode(X)[1])
        if prediction_type is not None:
            settings.one_of("prediction_type", prediction_type, _CURVE_TYPES)
        if settings.one_of("prediction_times", prediction_times, ("curve", "time")) == "time":
            given: Any = [] if failure_times is None else self._aligned(failure_times, "failure_times", X)
            times = check_numbers(np.atleast_1d(given), "failure_times", num_rows)
            return predictions(self, X, Curves(times, "time", prediction_type)).ravel()
        if failure_times is not None:
            failure_times = check_numbers(np.atleast_1d(failure_times), "failure_times", np.size(failure_times))
        _require_room_for_curves(num_rows, len(self.failure_times_ if failure_times is None else failure_times))
        return predictions(self, X, Curves(failure_times, "curve", prediction_type))

    def _keep(self, fit: ForestFit) -> Self:
        self.failure_times_ = np.array(fit.labels)
        return super()._keep(fit)


def _require_room_for_curves(num_rows: int, num_times: int) -> None:
    what = f"Curves of {counted(num_times, 'time')} for {counted(num_rows)}"
    require_memory(24 * num_rows * num_times, what, "Pass fewer failure_times.")
