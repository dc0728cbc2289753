"""A grown Wager-Athey forest, answering in blocks of points so that memory stays bounded."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.fits import Fit
from twinforest.core.typing import Array
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.wager_athey.calibration import Calibration, NoisyVariances, positive_mean
from twinforest.native.forest.wager_athey.jackknife import (
    Jackknife,
    jackknife,
    mean_over_trees,
    out_of_bag,
    tree_predictions,
    trees_of_rows,
)
from twinforest.native.parallel import run_tasks, split_evenly

_MOST_PREDICTIONS = 5_000_000
_MOST_POINTS = 1024
_CALIBRATION_ROWS = 1000
_NOISE_ROWS = 256


@dataclass
class WagerAtheyTrees:
    trees: Trees
    X: Array
    sample_size: int
    seed: int
    calibration: Calibration | None = None
    """Fitted when first needed, on rows that depend only on the seed."""

    @functools.cached_property
    def in_bag(self) -> Array:
        return trees_of_rows(self.trees, len(self.X))

    def predict(self, X: Array, num_threads: int) -> Array:
        return np.concatenate(
            [np.empty(0), *self._read_blocks(X, num_threads, lambda predictions, _: mean_over_trees(predictions))]
        )

    def predict_with_variance(self, X: Array, num_threads: int, calibrate: bool = True) -> tuple[Array, Array]:
        calibration = self._calibration(num_threads) if calibrate else None

        def read(predictions: Array, _: range) -> Array:
            raw = self._jackknife(predictions)[0].variances
            return np.array([mean_over_trees(predictions), raw if calibration is None else calibration.apply(raw)])

        estimates, variances = np.concatenate([np.empty((2, 0)), *self._read_blocks(X, num_threads, read)], axis=1)
        return estimates, variances

    def average(self, X: Array, num_threads: int) -> tuple[float, float]:
        """The mean over these rows, taken within each tree first, and its variance."""
        by_tree, estimates = np.zeros(self.trees.num_trees), []
        for start in range(0, len(X), 16 * _MOST_POINTS):
            for sums, means in self._read_blocks(
                X[start : start + 16 * _MOST_POINTS], num_threads, lambda p, _: (p.sum(axis=1), p.mean(axis=0))
            ):
                by_tree += sums / len(X)
                estimates.append(means)
        (variance,), (correction,) = self._jackknife(by_tree[:, None])[0]
        # The correction is a mean of chi-squares over the rows, and the signal is one over the trees.
        noise = math.sqrt(2 * correction**2 / len(self.X) + 4 * max(variance, 0) * correction / len(self.X))
        of_the_rows = np.concatenate(estimates).var(ddof=1) / len(X) if len(X) > 1 else 0.0
        return by_tree.mean(), positive_mean(variance, noise) + of_the_rows

    def _jackknife(self, predictions: Array, usable: Array | None = None) -> list[Jackknife]:
        return jackknife(predictions, self.in_bag, self.sample_size, usable)

    def _calibration(self, num_threads: int) -> Calibration:
        """The prior comes from out-of-bag variances, since a row's influence on its own estimate makes its variance
        larger than a new point's. Those rest on fewer trees, so the noise and the grid come from all the trees.
        """
        if self.calibration is None:
            rows = np.random.default_rng(self.seed).permutation(len(self.X))[:_CALIBRATION_ROWS]
            typical = self._noisy(rows[:_NOISE_ROWS], False, num_threads)
            self.calibration = Calibration.fit(typical, self._noisy(rows, True, num_threads))
        return self.calibration

    def _noisy(self, rows: Array, leave_out: bool, num_threads: int) -> NoisyVariances:
        def read(predictions: Array, block: range) -> list[Array]:
            usable = out_of_bag(self.in_bag, rows[block], self.trees.num_trees) | (not leave_out)
            return [found.variances for found in self._jackknife(predictions, usable)]

        from_half, variances = np.concatenate(self._read_blocks(self.X[rows], num_threads, read), axis=1)
        return NoisyVariances.of(variances, from_half, math.ceil(self.trees.num_trees / 2) / self.trees.num_trees)

    def _read_blocks(self, X: Array, num_threads: int, read: Callable[[Array, range], object]) -> list:
        size = min(_MOST_POINTS, _MOST_PREDICTIONS // self.trees.num_trees, max(64, -(-len(X) // num_threads)))
        return run_tasks(
            lambda block: read(tree_predictions(self.trees, X[block.start : block.stop]), block),
            split_evenly(len(X), size, num_threads),
            num_threads,
            "Predicting",
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class WagerAtheyFit(Fit):
    """These forests have no other engine, so their record lives with this one."""

    seed: int
    y: Array | None
    """None in a fit from a format 1 file."""
    w: Array
    forest: WagerAtheyTrees
    cache: dict[str, Any] = field(default_factory=dict)
    """The fit of the causal forest behind the averages, once it has been grown."""
