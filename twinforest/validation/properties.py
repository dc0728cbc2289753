"""Properties that any treatment-effect estimator should have, tested on generated data."""

import functools
import random
import warnings
from collections.abc import Callable
from typing import Any

import hypothesis
import numpy as np
import pandas as pd
from hypothesis.errors import NoSuchExample

from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.core.typing import Array
from twinforest.validation.agreement.seed_noise import ROUNDING, noise_cell
from twinforest.validation.agreement.verdicts import DISAGREE, decide
from twinforest.validation.strategies import Experiment, experiments
from twinforest.validation.subjects import Factory, accepts, as_factory, distant_seed, fit_on, read_intervals

PASSED, NOT_AVAILABLE = "passed", "not available"
_SEEDS_FOR_NOISE = 10
_NOISE_MARGIN = 1.5
_NOISE_ERROR_RATE = 1e-3
_OUTLIER = 1e4
_HONEST_INFLUENCE = (0.75, 1.25)


class _Case:
    """One estimator on one experiment. Results are points × (estimate, std_error, lower, upper)."""

    def __init__(self, factory: Factory, experiment: Experiment) -> None:
        self.factory, self.X_test = factory, experiment.X_test
        self.X, self.y, self.w = experiment.data
        self.fit = functools.cache(lambda seed: self.refit(seed, self.y, self.w))

    def refit(self, seed: int, y: Array, w: Array, **arguments: Any) -> Any:
        return fit_on(self.factory(distant_seed(0, seed)), self.X, y, w, **arguments)

    def read(self, fit: Any, level: float = 0.95) -> Array:
        return read_intervals(fit, self.X_test, len(self.X_test), level)


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def _gap(found: Array, expected: Array) -> float:
    """0 if they are equal up to rounding."""
    gap = np.abs(found - expected).max()
    return gap if gap > ROUNDING * np.abs(expected).max() else 0.0


def _require_equal(found: Array, expected: Array, change: str) -> None:
    _require(not (gap := _gap(found, expected)), f"{change} moves the results by {gap:.3g}")


def _require_unmoved(case: _Case, y: Array, w: Array, factor: float, change: str) -> None:
    """Rounding picks between tied splits, so an estimator that uses its seed need only stay within seed noise."""

    def changed(seed: int) -> Array:
        return case.read(case.refit(seed, y, w))[:, :2] / [factor, abs(factor)]

    def original(seed: int) -> Array:
        return case.read(case.fit(seed))[:, :2]

    if not _gap(original(1), original(0)):
        _require_equal(changed(0), original(0), change)
    elif _gap(changed(0), original(0)):
        ours = np.array([changed(_SEEDS_FOR_NOISE + seed) for seed in range(_SEEDS_FOR_NOISE)])
        theirs = np.array([original(seed) for seed in range(_SEEDS_FOR_NOISE)])
        names = ("estimates", "standard errors")
        cells = [noise_cell(name, ours[..., k], theirs[..., k], _NOISE_MARGIN) for k, name in enumerate(names)]
        for cell in decide("", cells, names, [], _NOISE_ERROR_RATE).table.itertuples():
            _require(
                cell.verdict != DISAGREE,
                f"{change} moves the {cell.quantity} {cell.value:.3g} times as far as a new seed does",
            )


def _intervals(case: _Case) -> None:
    estimates, std_errors, lower, upper = case.read(case.fit(0)).T
    _require((std_errors >= 0).all(), "a standard error is negative")
    _require((lower <= upper).all(), "an interval's lower limit is above its upper")
    predictions = np.asarray(case.fit(0).predict(case.X_test), dtype=np.float64)
    _require(
        predictions.shape == estimates.shape and np.isfinite(predictions).all(),
        "predict does not give one finite number per point",
    )
    _require_equal(predictions, estimates, "calling predict in place of estimate")


def _determinism(case: _Case) -> None:
    _require_equal(case.read(case.refit(0, case.y, case.w)), case.read(case.fit(0)), "fitting again with the same seed")


def _nested_levels(case: _Case) -> None:
    limits = np.array([case.read(case.fit(0), level)[:, 2:] for level in (0.5, 0.9, 0.99)])
    outward = np.diff(limits, axis=0) * [-1, 1]
    _require(
        (outward >= -ROUNDING * np.abs(limits).max()).all(), "a higher level's interval does not contain a lower's"
    )
    _require(outward.any() or not np.ptp(limits, axis=2).any(), "the intervals do not depend on the level")


def _batch_independence(case: _Case) -> None:
    together = case.read(case.fit(0))
    alone = np.concatenate([read_intervals(case.fit(0), point[None], 1) for point in case.X_test[:3]])
    _require_equal(alone, together[:3], "predicting a point alone")
    larger = np.concatenate([3 * case.X[:40], case.X_test[::-1]])
    among_others = read_intervals(case.fit(0), larger, len(larger))[::-1][: len(together)]
    _require_equal(among_others, together, "predicting the points among others")


def _scale(case: _Case) -> None:
    _require_equal(
        case.read(case.refit(0, 4 * case.y, case.w)) / 4,
        case.read(case.fit(0)),
        "multiplying y by 4, and dividing back,",
    )
    _require_unmoved(case, 0.3 * case.y, case.w, 0.3, "multiplying y by 0.3, and dividing back,")


def _shift(case: _Case) -> None:
    _require_unmoved(case, case.y + 100, case.w, 1, "adding 100 to y")


def _swap_arms(case: _Case) -> None:
    _require_unmoved(case, case.y, 1 - case.w, -1, "swapping the arms, and changing the sign,")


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
    "honesty": _honesty,
}


def check_estimator(
    estimator: Any,
    *,
    honest: bool | None = None,
    skip: tuple[str, ...] = (),
    max_examples: int = 5,
    min_rows: int = 60,
    max_rows: int = 300,
    seed: int = 0,
) -> pd.Series:
    """Test each of `PROPERTIES` and return their statuses, or raise one AssertionError with a small example.

    Honesty is tested if it is claimed: by `honest`, or else by the estimator's `honesty` attribute.
    """
    factory = as_factory(estimator)
    if unknown := set(skip) - PROPERTIES.keys():
        raise ValueError(f"skip names {quoted(unknown)}, but the properties are {quoted(PROPERTIES, most=20)}.")
    max_examples = settings.whole_number("max_examples", max_examples)
    min_rows = max(settings.whole_number("min_rows", min_rows, least=4), getattr(factory(0), "fewest_rows", 0))
    max_rows = max(min_rows, settings.whole_number("max_rows", max_rows))
    claims_honesty = getattr(factory(0), "honesty", False) if honest is None else honest
    cases = functools.cache(lambda experiment: _Case(factory, experiment))
    statuses = {}
    for name in PROPERTIES:
        statuses[name] = (
            "skipped" if name in skip else NOT_AVAILABLE if name == "honesty" and not claims_honesty else PASSED
        )
        if statuses[name] == PASSED:
            # The test of honesty makes a fit for every treated row, and needs enough rows to split on.
            strategy, count = (
                (experiments(max_rows, max_rows), 1)
                if name == "honesty"
                else (experiments(min_rows, max_rows), max_examples)
            )
            _search(name, type(factory(0)).__name__, cases, strategy, count, seed)
    return pd.Series(statuses, name="status")


def _search(
    name: str, subject: str, cases: Callable[[Experiment], _Case], strategy: Any, count: int, seed: int
) -> None:
    @functools.cache
    def failure(experiment: Experiment) -> Exception | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                PROPERTIES[name](cases(experiment))
        except Exception as error:
            return error
        return None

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
    except NoSuchExample:
        return
    error = failure(smallest)
    raised = not isinstance(error, AssertionError)
    raise AssertionError(
        f"{subject} fails {name!r}: {f'it raised {type(error).__name__}: ' if raised else ''}{error}.\n"
        f"The smallest data found: X, y, w = twinforest.validation.strategies.{smallest!r}.data"
    ) from (error if raised else None)
