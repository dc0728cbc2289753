"""The regression forest, which also estimates the other forests' nuisances."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.confounding import find_correction
from twinforest.core.departures import Departure
from twinforest.core.forest.base import require_votes
from twinforest.core.forest.options import ForestOptions, default_mtry
from twinforest.core.forest.regression import BaseRegressionForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.forest.tuning import Tuning
from twinforest.core.typing import Array
from twinforest.native.forest.correction import CorrectedForest
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.labels.fixed import FixedLabels
from twinforest.native.forest.rules.regression import RegressionRule
from twinforest.native.forest.statistics import LABEL, new_statistics
from twinforest.native.forest.summaries.mean import MeanSummary
from twinforest.native.forest.training import Recipe, TrainingRows
from twinforest.native.forest.tuning import grow_tuned
from twinforest.native.forest.units import Units, departures_of, units_for, working_weights
from twinforest.native.inference import regressions

GROWING = "Growing trees"


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionForest(BaseRegressionForest):
    """An honest random forest for E[y | X], equal to `grf::regression_forest` for the same seed."""

    def _grow(self, request: ForestRequest) -> "GrownRegressionForest":
        rows, y = TrainingRows.of(request), request.columns["y"]
        return grow_regression_forest(
            rows, y, request.options, request.match_r, GROWING, request.tuning, request.source
        )


@dataclass(kw_only=True)
class GrownRegressionForest(CorrectedForest):
    y: Array

    def _responses(self) -> tuple[Array, Array]:
        return self.y, np.empty(0)

    def calibration(self, vcov_type: str) -> tuple[Array, regressions.Departures]:
        rows = self.rows.weighted(self.options, slice(None))
        return regressions.calibration(rows, self.y, self.predict(None), np.ones(len(self.y)), vcov_type, self.match_r)


def grow_regression_forest(
    rows: TrainingRows,
    y: Array,
    options: ForestOptions,
    match_r: bool,
    description: str,
    tuning: Tuning | None = None,
    source: Any = None,
    labelled: tuple[Any, Array] | None = None,
) -> GrownRegressionForest:
    """`labelled` is a labelling with its statistics, to split on something other than y."""
    y_units = Units() if match_r else units_for(y, rows.weights)
    weights, weight_units = working_weights(rows, match_r)
    summary = MeanSummary(y_units.apply(y)[:, None])
    if labelled is None:
        labelled = FixedLabels(), new_statistics(len(y), weights)
        labelled[1][:, LABEL] = weights * summary.y[:, 0]

    def grow(options: ForestOptions) -> GrownRegressionForest:
        # The penalty is in the units of the gain, weight × y².
        penalty = options.imbalance_penalty / weight_units.scale / y_units.scale / y_units.scale
        rule = RegressionRule(options.alpha, penalty, rows.weights is not None)
        recipe = Recipe(labelled[0], rule, labelled[1], summary, weights, num_responses=1)
        units = {
            "estimate_units": y_units,
            "outcome_units": y_units,
            "departures": departures_of(y_units, weight_units),
        }
        return GrownRegressionForest.grow(rows, recipe, options, description, source, y=y, match_r=match_r, **units)

    return grow_tuned(grow, rows, options, tuning)


def auxiliary_options(rows: TrainingRows, parent: ForestOptions, num_trees: int, ci_group_size: int) -> ForestOptions:
    """Apart from the seed, grf gives the forests behind its scores the default settings, and not the fit's."""
    mtry = default_mtry(rows.covariates.ranks.shape[1])
    return ForestOptions(
        num_trees=num_trees, mtry=mtry, seed=parent.seed, num_threads=parent.num_threads, ci_group_size=ci_group_size
    )


@dataclass
class Nuisances:
    """Collects the estimates that a fit is centred on, and the departures that applied to them."""

    request: ForestRequest
    rows: TrainingRows
    options: ForestOptions
    found: dict[str, Array] = field(default_factory=dict)
    for_averages: dict[str, Array] | None = None
    departures: set[Departure] = field(default_factory=set)

    def centred(self, *names: str) -> list[Array]:
        """Columns of the data, less their supplied or estimated means. The last is the treatment or instrument."""
        values = {name: self.request.columns[name] for name in names}
        for name in names:
            self.regress(name)
        return self.residuals(values)

    def regress(self, name: str) -> Array:
        """The supplied mean of a column, or else a regression forest's."""
        values, tuning = self.request.columns[name], self.request.tuning and Tuning(self.request.tuning.parameters)
        return self.estimate(
            f"{name}_hat",
            lambda description: grow_regression_forest(
                self.rows, values, self.options, self.request.match_r, description, tuning
            ),
        )

    def residuals(self, values: dict[str, Array]) -> list[Array]:
        """Each variable less the mean that was found for it, once any confounding that the means leave is removed.

        The last variable is the treatment or instrument.
        """
        means = {name: self.found[f"{name}_hat"].reshape(values[name].shape) for name in values}
        if not self.request.match_r:
            estimated = [name for name in values if self.request.columns.get(f"{name}_hat") is None]
            rows = self.rows.weighted(self.options, slice(None))
            correction = find_correction(self.request.sample.X, rows, values, means, estimated, [*values][-1])
            if correction is not None:
                for_averages = correction.supplied | ({} if correction.is_large else correction.means)
                self.for_averages = {f"{name}_hat": mean for name, mean in for_averages.items()} or None
                if correction.is_large:
                    means |= correction.means
                    self.departures.add(Departure.RESIDUAL_CONFOUNDING)
        self.found |= {f"{name}_hat": mean for name, mean in means.items()}
        return [values[name] - means[name] for name in values]

    def estimate(self, name: str, grow: Any) -> Array:
        self.found[name] = self.request.columns.get(name)  # type: ignore[assignment]
        if self.found[name] is None:
            forest: GrownForest = grow(f"Estimating {name}")
            self.departures.update(forest.departures)
            self.found[name] = require_votes(forest.predict(None), name, forest.trees.num_trees)
        return self.found[name]

    def attach_to(self, forest: Any) -> Any:
        forest.nuisances, forest.departures = self.found, tuple(sorted({*forest.departures, *self.departures}))
        forest.nuisances_for_averages = self.for_averages
        return forest
