"""The labels of local linear splits: the residuals of a ridge regression in the node."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.matrices import invert
from twinforest.native.forest.statistics import FIRST_FREE, LABEL, new_statistics, relabel
from twinforest.native.jit.compiler import implements, inlined

_ROW = FIRST_FREE


class RidgeRelabeling(NamedTuple):
    design: Array
    """An intercept, the covariates, and last the outcome."""
    ridge: float
    by_column: bool
    fewest_rows: int
    """Smaller nodes keep the residuals of the global fit."""
    products: Array
    """Workspace, as are the next two."""
    gram: Array
    inverse: Array


def ridge_relabeling(design: Array, ridge: float, by_column: bool, fewest_rows: int) -> RidgeRelabeling:
    terms = design.shape[1] - 1
    return RidgeRelabeling(
        design, ridge, by_column, fewest_rows, np.empty((terms, terms + 1)), *np.empty((2, terms, terms))
    )


def ridge_statistics(global_residuals: Array) -> Array:
    statistics = new_statistics(len(global_residuals), None)
    statistics[:, LABEL], statistics[:, _ROW] = global_residuals, np.arange(len(statistics))
    return statistics


@implements(relabel, RidgeRelabeling)
def _relabel(relabeling: RidgeRelabeling, statistics: Array, totals: Array) -> bool:
    if len(statistics) < relabeling.fewest_rows:
        return True
    coefficients, total = relabeling.gram[0], 0.0
    _fit(relabeling, statistics, coefficients)
    for row in statistics:
        values, fitted = relabeling.design[np.uint64(row[_ROW])], 0.0
        for term in range(len(coefficients)):
            fitted += values[term] * coefficients[term]
        row[LABEL] = fitted - values[len(coefficients)]
        total += row[LABEL]
    totals[LABEL] = total
    return True


@inlined
def _fit(relabeling: RidgeRelabeling, statistics: Array, coefficients: Array) -> None:
    products, gram, num_terms = relabeling.products, relabeling.gram, len(coefficients)
    for first in range(num_terms):
        for second in range(num_terms + 1):
            products[first, second] = 0
    for row in statistics:
        values = relabeling.design[np.uint64(row[_ROW])]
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
            gram[first, first] += relabeling.ridge * (gram[first, first] if relabeling.by_column else mean_diagonal)
            gram[first, first] += gram[first, first] == 0  # A column of zeros gets a coefficient of 0.
    invert(gram, relabeling.inverse)
    for first in range(num_terms):
        coefficients[first] = 0
        for second in range(num_terms):
            coefficients[first] += relabeling.inverse[first, second] * products[second, num_terms]
