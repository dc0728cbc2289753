"""L-BFGS-B for kernels, in one variable with a lower bound of 0, on the path that R's `optim` takes without a gradient.

In one dimension the model's curvature is the latest secant of the gradient, whatever the earlier steps were.
"""

import math
from typing import Any, NamedTuple

from twinforest.native.inference.lbfgsb import LONGEST_STEP, MOST_ITERATIONS, has_converged, shows_curvature
from twinforest.native.inference.line_search import advance_search, start_search
from twinforest.native.jit.compiler import helper, strategy

DIFFERENCE_STEP = 1e-3


class _Point(NamedTuple):
    x: float
    value: float
    gradient: float


@strategy
def objective(problem: Any, x: float) -> float:
    """The function to minimise, which each class of problem implements."""
    raise NotImplementedError


@helper
def minimise_above_zero(problem: Any, start: float) -> float:
    """The point at which the search stops, whether or not it has converged.

    It is NaN if the search meets a value or a gradient that is not finite, where R raises an error.
    """
    here, iteration = _evaluate(problem, start), 0
    curvature, has_secant, has_aimed_at_bound = 1.0, False, False
    if not _is_finite(here):
        return math.nan
    while iteration < MOST_ITERATIONS and (here.gradient < 0 or (here.gradient > 0 and here.x > 0)):
        target = max(here.x - here.gradient / curvature, 0.0)
        # Once a secant has aimed at the bound, R forgets the first one that aims short of it.
        if has_aimed_at_bound and target > 0:
            curvature, has_secant, has_aimed_at_bound = 1.0, False, False
            continue
        has_aimed_at_bound = has_secant and target == 0
        there, step, is_accepted = _search(problem, here, target, iteration == 0)
        if not _is_finite(there):
            return math.nan
        if not is_accepted:
            if not has_secant:
                break
            curvature, has_secant, has_aimed_at_bound = 1.0, False, False
            continue
        if has_converged(here.value, there.value):
            return there.x
        change = there.gradient - here.gradient
        if shows_curvature(here.gradient * step, step * change):
            curvature, has_secant = change / step, True
        here, iteration = there, iteration + 1
    return here.x


@helper
def _search(problem: Any, here: _Point, target: float, is_first: bool) -> tuple[_Point, float, bool]:
    """The last point that the line search tries, the step to it, and whether it is accepted."""
    there, direction = here, target - here.x
    if is_first:
        # Without an upper bound to give a sense of scale, the first trial moves by no more than 1.
        first_step, longest = min(1 / abs(direction), 1.0), 1.0
    else:
        first_step, longest = 1.0, min(LONGEST_STEP, here.x / -direction) if direction < 0 else LONGEST_STEP
    search, is_accepted = start_search(here.value, here.gradient * direction, first_step, longest), False
    while search.trials_left and not is_accepted:
        there = _evaluate(problem, target if search.step == 1 else here.x + search.step * direction)
        if not _is_finite(there):
            break
        search, is_accepted = advance_search(search, there.value, there.gradient * direction)
    return there, search.step * direction, is_accepted


@helper
def _evaluate(problem: Any, x: float) -> _Point:
    back = min(x, DIFFERENCE_STEP)
    rise = objective(problem, x + DIFFERENCE_STEP) - objective(problem, x - back)
    return _Point(x, objective(problem, x), rise / (DIFFERENCE_STEP + back))


@helper
def _is_finite(point: _Point) -> bool:
    return math.isfinite(point.value) and math.isfinite(point.gradient)
