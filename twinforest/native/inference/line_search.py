"""The line search of Moré and Thuente (1994), with the tolerances that L-BFGS-B gives it.

It finds a step that meets the strong Wolfe conditions, or beyond which no progress is possible. The caller evaluates
the function, so that Python and kernels can both drive it.
"""

import math
from typing import NamedTuple

from twinforest.native.jit.compiler import shared

_DECREASE, _CURVATURE, _NARROWEST = 1e-3, 0.9, 0.1
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 4.0
_SHRINKAGE = 0.66
_MOST_TRIALS = 20


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float


class _Interval(NamedTuple):
    """The two trials that guide the search, and the limits of its next step."""

    best: _Trial
    other: _Trial
    low: float
    high: float
    width: float
    earlier_width: float
    is_bracketed: bool


class Search(NamedTuple):
    """`step` is where to evaluate the function next. A search with no trials left has failed."""

    step: float
    trials_left: int
    start: _Trial
    longest: float
    interval: _Interval
    has_turned: bool


@shared
def start_search(value: float, slope: float, first_step: float, longest: float) -> Search:
    """The value and the slope are those at step 0."""
    start = _Trial(0.0, value, slope)
    interval = _Interval(start, start, 0.0, first_step + _MOST_GROWTH * first_step, longest, 2 * longest, False)
    return Search(first_step, 0 if slope >= 0 else _MOST_TRIALS, start, longest, interval, False)


@shared
def advance_search(search: Search, value: float, slope: float) -> tuple[Search, bool]:
    """Take the value and the slope at `search.step`. If that step is accepted, the search is returned as it was."""
    step, trials_left, start, longest, interval, has_turned = search
    required_slope = _DECREASE * start.slope
    has_fallen = value <= start.value + step * required_slope
    if (
        (has_fallen and abs(slope) <= _CURVATURE * -start.slope)
        or _is_exhausted(interval, step)
        or (step == longest and has_fallen and slope <= required_slope)
        or (step == 0 and not (has_fallen and slope < required_slope))
    ):
        return search, True
    has_turned = has_turned or (has_fallen and slope >= 0)
    # Until the function has fallen enough and turned, the search is for a minimum below the required line.
    tilt = 0.0 if has_turned or has_fallen or value > interval.best.value else required_slope
    interval, step = _take_in(interval, _Trial(step, value, slope), tilt)
    step = min(max(step, 0.0), longest)
    if _is_exhausted(interval, step):
        step = interval.best.step
    return Search(step, trials_left - 1, start, longest, interval, has_turned), False


@shared
def _take_in(interval: _Interval, trial: _Trial, tilt: float) -> tuple[_Interval, float]:
    """The interval after a trial that was not accepted, and the step to try next."""
    best, other, low, high, width, earlier_width, is_bracketed = interval
    tilted_best, tilted_trial = _tilted(best, tilt), _tilted(trial, tilt)
    step = _next_step(tilted_best, _tilted(other, tilt), tilted_trial, is_bracketed, low, high)
    if tilted_trial.value > tilted_best.value:
        other, is_bracketed = trial, True
    elif _differ_in_sign(tilted_trial.slope, tilted_best.slope):
        best, other, is_bracketed = trial, best, True
    else:
        best = trial
    if is_bracketed:
        if abs(other.step - best.step) >= _SHRINKAGE * earlier_width:
            step = best.step + (other.step - best.step) / 2
        width, earlier_width = abs(other.step - best.step), width
        low, high = (other.step, best.step) if other.step < best.step else (best.step, other.step)
    else:
        low, high = step + _LEAST_GROWTH * (step - best.step), step + _MOST_GROWTH * (step - best.step)
    return _Interval(best, other, low, high, width, earlier_width, is_bracketed), step


@shared
def _tilted(trial: _Trial, slope: float) -> _Trial:
    """The same trial of the function less a line through the origin."""
    return _Trial(trial.step, trial.value - trial.step * slope, trial.slope - slope)


@shared
def _is_exhausted(interval: _Interval, step: float) -> bool:
    low, high = interval.low, interval.high
    return interval.is_bracketed and (not low < step < high or high - low <= _NARROWEST * high)


@shared
def _differ_in_sign(first: float, second: float) -> bool:
    return first < 0 < second or second < 0 < first


@shared
def _next_step(best: _Trial, other: _Trial, trial: _Trial, is_bracketed: bool, low: float, high: float) -> float:
    """The paper's four cases, each of which chooses between a cubic's minimum and a quadratic's."""
    span = trial.step - best.step
    if trial.value > best.value:
        cubic = best.step + _cubic_minimum(best, trial)[0] * span
        quadratic = best.step + best.slope / ((best.value - trial.value) / span + best.slope) / 2 * span
        return cubic if abs(cubic - best.step) < abs(quadratic - best.step) else cubic + (quadratic - cubic) / 2
    furthest, has_crossed = high if span > 0 else low, _differ_in_sign(trial.slope, best.slope)
    if not has_crossed and abs(trial.slope) >= abs(best.slope):
        return trial.step + _cubic_minimum(trial, other)[0] * (other.step - trial.step) if is_bracketed else furthest
    share, has_minimum = _cubic_minimum(trial, best)
    secant = trial.step - trial.slope / (trial.slope - best.slope) * span
    cubic = trial.step - share * span if has_crossed or (share < 0 and has_minimum) else furthest
    further = cubic if abs(cubic - trial.step) > abs(secant - trial.step) else secant
    if has_crossed:
        return further
    if not is_bracketed:
        return max(low, min(high, further))
    nearer = cubic if abs(cubic - trial.step) < abs(secant - trial.step) else secant
    limit = trial.step + _SHRINKAGE * (other.step - trial.step)
    return min(limit, nearer) if span > 0 else max(limit, nearer)


@shared
def _cubic_minimum(first: _Trial, second: _Trial) -> tuple[float, bool]:
    """Where the cubic through two trials is lowest, as a share of the way from the first, and whether it turns."""
    bend = 3 * (first.value - second.value) / (second.step - first.step) + first.slope + second.slope
    scale = max(abs(bend), abs(first.slope), abs(second.slope))
    root = scale * math.sqrt(max(0.0, (bend / scale) * (bend / scale) - (first.slope / scale) * (second.slope / scale)))
    root = math.copysign(root, second.step - first.step)
    return ((root - first.slope) + bend) / (((root - first.slope) + root) + second.slope), root != 0
