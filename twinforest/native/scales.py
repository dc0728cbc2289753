"""Putting columns on one scale where theirs differ widely: the departure "unequal_scales"."""

import numpy as np

from twinforest.core.typing import Array

_WIDELY = 10


def equalising_factors(columns: Array, weights: Array | None = None) -> Array | None:
    """What to multiply each column by so that all have the scale of the widest, or None if they are alike enough.

    The scale is the standard deviation. For a column with two values it is half their distance, so that a rare level
    counts no more than a common one.
    """
    used = columns if weights is None else columns[weights > 0]
    lowest, highest = used.min(axis=0), used.max(axis=0)
    varies = highest > lowest
    ranges = np.where(varies, highest - lowest, 1.0)
    has_two_values = ((used == lowest) | (used == highest)).all(axis=0)
    scales = ranges * np.where(has_two_values, 0.5, np.std((used - lowest) / ranges, axis=0))
    if not varies.any() or scales[varies].max() <= _WIDELY * scales[varies].min():
        return None
    return np.where(varies, scales[varies].max() / scales, 1.0)
