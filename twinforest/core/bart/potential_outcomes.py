"""bartCause's summaries of each training row's two potential outcomes: common support, and three averages."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from twinforest.core import settings
from twinforest.core.bart.engine import BartEngine, Draws, Query
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

METHODS = ("pate", "sate", "cate")
_DEFAULT_CUTS = {"sd": 1.0, "chisq": 0.05}
_ROWS_PER_THREAD = 512


class Support(NamedTuple):
    sd_observed: Array
    sd_counterfactual: Array
    limit: Array
    """The largest `sd_counterfactual` that the rule allows each row."""


@dataclass(frozen=True)
class PotentialOutcomes:
    posterior: Draws
    query: Query
    """For all training rows."""
    y: Array
    """NaN where it is missing."""
    is_binary: bool

    @property
    def w(self) -> Array:
        return self.query.X[:, self.query.treatment]

    def blocks(self, flipped: bool) -> Iterator[tuple[slice, Array]]:
        """Chains × draws × rows of the expected outcome under each row's own arm, or the other, some rows at a time."""
        in_arm, size = self.query.in_arm(np.abs(self.w - flipped)), _ROWS_PER_THREAD * self.query.num_threads
        for start in range(0, len(self.y), size):
            yield slice(start, start + size), self.posterior.draws(in_arm.part(slice(start, start + size)))

    def support(self, rule: str, cut: float | None, counted: Array) -> Support:
        """By the rules of Hill & Su (2013). Only the `counted` rows set the limits."""
        cut = _DEFAULT_CUTS[settings.one_of("common_sup_rule", rule, _DEFAULT_CUTS)] if cut is None else cut
        observed, counterfactual = (
            np.concatenate([draws.std(axis=(0, 1), ddof=1) for _, draws in self.blocks(flipped)])
            for flipped in (False, True)
        )
        if settings.one_of("common_sup_rule", rule, _DEFAULT_CUTS) == "chisq":
            limit = observed * math.sqrt(special.chdtri(1, settings.number_in("common_sup_cut", cut, 0, 1)))
        else:
            largest = np.array([observed[counted & (self.w == arm)].max() for arm in (0, 1)])
            margin = settings.number_in("common_sup_cut", cut, -math.inf, math.inf) * observed[counted].std(ddof=1)
            limit = largest[self.w.astype(int)] + margin
        return Support(observed, counterfactual, limit)

    def average(self, method: str, shares: Array, noise: Array, spread_of_effects: bool) -> tuple[Array, float]:
        """Chains × draws of the expected average, and the variance that the noise adds to theirs.

        `shares` are the rows' weights, which sum to 1, and `noise` has the draws of a row's sigma.
        """
        signs, is_missing, count = 2 * self.w - 1, np.isnan(self.y), np.count_nonzero(shares)
        effect, squares, own_noise, other_noise = np.zeros((4, *noise.shape))
        # The sample's average takes an observed outcome as it is, and so only a missing one is uncertain.
        is_drawn = is_missing | (method != "sate")
        needs_rows = self.is_binary or method == "sate" or spread_of_effects
        if not needs_rows:
            effect = self.posterior.average(replace(self.query, quantity="effect"), 0.95, shares)[0]
        for (rows, own), (_, other) in zip(self.blocks(False), self.blocks(True), strict=True) if needs_rows else ():
            if self.is_binary:
                own_noise += (own * (1 - own)) @ (shares * is_drawn)[rows]
                other_noise += (other * (1 - other)) @ shares[rows]
            np.copyto(own, self.y[rows], where=~is_drawn[rows])
            own -= other
            effect += own @ (shares * signs)[rows]
            squares += own**2 @ shares[rows] if spread_of_effects else 0.0
        if spread_of_effects:
            return effect, float(np.mean(squares - effect**2)) * count / (count - 1)
        noises = own_noise + other_noise if self.is_binary else noise**2 * (1 + shares @ is_drawn)
        return effect, 0.0 if method == "cate" else float(noises.mean()) / count

    def simulated_average(self, method: str, shares: Array, noise: Array, engine: BartEngine, stream: RStream) -> Array:
        """Chains × draws of the average of predictive draws. Every row is drawn for, so as to follow R's stream."""
        signed, effect = shares * (2 * self.w - 1), np.zeros(noise.shape)
        for flipped in (True, False):
            for rows, means in self.blocks(flipped):
                outcomes = predictive_draws(means, None if self.is_binary else noise[..., None], engine, stream)
                if method == "sate" and not flipped:
                    np.copyto(outcomes, self.y[rows], where=~np.isnan(self.y[rows]))
                effect += outcomes @ signed[rows] * (-1 if flipped else 1)
        return effect


def predictive_draws(means: Array, noise: Array | None, engine: BartEngine, stream: RStream) -> Array:
    """New outcomes about the means, or without `noise` events of those chances. R draws the first index fastest."""
    if noise is None:
        return engine.draw_events(stream, means.ravel(order="F")).reshape(means.shape, order="F").astype(np.float64)
    return means + noise * engine.draw_normals(stream, means.size).reshape(means.shape, order="F")


def interval_of(draws: Array, level: float, style: str) -> tuple[float, float]:
    """Between two quantiles, or the shortest one."""
    if style == "quant":
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
        return float(lower), float(upper)
    ordered, length = np.sort(draws, axis=None), math.ceil(level * draws.size)
    inward, starts = (length / draws.size - level) / 2, np.arange(draws.size - length + 1)
    inner, ends = min(1, length - 1), starts + length - 1
    lowers = ordered[starts] + inward * (ordered[starts + inner] - ordered[starts])
    uppers = ordered[ends] - inward * (ordered[ends] - ordered[ends - inner])
    best = np.argmin(uppers - lowers)
    return float(lowers[best]), float(uppers[best])
