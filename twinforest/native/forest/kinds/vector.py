"""The forests whose labels are fixed vectors: several outcomes, or the indicators of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.distributions import BaseProbabilityForest
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.regression import BaseMultiRegressionForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.kinds.regression import GROWING
from twinforest.native.forest.labels.fixed import FixedLabels
from twinforest.native.forest.rules.vector import class_rule, vector_rule, vector_statistics
from twinforest.native.forest.statistics import ROWS, WEIGHT
from twinforest.native.forest.summaries.mean import MeanSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.units import Units, common_units, departures_of, working_weights
from twinforest.native.scales import equalising_factors


@dataclass(kw_only=True, eq=False, repr=False)
class MultiRegressionForest(BaseMultiRegressionForest):
    """The means of several outcomes, equal to `grf::multi_regression_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> GrownForest:
        rows = TrainingRows.of(request)
        return grow_multi_regression_forest(
            rows, request.columns["y"], request.options, request.match_r, GROWING, request.source
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ProbabilityForest(BaseProbabilityForest):
    """Class probabilities, equal to `grf::probability_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> GrownForest:
        rows = TrainingRows.of(request)
        return grow_probability_forest(
            rows, request.columns["y"], request.options, request.match_r, GROWING, request.source
        )


def grow_multi_regression_forest(
    rows: TrainingRows, y: Array, options: ForestOptions, match_r: bool, description: str, source: Any = None
) -> GrownForest:
    y_units = Units() if match_r else common_units(y, rows.weights)
    weights, weight_units = working_weights(rows, match_r)
    summary = MeanSummary(y_units.apply(y))
    penalty = options.imbalance_penalty / weight_units.scale / y_units.scale / y_units.scale
    rule = vector_rule(options.alpha, penalty, y.shape[1])
    # The splits see the outcomes on one scale, while the leaves keep them as they are.
    factors = None if match_r else equalising_factors(y, rows.weights)
    labels = summary.y if factors is None else (summary.y - summary.y.mean(axis=0)) * factors
    recipe = Recipe(FixedLabels(), rule, vector_statistics(labels, weights), summary, weights, num_responses=y.shape[1])
    departures = (*departures_of(y_units, weight_units), *[Departure.UNEQUAL_SCALES] * (factors is not None))
    return GrownForest.grow(rows, recipe, options, description, source, estimate_units=y_units, departures=departures)


def grow_probability_forest(
    rows: TrainingRows, classes: Array, options: ForestOptions, match_r: bool, description: str, source: Any = None
) -> GrownForest:
    weights, weight_units = working_weights(rows, match_r)
    summary = MeanSummary(1.0 * (classes[:, None] == np.arange(classes.max() + 1)))
    by_weight = not match_r and np.ptp(weights) > 0
    penalty = options.imbalance_penalty / weight_units.scale ** (1 if by_weight else 2)
    rule = class_rule(options.alpha, penalty, summary.y.shape[1], WEIGHT if by_weight else ROWS)
    recipe = Recipe(FixedLabels(), rule, vector_statistics(summary.y, weights), summary, weights, num_responses=1)
    departures = (*departures_of(weight_units), *[Departure.WEIGHTED_CLASSES] * int(by_weight))
    return GrownForest.grow(rows, recipe, options, description, source, departures=departures)
