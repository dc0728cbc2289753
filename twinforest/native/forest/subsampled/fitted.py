"""A grown Wager-Athey forest, answering in blocks of points so that memory stays bounded."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.subsampled.calibration import Calibration, positive_mean
from twinforest.native.forest.subsampled.jackknife import Jackknife, jackknife, mean_over_trees, tree_predictions
from twinforest.native.forest.subsampled.training import MidpointTrees
from twinforest.native.parallel import run_tasks, split_evenly

_MOST_PREDICTIONS = 5_000_000
_MOST_POINTS = 1024
_CALIBRATION_ROWS = 1000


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
        return np.concatenate([np.empty(0), *self._read_blocks(X, mean_over_trees)])

    def predict_with_variance(self, X: Array, calibrate: bool = True) -> tuple[Array, Array]:
        calibration = self._calibration() if calibrate else None

        def read(predictions: Array) -> Array:
            raw = self._jackknife(predictions)[0].variances
            return np.array([mean_over_trees(predictions), raw if calibration is None else calibration.apply(raw)])

        estimates, variances = np.concatenate([np.empty((2, 0)), *self._read_blocks(X, read)], axis=1)
        return estimates, variances

    def average(self, X: Array) -> tuple[float, float]:
        """The mean over these rows, taken within each tree first, and its variance."""
        by_tree, estimates = np.zeros(self.num_trees), []
        for start in range(0, len(X), 16 * _MOST_POINTS):
            for sums, means in self._read_blocks(
                X[start : start + 16 * _MOST_POINTS], lambda p: (p.sum(axis=1), p.mean(axis=0))
            ):
                by_tree += sums / len(X)
                estimates.append(means)
        (variance,), (correction,) = self._jackknife(by_tree[:, None])[0]
        # The correction is a mean of chi-squares over the rows, and the signal is one over the trees.
        noise = math.sqrt(2 * correction**2 / len(self.X) + 4 * max(variance, 0) * correction / len(self.X))
        of_the_rows = np.concatenate(estimates).var(ddof=1) / len(X) if len(X) > 1 else 0.0
        return by_tree.mean(), positive_mean(variance, noise) + of_the_rows

    def _jackknife(self, predictions: Array, *earlier_counts: int) -> list[Jackknife]:
        return jackknife(predictions, self.trees.in_bag, self.sample_size, [*earlier_counts, self.num_trees])

    def _calibration(self) -> Calibration:
        if self.calibration is None:
            rows = np.random.default_rng(self.seed).permutation(len(self.X))[:_CALIBRATION_ROWS]
            half = math.ceil(self.num_trees / 2)  # The trees are independent, so the first half is a random one.
            blocks = self._read_blocks(self.X[rows], lambda p: [found.variances for found in self._jackknife(p, half)])
            from_half, variances = np.concatenate(blocks, axis=1)
            self.calibration = Calibration.fit(variances, from_half, half / self.num_trees)
        return self.calibration

    def _read_blocks(self, X: Array, read: Callable[[Array], object]) -> list:
        size = min(_MOST_POINTS, _MOST_PREDICTIONS // self.num_trees, max(64, -(-len(X) // self.num_threads)))
        return run_tasks(
            lambda block: read(tree_predictions(self.trees, X[block.start : block.stop])),
            split_evenly(len(X), size, self.num_threads),
            self.num_threads,
            "Predicting",
        )
