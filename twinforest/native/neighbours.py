"""The difference between the means of a point's k nearest rows in each arm."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import spatial

from twinforest.core.departures import Departure
from twinforest.core.engines import NeighboursSpec
from twinforest.core.typing import Array
from twinforest.native.parallel import run_tasks, split_evenly
from twinforest.native.scales import equalising_factors

_MOST_COLUMNS_FOR_A_TREE = 9
_DISTANCES_PER_BLOCK = 250_000
# Distances that are equal on paper can differ by rounding.
_TIED = 1 + 1e-12


def index_neighbours(spec: NeighboursSpec) -> "Neighbours":
    """A `NeighboursEngine`."""
    factors = None if spec.match_r else equalising_factors(spec.X)
    X = spec.X if factors is None else spec.X * factors
    treated, control = (Arm(X[spec.w == arm], spec.y[spec.w == arm], spec.k) for arm in (1, 0))
    return Neighbours(treated, control, factors)


@dataclass
class Arm:
    X: Array
    y: Array
    k: int

    @functools.cached_property
    def _tree(self) -> spatial.KDTree | None:
        is_useful = self.X.shape[1] <= _MOST_COLUMNS_FOR_A_TREE and self.k < len(self.y)
        return spatial.KDTree(self.X, balanced_tree=False, compact_nodes=False) if is_useful else None

    def moments(self, points: Array, num_threads: int) -> Array:
        """The neighbours' mean and its variance, as 2 × points."""
        size = _DISTANCES_PER_BLOCK // (len(self.y) if self._tree is None else self.k)
        blocks = split_evenly(len(points), size, num_threads)
        parts = run_tasks(
            lambda block: self._moments(points[block.start : block.stop]), blocks, num_threads, "Searching"
        )
        return np.concatenate(parts, axis=1)

    def _moments(self, points: Array) -> Array:
        # One neighbour too many shows whether the k-th is tied.
        if self._tree is not None:
            distances, rows = self._tree.query(points, self.k + 1)
            tied = distances[:, -1] ** 2 <= distances[:, -2] ** 2 * _TIED
        else:
            squares = spatial.distance.cdist(points, self.X, "sqeuclidean")
            rows = np.argpartition(squares, min(self.k, len(self.y) - 1), axis=1)[:, : self.k + 1]
            nearest = np.take_along_axis(squares, rows, axis=1)
            tied = nearest[:, -1] <= nearest[:, : self.k].max(axis=1) * _TIED
        outcomes = self.y[rows[:, : self.k]]
        moments = np.array([outcomes.mean(axis=1), outcomes.var(axis=1, ddof=1) / self.k])
        for point in np.flatnonzero(tied):
            moments[:, point] = self._moments_with_ties(points[point])
        return moments

    def _moments_with_ties(self, point: Array) -> tuple[float, float]:
        squares = spatial.distance.cdist(point[None], self.X, "sqeuclidean")[0]
        limit = np.partition(squares, self.k - 1)[self.k - 1]
        near = squares <= limit * _TIED
        outcomes, inside = self.y[near], squares[near] * _TIED < limit
        weights = np.where(inside, 1, (self.k - inside.sum()) / (~inside).sum()) / self.k
        mean, concentration = np.sum(weights * outcomes), np.sum(weights**2)
        return mean, np.sum(weights * (outcomes - mean) ** 2) * concentration / (1 - concentration)


@dataclass
class Neighbours:
    treated: Arm
    control: Arm
    factors: Array | None
    """What the arms' covariates were multiplied by, if they were."""

    @property
    def departures(self) -> tuple[Departure, ...]:
        return () if self.factors is None else (Departure.UNEQUAL_SCALES,)

    def predict_with_variance(self, X: Array, num_threads: int) -> tuple[Array, Array]:
        X = X if self.factors is None else X * self.factors
        treated, control = (arm.moments(X, num_threads) for arm in (self.treated, self.control))
        return treated[0] - control[0], treated[1] + control[1]
