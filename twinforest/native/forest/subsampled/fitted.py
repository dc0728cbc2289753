"""A grown Wager-Athey forest, answering in blocks of points so that memory stays bounded."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.subsampled.calibration import Calibration, NoisyVariances, positive_mean
from twinforest.native.forest.subsampled.jackknife import (
    Jackknife,
    jackknife,
    mean_over_trees,
    out_of_bag,
    tree_predictions,
)
from twinforest.native.forest.subsampled.training import MidpointTrees
from twinforest.native.parallel import run_tasks, split_evenly

_MOST_PREDICTIONS = 5_000_000
_MOST_POINTS = 1024
_CALIBRATION_ROWS = 1000
_NOISE_ROWS = 256


@dataclass
class SubsampledForest:
    trees: MidpointTrees
    X: Array
    sample_size: int
    seed: int
    num_threads: int
    calibration: Calibration | None = None
    """Fitted when first needed, on rows that depend only on the seed."""

    @property
    def num_trees(self) -> int:
        return len(self.trees.starts) - 1

    def predict(self, X: Array) -> Array:
        return np.concatenate([np.empty(0), *self._read_blocks(X, lambda predictions, _: mean_over_trees(predictions))])

    def predict_with_variance(self, X: Array, calibrate: bool = True) -> tuple[Array, Array]:
        calibration = self._calibration() if calibrate else None

        def read(predictions: Array, _: range) -> Array:
            raw = self._jackknife(predictions)[0].variances
            return np.array([mean_over_trees(predictions), raw if calibration is None else calibration.apply(raw)])

        estimates, variances = np.concatenate([np.empty((2, 0)), *self._read_blocks(X, read)], axis=1)
        return estimates, variances

    def average(self, X: Array) -> tuple[float, float]:
        """The mean over these rows, taken within each tree first, and its variance."""
        by_tree, estimates = np.zeros(self.num_trees), []
        for start in range(0, len(X), 16 * _MOST_POINTS):
            for sums, means in self._read_blocks(
                X[start : start + 16 * _MOST_POINTS], lambda p, _: (p.sum(axis=1), p.mean(axis=0))
            ):
                by_tree += sums / len(X)
                estimates.append(means)
        (variance,), (correction,) = self._jackknife(by_tree[:, None])[0]
        # The correction is a mean of chi-squares over the rows, and the signal is one over the trees.
        noise = math.sqrt(2 * correction**2 / len(self.X) + 4 * max(variance, 0) * correction / len(self.X))
        of_the_rows = np.concatenate(estimates).var(ddof=1) / len(X) if len(X) > 1 else 0.0
        return by_tree.mean(), positive_mean(variance, noise) + of_the_rows

    def _jackknife(self, predictions: Array, usable: Array | None = None) -> list[Jackknife]:
        return jackknife(predictions, self.trees.in_bag, self.sample_size, usable)

    def _calibration(self) -> Calibration:
        """The prior comes from out-of-bag variances, since a row's influence on its own estimate makes its variance
        larger than a new point's. Those rest on fewer trees, so the noise and the grid come from all the trees.
        """
        if self.calibration is None:
            rows = np.random.default_rng(self.seed).permutation(len(self.X))[:_CALIBRATION_ROWS]
            self.calibration = Calibration.fit(self._noisy(rows[:_NOISE_ROWS], False), self._noisy(rows, True))
        return self.calibration

    def _noisy(self, rows: Array, leave_out: bool) -> NoisyVariances:
        def read(predictions: Array, block: range) -> list[Array]:
            usable = out_of_bag(self.trees.in_bag, rows[block], self.num_trees) | (not leave_out)
            return [found.variances for found in self._jackknife(predictions, usable)]

        from_half, variances = np.concatenate(self._read_blocks(self.X[rows], read), axis=1)
        return NoisyVariances.of(variances, from_half, math.ceil(self.num_trees / 2) / self.num_trees)

    def _read_blocks(self, X: Array, read: Callable[[Array, range], object]) -> list:
        size = min(_MOST_POINTS, _MOST_PREDICTIONS // self.num_trees, max(64, -(-len(X) // self.num_threads)))
        return run_tasks(
            lambda block: read(tree_predictions(self.trees, X[block.start : block.stop]), block),
            split_evenly(len(X), size, self.num_threads),
            self.num_threads,
            "Predicting",
        )
