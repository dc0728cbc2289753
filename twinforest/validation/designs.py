"""Data-generating processes whose effects are known."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from twinforest.core import settings
from twinforest.core.typing import Array, Table

_POINTS_SEED = 2018
_COLUMNS_IN_EFFECTS = 5


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One replication's training rows, and the truth."""

    X: Table
    y: Array
    w: Array
    effects: Array
    """The true effects at `X_test`."""
    X_test: Table | None = None
    """None scores the estimates for the training rows."""
    average_effect: float | None = None
    """None takes the mean of `effects`."""
    clusters: Array | None = None
    sample_weight: Array | None = None


@dataclass(frozen=True)
class Design:
    """`function(rng, **parameters)` returns a `Dataset`, or a dict of its fields."""

    name: str
    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def generate(self, seed: Any) -> Dataset:
        data = self.function(np.random.default_rng(seed), **self.parameters)
        try:
            data = data if isinstance(data, Dataset) else Dataset(**data)
        except TypeError as error:
            raise ValueError(f"Design {self.name!r} must return a Dataset, or a dict of its fields: {error}") from None
        num_points = len(data.X if data.X_test is None else data.X_test)
        if np.shape(data.effects) != (num_points,) or not np.isfinite(data.effects).all():
            raise ValueError(f"Design {self.name!r} must give one finite effect for each of its {num_points:,} points.")
        return data


@dataclass(frozen=True)
class _Formulas:
    """y = baseline + (w - 1/2)·effect + noise. Each formula takes the columns x1 to x5, as far as they exist."""

    uniform: bool
    fewest_columns: int
    propensity: Callable[..., Any]
    baseline: Callable[..., Any]
    effect: Callable[..., Any]

    def covariates(self, rng: np.random.Generator, n: int, p: int) -> Array:
        return rng.random((n, p)) if self.uniform else rng.normal(size=(n, p))

    def evaluate(self, formula: Callable[..., Any], X: Array) -> Array:
        return formula(*X.T[:_COLUMNS_IN_EFFECTS]) + np.zeros(len(X))


def _plus(values: Array) -> Array:
    return np.maximum(values, 0)


def _smooth(x: Array) -> Array:
    return 1 + special.expit(20 * (x - 1 / 3))


def _sharp(x: Array) -> Array:
    return 2 * special.expit(12 * (x - 1 / 2))


_FORMULAS = {
    "confounding": _Formulas(
        True, 1, lambda x1, *_: (1 + 20 * x1 * (1 - x1) ** 3) / 4, lambda x1, *_: 2 * x1 - 1, lambda *_: 0
    ),
    "smooth": _Formulas(True, 2, lambda *_: 0.5, lambda *_: 0, lambda x1, x2, *_: _smooth(x1) * _smooth(x2)),
    "sharp": _Formulas(True, 2, lambda *_: 0.5, lambda *_: 0, lambda x1, x2, *_: _sharp(x1) * _sharp(x2)),
    "nie-wager-a": _Formulas(
        True,
        5,
        lambda x1, x2, *_: np.clip(np.sin(np.pi * x1 * x2), 0.1, 0.9),
        lambda x1, x2, x3, x4, x5: np.sin(np.pi * x1 * x2) + 2 * (x3 - 0.5) ** 2 + x4 + x5 / 2,
        lambda x1, x2, *_: (x1 + x2) / 2,
    ),
    "nie-wager-b": _Formulas(
        False,
        5,
        lambda *_: 0.5,
        lambda x1, x2, x3, x4, x5: _plus(np.maximum(x1 + x2, x3)) + _plus(x4 + x5),
        lambda x1, x2, *_: x1 + np.logaddexp(0, x2),
    ),
    "nie-wager-c": _Formulas(
        False,
        3,
        lambda x1, x2, x3, *_: special.expit(-x2 - x3),
        lambda x1, x2, x3, *_: 2 * np.logaddexp(0, x1 + x2 + x3),
        lambda *_: 1,
    ),
    "nie-wager-d": _Formulas(
        False,
        5,
        lambda x1, x2, *_: 1 / (1 + np.exp(-x1) + np.exp(-x2)),
        lambda x1, x2, x3, x4, x5: (_plus(x1 + x2 + x3) + _plus(x4 + x5)) / 2,
        lambda x1, x2, x3, x4, x5: _plus(x1 + x2 + x3) - _plus(x4 + x5),
    ),
    "clustered": _Formulas(False, 2, lambda *_: 0.5, lambda x1, x2, *_: x2, lambda x1, *_: 1 + x1 / 2),
}
DESIGNS = tuple(_FORMULAS)


def design(
    kind: str,
    *,
    n: int = 500,
    p: int = 5,
    noise: float = 1.0,
    test_points: int = 100,
    fresh_points: bool = False,
    num_clusters: int | None = None,
    name: str | None = None,
) -> Design:
    """One of `DESIGNS`. Its test points are the same in every replication unless `fresh_points` is set."""
    formulas = _FORMULAS[settings.one_of("design", kind, DESIGNS)]
    parameters = {
        "kind": kind,
        "n": settings.whole_number("n", n, least=4),
        "p": settings.whole_number("p", p, least=formulas.fewest_columns),
        "noise": settings.number_in("noise", noise, 0, np.inf, "[)"),
        "test_points": settings.whole_number("test_points", test_points),
        "fresh_points": settings.flag("fresh_points", fresh_points),
    }
    if kind == "clustered":
        clusters = min(40, n // 2) if num_clusters is None else num_clusters
        parameters["num_clusters"] = settings.whole_number("num_clusters", clusters, least=2, most=n)
    elif num_clusters is not None:
        raise ValueError(f"Design {kind!r} has no clusters. Leave out num_clusters.")
    return Design(name or f"{kind} n={n} p={p}", _generate, parameters)


def _generate(
    rng: np.random.Generator,
    kind: str,
    n: int,
    p: int,
    noise: float,
    test_points: int,
    fresh_points: bool,
    num_clusters: int = 0,
) -> Dataset:
    formulas = _FORMULAS[kind]
    X = formulas.covariates(rng, n, p)
    w = (rng.random(n) < formulas.evaluate(formulas.propensity, X)).astype(np.float64)
    effects, clusters = formulas.evaluate(formulas.effect, X), None
    if num_clusters:
        # Each cluster has an effect of its own, with mean 0, that the covariates do not show.
        clusters = np.arange(n) * num_clusters // n
        effects += rng.normal(size=num_clusters)[clusters]
    y = formulas.evaluate(formulas.baseline, X) + (w - 0.5) * effects + noise * rng.normal(size=n)
    X_test = formulas.covariates(rng if fresh_points else np.random.default_rng(_POINTS_SEED), test_points, p)
    truth = formulas.evaluate(formulas.effect, X_test)
    return Dataset(X=X, y=y, w=w, X_test=X_test, effects=truth, average_effect=_average(kind), clusters=clusters)


@functools.cache
def _average(kind: str) -> float:
    """The population's average effect, by quasi-Monte Carlo, to about five decimals."""
    from scipy.stats import qmc

    formulas = _FORMULAS[kind]
    points = qmc.Sobol(_COLUMNS_IN_EFFECTS, scramble=False).random_base2(18) + 2.0**-19
    return float(formulas.evaluate(formulas.effect, points if formulas.uniform else special.ndtri(points)).mean())
