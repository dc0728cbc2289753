"""Bayesian regression with normal priors, from the lower triangle of a matrix of weighted cross-products.

The response is the matrix's last column. Eliminating a column integrates its coefficient out, and leaves the
cross-products of the later columns as that changes them. This is Cholesky's method, a column at a time.
"""

import math

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper
from twinforest.native.random.variates import normal


@helper
def eliminate(products: Array, size: int, column: int, prior_precision: float) -> float:
    """Return the log of the posterior standard deviation over the prior's, which is the coefficient's price.

    The log marginal likelihood is the sum of the prices, less half of what is left of the response's square.
    """
    pivot = math.sqrt(max(products[column, column], 0.0) + prior_precision)
    products[column, column] = pivot
    for row in range(column + 1, size):
        products[row, column] /= pivot
        for other in range(column + 1, row + 1):
            products[row, other] -= products[row, column] * products[other, column]
    return math.log(math.sqrt(prior_precision) / pivot)


@helper
def draw_coefficients(generator: Array, products: Array, size: int, first: int, end: int, coefficients: Array) -> None:
    """Draw those of the eliminated columns from `first` up to `end`, given the ones after them."""
    for column in range(end - 1, first - 1, -1):
        total = products[size - 1, column] + normal(generator)
        for later in range(column + 1, size - 1):
            total -= products[later, column] * coefficients[later]
        coefficients[column] = total / products[column, column]
