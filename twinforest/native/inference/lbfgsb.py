"""Minimising within a box by L-BFGS-B (Byrd, Lu, Nocedal & Zhu 1995), on the path that R's `optim` takes.

R has version 2.3 of the method. SciPy has version 3, which projects where this shortens a step, and so ends elsewhere.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from twinforest.core.typing import Array
from twinforest.native.inference.line_search import advance_search, start_search
from twinforest.native.jit.compiler import shared

Objective = Callable[[Array], tuple[float, Array]]
"""From a point to the value and the gradient there."""

MOST_ITERATIONS = 101
LONGEST_STEP = 1e10
_EPSILON = 2.0**-52
_MOST_PAIRS = 5
_LEAST_DECREASE = 1e7 * _EPSILON
_LEAST_PIVOT = 1e-14


class Box(NamedTuple):
    lower: Array
    upper: Array

    def edge(self, direction: Array) -> Array:
        """The bound towards which each coordinate moves."""
        return np.where(direction < 0, self.lower, self.upper)

    def room(self, x: Array, direction: Array) -> Array:
        """The step at which each coordinate meets that bound."""
        steps = np.divide(self.edge(direction) - x, direction, out=np.full(len(x), np.inf), where=direction != 0)
        return np.maximum(steps, 0)


class _Point(NamedTuple):
    x: Array
    value: float
    gradient: Array


def minimise(objective: Objective, start: Array, box: Box) -> Array:
    """The point at which the search stops, whether or not it has converged. The bounds must be finite."""
    x = np.clip(start, *box)
    here, iteration = _Point(x, *objective(x)), 0
    pairs: list[tuple[Array, Array]] = []
    while iteration < MOST_ITERATIONS and _descent(here, box).any():
        try:
            target = _target(here, box, pairs)
        except linalg.LinAlgError:
            pairs = []
            continue
        longest = min(LONGEST_STEP, box.room(here.x, target - here.x).min()) if iteration else 1.0
        if (found := _search(objective, here, target, longest)) is None:
            if not pairs:
                break
            pairs = []
            continue
        (there, step), iteration = found, iteration + 1
        if has_converged(here.value, there.value):
            return there.x
        change = there.gradient - here.gradient
        if shows_curvature(float(here.gradient @ step), float(step @ change)):
            pairs = [*pairs, (step, change)][-_MOST_PAIRS:]
        here = there
    return here.x


@shared
def has_converged(earlier_value: float, value: float) -> bool:
    return earlier_value - value <= _LEAST_DECREASE * max(abs(earlier_value), abs(value), 1.0)


@shared
def shows_curvature(slope: float, rise: float) -> bool:
    """Whether the slope along a step rose by enough for the model to learn from it."""
    return rise > -_EPSILON * slope


def _search(objective: Objective, here: _Point, target: Array, longest: float) -> tuple[_Point, Array] | None:
    """The point that the line search accepts, and the step to it."""
    direction = target - here.x
    search = start_search(here.value, here.gradient @ direction, 1.0, longest)
    while search.trials_left:
        x = target if search.step == 1 else here.x + search.step * direction
        there = _Point(x, *objective(x))
        search, is_accepted = advance_search(search, there.value, there.gradient @ direction)
        if is_accepted:
            return there, search.step * direction
    return None


def _descent(here: _Point, box: Box) -> Array:
    """The steepest direction, without the coordinates that a bound blocks."""
    return np.where(box.room(here.x, -here.gradient) > 0, -here.gradient, 0.0)


def _target(here: _Point, box: Box, pairs: list[tuple[Array, Array]]) -> Array:
    """Where the quadratic model suggests going."""
    hessian = _Hessian(pairs, len(here.x))
    target, is_free, moved = _cauchy_point(here, box, hessian)
    if not pairs or not is_free.any():
        return target
    pull = -hessian.scale * (target - here.x) - here.gradient + hessian.W @ hessian.middle.solve(moved)
    step = np.zeros(len(target))
    step[is_free] = hessian.solve_within(is_free, pull[is_free])
    room = box.room(target, step)
    target = target + min(1.0, room.min()) * step
    if room.min() < 1:
        target[room.argmin()] = box.edge(step)[room.argmin()]
    return target


def _cauchy_point(here: _Point, box: Box, hessian: "_Hessian") -> tuple[Array, Array, Array]:
    """The model's first minimum along the steepest path that the box bends.

    Also which coordinates are still free there, and Wᵀ times the move. The slope and the curvature are running sums,
    as in R, because their cancellation is part of its path.
    """
    x, direction, W, scale = here.x, _descent(here, box), hessian.W, hessian.scale
    times, edge, point = box.room(x, direction), box.edge(direction), x.copy()
    is_free = np.where(here.gradient == 0, (box.lower < x) & (x < box.upper), direction != 0)
    velocity, moved, elapsed = direction @ W, np.zeros(W.shape[1]), 0.0
    slope = -(direction @ direction)
    curvature, least_curvature = -scale * slope - velocity @ hessian.middle.solve(velocity), _EPSILON * -scale * slope
    for index in np.argsort(times, kind="stable")[: np.count_nonzero(direction)]:
        wait, speed, row = times[index] - elapsed, direction[index], W[index]
        if -slope / curvature < wait:
            break
        point[index], direction[index], is_free[index] = edge[index], 0, False
        elapsed, moved, weighted = elapsed + wait, moved + wait * velocity, hessian.middle.solve(row)
        slope += wait * curvature + speed * speed - scale * speed * (edge[index] - x[index])
        slope += speed * (moved @ weighted)
        curvature -= scale * (speed * speed)
        curvature += 2 * speed * (velocity @ weighted) - speed * speed * (row @ weighted)
        curvature, velocity = max(least_curvature, curvature), velocity - speed * row
    wait = max(0.0, -slope / curvature) if direction.any() else 0.0
    return point + (elapsed + wait) * direction, is_free, moved + wait * velocity


class _Hessian:
    """scale·I - W·middle⁻¹·Wᵀ, from the latest steps S and changes of the gradient Y.

    It is never formed, since rounding would destroy it where the coordinates differ widely in size.
    """

    def __init__(self, pairs: list[tuple[Array, Array]], size: int) -> None:
        stacked: Array = np.reshape(pairs, (len(pairs), 2, size))
        self._S, self._Y = S, Y = stacked[:, 0].T, stacked[:, 1].T
        products = S.T @ Y
        self._D = np.diag(np.diag(products))
        self.scale = Y[:, -1] @ Y[:, -1] / products[-1, -1] if pairs else 1.0
        self.W = np.hstack([Y, self.scale * S])
        self.middle = _SaddleSystem(self._D, np.tril(products, -1), self.scale * (S.T @ S))

    def solve_within(self, is_free: Array, vector: Array) -> Array:
        """Solve with the rows and columns of the free coordinates alone."""
        S, Y, W, scale = self._S, self._Y, self.W[is_free], self.scale
        system = _SaddleSystem(
            self._D + Y[is_free].T @ Y[is_free] / scale,
            np.tril(S[~is_free].T @ Y[~is_free], -1) - np.triu(S[is_free].T @ Y[is_free]),
            scale * (S[~is_free].T @ S[~is_free]),
        )
        return (vector + W @ system.solve(vector @ W) / scale) / scale


class _SaddleSystem:
    """The matrix with the block rows (-P, Qᵀ) and (Q, R), by the Cholesky factors of P and of R + Q·P⁻¹·Qᵀ."""

    def __init__(self, P: Array, Q: Array, R: Array) -> None:
        self._first = _cholesky(P)
        self._coupling = _substitute(self._first, Q.T)
        self._second = _cholesky(R + self._coupling.T @ self._coupling)

    def solve(self, vector: Array) -> Array:
        top, bottom = np.split(vector, 2)
        top = _substitute(self._first, top)
        bottom = _substitute(self._second, _substitute(self._second, bottom + top @ self._coupling), "T")
        return np.concatenate([_substitute(self._first, self._coupling @ bottom - top, "T"), bottom])


def _cholesky(matrix: Array) -> Array:
    factor = np.linalg.cholesky(matrix)
    if not (np.diag(factor) ** 2 > _LEAST_PIVOT * np.diag(matrix)).all():
        raise linalg.LinAlgError("The pairs are nearly dependent.")
    return factor


def _substitute(factor: Array, right: Array, transposed: str = "N") -> Array:
    return linalg.solve_triangular(factor, right, transposed, lower=True, check_finite=False) if len(right) else right
