"""Fitting an estimator and its reference on the same data with the same seed, and comparing the numbers."""

import copy
import inspect
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.departures import Departure
from twinforest.core.typing import Table, Vector
from twinforest.validation.quantities import Readings, read_quantities, rounding_caveat
from twinforest.validation.reading import Reading
from twinforest.validation.timing import stopwatch
from twinforest.validation.twins import r_twin

# bart2's prior on k for a binary outcome amplifies rounding tenfold in every 200 sweeps.
_STABLE_SWEEPS = 100


@dataclass(frozen=True)
class Side:
    fit: Any
    seconds: float
    """For `fit` alone, without compiling, or starting R."""
    readings: Readings

    @property
    def average(self) -> Any:
        return self.readings.average


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each quantity: `largest_difference`, the `allowed` one, and `agrees`."""

    table: pd.DataFrame
    ours: Side
    reference: Side
    departures: tuple[Departure, ...] = ()
    table_without_departures: pd.DataFrame | None = None
    """The same comparison under `match_r=True`, made when the sides differ and a departure applied."""
    reading: Reading | None = None
    """How R came by the data, if that was in a file."""

    def after(self, reading: Reading) -> "Comparison":
        """With the comparison of the data as the first row of the tables, if R read the file itself."""
        if reading.agrees is None:
            return replace(self, reading=reading)
        first = pd.DataFrame([[reading.largest_difference, 0.0, reading.agrees]], ["data"], self.table.columns)
        table, without_departures = (
            None if each is None else pd.concat([first, each]).rename_axis("quantity")
            for each in (self.table, self.table_without_departures)
        )
        return replace(self, table=table, table_without_departures=without_departures, reading=reading)

    @property
    def agrees(self) -> bool:
        return self.first_difference is None

    @property
    def first_difference(self) -> str | None:
        return _first_difference(self.table)

    @property
    def explained_by_departures(self) -> bool:
        return self.table_without_departures is not None and bool(self.table_without_departures["agrees"].all())

    @property
    def not_compared(self) -> dict[str, str]:
        """The quantities that neither side could give, with the reason."""
        return {name: why for name, why in self.ours.readings.unavailable.items() if name not in self.table.index}

    @property
    def verdict(self) -> str:
        if self.agrees:
            lines = [f"Agree: {', '.join(self.table.index)}."]
        else:
            lines = [f"Disagree: the first difference is in the {self.first_difference}."]
            lines += filter(None, [rounding_caveat(self.ours.fit)])
        lines += [] if self.reading is None else [self.reading.note]
        lines += [f"Departure {departure!r}: {departure.explanation}" for departure in self.departures]
        if self.explained_by_departures:
            lines.append("That explains the difference: with match_r=True the two sides agree.")
            if Departure.BINARY_K in self.departures:
                lines.append(f"That is over {2 * _STABLE_SWEEPS} sweeps at most, since R's prior amplifies rounding.")
        elif self.table_without_departures is not None:
            remaining = _first_difference(self.table_without_departures)
            lines.append(f"That does not explain it: with match_r=True there is a difference in the {remaining}.")
        for side, label in ((self.ours, "our side"), (self.reference, "the reference")):
            failures = side.readings.unavailable.items()
            lines += [f"No {name} from {label}: {why}" for name, why in failures if name in self.table.index]
        lines += [f"Not compared, {name}: {why}" for name, why in self.not_compared.items()]
        return "\n".join(lines)

    def to_html(
        self, path: str | os.PathLike[str], title: str = "Comparison", labels: tuple[str, str] = ("ours", "reference")
    ) -> None:
        from twinforest.validation.reports import comparison_page

        comparison_page(self, title, labels).save(path)

    def __str__(self) -> str:
        return f"{self.table}\n{self.verdict}"


def compare(
    estimator: Any,
    X: Table,
    y: Vector,
    *more: Vector,
    reference: Any = None,
    X_new: Table | None = None,
    average_options: dict[str, Any] | None = None,
    **fit_arguments: Any,
) -> Comparison:
    """Fit copies of `estimator` and `reference`, which defaults to its twin in R, and compare their results.

    `more` is the rest of the estimator's data, such as w. Estimates are compared on
    `X_new`, or else out of bag. `average_options` go to `average_treatment_effect`,
    and the other keywords, such as `clusters`, to `fit`. Sides without a seed share a fresh one.
    """
    estimator = copy.deepcopy(estimator)
    if _lacks_seed(estimator):
        reference_seed = getattr(reference, "seed", None)
        estimator.seed = settings.fresh_seed() if reference_seed is None else copy.deepcopy(reference_seed)
    reference = r_twin(estimator) if reference is None else copy.deepcopy(reference)
    if _lacks_seed(reference):
        reference.seed = copy.deepcopy(getattr(estimator, "seed", None))

    def run(unfitted: Any) -> Side:
        fit = copy.deepcopy(unfitted)
        seconds = _timed_fit(fit, (X, y, *more), fit_arguments)
        return Side(
            fit,
            seconds,
            read_quantities(fit, X_new, "w" in inspect.signature(fit.fit).parameters, average_options or {}),
        )

    ours, theirs = run(estimator), run(reference)
    table = _differences(ours.readings, theirs.readings)
    departures = getattr(ours.average, "departures", None) or getattr(ours.fit, "departures_", ())
    without_departures = None
    if departures and not table["agrees"].all():
        estimator.set_params(match_r=True)
        plain_reference = theirs
        if Departure.BINARY_K in departures:
            for side in (estimator, reference):
                side.set_params(**{name: min(getattr(side, name), _STABLE_SWEEPS) for name in ("n_burn", "n_samples")})
            plain_reference = run(reference)
        without_departures = _differences(run(estimator).readings, plain_reference.readings)
    return Comparison(table, ours, theirs, tuple(departures), without_departures)


def _lacks_seed(estimator: Any) -> bool:
    return getattr(estimator, "seed", 0) is None


def _timed_fit(estimator: Any, data: tuple[Any, ...], fit_arguments: dict[str, Any]) -> float:
    with stopwatch() as watch:
        estimator.fit(*data, **fit_arguments)
    return getattr(estimator, "r_seconds", watch.seconds)


def _differences(ours: Readings, theirs: Readings) -> pd.DataFrame:
    """A quantity that only one side fails to give is a difference. One that a side does not offer is not."""
    rows = {}
    for name in [*ours.quantities, *ours.unavailable]:
        first, second = ours.quantities.get(name), theirs.quantities.get(name)
        if first is not None and second is not None and first.values.shape == second.values.shape:
            size = max(np.abs(first.values).max(initial=0), np.abs(second.values).max(initial=0))
            difference = np.abs(first.values - second.values).max(initial=0)
            rows[name] = difference, max(first.tolerance, second.tolerance) * size
        elif second is not None or (first is not None and name in theirs.unavailable):
            rows[name] = np.nan, np.nan
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["largest_difference", "allowed"])
    table["agrees"] = (table["largest_difference"] <= table["allowed"]) & np.isfinite(table["allowed"])
    return table.rename_axis("quantity")


def _first_difference(table: pd.DataFrame) -> str | None:
    return next(iter(table.index[~table["agrees"]]), None)
