"""The line search of Moré and Thuente (1994), with the tolerances that L-BFGS-B gives it."""

import math
from collections.abc import Callable
from typing import NamedTuple

_DECREASE, _CURVATURE, _NARROWEST = 1e-3, 0.9, 0.1
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 4.0
_SHRINKAGE = 0.66
_MOST_TRIALS = 20


class Trial(NamedTuple):
    step: float
    value: float
    slope: float

    def tilted(self, slope: float) -> "Trial":
        """The same trial of the function less a line through the origin."""
        return Trial(self.step, self.value - self.step * slope, self.slope - slope)


def search_line(evaluate: Callable[[float], Trial], start: Trial, longest: float) -> Trial | None:
    """Find a step that meets the strong Wolfe conditions, or beyond which no progress is possible.

    The trial that is returned is the last that was evaluated. None means that the search failed.
    """
    if start.slope >= 0:
        return None
    required_slope, step = _DECREASE * start.slope, 1.0
    best = other = start
    low, high = 0.0, step + _MOST_GROWTH * step
    width, earlier_width = longest, 2 * longest
    is_bracketed = has_turned = False
    for _ in range(_MOST_TRIALS):
        trial = evaluate(step)
        has_fallen = trial.value <= start.value + step * required_slope
        if (
            (has_fallen and abs(trial.slope) <= _CURVATURE * -start.slope)
            or (is_bracketed and _is_exhausted(step, low, high))
            or (step == longest and has_fallen and trial.slope <= required_slope)
            or (step == 0 and not (has_fallen and trial.slope < required_slope))
        ):
            return trial
        has_turned = has_turned or (has_fallen and trial.slope >= 0)
        # Until the function has fallen enough and turned, the search is for a minimum below the required line.
        tilt = 0.0 if has_turned or has_fallen or trial.value > best.value else required_slope
        ends = best.tilted(tilt), other.tilted(tilt), trial.tilted(tilt)
        step = _next_step(*ends, is_bracketed, low, high)
        if ends[2].value > ends[0].value:
            other, is_bracketed = trial, True
        elif _differ_in_sign(ends[2].slope, ends[0].slope):
            best, other, is_bracketed = trial, best, True
        else:
            best = trial
        if is_bracketed:
            if abs(other.step - best.step) >= _SHRINKAGE * earlier_width:
                step = best.step + (other.step - best.step) / 2
            width, earlier_width = abs(other.step - best.step), width
            low, high = sorted((best.step, other.step))
        else:
            low, high = (step + growth * (step - best.step) for growth in (_LEAST_GROWTH, _MOST_GROWTH))
        step = min(max(step, 0.0), longest)
        if is_bracketed and _is_exhausted(step, low, high):
            step = best.step
    return None


def _is_exhausted(step: float, low: float, high: float) -> bool:
    return not low < step < high or high - low <= _NARROWEST * high


def _differ_in_sign(first: float, second: float) -> bool:
    return first < 0 < second or second < 0 < first


def _next_step(best: Trial, other: Trial, trial: Trial, is_bracketed: bool, low: float, high: float) -> float:
    """The paper's four cases, each of which chooses between a cubic's minimum and a quadratic's."""
    span = trial.step - best.step
    if trial.value > best.value:
        cubic = best.step + _cubic_minimum(best, trial)[0] * span
        quadratic = best.step + best.slope / ((best.value - trial.value) / span + best.slope) / 2 * span
        return cubic if abs(cubic - best.step) < abs(quadratic - best.step) else cubic + (quadratic - cubic) / 2
    furthest, has_crossed = high if span > 0 else low, _differ_in_sign(trial.slope, best.slope)
    if not has_crossed and abs(trial.slope) >= abs(best.slope):
        return trial.step + _cubic_minimum(trial, other)[0] * (other.step - trial.step) if is_bracketed else furthest

    def distance(step: float) -> float:
        return abs(step - trial.step)

    share, has_minimum = _cubic_minimum(trial, best)
    secant = trial.step - trial.slope / (trial.slope - best.slope) * span
    if has_crossed:
        return max(secant, trial.step - share * span, key=distance)
    cubic = trial.step - share * span if share < 0 and has_minimum else furthest
    if not is_bracketed:
        return max(low, min(high, max(secant, cubic, key=distance)))
    limit = trial.step + _SHRINKAGE * (other.step - trial.step)
    return (min if span > 0 else max)(limit, min(secant, cubic, key=distance))


def _cubic_minimum(first: Trial, second: Trial) -> tuple[float, bool]:
    """Where the cubic through two trials is lowest, as a share of the way from the first, and whether it turns."""
    bend = 3 * (first.value - second.value) / (second.step - first.step) + first.slope + second.slope
    scale = max(abs(bend), abs(first.slope), abs(second.slope))
    root = scale * math.sqrt(max(0.0, (bend / scale) * (bend / scale) - (first.slope / scale) * (second.slope / scale)))
    root = math.copysign(root, second.step - first.step)
    return ((root - first.slope) + bend) / (((root - first.slope) + root) + second.slope), root != 0
