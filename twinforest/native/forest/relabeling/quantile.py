"""The quantile forest's labels: each row's class among the node's own quantiles."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.splitting.vector import FIRST_LABEL
from twinforest.native.forest.statistics import LABEL, new_statistics, relabel, sum_statistics
from twinforest.native.jit.compiler import helper, implements, inlined
from twinforest.native.jit.memory import get, put

# The vector rule has no use for this column.
_OUTCOME = LABEL


class QuantileRelabeling(NamedTuple):
    quantiles: Array
    cutoffs: Array
    """Workspace, as is `outcomes`."""
    outcomes: Array


def quantile_relabeling(quantiles: Array, num_rows: int) -> QuantileRelabeling:
    return QuantileRelabeling(quantiles, np.empty(len(quantiles)), np.empty(num_rows))


def quantile_statistics(y: Array, num_quantiles: int) -> Array:
    statistics = new_statistics(len(y), None, FIRST_LABEL + num_quantiles + 1)
    statistics[:, _OUTCOME] = y
    return statistics


@implements(relabel, QuantileRelabeling)
def _relabel(relabeling: QuantileRelabeling, statistics: Array, totals: Array) -> bool:
    outcomes, cutoffs, num_cutoffs = relabeling.outcomes[: len(statistics)], relabeling.cutoffs, 0
    for place in range(len(statistics)):
        outcomes[place] = statistics[place, _OUTCOME]
    for quantile in relabeling.quantiles:
        cutoffs[num_cutoffs] = _select(outcomes, math.ceil(len(outcomes) * quantile) - 1)
        num_cutoffs += num_cutoffs == 0 or cutoffs[num_cutoffs] != cutoffs[num_cutoffs - 1]
    for row in statistics:
        # A bisection, which matters only in that it gives grf's classes when the quantiles are unsorted.
        low, length = 0, num_cutoffs
        while length:
            is_below = get(cutoffs, low + (length >> 1)) < row[_OUTCOME]
            low, length = low + ((length >> 1) + 1) * is_below, (length - is_below) >> 1
        row[np.uint64(FIRST_LABEL + low)] = 1
    sum_statistics(statistics, totals)
    return True


@helper
def _select(values: Array, position: int) -> float:
    """What sorting would put at this position. Reorders the values."""
    low, high = 0, len(values)
    while True:
        pivot = get(values, (low + high) >> 1)
        end_of_less = _move_forward(values, low, high, pivot, False)
        if position < end_of_less:
            high = end_of_less
            continue
        low = _move_forward(values, end_of_less, high, pivot, True)
        if position < low:
            return pivot


@inlined
def _move_forward(values: Array, start: int, end: int, pivot: float, or_equal: bool) -> int:
    """Every value is swapped, and the front advances only past the small ones, so there is no branch to mispredict."""
    front = start
    for place in range(start, end):
        value = get(values, place)
        put(values, place, get(values, front))
        put(values, front, value)
        front += value <= pivot if or_equal else value < pivot
    return front
