"""The difference between the means of a point's k nearest rows in each arm."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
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


class _Index:
    def __init__(self, X: Array) -> None:
        is_narrow = X.shape[1] <= _MOST_COLUMNS_FOR_A_TREE
        self.X, self.tree = X, spatial.KDTree(X, balanced_tree=False, compact_nodes=False) if is_narrow else None

    def nearest(self, points: Array, count: int) -> tuple[Array, Array]:
        """The squared distances, rising, and the rows. Both are points × count, unless there are fewer rows."""
        count = min(count, len(self.X))
        if self.tree is not None:
            distances, rows = (each.reshape(len(points), count) for each in self.tree.query(points, count))
            return distances**2, rows
        squares = spatial.distance.cdist(points, self.X, "sqeuclidean")
        rows = np.argpartition(squares, count - 1, axis=1)[:, :count]
        rows = np.take_along_axis(rows, np.take_along_axis(squares, rows, axis=1).argsort(axis=1), axis=1)
        return np.take_along_axis(squares, rows, axis=1), rows


@dataclass
class Arm:
    X: Array
    y: Array
    k: int

    @functools.cached_property
    def _index(self) -> _Index:
        return _Index(self.X)

    def moments(self, points: Array, num_threads: int) -> Array:
        """The neighbours' mean and its variance, as 2 × points."""
        size = _DISTANCES_PER_BLOCK // (len(self.y) if self._index.tree is None else self.k)
        blocks = split_evenly(len(points), size, num_threads)
        parts = run_tasks(
            lambda block: self._moments(points[block.start : block.stop]), blocks, num_threads, "Searching"
        )
        return np.concatenate(parts, axis=1)

    def _moments(self, points: Array) -> Array:
        # One neighbour too many shows whether the k-th is tied.
        distances, rows = self._index.nearest(points, self.k + 1)
        tied = distances[:, -1] <= distances[:, self.k - 1] * _TIED
        outcomes = self.y[rows[:, : self.k]]
        moments = np.array([outcomes.mean(axis=1), outcomes.var(axis=1, ddof=1) / self.k])
        if tied.any():
            moments[:, tied] = self._distinct.moments(points[tied], self.k)
        return moments

    @functools.cached_property
    def _distinct(self) -> "_DistinctRows":
        rows, places = _distinct_rows(self.X)
        counts = np.bincount(places)
        means = np.bincount(places, self.y) / counts
        return _DistinctRows(_Index(rows), counts, means, np.bincount(places, (self.y - means[places]) ** 2))


@dataclass
class _DistinctRows:
    """An arm's rows, with those that have equal covariates taken together. That keeps ties few."""

    index: _Index
    counts: Array
    means: Array
    squares: Array
    """The outcomes' squared deviations from those means."""

    def moments(self, points: Array, k: int) -> Array:
        """Rows that tie for the k-th place share the remaining weight. The search widens until it is past them all."""
        moments, waiting, count = np.empty((2, len(points))), np.arange(len(points)), k + 1
        while len(waiting):
            distances, rows = self.index.nearest(points[waiting], count := 2 * count)
            limits = np.take_along_axis(distances, (self.counts[rows].cumsum(axis=1) < k).sum(axis=1)[:, None], axis=1)
            is_near, is_inside = distances <= limits * _TIED, distances * _TIED < limits
            inside, tied = (
                (self.counts[rows] * mask).sum(axis=1, keepdims=True) for mask in (is_inside, is_near & ~is_inside)
            )
            weights = np.where(is_inside, 1, is_near * (k - inside) / tied) / k
            shares = weights * self.counts[rows]
            means, concentrations = (shares * self.means[rows]).sum(axis=1), (shares * weights).sum(axis=1)
            spreads = (weights * self.squares[rows] + shares * (self.means[rows] - means[:, None]) ** 2).sum(axis=1)
            moments[:, waiting] = means, spreads * concentrations / (1 - concentrations)
            waiting = waiting[is_near[:, -1] & (count < len(self.counts))]
        return moments


def _distinct_rows(X: Array) -> tuple[Array, Array]:
    """Those, and each row's place among them."""
    if len(np.unique(X[:, 0])) == len(X):
        return X, np.arange(len(X))
    places = pd.DataFrame(X).groupby(list(range(X.shape[1])), sort=False).ngroup().to_numpy()
    return X[np.unique(places, return_index=True)[1]], places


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
        X, places = _distinct_rows(X if self.factors is None else X * self.factors)
        treated, control = (arm.moments(X, num_threads)[:, places] for arm in (self.treated, self.control))
        return treated[0] - control[0], treated[1] + control[1]
