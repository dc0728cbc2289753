"""Whether two sets of answers differ by more than the reference's answers differ from one seed to the next."""

import math

import numpy as np

from twinforest.core.typing import Array
from twinforest.validation.agreement.verdicts import Cell
from twinforest.validation.studies.measures import jackknife_error

ROUNDING = 1e-8
FEWEST_SEEDS = 3


def noise_cell(quantity: str, ours: Array, theirs: Array, margin: float) -> Cell:
    """The root mean squared distance between the sides, over that between two seeds of the reference.

    `ours` and `theirs` are seeds × values. Rounding sets a floor under both distances.
    """
    count = len(ours)
    floor = (ROUNDING * max(np.abs(ours).max(), np.abs(theirs).max())) ** 2 or 1.0

    def log_ratio(kept: Array) -> float:
        first, second = ours[kept], theirs[kept]
        gap = np.mean((first.mean(axis=0) - second.mean(axis=0)) ** 2)
        between = gap + first.var(axis=0).mean() + second.var(axis=0).mean()
        return math.log((between + floor) / (2 * second.var(axis=0, ddof=1).mean() + floor)) / 2

    error = jackknife_error(np.array([log_ratio(np.arange(count) != seed) for seed in range(count)]))
    return Cell(quantity, log_ratio(np.arange(count)), error, (-math.inf, math.log(margin)), count, is_ratio=True)
