"""grf's designs with a numeric outcome."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinforest import rmath
from twinforest.core import settings
from twinforest.core.typing import Array
from twinforest.native.random.r_random import RRandom
from twinforest.simulated.covariates import beta_propensity, correlated_normals, stream_for


@dataclass(frozen=True)
class CausalData:
    """What `generate_causal_data` draws, with the truth behind it.

    Attributes
    ----------
    X : array, n × p
        The covariates.
    y, w : array
        The outcome, and the treatment as 0 or 1.
    tau, m, e : array
        Each row's effect, expected outcome and chance of treatment.
    dgp : str
        The design's name.

    Examples
    --------
    >>> from twinforest import generate_causal_data
    >>> generate_causal_data(100, 5, seed=1).X.shape
    (100, 5)
    """

    X: Array
    y: Array
    w: Array
    tau: Array
    m: Array
    e: Array
    dgp: str


class _Design(NamedTuple):
    """The functions take the columns of X, so that `x[0]` is R's `X[, 1]`."""

    is_normal: bool
    fewest_columns: int
    effect: Callable[[Array], Any]
    propensity: Callable[[Array], Any]
    baseline: Callable[[Array], Any]


def _positive(x: Array) -> Array:
    return np.maximum(x, 0)


def _softplus(x: Array) -> Array:
    return rmath.log(1 + rmath.exp(x))


def _steps(x: Array, slope: float = -20) -> Array:
    first, second = 1 + 1 / (1 + rmath.exp(slope * (x[:2] - 1 / 3)))
    return first * second


def _wave(x: Array) -> Array:
    return rmath.sin(math.pi * x[0] * x[1])


_DESIGNS = {
    "simple": _Design(
        True, 3, lambda x: _positive(x[0]), lambda x: 0.4 + 0.2 * (x[0] > 0), lambda x: x[1] + np.minimum(x[2], 0)
    ),
    "aw1": _Design(False, 2, lambda x: 0, lambda x: beta_propensity(x[0]), lambda x: 2 * x[0] - 1),
    "aw2": _Design(False, 2, _steps, lambda x: 0.5, lambda x: 0),
    "aw3": _Design(False, 2, _steps, lambda x: beta_propensity(x[0]), lambda x: 2 * x[0] - 1),
    "aw3reverse": _Design(False, 2, lambda x: _steps(x, 20), lambda x: beta_propensity(x[0]), lambda x: 2 * x[0] - 1),
    "ai1": _Design(True, 2, lambda x: x[0] / 4, lambda x: 0.5, lambda x: x[0] / 2 + x[1]),
    "ai2": _Design(
        True,
        6,
        lambda x: (_positive(x[0]) + _positive(x[1])) / 2,
        lambda x: 0.5,
        lambda x: (x[0] + x[1]) / 2 + x[2] + x[3] + x[4] + x[5],
    ),
    "kunzel": _Design(True, 2, lambda x: 8 * (x[1] > 0.1), lambda x: 0.01, lambda x: 5 * (x[0] > 0.5)),
    "nw1": _Design(
        False,
        5,
        lambda x: (x[0] + x[1]) / 2,
        lambda x: np.clip(_wave(x), 0.1, 0.9),
        lambda x: _wave(x) + 2 * np.square(x[2] - 0.5) + x[3] + x[4] / 2,
    ),
    "nw2": _Design(
        True,
        5,
        lambda x: x[0] + _softplus(x[1]),
        lambda x: 0.5,
        lambda x: _positive(np.maximum(x[0] + x[1], x[2])) + _positive(x[3] + x[4]),
    ),
    "nw3": _Design(
        True, 3, lambda x: 1, lambda x: 1 / (1 + rmath.exp(x[1] + x[2])), lambda x: 2 * _softplus(x[0] + x[1] + x[2])
    ),
    "nw4": _Design(
        True,
        5,
        lambda x: _positive(x[0] + x[1] + x[2]) - _positive(x[3] + x[4]),
        lambda x: 1 / (1 + rmath.exp(-x[0]) + rmath.exp(-x[1])),
        lambda x: (_positive(x[0] + x[1] + x[2]) + _positive(x[3] + x[4])) / 2,
    ),
}


def generate_causal_data(
    n: int,
    p: int,
    *,
    sigma_m: float = 1.0,
    sigma_tau: float = 0.1,
    sigma_noise: float = 1.0,
    dgp: str = "simple",
    seed: RRandom | int | None = None,
) -> CausalData:
    """Draw the data that grf's `generate_causal_data` draws.

    The outcome is m + (w - e)·tau + noise. Every number has R's last bit, except in "kunzel". Its covariates rest on
    eigenvectors whose signs depend on the processor, in R as here, so another machine can draw quite other data.

    Parameters
    ----------
    n, p : int
        The numbers of rows and of covariates.
    sigma_m, sigma_tau : float, default 1 and 0.1
        The standard deviations to which m and tau are scaled, unless they are constant.
    sigma_noise : float, default 1
        The noise's standard deviation.
    dgp : str, default "simple"
        The design: "simple"; Wager and Athey's "aw1", "aw2", "aw3" and "aw3reverse"; Athey and Imbens' "ai1" and "ai2";
        Künzel and others' "kunzel"; or Nie and Wager's "nw1" to "nw4".
    seed : RRandom or int, optional
        R's stream, which moves on as it does in R, or the argument of `set.seed`.

    Returns
    -------
    CausalData
        With `X`, `y`, `w`, `tau`, `m` and `e`.

    Examples
    --------
    >>> from twinforest import RRandom, generate_causal_data
    >>> data = generate_causal_data(100, 6, dgp="nw1", seed=RRandom(1))
    >>> round(float(data.y.sum()), 6)
    289.102401
    """
    design = _DESIGNS[settings.one_of("dgp", dgp, _DESIGNS)]
    n, p = settings.whole_number("n", n, 2), settings.whole_number(f"For {dgp!r}, p", p, design.fewest_columns)
    spreads = {"sigma_m": sigma_m, "sigma_tau": sigma_tau, "sigma_noise": sigma_noise}
    sigma_m, sigma_tau, sigma_noise = (settings.number_in(*each, 0, math.inf, "[)") for each in spreads.items())
    stream, is_kunzel = stream_for(seed), dgp == "kunzel"
    if is_kunzel:
        X = correlated_normals(stream, n, p, 0.5)
        linear_part, errors = rmath.matmul(X, stream.runif(p, -5, 5)), stream.rnorm((n, 2))
    else:
        X = (stream.rnorm if design.is_normal else stream.runif)((n, p))
    tau, e, baseline = (np.zeros(n) + part(X.T) for part in (design.effect, design.propensity, design.baseline))
    w = stream.rbinom(n, 1, e)
    if is_kunzel:
        baseline = linear_part + baseline + errors[:, 0] + w * errors[:, 1]
    m, tau = _with_spread(baseline + e * tau, sigma_m), _with_spread(tau, sigma_tau)
    return CausalData(X, m + (w - e) * tau + sigma_noise * stream.rnorm(n), w, tau, m, e, dgp)


def _with_spread(values: Array, wanted: float) -> Array:
    spread = rmath.sd(values)
    return values / spread * wanted if spread > 0 else values
