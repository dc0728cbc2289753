"""Quantiles of the outcomes under each point's forest weights."""

import numpy as np

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestQuery, Quantiles
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import PointWeights
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import count_bits


def predict_quantiles(forest: GrownForest, task: tasks.Quantile, match_r: bool, query: ForestQuery) -> Array:
    quantiles = query.options.quantiles if isinstance(query.options, Quantiles) else task.quantiles
    # grf never turns back, so each of its answers is at least the one before.
    order = np.arange(len(quantiles)) if match_r else np.argsort(quantiles)
    by_outcome, num_rows = np.argsort(task.y, kind="stable"), len(task.y)
    positions, sorted_y = np.argsort(by_outcome), task.y[by_outcome]

    def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
        answers, present = np.full((len(reached), len(quantiles)), np.nan), np.zeros(num_rows // 64 + 1, np.int64)
        _read_quantiles(found, positions, sorted_y, quantiles[order], present, np.empty(num_rows), answers)
        return [answers[:, np.argsort(order)]]

    def compute() -> Array:
        return forest.read_weights(query.X, query.num_threads, read)[0]

    return forest.cached(tuple(quantiles), compute) if query.X is None else compute()


@kernel
def _read_quantiles(
    found: PointWeights,
    positions: Array,
    sorted_y: Array,
    quantiles: Array,
    present: Array,
    dense: Array,
    answers: Array,
) -> None:
    """A set of bits over the outcomes' sorted positions puts each point's rows in order without a sort."""
    for point in range(len(answers)):
        for entry in range(found.starts[point], found.starts[point + 1]):
            position = positions[found.rows[entry]]
            present[position >> 6] |= 1 << (position & 63)
            dense[position] = found.weights[entry]
        mass, done, outcome = 0.0, 0, np.nan
        for word in range(len(present)):
            while present[word]:
                position = 64 * word + count_bits(~present[word] & (present[word] - 1))
                present[word] &= present[word] - 1
                mass, outcome = mass + dense[position], sorted_y[position]
                while done < len(quantiles) and mass >= quantiles[done]:
                    answers[point, done] = outcome
                    done += 1
        for rest in range(done, len(quantiles)):
            answers[point, rest] = outcome
