"""Kaplan–Meier and Nelson–Aalen curves under each point's forest weights."""

import math

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import Curves, ForestQuery
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import PointWeights
from twinforest.native.jit.compiler import kernel


class CurveReader:
    def __init__(self, task: tasks.Survival, weights: Array | None, match_r: bool) -> None:
        self.grid, self._match_r = task.failure_times, match_r
        # How many points of the grid each row's time has reached.
        self._steps = np.searchsorted(self.grid, task.y, side="right")
        self._events, self._weights = task.d.astype(np.int64), np.ones(len(task.y)) if weights is None else weights

    def curves(self, found: PointWeights, prediction_type: str) -> Array:
        """points × (before the grid, then at each of its times)."""
        curves, masses = np.empty((len(found.starts) - 1, len(self.grid) + 1)), np.zeros((len(self.grid) + 1, 2))
        nelson_aalen = prediction_type == "Nelson-Aalen"
        _read_curves(found, self._steps, self._events, self._weights, nelson_aalen, not self._match_r, masses, curves)
        return curves


def predict_survival(forest: GrownForest, task: tasks.Survival, match_r: bool, query: ForestQuery) -> Array:
    wanted = query.options if isinstance(query.options, Curves) else Curves(None, "curve", None)
    reader = CurveReader(task, forest.sample.weights, match_r)
    times = reader.grid if wanted.failure_times is None else wanted.failure_times
    steps = np.searchsorted(reader.grid, times, side="right")

    def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
        curves = reader.curves(found, wanted.prediction_type or task.prediction_type)
        if match_r:
            curves[:, 0] = 1  # Before its grid, grf gives 1 even to a point that has no curve.
        if wanted.prediction_times == "time":
            return [np.take_along_axis(curves, steps[rows, None], 1)]
        return [curves.take(steps, 1)]

    def compute() -> Array:
        return forest.read_weights(query.X, query.num_threads, read)[0]

    is_usual = query.X is None and wanted.failure_times is None and wanted.prediction_type is None
    return forest.cached("curves", compute) if is_usual else compute()


@kernel
def _read_curves(
    found: PointWeights,
    steps: Array,
    events: Array,
    weights: Array,
    nelson_aalen: bool,
    counts_early_events: bool,
    masses: Array,
    curves: Array,
) -> None:
    for point in range(len(curves)):
        at_risk = 0.0
        for entry in range(found.starts[point], found.starts[point + 1]):
            row = found.rows[entry]
            masses[steps[row], events[row]] += found.weights[entry] * weights[row]
            at_risk += found.weights[entry] * weights[row]
        masses[0, 1] *= counts_early_events
        hazard, survival = 0.0, 1.0 if at_risk > 0 else math.nan
        start = survival
        for step in range(len(masses)):
            censored, failed = masses[step, 0], masses[step, 1]
            masses[step, 0] = masses[step, 1] = 0
            if failed > 0 and at_risk > 0:
                hazard += failed / at_risk
                survival = math.exp(-hazard) if nelson_aalen else max(survival * (1 - failed / at_risk), 0.0)
            curves[point, step], at_risk = survival, (at_risk - failed) - censored
        curves[point, 0] = start
