"""The per-row outputs of a causal fit, on the rows that an analysis uses."""

from dataclasses import dataclass

import numpy as np

from twinforest.core.typing import Array


@dataclass(frozen=True)
class Weighted:
    weights: Array
    clusters: Array | None


@dataclass(frozen=True)
class Observations(Weighted):
    centred_y: Array
    w: Array
    w_hat: Array
    effects: Array
    """Out of bag."""

    @property
    def centred_w(self) -> Array:
        return self.w - self.w_hat

    @property
    def residuals(self) -> Array:
        return self.centred_y - self.effects * self.centred_w


def observation_weights(num_rows: int, weights: Array | None, clusters: Array | None, equalize: bool) -> Array:
    if weights is None:
        weights = 1 / np.bincount(clusters)[clusters] if equalize and clusters is not None else np.ones(num_rows)
    return weights / weights.sum()


def sum_by_unit(values: Array, clusters: Array | None) -> Array:
    """Sums of the rows of `values` for each cluster present, or else the rows themselves."""
    if clusters is None:
        return values
    labels, positions = np.unique(clusters, return_inverse=True)
    sums = np.zeros((len(labels), *values.shape[1:]))
    np.add.at(sums, positions, values)
    return sums
