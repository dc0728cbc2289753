"""Empirical Bayes for jackknife variances, which are noisy and can be negative (Efron 2014, g-modelling)."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from twinforest.core.typing import Array

NUM_CELLS = 400
_EDGES = np.linspace(0, 1, NUM_CELLS + 1)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_FEATURES = np.column_stack([_CENTRES, _CENTRES**2])
_FLAT_SHARE = 0.1
# Further below 0 than this many standard deviations, the normal's tail underflows.
_LOWEST_SCORE = -30


class NoisyVariances(NamedTuple):
    values: Array
    noise: float

    @classmethod
    def of(cls, variances: Array, from_half: Array, share: float) -> Self:
        """`from_half` are the same points' variances from a `share` of the trees."""
        factor, scale = (share**2 + (1 - share) ** 2) / (2 * (1 - share) ** 2), np.abs(variances).max() or 1.0
        return cls(variances, scale * np.sqrt(factor * np.mean(((from_half - variances) / scale) ** 2)))


@dataclass(frozen=True)
class Calibration:
    """A prior density, constant in each cell of [0, `top`]. Its flat part goes on above, so nothing is capped."""

    top: float
    noise: float
    prior: Array

    @classmethod
    def fit(cls, typical: NoisyVariances, sample: NoisyVariances) -> Self:
        """`typical` sets the grid and the noise of what is to be calibrated, and `sample` the prior's shape."""
        scale = np.abs(typical.values).max() or 1.0
        spread = max(scale * (typical.values / scale).std(ddof=1), typical.noise / 100)
        top, noise = max(typical.values.max() + 2 * spread, spread), typical.noise
        if not (noise and sample.noise):
            return cls(top, 0.0, np.empty(0))
        above_edges = special.ndtr(_scores(sample.values, sample.noise, top))
        likelihoods, beyond = -np.diff(above_edges, axis=1), above_edges[:, -1] * _FLAT_SHARE / NUM_CELLS

        def loss(shape: Array) -> tuple[float, Array]:
            smooth = (1 - _FLAT_SHARE) * special.softmax(_FEATURES @ shape)
            evidence = np.einsum("ij,j->i", likelihoods, smooth + _FLAT_SHARE / NUM_CELLS) + beyond
            pull = smooth * np.einsum("ij,i->j", likelihoods, 1 / evidence)
            return -np.log(evidence).sum(), -pull @ (_FEATURES - smooth @ _FEATURES / smooth.sum())

        shape = optimize.minimize(loss, np.zeros(2), jac=True, method="BFGS").x
        return cls(top, noise, (1 - _FLAT_SHARE) * special.softmax(_FEATURES @ shape) + _FLAT_SHARE / NUM_CELLS)

    def apply(self, variances: Array) -> Array:
        """Posterior means."""
        if not self.noise:
            return np.maximum(variances, 0)
        scores = _scores(variances, self.noise, self.top)
        # The density is a sum of steps, one at each edge, and each step has the mean of a truncated normal.
        steps = np.diff(self.prior, prepend=0, append=_FLAT_SHARE / NUM_CELLS)
        mass = (special.ndtr(scores) * steps).sum(axis=1)
        pull = (np.exp(-scores * scores / 2) * steps).sum(axis=1) / np.sqrt(2 * np.pi)
        return self.noise * (scores[:, 0] + pull / mass)


def _scores(variances: Array, noise: float, top: float) -> Array:
    return np.maximum(variances / noise, _LOWEST_SCORE)[:, None] - _EDGES * (top / noise)


def positive_mean(variance: float, noise: float) -> float:
    """The posterior mean under a flat prior on positive values."""
    if not noise:
        return max(variance, 0.0)
    return variance + noise * np.sqrt(2 / np.pi) / special.erfcx(-variance / noise / np.sqrt(2))
