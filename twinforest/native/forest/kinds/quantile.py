"""The quantile forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.forest.distributions import BaseQuantileForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.kinds.regression import GROWING, grow_regression_forest
from twinforest.native.forest.labels.quantile import quantile_labels, quantile_statistics
from twinforest.native.forest.membership import PointWeights
from twinforest.native.forest.rules.vector import class_rule
from twinforest.native.forest.summaries.mean import MeanSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.jit.compiler import kernel
from twinforest.native.jit.lanes import count_bits


@dataclass(kw_only=True, eq=False, repr=False)
class QuantileForest(BaseQuantileForest):
    """Conditional quantiles, equal to `grf::quantile_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownQuantileForest":
        rows, y, options, quantiles = (
            TrainingRows.of(request),
            request.columns["y"],
            request.options,
            request.settings["quantiles"],
        )
        fields = {"y": y, "quantiles": quantiles, "match_r": request.match_r}
        if request.settings["regression_splitting"] and request.source is None:
            grown = grow_regression_forest(rows, y, options, request.match_r, GROWING)
            return GrownQuantileForest(
                rows=rows,
                options=options,
                trees=grown.trees,
                summary=grown.summary,
                departures=grown.departures,
                **fields,
            )
        recipe = Recipe(
            quantile_labels(quantiles if request.match_r else np.sort(quantiles), len(y)),
            class_rule(options.alpha, options.imbalance_penalty, len(quantiles) + 1),
            quantile_statistics(y, len(quantiles)),
            MeanSummary(y[:, None]),
            np.ones(len(y)),
            num_responses=1,
        )
        return GrownQuantileForest.grow(rows, recipe, options, GROWING, request.source, **fields)


@dataclass(kw_only=True)
class GrownQuantileForest(GrownForest):
    y: Array
    quantiles: Array
    match_r: bool

    def predict(self, X: Array | None, **options: Any) -> Array:
        quantiles = options.get("quantiles", self.quantiles)
        if X is None and tuple(quantiles) in self.cache:
            return self.cache[tuple(quantiles)]
        # grf never turns back, so each of its answers is at least the one before.
        order = np.arange(len(quantiles)) if self.match_r else np.argsort(quantiles)
        by_outcome = np.argsort(self.y, kind="stable")
        positions, sorted_y = np.argsort(by_outcome), self.y[by_outcome]

        def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
            answers = np.full((len(reached), len(quantiles)), np.nan)
            _read_quantiles(
                found,
                positions,
                sorted_y,
                quantiles[order],
                np.zeros(len(self.y) // 64 + 1, np.int64),
                np.empty(len(self.y)),
                answers,
            )
            return [answers[:, np.argsort(order)]]

        (estimates,) = self.read_weights(X, read)
        if X is None:
            self.cache[tuple(quantiles)] = estimates
        return estimates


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
