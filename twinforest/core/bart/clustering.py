"""What clusters mean for a model of the treatment."""

import numpy as np

from twinforest.core.typing import Array

_MOSTLY = 0.9


def treated_shares(w: Array, clusters: Array, counted: Array) -> Array:
    """For each row, the share of its cluster's counted rows that is treated."""
    sizes = np.bincount(clusters, counted)
    return (np.bincount(clusters, w * counted) / np.maximum(sizes, 1))[clusters]


def varies_within(w: Array, clusters: Array, counted: Array) -> bool:
    """Whether nearly all rows are in clusters that have both arms."""
    shares = treated_shares(w, clusters, counted)[counted]
    return bool(np.mean((shares > 0) & (shares < 1)) >= _MOSTLY)


def independent_rows(w: Array, clusters: Array, counted: Array, seed: int) -> Array:
    """The mask of as many rows from each cluster as it has independent assignments, by the design effect.

    Fitted to all rows, trees would recognise a cluster that was assigned as a whole, and give propensities of 0 and 1.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(counted))
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    _, firsts, sizes = np.unique(clusters[rows], return_index=True, return_counts=True)
    within = np.sum((w - treated_shares(w, clusters, counted))[rows] ** 2) / max(1, len(rows) - len(sizes))
    correlation = max(0.0, 1 - within / np.var(w[rows], ddof=1))
    wanted = np.ceil(sizes / (1 + (sizes - 1) * correlation))
    chosen = np.zeros(len(w), bool)
    chosen[rows] = np.arange(len(rows)) - np.repeat(firsts, sizes) < np.repeat(wanted, sizes)
    return chosen if np.ptp(w[chosen]) else counted
