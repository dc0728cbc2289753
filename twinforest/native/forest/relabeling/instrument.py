"""The instrumental forest's labels: each row's pull on the node's instrumented effect."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.splitting.balanced import TREATMENT, WEIGHTED_TREATMENT, add_treatment
from twinforest.native.forest.statistics import LABEL, WEIGHT, new_statistics, relabel
from twinforest.native.jit.compiler import implements, inlined

# The rule balances the instrument, so that is what TREATMENT holds.
_Y, _W, _WEIGHTED_W = range(TREATMENT + 1, TREATMENT + 4)


class InstrumentalRelabeling(NamedTuple):
    reduced_form_weight: float
    least_weight: float = 1e-16
    least_variation: float = 1e-10


def instrument_statistics(y: Array, w: Array, z: Array, weights: Array) -> Array:
    statistics = new_statistics(len(y), weights, _WEIGHTED_W + 1)
    add_treatment(statistics, z)
    statistics[:, _Y], statistics[:, _W], statistics[:, _WEIGHTED_W], statistics[:, LABEL] = (
        y,
        w,
        weights * w,
        weights * y,
    )
    return statistics


@inlined
def _blend(relabeling: InstrumentalRelabeling, z: float, w: float) -> float:
    return (1 - relabeling.reduced_form_weight) * z + relabeling.reduced_form_weight * w


@implements(relabel, InstrumentalRelabeling)
def _relabel(relabeling: InstrumentalRelabeling, statistics: Array, totals: Array) -> bool:
    if totals[WEIGHT] <= relabeling.least_weight:
        return False
    mean_y, mean_w = totals[LABEL] / totals[WEIGHT], totals[_WEIGHTED_W] / totals[WEIGHT]
    mean_blend = _blend(relabeling, totals[WEIGHTED_TREATMENT] / totals[WEIGHT], mean_w)
    with_y = with_w = 0.0
    for row in statistics:
        instrument = _blend(relabeling, row[TREATMENT], row[_W]) - mean_blend
        with_y += row[WEIGHT] * instrument * (row[_Y] - mean_y)
        with_w += row[WEIGHT] * instrument * (row[_W] - mean_w)
    if abs(with_w) < relabeling.least_variation:
        return False

    effect, total = with_y / with_w, 0.0
    for row in statistics:
        instrument = _blend(relabeling, row[TREATMENT], row[_W]) - mean_blend
        row[LABEL] = row[WEIGHT] * (instrument * ((row[_Y] - mean_y) - effect * (row[_W] - mean_w)))
        total += row[LABEL]
    totals[LABEL] = total
    return True
