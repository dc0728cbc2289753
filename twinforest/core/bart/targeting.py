"""bartCause's two averages that combine each draw of the outcomes with a draw of the propensity.

The outcome is first mapped to [0, 1]. Arrays are draws × rows, with a leading axis for the two arms, control first.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from twinforest.core.bart.logistic import logistic_regression
from twinforest.core.departures import Departure
from twinforest.core.results import Average
from twinforest.core.typing import Array

METHODS = ("p.weight", "tmle")
_MEAN_LIMITS, _PROPENSITY_LIMITS = (0.005, 0.995), (0.025, 0.975)
_STEP, _MOST_STEPS = 0.001, 2000
_VALUES_PER_BATCH = 2**16


class _Problem(NamedTuple):
    y: Array
    w: Array
    target_sample: str
    match_r: bool

    @property
    def in_target(self) -> Array:
        return {"all": np.ones(len(self.w)), "treated": self.w, "control": 1 - self.w}[self.target_sample]

    def own(self, by_arm: Array) -> Array:
        return np.where(self.w == 1, by_arm[1], by_arm[0])

    def residual_weights(self, e: Array) -> Array:
        if self.target_sample == "all":
            return np.array([2 - 1 / (1 - e), 2 - 1 / e] if self.match_r else [-1 / (1 - e), 1 / e])
        ones = np.ones(e.shape)
        return np.array([-e / (1 - e), ones] if self.target_sample == "treated" else [ones, -(1 - e) / e])

    def effect(self, means: Array, e: Array) -> Array:
        chance_of_target = {"all": 1.0, "treated": e, "control": 1 - e}[self.target_sample]
        return np.sum(chance_of_target * (means[1] - means[0]), axis=1, keepdims=True) / self.in_target.sum()

    def influence(self, means: Array, effect: Array, residual_weights: Array) -> Array:
        residuals = self.own(residual_weights) * (self.y - self.own(means))
        return (residuals + self.in_target * (means[1] - means[0] - effect)) / self.in_target.mean()

    def log_likelihood(self, means: Array, e: Array) -> Array:
        own = self.own(means)
        return np.sum(
            self.y * np.log(own) + (1 - self.y) * np.log1p(-own) + np.log(np.where(self.w == 1, e, 1 - e)), axis=1
        )


def targeted_average(
    method: str, means: Array, e: Array, y: Array, w: Array, target_sample: str, limits: Array, match_r: bool
) -> Average:
    """`limits` are the outcome's lowest and highest values."""
    lowest, span = limits[0], limits[1] - limits[0]
    departures = {Departure.UNSCALED_ERROR} if span != 1 else set()
    departures |= {Departure.INFLUENCE_FUNCTION} if target_sample != "treated" else set()
    # bartCause's formulas for the treated are right, and the controls are the treated once the arms are exchanged.
    exchanges = target_sample == "control" and not match_r
    if exchanges:
        means, e, w, target_sample = means[::-1], 1 - e, 1 - w, "treated"
    problem, batch = _Problem((y - lowest) / span, w, target_sample, match_r), max(1, _VALUES_PER_BATCH // len(y))
    estimate, parts = _weighted if method == "p.weight" else _targeted, []
    for first in range(0, len(e), batch):
        scaled = ((means[:, first : first + batch] - lowest) / span).clip(*_MEAN_LIMITS)
        effect, influence = estimate(problem, scaled, e[first : first + batch].clip(*_PROPENSITY_LIMITS))
        parts.append((effect[:, 0], influence.var(axis=1, ddof=1) / len(y)))
    effects, variances = map(np.concatenate, zip(*parts, strict=True))
    std_error = np.hypot(span * effects.std(ddof=1), (1 if match_r else span) * np.sqrt(variances.mean()))
    return Average(
        effects.mean() * (-span if exchanges else span), std_error, () if match_r else tuple(sorted(departures))
    )


def _weighted(problem: _Problem, means: Array, e: Array) -> tuple[Array, Array]:
    effect = problem.effect(means, e)
    influence = problem.influence(means, effect, problem.residual_weights(e))
    is_corrected = problem.target_sample == "all" and not problem.match_r
    return effect + is_corrected * influence.mean(axis=1, keepdims=True), influence


def _targeted(problem: _Problem, means: Array, e: Array) -> tuple[Array, Array]:
    """A logistic fluctuation, which solves the equation for all rows. Small steps then solve that for one arm."""
    inverses, arms = np.array([1 / (1 - e), 1 / e]), np.array([1 - problem.w, problem.w])[:, None]
    design, logits = np.moveaxis(inverses * arms, 0, -1), special.logit(means)
    slopes = logistic_regression(design, problem.y, np.ones(len(problem.y)), problem.own(logits))
    means, first_weights = special.expit(logits + slopes.T[..., None] * inverses), problem.residual_weights(e)
    if problem.match_r or problem.target_sample != "all":
        means, e = _follow_path(problem, means, e.copy(), first_weights)
    effect = problem.effect(means, e)
    return effect, problem.influence(means, effect, first_weights)


def _follow_path(problem: _Problem, means: Array, e: Array, first_weights: Array) -> tuple[Array, Array]:
    """Step in each draw until the likelihood falls, and return the means and propensities from before that step."""
    earlier, likelihood = problem.effect(means, e), problem.log_likelihood(means, e)
    steps = np.where(problem.influence(means, earlier, first_weights).mean(axis=1, keepdims=True) > 0, _STEP, -_STEP)
    going = np.arange(len(e))
    for _ in range(_MOST_STEPS):
        here, chances, step = means[:, going], e[going], steps[going]
        moved = special.expit(special.logit(here) + step * problem.residual_weights(chances)).clip(*_MEAN_LIMITS)
        pull = here[1] - here[0] - earlier[going]
        moved_chances = special.expit(special.logit(chances) + step * pull).clip(*_PROPENSITY_LIMITS)
        earlier[going], reached = problem.effect(here, chances), problem.log_likelihood(moved, moved_chances)
        rises = reached >= likelihood[going]
        going = going[rises]
        if not len(going):
            break
        means[:, going], e[going], likelihood[going] = moved[:, rises], moved_chances[rises], reached[rises]
    return means, e
