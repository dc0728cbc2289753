"""The causal forest's labels: each row's pull on the node's treatment effect."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.splitting.balanced import TREATMENT, WEIGHTED_TREATMENT, add_treatment
from twinforest.native.forest.statistics import LABEL, WEIGHT, new_statistics, relabel
from twinforest.native.jit.compiler import implements

_OUTCOME = TREATMENT + 1


class CausalRelabeling(NamedTuple):
    least_weight: float = 1e-16
    least_variation: float = 1e-10


def effect_statistics(y: Array, w: Array, weights: Array | None) -> Array:
    statistics = new_statistics(len(y), weights)
    add_treatment(statistics, w)
    statistics[:, _OUTCOME] = y
    # Until the labels replace it, this column gives the node's mean outcome.
    statistics[:, LABEL] = statistics[:, WEIGHT] * y
    return statistics


@implements(relabel, CausalRelabeling)
def _relabel(relabeling: CausalRelabeling, statistics: Array, totals: Array) -> bool:
    if totals[WEIGHT] <= relabeling.least_weight:
        return False
    mean_outcome = totals[LABEL] / totals[WEIGHT]
    mean_treatment = totals[WEIGHTED_TREATMENT] / totals[WEIGHT]
    covariation = variation = 0.0
    for place in range(len(statistics)):
        treatment = statistics[place, TREATMENT] - mean_treatment
        covariation += statistics[place, WEIGHT] * treatment * (statistics[place, _OUTCOME] - mean_outcome)
        variation += statistics[place, WEIGHT] * treatment * treatment
    if abs(variation) < relabeling.least_variation:
        return False

    effect = covariation / variation
    total = 0.0
    for place in range(len(statistics)):
        treatment = statistics[place, TREATMENT] - mean_treatment
        residual = (statistics[place, _OUTCOME] - mean_outcome) - effect * treatment
        label = statistics[place, WEIGHT] * (treatment * residual)
        statistics[place, LABEL] = label
        total += label
    totals[LABEL] = total
    return True
