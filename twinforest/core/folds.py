"""Dealing rows into parts that hold whole clusters, and each its share of every arm."""

import numpy as np

from twinforest.core.bart.clustering import treated_shares
from twinforest.core.typing import Array

NUM_FOLDS = 5
NO_FOLD = -1


def deal_folds(w: Array, counted: Array, clusters: Array | None, seed: int, num_folds: int = NUM_FOLDS) -> Array:
    """Each row's fold, or NO_FOLD if it is not counted."""
    return np.where(counted, _turns(w, counted, clusters, seed) % num_folds, NO_FOLD)


def hold_out(w: Array, clusters: Array | None, share: float, seed: int) -> Array:
    """The mask of about this share of the clusters, or else of the rows."""
    turns = _turns(w, np.ones(len(w), bool), clusters, seed)
    return np.floor((turns + 1) * share) > np.floor(turns * share)


def _turns(w: Array, counted: Array, clusters: Array | None, seed: int) -> Array:
    """The place of each row's unit in a queue that is sorted by treatment, and is otherwise at random."""
    units = np.arange(len(w)) if clusters is None else clusters
    shares, turns = np.zeros(units.max() + 1), np.zeros(units.max() + 1, np.int64)
    shares[units] = treated_shares(w, units, counted)
    dealt = np.random.default_rng(seed).permutation(np.unique(units[counted]))
    turns[dealt[np.argsort(shares[dealt], kind="stable")]] = np.arange(len(dealt))
    return turns[units]
