"""The regression forest."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.data import Sample
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.regression import BaseRegressionForest
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.labels.fixed import FixedLabels
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.rules.regression import RegressionRule
from twinforest.native.forest.statistics import LABEL, new_statistics
from twinforest.native.forest.summaries.mean import MeanSummary
from twinforest.native.forest.training import Recipe, TrainingRows, train
from twinforest.native.forest.units import Units, departures_of, units_for, units_for_weights


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionForest(BaseRegressionForest):
    """An honest random forest for E[y | X], equal to `grf::regression_forest` for the same seed."""

    def _grow(self, sample: Sample, y: Array, options: ForestOptions) -> GrownForest:
        rows = TrainingRows(RankedCovariates.of(sample.X), sample.weights, sample.clusters)
        return grow_regression_forest(rows, y, options, self._follows_r(), "Growing trees")


def grow_regression_forest(
    rows: TrainingRows, y: Array, options: ForestOptions, match_r: bool, description: str
) -> GrownForest:
    y_units = Units() if match_r else units_for(y, rows.weights)
    weight_units = Units() if match_r else units_for_weights(rows.weights)
    weights = np.ones(len(y)) if rows.weights is None else weight_units.apply(rows.weights)
    summary = MeanSummary(y_units.apply(y))
    statistics = new_statistics(len(y), weights)
    statistics[:, LABEL] = weights * summary.y
    # The penalty is in the units of the gain, weight × y².
    penalty = options.imbalance_penalty / weight_units.scale / y_units.scale / y_units.scale
    recipe = Recipe(
        FixedLabels(),
        RegressionRule(options.alpha, penalty, rows.weights is not None),
        statistics,
        summary.contributions(weights),
        num_responses=1,
        rows_per_leaf=options.min_node_size,
    )
    trees = train(rows, recipe, options, description)
    departures = tuple(sorted(departures_of(y_units, weight_units)))
    return GrownForest(rows, options, trees, summary, y_units, y_units, departures)
