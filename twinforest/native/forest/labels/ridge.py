"""The labels of local linear splits: the residuals of a ridge regression in the node."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.matrices import invert
from twinforest.native.forest.statistics import FIRST_FREE, LABEL, label_rows, new_statistics
from twinforest.native.jit.compiler import implements, inlined

_ROW = FIRST_FREE


class RidgeLabels(NamedTuple):
    design: Array
    """An intercept, the covariates, and last the outcome."""
    ridge: float
    by_column: bool
    fewest_rows: int
    """Smaller nodes keep the residuals of the global fit."""
    products: Array
    """Working space, as are the next two."""
    gram: Array
    inverse: Array


def ridge_labels(design: Array, ridge: float, by_column: bool, fewest_rows: int) -> RidgeLabels:
    terms = design.shape[1] - 1
    return RidgeLabels(
        design, ridge, by_column, fewest_rows, np.empty((terms, terms + 1)), *np.empty((2, terms, terms))
    )


def ridge_statistics(global_residuals: Array) -> Array:
    statistics = new_statistics(len(global_residuals), None)
    statistics[:, LABEL], statistics[:, _ROW] = global_residuals, np.arange(len(statistics))
    return statistics


@implements(label_rows, RidgeLabels)
def _label_rows(labelling: RidgeLabels, statistics: Array, totals: Array) -> bool:
    if len(statistics) < labelling.fewest_rows:
        return True
    coefficients, total = labelling.gram[0], 0.0
    _fit(labelling, statistics, coefficients)
    for row in statistics:
        values, fitted = labelling.design[np.uint64(row[_ROW])], 0.0
        for term in range(len(coefficients)):
            fitted += values[term] * coefficients[term]
        row[LABEL] = fitted - values[len(coefficients)]
        total += row[LABEL]
    totals[LABEL] = total
    return True


@inlined
def _fit(labelling: RidgeLabels, statistics: Array, coefficients: Array) -> None:
    products, gram, num_terms = labelling.products, labelling.gram, len(coefficients)
    for first in range(num_terms):
        for second in range(num_terms + 1):
            products[first, second] = 0
    for row in statistics:
        values = labelling.design[np.uint64(row[_ROW])]
        for first in range(num_terms):
            value, sums = values[first], products[first]
            for second in range(first, num_terms + 1):
                sums[np.uint64(second)] += value * values[np.uint64(second)]
    mean_diagonal = 0.0
    for term in range(num_terms):
        mean_diagonal += products[term, term] / num_terms
    for first in range(num_terms):
        for second in range(num_terms):
            gram[first, second] = products[min(first, second), max(first, second)]
        if first:
            gram[first, first] += labelling.ridge * (gram[first, first] if labelling.by_column else mean_diagonal)
            gram[first, first] += gram[first, first] == 0  # A column of zeros gets a coefficient of 0.
    invert(gram, labelling.inverse)
    for first in range(num_terms):
        coefficients[first] = 0
        for second in range(num_terms):
            coefficients[first] += labelling.inverse[first, second] * products[second, num_terms]
