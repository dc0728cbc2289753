"""Properties that any treatment-effect estimator should have, tested on generated data."""

import functools
import random
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.errors import RSetupError
from twinforest.core import settings
from twinforest.core.messages import NotAvailable, quoted
from twinforest.core.typing import Array
from twinforest.validation.agreement.seed_noise import ROUNDING, noise_cell
from twinforest.validation.agreement.verdicts import DISAGREE, decide
from twinforest.validation.sameness import find_difference
from twinforest.validation.strategies import Experiment, experiments, load_hypothesis
from twinforest.validation.studies.outcomes import ESTIMATE, LOWER, STD_ERROR, UPPER
from twinforest.validation.subjects import (
    Factory,
    accepts,
    as_factory,
    distant_seed,
    fit_on,
    read_average,
    read_intervals,
)

PASSED, NOT_AVAILABLE = "passed", "not available"
# The larger number is used only where the smaller leaves a suspicion.
_SEEDS_FOR_NOISE = (6, 25)
_NOISE_MARGIN = 1.5
_NOISE_ERROR_RATE = 1e-4
# Single precision has seven digits. Sums lose some of them, and a shift of y by 100 loses more.
_ROUNDING, _ROUNDING_AFTER_A_SHIFT = 1e-4, 2e-3
_STRONG_EFFECT = 10
_RECOVERED_SHARE = (0.75, 1.25)
_OUTLIER = 1e4
_HONEST_INFLUENCE = (0.75, 1.25)
_MOST_COLUMNS = 5
_FIELDS = ("estimate", "standard error", "lower limit", "upper limit")
_POINTS, _AVERAGE = "the points'", "the average's"

Reading = dict[str, Array]
"""For the test points, and for the average if there is one: rows × (estimate, std_error, lower, upper)."""


class _Case:
    """One estimator on one experiment."""

    def __init__(self, factory: Factory, experiment: Experiment) -> None:
        self.factory, self.X_test = factory, experiment.X_test
        self.X, self.y, self.w = experiment.data
        self._fits: dict[int, tuple[Any, Reading]] = {}

    def fit(self, seed: int) -> Any:
        """To the unchanged data."""
        if seed not in self._fits:
            self._fits[seed] = (fit := self.refit(seed, self.y, self.w)), self.read(fit)
        return self._fits[seed][0]

    def original(self, seed: int) -> Reading:
        """That fit's first answers. Later ones may differ, since a simulated interval uses up random numbers."""
        self.fit(seed)
        return self._fits[seed][1]

    def refit(self, seed: int, y: Array, w: Array, **arguments: Any) -> Any:
        return fit_on(self.factory(distant_seed(0, seed)), self.X, y, w, **arguments)

    def read(self, fit: Any, level: float = 0.95) -> Reading:
        reading = {_POINTS: read_intervals(fit, self.X_test, len(self.X_test), level)}
        with suppress(NotAvailable):
            reading[_AVERAGE] = read_average(fit, level)[None]
        return reading


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def _gap(found: Array, expected: Array, rounding: float = _ROUNDING, size: float = 0.0) -> float:
    """0 if they are equal up to rounding, which is relative to their own size plus `size`."""
    difference = find_difference(found.ravel(), expected.ravel(), rounding, rounding * size)
    return difference.largest if difference.complaint else 0.0


def _require_unmoved(
    changed: Callable[[int], Reading], original: Callable[[int], Reading], change: str, rounding: float = _ROUNDING
) -> None:
    """Both give a reading for each seed. A number that follows the seed need only stay within seed noise, since
    rounding picks between tied splits, and a simulated interval depends on which random numbers it is given.
    """
    changed = functools.cache(changed)
    _require(changed(0).keys() == original(0).keys(), f"{change} decides whether there is an average")
    for part, expected in original(0).items():
        for field, name in enumerate(_FIELDS):
            # An estimate or a limit may be near 0, so it is judged beside its standard error.
            size = np.abs(expected[:, STD_ERROR]).max()
            if not (gap := _gap(changed(0)[part][:, field], expected[:, field], rounding, size)):
                continue
            for count in _SEEDS_FOR_NOISE:
                theirs = np.array([original(seed)[part][:, field] for seed in range(count)])
                _require(_gap(theirs[1:], theirs[:-1], ROUNDING), f"{change} moves {part} {name} by {gap:.3g}")
                ours = np.array([changed(_SEEDS_FOR_NOISE[-1] + seed)[part][:, field] for seed in range(count)])
                cell = noise_cell(name, [(ours, theirs)], _NOISE_MARGIN, rounding)
                if (ratio := np.exp(cell.value)) < _NOISE_MARGIN:
                    break
            verdict = decide("", [cell], ("", ""), [], _NOISE_ERROR_RATE).verdict
            _require(verdict != DISAGREE, f"{change} moves {part} {name} {ratio:.3g} times as far as a new seed does")


def _refitted(case: _Case, y: Array, w: Array, factor: float = 1.0) -> Callable[[int], Reading]:
    """Readings of fits to other data, whose effects are `factor` times the original ones, in the original's terms."""
    order = [ESTIMATE, STD_ERROR, *((LOWER, UPPER) if factor > 0 else (UPPER, LOWER))]
    factors = [factor, abs(factor), factor, factor]
    return lambda seed: {part: found[:, order] / factors for part, found in case.read(case.refit(seed, y, w)).items()}


def _intervals(case: _Case) -> None:
    for part, found in case.original(0).items():
        _require((found[:, STD_ERROR] >= 0).all(), f"{part} standard error is negative")
        _require((found[:, LOWER] <= found[:, UPPER]).all(), f"{part} lower limit is above the upper")
    predictions = np.asarray(case.fit(0).predict(case.X_test.copy()), dtype=np.float64)
    estimates = case.original(0)[_POINTS][:, ESTIMATE]
    _require(
        predictions.shape == estimates.shape and np.isfinite(predictions).all(),
        "predict does not give one finite number per point",
    )
    _require(not (gap := _gap(predictions, estimates)), f"predict and estimate differ by {gap:.3g}")


def _determinism(case: _Case) -> None:
    again = case.read(case.refit(0, case.y, case.w))
    complaint = find_difference(again, case.original(0), ROUNDING).complaint
    _require(not complaint, f"fitting again with the same seed gives other results: {complaint}")


def _nested_levels(case: _Case) -> None:
    readings = [case.read(case.fit(0), level) for level in (0.5, 0.9, 0.99)]
    for part in readings[0]:
        limits = np.array([reading[part][:, LOWER:] for reading in readings])
        outward, slack = np.diff(limits, axis=0) * [-1, 1], ROUNDING * np.abs(limits).max()
        _require((outward >= -slack).all(), f"{part} interval at a higher level does not contain that at a lower")
        widths = np.ptp(limits, axis=2).mean(axis=1)
        # From 50% to 99% a normal interval grows 3.8 times, and chance changes a simulated one far less than 1.5.
        _require(widths[-1] >= 1.5 * widths[0], f"{part} interval does not depend on the level")


def _batch_independence(case: _Case) -> None:
    def alone(fit: Any) -> Array:
        return np.concatenate([read_intervals(fit, point[None], 1) for point in case.X_test[:3]])

    def among_others(fit: Any) -> Array:
        larger = np.concatenate([3 * case.X[:40], case.X_test[::-1]])
        return read_intervals(fit, larger, len(larger))[::-1][: len(case.X_test)]

    _require_batch(case, alone, "predicting a point alone")
    _require_batch(case, among_others, "predicting the points among others")


def _require_batch(case: _Case, read: Callable[[Any], Array], change: str) -> None:
    """Estimates must be equal. An interval may be simulated, with other random numbers in another batch."""
    found, together = read(case.fit(0)), case.original(0)[_POINTS][:, ESTIMATE]
    gap = _gap(found[:, ESTIMATE], together[: len(found)], size=np.abs(together).max())
    _require(not gap, f"{change} moves the estimate by {gap:.3g}")
    _require_unmoved(
        lambda seed: {_POINTS: read(case.fit(seed))},
        lambda seed: {_POINTS: case.original(seed)[_POINTS][: len(found)]},
        change,
    )


def _scale(case: _Case) -> None:
    # A power of two changes no rounding, so even an estimator that follows its seed must give the same results.
    quadrupled = _refitted(case, 4 * case.y, case.w, 4)(0)
    for part, expected in case.original(0).items():
        gap = _gap(quadrupled[part], expected)
        _require(not gap, f"multiplying y by 4, and dividing back, moves {part} results by {gap:.3g}")
    _require_unmoved(
        _refitted(case, 0.3 * case.y, case.w, 0.3), case.original, "multiplying y by 0.3, and dividing back,"
    )


def _shift(case: _Case) -> None:
    _require_unmoved(_refitted(case, case.y + 100, case.w), case.original, "adding 100 to y", _ROUNDING_AFTER_A_SHIFT)


def _swap_arms(case: _Case) -> None:
    _require_unmoved(
        _refitted(case, case.y, 1 - case.w, -1), case.original, "swapping the arms, and changing the sign,"
    )


def _recovery(case: _Case) -> None:
    """The effect is the same everywhere and ten times the noise, so no estimator has an excuse to miss it."""
    noise = np.random.default_rng([0, 2]).normal(size=len(case.w))  # No experiment has this seed.
    # No estimator can be surer than the difference in means would be without the covariate.
    best_std_error, (low, high) = 2 / np.sqrt(len(noise)), _RECOVERED_SHARE
    for part, found in case.read(case.refit(0, _STRONG_EFFECT * case.w + case.X[:, 0] / 2 + noise, case.w)).items():
        estimate, std_error = found[:, ESTIMATE].mean(), np.median(found[:, STD_ERROR])
        half_width = np.median(found[:, UPPER] - found[:, LOWER]) / 2
        _require(
            low < estimate / _STRONG_EFFECT < high,
            f"{part} estimate is {estimate:.3g} where the effect is {_STRONG_EFFECT} in every row",
        )
        for name, value in (("standard error", std_error), ("interval's half width", half_width)):
            _require(
                best_std_error / 4 < value < _STRONG_EFFECT,
                f"{part} {name} is {value:.3g}, where about {best_std_error:.2g} is the best possible",
            )


def _honesty(case: _Case) -> None:
    """Make each treated row in turn a huge outlier. An honest estimator gives a row the same weight whatever its
    outcome, so the responses add up to one outlier. One that splits on the outcomes that it averages does not.
    """
    # Nuisance estimates would carry the outlier to its neighbours, and from them into the splits.
    known = {
        name: value
        for name, value in (("y_hat", 0.0), ("w_hat", 0.5))
        if hasattr(case.fit(0), f"{name}_") and accepts(case.fit(0).fit, name)
    }
    points = np.array([case.X.min(axis=0), np.median(case.X, axis=0), case.X.max(axis=0)])
    influence = np.zeros(len(points))
    for row in np.flatnonzero(case.w):
        y = case.y + _OUTLIER * (np.arange(len(case.y)) == row)
        influence += np.asarray(case.refit(0, y, case.w, **known).predict(points)) / _OUTLIER
    for value in (influence[1], (influence[0] + influence[2]) / 2):
        low, high = _HONEST_INFLUENCE
        _require(
            low < value < high,
            f"the treated rows' weights add up to {value:.2f} and not 1 when each in turn is an outlier",
        )


PROPERTIES: dict[str, Callable[[_Case], None]] = {
    "intervals": _intervals,
    "determinism": _determinism,
    "nested_levels": _nested_levels,
    "batch_independence": _batch_independence,
    "scale": _scale,
    "shift": _shift,
    "swap_arms": _swap_arms,
    "recovery": _recovery,
    "honesty": _honesty,
}
# Both need enough rows to split on, and the test of honesty makes a fit for every treated row.
_TESTED_ONCE = ("recovery", "honesty")


def check_estimator(
    estimator: Any,
    *,
    honest: bool | None = None,
    skip: tuple[str, ...] = (),
    max_examples: int = 5,
    min_rows: int = 60,
    max_rows: int = 300,
    min_columns: int | None = None,
    seed: int = 0,
) -> pd.Series:
    """Test the properties that any treatment-effect estimator should have, on generated experiments.

    Parameters
    ----------
    estimator : estimator, its class, or a function from a seed to one
        It needs `fit(X, y, w)`, `predict(X)` and `estimate(X, level=)`.
    honest : bool, optional
        Whether it claims honesty, which is tested only then. The default is its `honesty` attribute.
    skip : tuple of str
        Properties to leave out. docs/testing.md describes them.
    max_examples : int, default 5
        The number of experiments for each property.
    min_rows, max_rows : int, default 60 and 300
        The range of the experiments' sizes.
    min_columns : int, optional
        The default is the fewest, up to 5, with which the estimator runs.
    seed : int, default 0
        It decides which experiments are tried.

    Returns
    -------
    Series
        Each property's status.

    Raises
    ------
    AssertionError
        For the first property that fails, with the smallest data found to show it.
    ImportError
        If Hypothesis is not installed. It comes with the `checks` extra.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> statuses = validation.check_estimator(CausalKNN(), max_examples=1, skip=("recovery",))
    >>> statuses[["determinism", "recovery"]].tolist()
    ['passed', 'skipped']
    """
    load_hypothesis()  # Its absence should show before any fit is made.
    factory = as_factory(estimator)
    if unknown := set(skip) - PROPERTIES.keys():
        raise ValueError(f"skip names {quoted(unknown)}, but the properties are {quoted(PROPERTIES, most=20)}.")
    max_examples = settings.whole_number("max_examples", max_examples)
    min_rows = max(settings.whole_number("min_rows", min_rows, least=4), getattr(factory(0), "fewest_rows", 0))
    max_rows = max(min_rows, settings.whole_number("max_rows", max_rows))
    claims_honesty = getattr(factory(0), "honesty", False) if honest is None else honest
    cases = functools.cache(lambda experiment: _Case(factory, experiment))
    if min_columns is None:
        trials = (Experiment(max_rows, count, ties=False, seed=0) for count in range(1, _MOST_COLUMNS + 1))
        min_columns = next(
            (trial.columns for trial in trials if not _failure(lambda case: case.original(0), cases(trial))), 1
        )
    min_columns = settings.whole_number("min_columns", min_columns)
    statuses = {}
    for name in PROPERTIES:
        statuses[name] = (
            "skipped" if name in skip else NOT_AVAILABLE if name == "honesty" and not claims_honesty else PASSED
        )
        if statuses[name] == PASSED:
            fewest_rows, count = (max_rows, 1) if name in _TESTED_ONCE else (min_rows, max_examples)
            strategy = experiments(fewest_rows, max_rows, max(min_columns, _MOST_COLUMNS), min_columns)
            _search(name, type(factory(0)).__name__, cases, strategy, count, seed)
    return pd.Series(statuses, name="status")


def _failure(test: Callable[[_Case], Any], case: _Case) -> Exception | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            test(case)
    except RSetupError:
        raise
    except Exception as error:
        return error
    return None


def _search(
    name: str, subject: str, cases: Callable[[Experiment], _Case], strategy: Any, count: int, seed: int
) -> None:
    failure = functools.cache(lambda experiment: _failure(PROPERTIES[name], cases(experiment)))
    hypothesis = load_hypothesis()
    quiet = hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    try:
        smallest = hypothesis.find(
            strategy, lambda example: failure(example) is not None, settings=quiet, random=random.Random(seed)
        )
    except hypothesis.errors.NoSuchExample:
        return
    error = failure(smallest)
    raised = not isinstance(error, AssertionError)
    raise AssertionError(
        f"{subject} fails {name!r}: {f'it raised {type(error).__name__}: ' if raised else ''}{error}.\n"
        f"The smallest data found: X, y, w = twinforest.validation.strategies.{smallest!r}.data"
    ) from (error if raised else None)
