"""BART's settings, once checked."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

# The settings that only some of dbarts' functions have.
_WHERE_NOT_OFFERED = {
    "split_probs": None,
    "proposal_probs": None,
    "exact_change": False,
    "start": "prior",
    "prior": "cauchy",
    "resid_prior": "chisq",
}


@dataclass(frozen=True)
class Chi:
    """dbarts' hyperprior `chi(degreesOfFreedom, scale)` on k. Given as BART's `k`, it has k sampled with the trees.

    Parameters
    ----------
    df : float, default 1.25
        dbarts' `degreesOfFreedom`. As there, the result acts as a chi prior with 2·df - 1 degrees of freedom.
    scale : float, default infinity
        dbarts' `scale`. Infinity makes the prior improper.

    Examples
    --------
    >>> from twinforest import Bart, Chi, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> fit = Bart(k=Chi(1.25, 2), n_trees=20, n_chains=2, seed=1).fit(data.X, data.y)
    >>> "k" in fit.traces()
    True
    """

    df: float = 1.25
    scale: float = math.inf


class MoveChances(NamedTuple):
    birth_death: float = 0.5
    swap: float = 0.1
    change: float = 0.4
    birth: float = 0.5
    """The share of births in `birth_death`."""


@dataclass(frozen=True, kw_only=True)
class BartOptions:
    n_trees: int
    n_burn: int
    n_samples: int
    n_chains: int
    n_thin: int
    n_cuts: Array
    """One for each column."""
    use_quantiles: bool | None
    k: float | Chi
    power: float
    base: float
    sigest: float | None
    sigdf: float
    sigquant: float
    split_probs: Array | None
    proposal_probs: MoveChances
    exact_change: bool
    start: str
    seed: int | RStream
    """A stream is the fit's own copy, at the place where the fit begins."""
    match_r: bool
    at_defaults: frozenset[str]
    """The names of the settings that the user left alone. R is not told these."""
    tau_prior: str = "cauchy"
    fixed_sigma: bool = False
    precise_latents: bool = False
    """Whether a binary outcome's weights are precisions of its latent variable, as in dbarts."""

    @property
    def draws_per_chain(self) -> int:
        return self.n_samples // self.n_thin


def check_options(
    given: dict[str, Any], names: list[str], kept: Array, default_k: float | Chi, at_defaults: frozenset[str]
) -> BartOptions:
    """`names` are the encoded columns, and `kept` holds the source among them of each column that the sampler sees."""
    given = _WHERE_NOT_OFFERED | given
    sigest, quantiles, seed = given["sigest"], given["use_quantiles"], given["seed"]
    options = BartOptions(
        n_trees=settings.whole_number("n_trees", given["n_trees"]),
        n_burn=settings.whole_number("n_burn", given["n_burn"], least=0),
        n_samples=settings.whole_number("n_samples", given["n_samples"]),
        n_chains=settings.whole_number("n_chains", given["n_chains"]),
        n_thin=settings.whole_number("n_thin", given["n_thin"]),
        n_cuts=np.array([settings.whole_number("n_cuts", c) for c in _per_column(given, "n_cuts", names, 100)])[kept],
        use_quantiles=None if quantiles is None else settings.flag("use_quantiles", quantiles),
        k=check_k(default_k if given["k"] is None else given["k"]),
        power=check_positive("power", given["power"]),
        base=settings.number_in("base", given["base"], 0, 1),
        sigest=None if sigest is None else check_positive("sigest", sigest),
        sigdf=check_positive("sigdf", given["sigdf"]),
        sigquant=settings.number_in("sigquant", given["sigquant"], 0, 1),
        split_probs=None if given["split_probs"] is None else _check_split_probs(given, names, kept),
        proposal_probs=_check_moves(given["proposal_probs"]),
        exact_change=settings.flag("exact_change", given["exact_change"]),
        start=settings.one_of("start", given["start"], ("prior", "leaves")),
        seed=copy.deepcopy(seed) if isinstance(seed, RStream) else settings.r_seed(seed),
        match_r=given["match_r"],
        at_defaults=at_defaults,
        tau_prior=settings.one_of("prior", given["prior"], ("cauchy", "gamma")),
        fixed_sigma=settings.one_of("resid_prior", given["resid_prior"], ("chisq", "fixed")) == "fixed",
        precise_latents=given["match_r"],
    )
    if not options.draws_per_chain:
        raise ValueError(f"n_samples={options.n_samples} keeps no draw with n_thin={options.n_thin}. Raise n_samples.")
    return options


def check_positive(name: str, value: Any) -> float:
    return settings.number_in(name, value, 0, math.inf)


def check_k(k: Any) -> float | Chi:
    if isinstance(k, Chi):
        return Chi(check_positive("k.df", k.df), settings.number_in("k.scale", k.scale, 0, math.inf, "(]"))
    return check_positive("k", k)


def _per_column(given: dict[str, Any], name: str, names: list[str], default: float) -> list[Any]:
    value = given[name]
    if isinstance(value, Mapping | pd.Series):
        if unknown := [key for key in dict(value) if key not in names]:
            raise ValueError(f"{name} names {quoted(unknown)}, but the columns are {quoted(names, most=30)}.")
        return [value.get(column, default) for column in names]
    if np.ndim(value) == 0:
        return [value] * len(names)
    if len(value) != len(names):
        raise ValueError(f"{name} has {len(value)} values. Give one for each of {quoted(names, most=30)}.")
    return list(value)


def _check_split_probs(given: dict[str, Any], names: list[str], kept: Array) -> Array | None:
    values = _per_column(given, "split_probs", names, 1.0)
    chances = np.array([settings.number_in("split_probs", value, 0, math.inf, "[)") for value in values])[kept]
    if not chances.any():
        raise ValueError("split_probs is 0 for every column. Give some column a probability above 0.")
    return None if np.ptp(chances) == 0 else chances / chances.sum()


def _check_moves(given: Any) -> MoveChances:
    if given is None:
        return MoveChances()
    if not isinstance(given, Mapping) or not set(given) <= set(MoveChances._fields):
        raise ValueError(f"proposal_probs must be a dict with keys among {quoted(MoveChances._fields)}, not {given!r}.")
    moves = MoveChances(**{name: settings.number_in(name, chance, 0, 1, "[]") for name, chance in given.items()})
    if abs(moves.birth_death + moves.swap + moves.change - 1) > 1e-10:
        raise ValueError(f"In proposal_probs, birth_death, swap and change must sum to 1, but they are {moves[:3]}.")
    settings.number_in("birth_death", moves.birth_death, 0, 1, "(]")
    settings.number_in("birth", moves.birth, 0, 1)
    return moves
