"""Covariates as soft trees see them, within [0, 1].

A value goes to its place between the extremes, which keeps a straight line straight. Where outliers or a long tail
would crowd most rows together, that is blended with its rank.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from twinforest.core.typing import Array

NUM_KNOTS = 129
_LEAST_ROOM = 0.35


@dataclass(frozen=True)
class UnitScale:
    knots: Array
    """columns × knots: halves of the training values, so that their differences cannot overflow."""
    levels: Array
    """Where each knot goes. A constant column goes to 0."""

    @classmethod
    def of(cls, X: Array) -> Self:
        knots, levels = np.empty((2, X.shape[1], NUM_KNOTS))
        places = np.linspace(0, len(X) - 1, NUM_KNOTS).round().astype(np.int64)
        for column, values in enumerate(X.T):
            ordered = np.sort(values) / 2
            knots[column] = chosen = ordered[places]
            ranks = ordered.searchsorted(chosen, "left") + ordered.searchsorted(chosen, "right")
            by_value, by_rank = _rescaled(chosen), _rescaled(ranks)
            # The ranks come in just far enough to give the middle half of the rows their least room.
            room, room_by_rank = (np.ptp(each[NUM_KNOTS // 4 : -(NUM_KNOTS // 4)]) for each in (by_value, by_rank))
            wanted = _LEAST_ROOM * room_by_rank
            blend = (wanted - room) / (room_by_rank - room) if room < wanted else 0.0
            levels[column] = by_value + blend * (by_rank - by_value)
        return cls(knots, levels)

    @property
    def varies(self) -> Array:
        return self.levels[:, -1] > 0

    def apply(self, X: Array, columns: Array) -> Array:
        """As columns × rows, of which only these columns are filled. A value beyond the extremes counts as that one."""
        scaled = np.zeros(X.shape[::-1], np.float32)
        for column in columns:
            scaled[column] = np.interp(X[:, column] / 2, self.knots[column], self.levels[column])
        return scaled


def _rescaled(ordered: Array) -> Array:
    return (ordered - ordered[0]) / (ordered[-1] - ordered[0] or 1)
