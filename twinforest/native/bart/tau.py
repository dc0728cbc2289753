"""The update of tau, the standard deviation of the random intercepts, by slice sampling (Neal 2003).

dbarts takes the slice's width from a search for the mode that starts at the current tau, and first replaces a tau of
low density. Both make its update inexact, and its absolute steps tie it to the outcome's units. The exact update takes
the same slice steps without either.
"""

import math
import sys
from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.inference.secant import DIFFERENCE_STEP, minimise_above_zero, objective
from twinforest.native.jit.compiler import helper, implements
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import exponential, normal

_GAMMA_SHAPE = 2.5
_LOG_GAMMA_OF_SHAPE = math.lgamma(_GAMMA_SHAPE)
# It is finite because the optimiser tries the bound, and its size decides the step after that.
_OBJECTIVE_AT_ZERO = sys.float_info.epsilon * sys.float_info.max
_LOW_DENSITY = 0.01
_MOST_REPLACEMENT_TRIES = 100
_PROPOSAL_SHARE_OF_WIDTH = 0.575
_EXACT_WIDTH = 1.0
# The exact update never needs so many, since the doubles cover only 710 of its widths.
_MOST_EVALUATIONS = 100_000


class TauPrior(NamedTuple):
    """A gamma prior with shape 2.5, or else a half-Cauchy."""

    scale: float
    is_gamma: bool


class _Posterior(NamedTuple):
    """The law of tau, given the sum of the intercepts' squares."""

    prior: TauPrior
    squares: float
    num_clusters: int


class _WarpedPosterior(NamedTuple):
    """The law of log(1 + knee / tau), which has no units.

    Below the knee this is a log scale, on which a few slice steps cross any number of orders of magnitude. Above it the
    long tail is squeezed towards 0, or else a step from too small a tau would land absurdly far out in that tail.
    """

    posterior: _Posterior
    knee: float


@helper
def draw_tau(
    generator: Array, prior: TauPrior, tau: float, squares: float, num_clusters: int, num_steps: int, exact: bool
) -> tuple[float, bool]:
    """The next tau, and whether it came from the exact update, which also serves wherever dbarts' breaks down.

    `squares` is the sum of the intercepts' squares. Unless it and the prior's scale are positive and finite, tau stays.
    """
    if not (0 < squares < math.inf and 0 < prior.scale < math.inf):
        return tau, True
    posterior = _Posterior(prior, squares, num_clusters)
    if not exact:
        drawn = _draw_as_dbarts(generator, posterior, tau, num_steps)
        if drawn > 0:
            return drawn, False
    return _draw_exactly(generator, posterior, tau, num_steps), True


@helper
def _draw_as_dbarts(generator: Array, posterior: _Posterior, tau: float, num_steps: int) -> float:
    """NaN means that the procedure broke down, as its gradient does within one difference step of 0."""
    if not tau > DIFFERENCE_STEP:
        return math.nan
    mode = minimise_above_zero(posterior, tau)
    reach = 2 * DIFFERENCE_STEP
    above, below = _log_ratio(posterior, mode + reach, mode), _log_ratio(posterior, mode - reach, mode)
    curvature = abs(math.exp(above) - 2 + math.exp(below)) / (reach * reach)
    width = 2 * (curvature * math.sqrt(2 * math.pi)) ** (-1 / 3)
    if not (mode > DIFFERENCE_STEP and 0 < width < math.inf):
        return math.nan
    if math.exp(_log_ratio(posterior, tau, mode)) <= _LOW_DENSITY:
        tau = _replacement(generator, posterior, tau, mode, min(_PROPOSAL_SHARE_OF_WIDTH * width, mode))
    return _take_slice_steps(generator, posterior, tau, width, num_steps)


@helper
def _replacement(generator: Array, posterior: _Posterior, tau: float, mode: float, spread: float) -> float:
    """Rejection from a normal curve about the mode. The curve does not cover the posterior's right tail."""
    for _ in range(_MOST_REPLACEMENT_TRIES):
        level = -exponential(generator)
        deviate = normal(generator)
        candidate = mode + spread * deviate
        if candidate > 0 and level < _log_ratio(posterior, candidate, mode) + deviate * deviate / 2:
            return candidate
    return tau


@helper
def _draw_exactly(generator: Array, posterior: _Posterior, tau: float, num_steps: int) -> float:
    spread = math.sqrt(posterior.squares / posterior.num_clusters)
    warped = _WarpedPosterior(posterior, max(spread, posterior.prior.scale))
    start = math.log1p(warped.knee / tau)
    if not math.isfinite(objective(warped, start)):
        # The posterior has no mass there, so starting elsewhere leaves it invariant.
        start = math.log1p(warped.knee / spread)
    drawn = warped.knee / math.expm1(_take_slice_steps(generator, warped, start, _EXACT_WIDTH, num_steps))
    return drawn if drawn > 0 else tau


@helper
def _take_slice_steps(generator: Array, law: Any, x: float, width: float, num_steps: int) -> float:
    """Step out and shrink, on the positive numbers. NaN means that a step did not end."""
    for _ in range(num_steps):
        # Objectives are compared by their difference, so that x is within its own slice however large they are.
        current, slack = objective(law, x), -math.log(uniform(generator))
        share = uniform(generator)
        left = _step_out(law, x - share * width, -width, current, slack)
        right = _step_out(law, x + (1 - share) * width, width, current, slack)
        if not (math.isfinite(current) and left <= right):
            return math.nan
        for _ in range(_MOST_EVALUATIONS):
            candidate = left + uniform(generator) * (right - left)
            if objective(law, candidate) - current < slack:
                break
            left, right = (candidate, right) if candidate < x else (left, candidate)
        else:
            return math.nan
        x = candidate
    return x


@helper
def _step_out(law: Any, end: float, stride: float, current: float, slack: float) -> float:
    """Move an end until it leaves the slice or reaches 0. NaN means that it did neither."""
    for _ in range(_MOST_EVALUATIONS):
        if end <= 0 or not objective(law, end) - current < slack:
            return max(end, 0.0)
        end += stride
    return math.nan


@helper
def _log_ratio(posterior: _Posterior, tau: float, reference: float) -> float:
    return objective(posterior, reference) - objective(posterior, tau)


@implements(objective, _Posterior)
def _negative_log_density(problem: _Posterior, x: float) -> float:
    if x <= 0:
        return _OBJECTIVE_AT_ZERO
    return problem.num_clusters * math.log(x) + problem.squares / x / x / 2 - _log_prior(problem.prior, x)


@implements(objective, _WarpedPosterior)
def _negative_log_warped_density(problem: _WarpedPosterior, x: float) -> float:
    tau = problem.knee / math.expm1(x)
    return objective(problem.posterior, tau) - math.log(tau * (1 + tau / problem.knee))


@helper
def _log_prior(prior: TauPrior, tau: float) -> float:
    """The constants are dbarts', because the optimiser's tolerance is relative to the objective."""
    relative = tau / prior.scale
    if prior.is_gamma:
        return (_GAMMA_SHAPE - 1) * math.log(relative) - relative - _LOG_GAMMA_OF_SHAPE - math.log(prior.scale)
    return -math.log(math.pi * prior.scale) - 2 * math.log(math.hypot(1.0, relative))
