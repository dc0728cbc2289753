"""grf's designs with a censored time as the outcome."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinforest import rmath
from twinforest.core import settings
from twinforest.core.departures import Departure
from twinforest.core.typing import Array, Table
from twinforest.native.random.r_random import RRandom
from twinforest.simulated.covariates import beta_propensity, correlated_normals, stream_for

_TIMES_PER_BLOCK = 100_000


@dataclass(frozen=True)
class CausalSurvivalData:
    """What `generate_causal_survival_data` draws, with the truth behind it.

    Attributes
    ----------
    X : array, n × p
        The covariates.
    y, w, d : array
        The observed time, the treatment as 0 or 1, and 1 where the time was not censored.
    cate, cate_prob : array
        Each row's effect on the mean survival up to `y_max`, and on the chance of surviving `y0`, by Monte Carlo.
    cate_sign : array
        The effect's true sign. In "type4" it is NaN where there is no effect.
    dgp : str
        The design's name.
    y_max, y0 : float
        The end of follow-up, and the time to which `cate_prob` refers.
    departures : tuple of Departure
        Where the data differ from grf's on purpose.

    Examples
    --------
    >>> from twinforest import generate_causal_survival_data
    >>> generate_causal_survival_data(100, 5, n_mc=100, seed=1).y_max
    1.0
    """

    X: Array
    y: Array
    w: Array
    d: Array
    cate: Array
    cate_prob: Array
    cate_sign: Array
    dgp: str
    y_max: float
    y0: float
    departures: tuple[Departure, ...] = ()


class _Design(NamedTuple):
    """The functions take the columns of X, so that `x[0]` is R's `X[, 1]`."""

    y_max: float
    y0: float
    propensity: Callable[[Array], Any]
    noise: Callable[[RRandom, int], Array] | None
    """None where the times are Poisson counts."""
    failure: Callable[[Array, Any, Any], Array]
    """From the columns, the treatment and the noise: the time, or the Poisson mean."""
    censoring: Callable[[RRandom, Array, Array], Array]
    sign: Callable[[Array], Any]


def _exponential(stream: RRandom, count: int) -> Array:
    return -rmath.log(stream.runif(count))


def _type1_effect(x: Array) -> Array:
    return 0.7 - 0.4 * (x[0] < 0.5) - 0.4 * np.sqrt(x[1])


def _type1_failure(x: Array, w: Any, noise: Array) -> Array:
    return rmath.exp(-1.85 - 0.8 * (x[0] < 0.5) + 0.7 * np.sqrt(x[1]) + 0.2 * x[2] + _type1_effect(x) * w + noise)


def _type1_censoring(stream: RRandom, x: Array, w: Array) -> Array:
    effect = 1.15 + 0.5 * (x[0] < 0.5) - 0.3 * np.sqrt(x[1])
    rate = rmath.exp(-1.75 - 0.5 * np.sqrt(x[1]) + 0.2 * x[2] + effect * w)
    return rmath.power(_exponential(stream, len(w)) / rate, 0.5)


def _proportional_hazards(neutral: float) -> Callable[[Array, Any, Array], Array]:
    return lambda x, w, noise: np.square(noise / rmath.exp(x[0] + (x[1] - neutral) * w))


def _type5_censoring(centre: Callable[[Array], Array]) -> Callable[[RRandom, Array, Array], Array]:
    return lambda stream, x, w: rmath.exp(centre(x) - x[2] * w + stream.rnorm(len(w)))


def _poisson_censoring(least_mean: float) -> Callable[[RRandom, Array, Array], Array]:
    return lambda stream, x, w: stream.rpois(len(w), least_mean + rmath.log(1 + rmath.exp(x[2])))


def _beta(x: Array) -> Array:
    return beta_propensity(x[0])


_DESIGNS = {
    "simple1": _Design(
        1.0,
        0.6,
        lambda x: 0.5,
        RRandom.rexp,
        lambda x, w, noise: noise * x[0] + w,
        lambda stream, x, w: 2 * stream.runif(len(w)),
        lambda x: np.ones_like(x[0]),
    ),
    "type1": _Design(1.5, 0.8, _beta, RRandom.rnorm, _type1_failure, _type1_censoring, _type1_effect),
    "type2": _Design(
        2.0,
        1.2,
        _beta,
        _exponential,
        _proportional_hazards(0.5),
        lambda stream, x, w: 3 * stream.runif(len(w)),
        lambda x: 0.5 - x[1],
    ),
    "type3": _Design(
        15.0,
        10.0,
        _beta,
        None,
        lambda x, w, _: x[1] * x[1] + x[2] + 6 + 2 * (np.sqrt(x[0]) - 0.3) * w,
        _poisson_censoring(12),
        lambda x: np.sqrt(x[0]) - 0.3,
    ),
    "type4": _Design(
        3.0,
        2.0,
        lambda x: 1 / ((1 + rmath.exp(-x[0])) * (1 + rmath.exp(-x[1]))),
        None,
        lambda x, w, _: x[1] + x[2] + np.maximum(x[0] - 0.3, 0) * w,
        _poisson_censoring(1),
        lambda x: np.where(x[0] < 0.3, np.nan, x[0] - 0.3),
    ),
    "type5": _Design(
        2.0,
        0.17,
        _beta,
        _exponential,
        _proportional_hazards(0.4),
        _type5_censoring(lambda x: x[0]),
        lambda x: 0.4 - x[1],
    ),
}


def generate_causal_survival_data(
    n: int,
    p: int,
    *,
    y_max: float | None = None,
    y0: float | None = None,
    X: Table = None,
    rho: float = 0.0,
    n_mc: int = 10_000,
    dgp: str = "simple1",
    seed: RRandom | int | None = None,
    match_r: bool = False,
) -> CausalSurvivalData:
    """Draw the data that grf's `generate_causal_survival_data` draws.

    The data have R's last bit, unless `rho` is not 0. The covariates then rest on eigenvectors whose signs depend on
    the processor, in R as here, so another machine can draw quite other data.

    Parameters
    ----------
    n, p : int
        The numbers of rows and of covariates. All designs but "simple1" need five covariates.
    y_max, y0 : float, optional
        The end of follow-up, and the time for `cate_prob`. Each design has its own defaults.
    X : array, optional
        Covariates from 0 to 1, in place of drawn ones. Their shape replaces `n` and `p`.
    rho : float, default 0
        The correlation of the normal numbers behind neighbouring covariates.
    n_mc : int, default 10000
        The number of draws from which each true effect is estimated.
    dgp : str, default "simple1"
        The design: "simple1", or "type1" to "type5", of which the first four are those of Cui and others (2023).
    seed : RRandom or int, optional
        R's stream, which moves on as it does in R, or the argument of `set.seed`.
    match_r : bool, default False
        In "type5", let censoring follow the first row of X, as grf does, and not its first column.

    Returns
    -------
    CausalSurvivalData
        With `X`, `y`, `w`, `d` and the true effects.

    Examples
    --------
    >>> from twinforest import RRandom, generate_causal_survival_data
    >>> data = generate_causal_survival_data(100, 5, n_mc=100, dgp="type3", seed=RRandom(1))
    >>> float(data.y.sum()), round(float(data.cate.sum()), 2)
    (717.0, 72.51)
    """
    design = _DESIGNS[settings.one_of("dgp", dgp, _DESIGNS)]
    departures = (Departure.CENSORING_COVARIATE,) * (not settings.flag("match_r", match_r) and dgp == "type5")
    if match_r and dgp == "type5":
        design = design._replace(censoring=_type5_censoring(lambda x: np.resize(x[:, 0], x.shape[1])))
    y_max = design.y_max if y_max is None else settings.number_in("y_max", y_max, 0, math.inf, "(]")
    y0 = design.y0 if y0 is None else settings.number_in("y0", y0, 0, math.inf, "[)")
    n_mc, rho, stream = settings.whole_number("n_mc", n_mc), settings.number_in("rho", rho, -1, 1), stream_for(seed)
    if X is not None:
        X = np.array(X, np.float64)
        if X.ndim != 2 or not np.isfinite(X).all() or (dgp != "simple1" and (X[:, :3] < 0).any()):
            raise ValueError("X must be a matrix of finite numbers, with none below 0 in its first three columns.")
        n, p = X.shape
    n, p = settings.whole_number("n", n), settings.whole_number(f"For {dgp!r}, p", p, 1 if dgp == "simple1" else 5)
    if X is None:
        X = rmath.pnorm(correlated_normals(stream, n, p, rho)) if rho else stream.runif((n, p))

    w = stream.rbinom(n, 1, design.propensity(X.T))
    if design.noise is None:
        failures = stream.rpois(n, design.failure(X.T, w, None))
    else:
        failures = design.failure(X.T, w, design.noise(stream, n))
    failures, censorings = np.minimum(failures, y_max), design.censoring(stream, X.T, w)
    y, d = np.minimum(failures, censorings), 1 * (failures <= censorings)
    cate, cate_prob = _true_effects(design, stream, X, n_mc, y_max, y0)
    return CausalSurvivalData(X, y, w, d, cate, cate_prob, np.sign(design.sign(X.T)), dgp, y_max, y0, departures)


def _true_effects(design: _Design, stream: RRandom, X: Array, n_mc: int, y_max: float, y0: float) -> Array:
    """One set of noises serves every row and both arms. Poisson times are instead drawn afresh for each."""
    noise, blocks = design.noise and design.noise(stream, n_mc), []
    for rows in np.array_split(X, min(len(X), 1 + len(X) * n_mc // _TIMES_PER_BLOCK)):
        times = design.failure(rows.T[:, :, None, None], np.array([[0], [1]]), noise)  # rows × arms × draws
        if design.noise is None:
            times = stream.rpois(times.size * n_mc, np.repeat(times, n_mc)).reshape(len(rows), 2, n_mc)
        capped, survival = np.minimum(times, y_max), (times > y0).mean(axis=2)
        blocks.append([(capped[:, 1] - capped[:, 0]).mean(axis=1), survival[:, 1] - survival[:, 0]])
    return np.concatenate(blocks, axis=1)
