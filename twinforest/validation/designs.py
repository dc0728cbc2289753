"""Data-generating processes whose truth is known."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twinforest.core import settings
from twinforest.core.typing import Array, Table

ROWS, AVERAGE = CAUSAL_TARGETS = "rows", "average"
SOLE_TARGET = "estimand"
_POINTS_SEED = 2018
_COLUMNS_IN_EFFECTS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset(Mapping[str, Any]):
    """One replication's data for treatment-effect estimators. It can also be read as a dict.

    Parameters
    ----------
    X, y, w : table, array, array
        The training rows.
    effects : array
        The true effects at `X_test`, which are the truth of the target "rows".
    X_test : table, optional
        Without it, the estimates for the training rows are scored.
    average_effect : float, optional
        The truth of the target "average". The default is the mean of `effects`.
    clusters, sample_weight : array, optional
        They are passed on to the estimator's `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from twinforest.validation import Dataset
    >>> X, w = np.arange(4.0).reshape(4, 1), np.array([0, 1, 0, 1])
    >>> data = Dataset(X=X, y=X[:, 0] * w, w=w, effects=X[:, 0])
    >>> float(data["truth"]["average"])
    1.5
    """

    X: Table
    y: Array
    w: Array
    effects: Array
    X_test: Table | None = None
    average_effect: float | None = None
    clusters: Array | None = None
    sample_weight: Array | None = None

    @property
    def truth(self) -> dict[str, Any]:
        """The true values of the targets "rows" and "average", by name."""
        average = np.mean(self.effects) if self.average_effect is None else self.average_effect
        return {ROWS: self.effects, AVERAGE: average}

    def __iter__(self) -> Iterator[str]:
        return iter([*(each.name for each in fields(self)), "truth"])

    def __len__(self) -> int:
        return len(fields(self)) + 1

    def __getitem__(self, name: str) -> Any:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)


@dataclass(frozen=True)
class Design:
    """A way of generating data whose truth is known.

    Parameters
    ----------
    name : str
        With the study's seed, it decides the random numbers.
    function : callable
        `function(rng, **parameters)` returns a dict of any data, whose entry "truth" maps the name of each target to
        a number or a vector. For treatment-effect estimators it returns a `Dataset`, or a dict of its fields.
    parameters : dict, optional
        Each becomes a column of the study's `measures`.

    Examples
    --------
    >>> from twinforest.validation import Design
    >>> def normal(rng, n):
    ...     return {"x": rng.normal(size=n), "truth": {"mean": 0.0}}
    >>> len(Design("normal", normal, {"n": 50}).generate(1)["x"])
    50
    """

    name: str
    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and callable(self.function) and isinstance(self.parameters, Mapping)):
            raise ValueError("A Design takes a name, a function and a dict of parameters, in that order.")
        try:
            inspect.signature(self.function).bind(None, **self.parameters)
        except TypeError as error:
            arguments = ", ".join(["rng", *self.parameters])
            raise ValueError(f"The function of design {self.name!r} must take ({arguments}): {error}.") from None

    def generate(self, seed: Any) -> Any:
        """Generate one data set.

        Parameters
        ----------
        seed : int, or anything else that `numpy.random.default_rng` takes
            The same seed gives the same data.

        Returns
        -------
        Dataset or dict
            What the design's function returned. A dict of the fields of a `Dataset` is made into one.

        Examples
        --------
        >>> from twinforest import validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> data.X.shape, data.X_test.shape
        ((200, 5), (100, 5))
        """
        data = self.function(np.random.default_rng(seed), **self.parameters)
        if isinstance(data, Mapping) and "truth" not in data and ("effects" in data or {"X", "y", "w"} <= data.keys()):
            try:
                data = Dataset(**data)
            except TypeError as error:
                raise ValueError(
                    f'Design {self.name!r} must return "truth", or the fields of a Dataset: {error}'
                ) from None
        if isinstance(data, Dataset):
            count = len(data.X if data.X_test is None else data.X_test)
            if np.shape(data.effects) != (count,) or not np.isfinite(data.effects).all():
                raise ValueError(f"Design {self.name!r} must give one finite effect for each of its {count:,} points.")
        return data


def truth_of(data: Any) -> dict[str, Array | None]:
    """Each target's true values as a vector, or None where the design says that it does not know them."""
    truth = data.get("truth") if isinstance(data, Mapping) else getattr(data, "truth", None)
    if not isinstance(truth, Mapping | pd.Series):
        truth = {} if truth is None else {SOLE_TARGET: truth}
    found = {str(name): None if each is None else np.asarray(each, np.float64).ravel() for name, each in truth.items()}
    for name, values in found.items():
        if values is not None and not (values.size and np.isfinite(values).all()):
            raise ValueError(f"The truth of {name!r} is missing or infinite.")
    return found


def grid(source: Callable[..., Any] | str, /, *, name: str | None = None, **parameters: Any) -> list[Design]:
    """Make a design for each combination of the parameters' values.

    Parameters
    ----------
    source : callable or str
        A design's function, or one of `DESIGNS`.
    name : str, optional
        What the designs' names begin with. The varied parameters follow, as in "normal n=50 shift=0.2".
    **parameters
        A list, tuple, range or array gives the values to go through. Anything else is the same in every design.

    Returns
    -------
    list of Design
        The last parameter varies fastest.

    Examples
    --------
    >>> from twinforest import validation
    >>> [each.name for each in validation.grid("smooth", n=[250, 1000], p=4)]
    ['smooth n=250 p=4', 'smooth n=1000 p=4']
    """
    varied = {key: each for key, each in parameters.items() if isinstance(each, list | tuple | range | np.ndarray)}
    if empty := [key for key, values in varied.items() if not len(values)]:
        raise ValueError(f"The parameter {empty[0]!r} has no values.")
    designs = []
    for values in itertools.product(*varied.values()):
        chosen = {**parameters, **dict(zip(varied, map(_as_written, values), strict=True))}
        if isinstance(source, str):
            made, in_name = design(source, **chosen), () if name else ("n", "p", "effect_size")
        else:
            made, in_name = Design(name or label_of(source), source, chosen), ()
        labels = (f"{key}={label_of(chosen[key])}" for key in varied if key not in in_name)
        designs.append(Design(" ".join([name or made.name, *labels]), made.function, made.parameters))
    return designs


def label_of(value: Any) -> str:
    return str(getattr(value, "__name__", value))


def _as_written(value: Any) -> Any:
    """numpy's ranges give values such as 0.30000000000000004, which would not be found again under 0.3."""
    if isinstance(value, np.floating):
        return float(f"{value:.14g}")
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class _Formulas:
    """y = baseline + (w - 1/2)·effect + noise. Each formula takes the columns x1 to x5, as far as they exist."""

    uniform: bool
    fewest_columns: int
    propensity: Callable[..., Any]
    baseline: Callable[..., Any]
    effect: Callable[..., Any]
    noise: Callable[..., Any] = lambda *_: 1
    """The noise's standard deviation."""
    uses_last: bool = False
    """The formulas take only the first column and the last."""

    def covariates(self, rng: np.random.Generator, n: int, p: int) -> Array:
        return rng.random((n, p)) if self.uniform else rng.normal(size=(n, p))

    def evaluate(self, formula: Callable[..., Any], X: Array) -> Array:
        return formula(*(X.T[[0, -1]] if self.uses_last else X.T[:_COLUMNS_IN_EFFECTS])) + np.zeros(len(X))

    def effects(self, X: Array, effect_size: float | None) -> Array:
        """The effect size multiplies the effect. Where there is none to multiply, it is the effect."""
        if self.effect is _no_effect:
            return np.full(len(X), effect_size or 0.0)
        return self.evaluate(self.effect, X) * (1.0 if effect_size is None else effect_size)


def _no_effect(*_: Array) -> float:
    return 0


def _plus(values: Array) -> Array:
    return np.maximum(values, 0)


def _smooth(x: Array) -> Array:
    return 1 + special.expit(20 * (x - 1 / 3))


def _sharp(x: Array) -> Array:
    return 2 * special.expit(12 * (x - 1 / 2))


_FORMULAS = {
    "confounding": _Formulas(
        True, 1, lambda x1, *_: (1 + 20 * x1 * (1 - x1) ** 3) / 4, lambda x1, *_: 2 * x1 - 1, _no_effect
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
    "observational": _Formulas(
        True,
        2,
        lambda _, last: 0.25 + last / 2,
        lambda _, last: 2 * last,
        lambda _, last: 3 * last,
        noise=lambda first, _: 0.5 + first,
        uses_last=True,
    ),
}
DESIGNS = tuple(_FORMULAS)


def design(
    kind: str,
    *,
    n: int = 500,
    p: int = 5,
    noise: float = 1.0,
    effect_size: float | None = None,
    test_points: int = 100,
    fresh_points: bool = False,
    num_clusters: int | None = None,
    name: str | None = None,
) -> Design:
    """Make one of the built-in designs for treatment-effect estimators. docs/studies.md has their formulas.

    Parameters
    ----------
    kind : str
        One of `DESIGNS`.
    n, p : int
        The numbers of rows and of columns.
    noise : float, default 1
        Multiplies the noise.
    effect_size : float, optional
        Multiplies the effect. In "confounding", which has none, it is the effect at every point.
    test_points : int, default 100
        The number of points at which the estimated effects are scored.
    fresh_points : bool, default False
        Draw the test points anew in each replication.
    num_clusters : int, optional
        For "clustered". The default is 40.
    name : str, optional
        The default is made from the kind, n, p and any effect size.

    Returns
    -------
    Design
        Its `generate` returns a `Dataset`.

    Examples
    --------
    >>> from twinforest import validation
    >>> data = validation.design("confounding", n=200, p=3, effect_size=0.5).generate(1)
    >>> data.X.shape, data.average_effect
    ((200, 3), 0.5)
    """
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
    if effect_size is not None:
        parameters["effect_size"] = settings.number_in("effect_size", effect_size, -np.inf, np.inf)
    sized = "" if effect_size is None else f" effect_size={effect_size}"
    return Design(name or f"{kind} n={n} p={p}{sized}", _generate, parameters)


def _generate(
    rng: np.random.Generator,
    kind: str,
    n: int,
    p: int,
    noise: float,
    test_points: int,
    fresh_points: bool,
    num_clusters: int = 0,
    effect_size: float | None = None,
) -> Dataset:
    formulas = _FORMULAS[kind]
    X = formulas.covariates(rng, n, p)
    w = (rng.random(n) < formulas.evaluate(formulas.propensity, X)).astype(np.float64)
    effects, clusters = formulas.effects(X, effect_size), None
    if num_clusters:
        # Each cluster has an effect of its own, with mean 0, that the covariates do not show.
        clusters = np.arange(n) * num_clusters // n
        effects += rng.normal(size=num_clusters)[clusters]
    errors = noise * formulas.evaluate(formulas.noise, X) * rng.normal(size=n)
    y = formulas.evaluate(formulas.baseline, X) + (w - 0.5) * effects + errors
    X_test = formulas.covariates(rng if fresh_points else np.random.default_rng(_POINTS_SEED), test_points, p)
    truth, average = formulas.effects(X_test, effect_size), _average(kind, effect_size)
    return Dataset(X=X, y=y, w=w, X_test=X_test, effects=truth, average_effect=average, clusters=clusters)


@functools.cache
def _average(kind: str, effect_size: float | None) -> float:
    """The population's average effect, by quasi-Monte Carlo, to about five decimals."""
    from scipy.stats import qmc

    formulas = _FORMULAS[kind]
    points = qmc.Sobol(_COLUMNS_IN_EFFECTS, scramble=False).random_base2(18) + 2.0**-19
    return float(formulas.effects(points if formulas.uniform else special.ndtri(points), effect_size).mean())
