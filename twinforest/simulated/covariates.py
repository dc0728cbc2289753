"""What both generators of simulated data share: the stream, correlated covariates and a propensity."""

import numpy as np
from scipy import linalg

from twinforest import rmath
from twinforest.core import settings
from twinforest.core.typing import Array
from twinforest.native.random.r_random import RRandom


def stream_for(seed: RRandom | int | None) -> RRandom:
    return seed if isinstance(seed, RRandom) else RRandom(settings.r_seed(seed))


def correlated_normals(stream: RRandom, n: int, p: int, rho: float) -> Array:
    """Columns i and j have the correlation rho^|i - j|. The signs of the eigenvectors are LAPACK's, as in R."""
    values, vectors = linalg.eigh(linalg.toeplitz(rmath.power(rho, np.arange(p))), driver="evr")
    return rmath.matmul(stream.rnorm((n, p)), (vectors * np.sqrt(values)).T[::-1])


def beta_propensity(x: Array) -> Array:
    """(1 + the density of Beta(2, 4)) / 4, as in Wager and Athey's first design."""
    inside = (x > 0) & (x < 1)
    return (1 + np.where(inside, rmath.exp(rmath.log(x) + 3 * rmath.log1p(-x) - rmath.log(1 / 20)), 0)) / 4
