"""The labels of multi-arm and linear-model forests: each row's pull on each coefficient of the node's regression."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.matrices import (
    IN_FOURS,
    IN_SIXTEENS,
    IN_TURN,
    IN_TWOS,
    SMALL_PRODUCT,
    invert,
    ordered_sum,
)
from twinforest.native.forest.splitting import vector
from twinforest.native.forest.splitting.vector import FIRST_LABEL, REGRESSOR_COLUMNS
from twinforest.native.forest.statistics import WEIGHT, new_statistics, relabel, sum_statistics
from twinforest.native.jit.compiler import helper, implements, inlined

_LONG_PRODUCT = 128


class MultiCausalRelabeling(NamedTuple):
    gradient_weights: Array
    least_determinant: float
    centred_w: Array
    """Workspace from here on. These three have a row for each regressor or outcome."""
    centred_y: Array
    pulls: Array
    terms: Array
    scatter: Array
    inverse: Array


def multi_causal_relabeling(gradient_weights: Array, num_outcomes: int, num_rows: int) -> MultiCausalRelabeling:
    count = len(gradient_weights)
    shapes = (count, num_rows), (num_outcomes, num_rows), (count, num_rows), (num_rows,), (count, count), (count, count)
    return MultiCausalRelabeling(gradient_weights, 1e-10, *map(np.empty, shapes))


def coefficient_statistics(y: Array, w: Array, weights: Array) -> Array:
    """The labels, the columns by which the rule balances each regressor, and last the outcomes."""
    first = FIRST_LABEL + y.shape[1] * w.shape[1]
    end = first + REGRESSOR_COLUMNS * w.shape[1]
    statistics = new_statistics(len(y), weights, end + y.shape[1])
    for offset, values in (
        (vector.VALUE, w),
        (vector.WEIGHTED, weights[:, None] * w),
        (vector.WEIGHTED_SQUARE, weights[:, None] * (w * w)),
    ):
        statistics[:, first + offset : end : REGRESSOR_COLUMNS] = values
    statistics[:, end : end + y.shape[1]] = y
    return statistics


@implements(relabel, MultiCausalRelabeling)
def _relabel(relabeling: MultiCausalRelabeling, statistics: Array, totals: Array) -> bool:
    size, num_regressors, num_outcomes = len(statistics), len(relabeling.centred_w), len(relabeling.centred_y)
    if size <= num_regressors or totals[WEIGHT] <= 1e-16:
        return False
    first = FIRST_LABEL + num_regressors * num_outcomes
    for regressor in range(num_regressors):
        _centre(
            statistics,
            first + REGRESSOR_COLUMNS * regressor + vector.VALUE,
            totals[WEIGHT],
            relabeling.centred_w[regressor],
        )
    for outcome in range(num_outcomes):
        _centre(
            statistics,
            first + REGRESSOR_COLUMNS * num_regressors + outcome,
            totals[WEIGHT],
            relabeling.centred_y[outcome],
        )
    if not _find_pulls(relabeling, statistics):
        return False
    for outcome in range(num_outcomes):
        residuals = relabeling.centred_y[outcome, :size]
        _subtract_fit(relabeling, statistics, residuals)
        for regressor in range(num_regressors):
            pulls, column = relabeling.pulls[regressor], FIRST_LABEL + outcome * num_regressors + regressor
            for place in range(size):
                label = pulls[place] * residuals[place] * relabeling.gradient_weights[regressor]
                statistics[place, column] = statistics[place, WEIGHT] * label
    sum_statistics(statistics, totals)
    return True


@helper
def _centre(statistics: Array, column: int, weight: float, centred: Array) -> None:
    total = 0.0
    for place in range(len(statistics)):
        total += statistics[place, WEIGHT] * statistics[place, np.uint64(column)]
    for place in range(len(statistics)):
        centred[place] = statistics[place, np.uint64(column)] - total / weight


@helper
def _weighted_product(first: Array, statistics: Array, second: Array, terms: Array, order: int) -> float:
    for place in range(len(statistics)):
        terms[place] = first[place] * statistics[place, WEIGHT] * second[place]
    return ordered_sum(terms[: len(statistics)], order)


@helper
def _combine(factors: Array, rows: Array, combined: Array) -> None:
    for place in range(len(combined)):
        combined[place] = 0
    for row in range(len(rows)):
        factor, values = factors[row], rows[row]
        for place in range(len(combined)):
            combined[place] += factor * values[place]


@inlined
def _find_pulls(relabeling: MultiCausalRelabeling, statistics: Array) -> bool:
    """The inverse scatter of the regressors, times each row's regressors."""
    size, w = len(statistics), relabeling.centred_w
    order = IN_FOURS if len(w) == 1 or size + 2 * len(w) < SMALL_PRODUCT else IN_TURN
    for row in range(len(w)):
        for column in range(len(w)):
            relabeling.scatter[row, column] = _weighted_product(w[row], statistics, w[column], relabeling.terms, order)
    if not invert(relabeling.scatter, relabeling.inverse) >= relabeling.least_determinant:
        return False
    for regressor in range(len(w)):
        _combine(relabeling.inverse[regressor], w, relabeling.pulls[regressor, :size])
    return True


@inlined
def _subtract_fit(relabeling: MultiCausalRelabeling, statistics: Array, y: Array) -> None:
    size, num_regressors, num_outcomes = len(y), len(relabeling.centred_w), len(relabeling.centred_y)
    order = IN_TURN
    if num_outcomes > 1 and num_regressors == 1 and size + 1 + num_outcomes >= SMALL_PRODUCT:
        order = IN_TWOS
    elif num_outcomes == 1 and num_regressors > 1 and size >= _LONG_PRODUCT:
        order = IN_SIXTEENS
    coefficients = relabeling.scatter[0]
    for regressor in range(num_regressors):
        coefficients[regressor] = _weighted_product(relabeling.pulls[regressor], statistics, y, relabeling.terms, order)
    _combine(coefficients, relabeling.centred_w, relabeling.terms[:size])
    for place in range(size):
        y[place] -= relabeling.terms[place]
