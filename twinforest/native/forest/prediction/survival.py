"""Kaplan–Meier and Nelson–Aalen curves under each point's forest weights."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import Curves, ForestQuery
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import PointWeights
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import count_bits
from twinforest.native.jit.memory import get, put


class _Rows(NamedTuple):
    steps: Array
    events: Array
    weights: Array


class CurveReader:
    def __init__(self, task: tasks.Survival, weights: Array | None, match_r: bool) -> None:
        self.grid, self._match_r = task.failure_times, match_r
        # How many points of the grid each row's time has reached.
        self._steps = np.searchsorted(self.grid, task.y, side="right")
        self._events, self._weights = task.d.astype(np.int64), np.ones(len(task.y)) if weights is None else weights

    def curves(self, found: PointWeights, prediction_type: str, steps: Array) -> Array:
        """At these rising steps, where 0 is before the grid. `steps` has one row for all points, or one for each."""
        curves, masses = np.empty((len(found.starts) - 1, steps.shape[1])), np.zeros((len(self.grid) + 1, 2))
        rows, present = _Rows(self._steps, self._events, self._weights), np.zeros(len(masses) // 64 + 1, np.int64)
        _read_curves(found, rows, steps, prediction_type == "Nelson-Aalen", not self._match_r, masses, present, curves)
        return curves


def predict_survival(forest: GrownForest, task: tasks.Survival, match_r: bool, query: ForestQuery) -> Array:
    wanted = query.options if isinstance(query.options, Curves) else Curves(None, "curve", None)
    reader = CurveReader(task, forest.sample.weights, match_r)
    times = reader.grid if wanted.failure_times is None else wanted.failure_times
    steps = np.searchsorted(reader.grid, times, side="right")
    rising, places = np.unique(steps, return_inverse=True)

    def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
        wanted_steps = steps[rows, None] if wanted.prediction_times == "time" else rising[None]
        curves = reader.curves(found, wanted.prediction_type or task.prediction_type, wanted_steps)
        if match_r:  # Before its grid, grf gives 1 even to a point that has no curve.
            curves[np.broadcast_to(wanted_steps == 0, curves.shape)] = 1
        return [curves if wanted.prediction_times == "time" or np.array_equal(rising, steps) else curves[:, places]]

    def compute() -> Array:
        return forest.read_weights(query.X, query.num_threads, read)[0]

    is_usual = query.X is None and wanted.failure_times is None and wanted.prediction_type is None
    return forest.cached("curves", compute) if is_usual else compute()


@kernel
def _read_curves(
    found: PointWeights,
    rows: _Rows,
    wanted: Array,
    nelson_aalen: bool,
    counts_early_events: bool,
    masses: Array,
    present: Array,
    curves: Array,
) -> None:
    """A curve moves only at the times of the point's own rows, which a set of bits puts in order without a sort."""
    for point in range(len(curves)):
        at_risk = 0.0
        for entry in range(found.starts[point], found.starts[point + 1]):
            row = found.rows[entry]
            step = rows.steps[row]
            masses[step, rows.events[row]] += found.weights[entry] * rows.weights[row]
            present[step >> 6] |= 1 << (step & 63)
            at_risk += found.weights[entry] * rows.weights[row]
        masses[0, 1] *= counts_early_events
        steps, curve, done = wanted[min(point, len(wanted) - 1)], curves[point], 0
        hazard, survival = 0.0, 1.0 if at_risk > 0 else math.nan
        for word in range(len(present)):
            while present[word]:
                step = 64 * word + count_bits(~present[word] & (present[word] - 1))
                present[word] &= present[word] - 1
                censored, failed = masses[step, 0], masses[step, 1]
                masses[step, 0] = masses[step, 1] = 0
                if failed > 0 and at_risk > 0:
                    # Events before the grid count from its first time on.
                    while done < len(steps) and get(steps, done) < max(step, 1):
                        put(curve, done, survival)
                        done += 1
                    hazard += failed / at_risk
                    survival = math.exp(-hazard) if nelson_aalen else max(survival * (1 - failed / at_risk), 0.0)
                at_risk = (at_risk - failed) - censored
        curve[done:] = survival
