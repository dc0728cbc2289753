"""Small linear algebra for kernels, in the orders of summation that grf's library uses for small sizes."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel

IN_TURN, IN_TWOS, IN_FOURS, IN_SIXTEENS = range(4)


@helper
def ordered_sum(terms: Array, order: int) -> float:
    count, total, done = len(terms), 0.0, 0
    if order == IN_TWOS:
        done = count - count % 2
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


def invert_each(matrices: Array) -> Array:
    """A singular matrix gives infinities or NaN."""
    inverses = np.empty(matrices.shape)
    _invert_each(np.array(matrices, order="C"), inverses)
    return inverses


@kernel
def _invert_each(matrices: Array, inverses: Array) -> None:
    for place in range(len(matrices)):
        invert(matrices[place], inverses[place])
