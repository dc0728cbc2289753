"""Small linear algebra for kernels, in the orders of summation that grf's library uses for small sizes."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel

IN_TURN, IN_TWOS, IN_FOURS, IN_EIGHTS, IN_SIXTEENS = range(5)
# A product whose three dimensions add up to less than this is taken entry by entry, and so in another order.
SMALL_PRODUCT = 20
_PANEL = 4
_LEAST_PIVOT = float(np.finfo(np.float64).tiny)


@helper
def ordered_sum(terms: Array, order: int) -> float:
    count, total, done = len(terms), 0.0, 0
    if order in (IN_TWOS, IN_EIGHTS):
        done = count - count % (2 if order == IN_TWOS else 8)
        total = _every(terms, 0, done, 2) + _every(terms, 1, done, 2)
    elif order == IN_FOURS and count >= 4:
        done = count - count % 4
        even = _every(terms, 0, done, 4) + _every(terms, 2, done, 4)
        odd = _every(terms, 1, done, 4) + _every(terms, 3, done, 4)
        if count - done >= 2:
            even, odd, done = even + terms[done], odd + terms[done + 1], done + 2
        total = even + odd
    elif order == IN_SIXTEENS:
        for start in range(0, count, 16):
            total += _every(terms, start, min(start + 16, count), 1)
        done = count
    for place in range(done, count):
        total += terms[np.uint64(place)]
    return total


@inlined
def _every(terms: Array, start: int, end: int, step: int) -> float:
    total = 0.0
    for place in range(start, end, step):
        total += terms[np.uint64(place)]
    return total


@helper
def invert(matrix: Array, inverse: Array) -> float:
    """By elimination with row pivoting, which destroys `matrix`. Return the size of the determinant."""
    size, determinant = len(matrix), 1.0
    for row in range(size):
        for column in range(size):
            inverse[row, column] = row == column
    for step in range(size):
        pivot = step
        for row in range(step + 1, size):
            pivot = row if abs(matrix[row, step]) > abs(matrix[pivot, step]) else pivot
        for column in range(size):
            matrix[step, column], matrix[pivot, column] = matrix[pivot, column], matrix[step, column]
            inverse[step, column], inverse[pivot, column] = inverse[pivot, column], inverse[step, column]
        determinant *= abs(matrix[step, step])
        for row in range(step + 1, size):
            multiplier = matrix[row, step] / matrix[step, step]
            for column in range(size):
                matrix[row, column] -= multiplier * matrix[step, column]
                inverse[row, column] -= multiplier * inverse[step, column]
    for step in range(size - 1, -1, -1):
        for column in range(size):
            inverse[step, column] *= 1 / matrix[step, step]
            for row in range(step):
                inverse[row, column] -= inverse[step, column] * matrix[row, step]
    return determinant


@helper
def solve_symmetric(matrix: Array, vector: Array, swaps: Array, scratch: Array) -> None:
    """By L·D·Lᵀ with pivoting. The solution replaces `vector`, and a pivot of 0 adds nothing to it."""
    _factor_symmetric(matrix, swaps, scratch)
    size = len(vector)
    for step in range(size):
        vector[step], vector[swaps[step]] = vector[swaps[step]], vector[step]
    for row in range(size):
        own_panel = row - row % _PANEL
        for start in range(0, own_panel, _PANEL):
            vector[row] -= _dot(matrix[row], vector, start, start + _PANEL)
        for column in range(own_panel, row):
            vector[row] -= matrix[row, column] * vector[column]
    for row in range(size):
        vector[row] = vector[row] / matrix[row, row] if abs(matrix[row, row]) > _LEAST_PIVOT else 0.0
    for row in range(size - 1, -1, -1):
        for end in range(size, row + 1, -_PANEL):
            vector[row] -= _dot(matrix[row], vector, max(row + 1, end - _PANEL), end)
    for step in range(size - 1, -1, -1):
        vector[step], vector[swaps[step]] = vector[swaps[step]], vector[step]


@inlined
def _factor_symmetric(matrix: Array, swaps: Array, scratch: Array) -> None:
    """Leave L below the diagonal, D on it and Lᵀ above it. Pivots are chosen by the original diagonal."""
    size = len(matrix)
    for step in range(size):
        pivot = step
        for row in range(step + 1, size):
            pivot = row if abs(matrix[row, row]) > abs(matrix[pivot, pivot]) else pivot
        swaps[step] = pivot
        for other in range(size):
            matrix[step, other], matrix[pivot, other] = matrix[pivot, other], matrix[step, other]
        for other in range(size):
            matrix[other, step], matrix[other, pivot] = matrix[other, pivot], matrix[other, step]
        for column in range(step):
            scratch[column] = matrix[column, column] * matrix[step, column]
        for row in range(step, size):
            matrix[row, step] -= _dot(matrix[row], scratch, 0, step)
        for row in range(step + 1, size):
            if matrix[step, step] != 0:
                matrix[row, step] /= matrix[step, step]
            matrix[step, row] = matrix[row, step]


@inlined
def _dot(first: Array, second: Array, start: int, end: int) -> float:
    total = 0.0
    for place in range(start, end):
        total += first[np.uint64(place)] * second[np.uint64(place)]
    return total


def invert_each(matrices: Array) -> Array:
    """A singular matrix gives infinities or NaN."""
    inverses = np.empty(matrices.shape)
    _invert_each(np.array(matrices, order="C"), inverses)
    return inverses


@kernel
def _invert_each(matrices: Array, inverses: Array) -> None:
    for place in range(len(matrices)):
        invert(matrices[place], inverses[place])
