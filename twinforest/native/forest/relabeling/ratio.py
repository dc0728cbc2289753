"""The causal survival forest's labels: each row's pull on a ratio of two means."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.splitting.balanced import add_treatment
from twinforest.native.forest.splitting.events import EVENT
from twinforest.native.forest.statistics import LABEL, WEIGHT, new_statistics, relabel
from twinforest.native.jit.compiler import implements

_NUMERATOR, _DENOMINATOR, _WEIGHTED_NUMERATOR, _WEIGHTED_DENOMINATOR = range(EVENT + 1, EVENT + 5)


class CausalSurvivalRelabeling(NamedTuple):
    least_denominator: float = 1e-10


def ratio_statistics(numerators: Array, denominators: Array, w: Array, events: Array, weights: Array) -> Array:
    statistics = new_statistics(len(w), weights, _WEIGHTED_DENOMINATOR + 1)
    add_treatment(statistics, w)
    columns = [events, numerators, denominators, weights * numerators, weights * denominators]
    statistics[:, EVENT : _WEIGHTED_DENOMINATOR + 1] = np.column_stack(columns)
    return statistics


@implements(relabel, CausalSurvivalRelabeling)
def _relabel(relabeling: CausalSurvivalRelabeling, statistics: Array, totals: Array) -> bool:
    denominator = totals[_WEIGHTED_DENOMINATOR]
    if abs(denominator) < relabeling.least_denominator:
        return False
    ratio, total = totals[_WEIGHTED_NUMERATOR] / denominator, 0.0
    for row in statistics:
        row[LABEL] = row[WEIGHT] * ((row[_NUMERATOR] - row[_DENOMINATOR] * ratio) / denominator)
        total += row[LABEL]
    totals[LABEL] = total
    return True
