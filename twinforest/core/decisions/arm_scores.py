"""Doubly robust scores of each arm's outcome."""

import numpy as np

from twinforest.core.typing import Array


def arm_scores(y: Array, arms: Array, means: Array, chances: Array) -> Array:
    """`arms` numbers each row's own arm. The means, the chances and the result are rows × arms."""
    scores, own = means.copy(), (np.arange(len(y)), arms.astype(np.int64))
    scores[own] += (y - means[own]) / chances[own]
    return scores
