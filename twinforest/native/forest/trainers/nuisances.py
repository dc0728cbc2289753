"""Estimating the means of the outcome and the treatment given X, on which causal forests are centred."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from twinforest.core.confounding import find_correction
from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions, require_estimates
from twinforest.core.forest.tuning import Tuning
from twinforest.core.typing import Array
from twinforest.core.vectors import varies
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.trainers.regression import grow_regression_forest
from twinforest.native.forest.trainers.trainer import Trained, Training


@dataclass
class Nuisances:
    """Collects the estimates that a fit is centred on, and the departures that applied to them."""

    spec: ForestSpec[tasks.ForestTask]
    training: Training
    options: ForestOptions
    """Those of the forests that estimate them."""
    found: dict[str, Array] = field(default_factory=dict)
    for_averages: dict[str, Array] | None = None
    departures: set[Departure] = field(default_factory=set)

    def estimate(
        self, name: str, values: Array, grow: Callable[[Training, Array, ForestOptions], GrownForest]
    ) -> Array:
        """The mean of the variable with this name: as supplied, or else out of bag from the forest that is grown."""
        name = f"{name}_hat"
        if (means := self.spec.task.columns.get(name)) is None:
            forest = grow(self.training.aside(f"Estimating {name}"), values, self.options)
            self.departures.update(forest.departures)
            means = require_estimates(forest.predict(None, self.training.num_threads), name, forest.trees.num_trees)
        self.found[name] = means
        return means

    def regress(self, name: str, values: Array) -> Array:
        """`estimate` by a regression forest, which is tuned if the main forest is."""
        tuning = self.spec.tuning and Tuning(self.spec.tuning.parameters)
        return self.estimate(name, values, functools.partial(grow_regression_forest, tuning=tuning))

    def centred(self, **values: Array) -> list[Array]:
        """`regress` and then `residuals`."""
        for name in values:
            self.regress(name, values[name])
        return self.residuals(**values)

    def residuals(self, **values: Array) -> list[Array]:
        """Each variable less the mean that was found for it, once any confounding that the means leave is removed.

        The last variable is the treatment or instrument.
        """
        spec, means = self.spec, {name: self.found[f"{name}_hat"].reshape(values[name].shape) for name in values}
        if not spec.match_r:
            estimated = [name for name in values if spec.task.columns.get(f"{name}_hat") is None]
            # The residuals of a constant outcome are rounding errors, in which no confounding should be found.
            exact = {
                name: np.where(varies(each, spec.sample.weights), means[name], each) for name, each in values.items()
            }
            correction = find_correction(spec.sample.X, spec.weighted(), values, exact, estimated, [*values][-1])
            if correction is not None:
                for_averages = correction.supplied | ({} if correction.is_large else correction.means)
                self.for_averages = {f"{name}_hat": mean for name, mean in for_averages.items()} or None
                if correction.is_large:
                    means |= correction.means
                    self.departures.add(Departure.RESIDUAL_CONFOUNDING)
        self.found |= {f"{name}_hat": mean for name, mean in means.items()}
        return [values[name] - means[name] for name in values]

    def trained(self, forest: GrownForest, numerators: Array | None = None) -> Trained:
        return Trained(forest.departing(*self.departures), self.found, self.for_averages, numerators)
