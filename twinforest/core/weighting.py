"""How rows count in an average: their weights, and the independent units, rows or clusters, that they form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.results import Average
from twinforest.core.typing import Array

_ENOUGH_CLUSTERS = 20


@dataclass(frozen=True)
class Weighted:
    weights: Array
    clusters: Array | None
    """Cluster numbers from 0, or None if each row is independent."""

    @cached_property
    def unit_shares(self) -> Array:
        """Each unit's share of the weight, in the order of `sum_by_unit`."""
        return sum_by_unit(self.weights, self.clusters) / self.weights.sum()

    def take(self, rows: Array) -> "Weighted":
        return Weighted(self.weights[rows], None if self.clusters is None else self.clusters[rows])

    @property
    def num_units(self) -> int:
        """Of those that have weight."""
        return int(np.count_nonzero(self.unit_shares))

    @property
    def has_few_clusters(self) -> bool:
        """Whether the effective number of clusters, 1/Σ share², is too small for a normal interval."""
        # Twenty equal clusters are enough, however their shares round.
        return self.clusters is not None and 1 / np.sum(self.unit_shares**2) < _ENOUGH_CLUSTERS - 1e-9


def observation_weights(num_rows: int, weights: Array | None, clusters: Array | None, equalize: bool) -> Array:
    if weights is None:
        weights = 1 / np.bincount(clusters)[clusters] if equalize and clusters is not None else np.ones(num_rows)
    return weights / weights.sum()


def sum_by_unit(values: Array, clusters: Array | None) -> Array:
    """Sums of the rows of `values` for each cluster present, or else the rows themselves."""
    if clusters is None:
        return values
    sums = np.column_stack([np.bincount(clusters, column) for column in values.reshape(len(values), -1).T])
    return sums[np.bincount(clusters) > 0].reshape(-1, *values.shape[1:])


def variance_of_mean(rows: Weighted, deviations: Array, jackknife: bool = False) -> Array:
    """Of a weighted mean, from each row's deviation from it, for a vector or for each column of a matrix.

    The jackknife leaves out each unit in turn, which allows for the pull that a large unit has on the mean.
    """
    unit_sums = sum_by_unit((rows.weights * deviations.T).T, rows.clusters).T / rows.weights.sum()
    if jackknife:
        return np.sum((unit_sums / (1 - rows.unit_shares)) ** 2, axis=-1)
    return rows.num_units / (rows.num_units - 1) * np.sum(unit_sums**2, axis=-1)


def few_cluster_degrees(rows: Weighted, match_r: bool) -> int | None:
    """The degrees of freedom of Student's t, if the departure "few_clusters" applies."""
    return rows.num_units - 1 if rows.has_few_clusters and not match_r else None


def with_error(
    estimate: float, rows: Weighted, deviations: Array, match_r: bool, departures: tuple[Departure, ...] = ()
) -> Average:
    """`deviations` are the rows' influences on the estimate, whose weighted mean is 0."""
    degrees = few_cluster_degrees(rows, match_r)
    std_error = float(np.sqrt(variance_of_mean(rows, deviations, jackknife=degrees is not None)))
    return Average(
        estimate, std_error, departures if degrees is None else (*departures, Departure.FEW_CLUSTERS), degrees
    )


def mean_with_error(rows: Weighted, values: Array, match_r: bool = False) -> Average:
    estimate = np.average(values, weights=rows.weights)
    return with_error(estimate, rows, values - estimate, match_r)


def mean_and_error(rows: Weighted, values: Array) -> tuple[Array, Array]:
    """The weighted mean of a vector, or of each column of a matrix, and its standard error."""
    mean = np.average(values, 0, rows.weights)
    return mean, np.sqrt(variance_of_mean(rows, values - mean))
