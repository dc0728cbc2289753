"""Fitting an estimator and its reference on the same data with the same seed, and comparing the numbers."""

import copy
import inspect
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.departures import Departure
from twinforest.core.typing import Table, Vector
from twinforest.validation.quantities import (
    FURTHER_ANALYSES,
    QUANTITIES,
    Readings,
    as_far_as,
    check_skip,
    read_quantities,
    rounding_caveat,
)
from twinforest.validation.reading import Reading
from twinforest.validation.sameness import Cells, Difference, find_difference
from twinforest.validation.samplers import Procedure, as_estimator
from twinforest.validation.sides import Side
from twinforest.validation.timing import stopwatch
from twinforest.validation.twins import r_twin

# bart2's prior on k for a binary outcome amplifies rounding tenfold in every 200 sweeps.
_STABLE_SWEEPS = 100


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is true in `assert` only if the two sides agree.

    Attributes
    ----------
    table : DataFrame
        A row for each quantity: `largest_difference`, the `allowed` one, and `agrees`.
    ours, reference : Side
        Each has its `fit`, its `average` and the `seconds` that it took.
    departures : tuple of Departure
        Those that applied on our side.
    table_without_departures : DataFrame or None
        The same comparison under `match_r=True`, made when the sides differ and a departure applied.
    reading : Reading or None
        How R came by the data, if that was in a file.
    skipped : tuple of str
        The quantities that `skip` named.
    departing : tuple of str
        Further analyses that differ only by a departure. Their rows in `table` are those under `match_r=True`.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> comparison = validation.compare(CausalForest(num_trees=100, seed=1), data.X, data.y, data.w)
    >>> comparison.agrees, comparison.first_difference, comparison.departures
    (True, None, ())
    """

    table: pd.DataFrame
    ours: Side
    reference: Side
    departures: tuple[Departure, ...] = ()
    table_without_departures: pd.DataFrame | None = None
    reading: Reading | None = None
    skipped: tuple[str, ...] = ()
    departing: tuple[str, ...] = ()

    def after(self, reading: Reading) -> "Comparison":
        """Add the check of how R read the data file.

        Parameters
        ----------
        reading : Reading
            The outcome of that check.

        Returns
        -------
        Comparison
            A copy, whose tables begin with the row "data" if R read the file itself.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> comparison = validation.compare(CausalForest(num_trees=100, seed=1), data.X, data.y, data.w)
        >>> from twinforest.validation.reading import Reading
        >>> comparison.after(Reading("R read other values.", False, 0.5)).first_difference
        'data'
        """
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
        """Whether every quantity in `table` agrees."""
        return self.first_difference is None

    def __bool__(self) -> bool:
        return self.agrees

    @property
    def first_difference(self) -> str | None:
        """The name of the first quantity in `table` that differs, or None."""
        return _first_difference(self.table)

    @property
    def explained_by_departures(self) -> bool:
        """Whether the two sides differ, but agree under `match_r=True`."""
        return self.table_without_departures is not None and bool(self.table_without_departures["agrees"].all())

    @property
    def not_compared(self) -> dict[str, str]:
        """The quantities that were left out, each with the reason."""
        ours, theirs = self.ours.readings, self.reference.readings
        reasons = dict.fromkeys(ours.quantities, "The reference does not offer it.") | theirs.unavailable
        reasons |= dict.fromkeys(ours.quantities.keys() & theirs.quantities, "Every value is NaN on both sides.")
        reasons |= ours.unavailable | dict.fromkeys(self.skipped, "It was skipped.")
        return {name: why for name, why in reasons.items() if name not in (*self.table.index, *self.departing)}

    @property
    def verdict(self) -> str:
        """The outcome in words: what was compared, what was not, and where and why the sides differ."""
        if self.agrees:
            lines = [f"Agree: {', '.join(self.table.index)}."]
        else:
            differences = _differences(self.ours.readings, self.reference.readings)
            found = differences.get(str(self.first_difference))
            lines = [f"Disagree: the first difference is in the {self.first_difference}."]
            lines += [] if found is None else [f"Ours against the reference: {found.complaint}."]
            lines.append(f"Compared: {', '.join(self.table.index)}.")
            if lacking := [name for name in differences if not _offers(self.ours.readings, name)]:
                lines.append(f"Only the reference offers {', '.join(lacking)}. To leave those out, name them in skip=.")
            lines += filter(None, [rounding_caveat(self.ours.fit)])
        lines += [] if self.reading is None else [self.reading.note]
        lines += [f"Departure {departure!r}: {departure.explanation}" for departure in self.departures]
        if self.departing:
            lines.append(f"So {', '.join(self.departing)} differ from R on purpose, and agree only with match_r=True.")
        elif self.explained_by_departures:
            lines.append("That explains the difference: with match_r=True the two sides agree.")
            if Departure.BINARY_K in self.departures:
                lines.append(f"That is over {2 * _STABLE_SWEEPS} sweeps at most, since R's prior amplifies rounding.")
        elif self.table_without_departures is not None:
            remaining = _first_difference(self.table_without_departures)
            lines.append(f"That does not explain it: with match_r=True there is a difference in the {remaining}.")
        for side, label in ((self.ours, "our side"), (self.reference, "the reference")):
            failures = side.readings.unavailable.items()
            lines += [f"No {name} from {label}: {why}" for name, why in failures if name in self.table.index]
        for why in dict.fromkeys(self.not_compared.values()):
            names = [name for name, reason in self.not_compared.items() if reason == why]
            lines.append(f"Not compared, {', '.join(names)}: {why}")
        return "\n".join(lines)

    def to_html(
        self, path: str | os.PathLike[str], title: str = "Comparison", labels: tuple[str, str] = ("ours", "reference")
    ) -> None:
        """Write one page with the verdict, the tables and plots of one side against the other. It needs no other file.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, default "Comparison"
            The page's heading.
        labels : pair of str, default ("ours", "reference")
            What the page calls the two sides.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> comparison = validation.compare(CausalForest(num_trees=100, seed=1), data.X, data.y, data.w)
        >>> comparison.to_html("comparison.html", labels=("twinforest", "R"))
        """
        from twinforest.validation.reports import comparison_page  # It loads matplotlib, which is slow.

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
    skip: Collection[str] = (),
    **fit_arguments: Any,
) -> Comparison:
    """Fit copies of an estimator and its reference with the same seed, and compare all that they report.

    What the reference gives and the estimator lacks is a difference. Sides without a seed share a fresh one.

    Parameters
    ----------
    estimator : unfitted estimator
        Our side of the comparison. It is left unfitted. It can also be `cross_validate_bart`, whose settings are then
        among `fit_arguments`, or a `BartSampler`, whose settings are used to start anew on X and y. A sampler makes
        its default run, or is handed to the function `steps=`, whose result is compared too.
    X, y, *more
        The data, as `fit` takes it. `more` is what follows y, such as w.
    reference : unfitted estimator, optional
        The default is the estimator's twin in R.
    X_new : table, optional
        Where to compare the estimates. The default is the training rows, and points made from their values.
    average_options : dict, optional
        Arguments of `average_treatment_effect`.
    skip : collection of str
        Quantities to leave out, by their names in `Comparison.table`.
    **fit_arguments
        Further arguments of `fit`, such as `clusters`.

    Returns
    -------
    Comparison
        Its `agrees`, `table` and `verdict` give the outcome.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> validation.compare(CausalForest(num_trees=100, seed=1), data.X, data.y, data.w).agrees
    True
    """
    skipped = check_skip(skip)
    estimator, reference = (copy.deepcopy(as_estimator(side, fit_arguments)) for side in (estimator, reference))
    if _lacks_seed(estimator):
        reference_seed = getattr(reference, "seed", None)
        estimator.seed = settings.fresh_seed() if reference_seed is None else copy.deepcopy(reference_seed)
    if reference is None:
        reference = estimator.twin() if isinstance(estimator, Procedure) else r_twin(estimator)
    if _lacks_seed(reference):
        reference.seed = copy.deepcopy(getattr(estimator, "seed", None))

    rows = (pd.DataFrame(y) if isinstance(y, dict) else y) if isinstance(X, str) else X

    def run(unfitted: Any) -> Side:
        fit = copy.deepcopy(unfitted)
        # Each side gets its own copy, so that one that writes to its input cannot change what the other sees.
        seconds = _timed_fit(fit, *copy.deepcopy(((X, y, *more), fit_arguments)))
        readings = read_quantities(fit, rows, X_new, is_causal=is_causal, average_options=average_options, skip=skipped)
        return Side(fit, seconds, readings)

    is_causal = any("w" in inspect.signature(side.fit).parameters for side in (estimator, reference))
    ours, theirs = run(estimator), run(reference)
    table, departures = _table(ours.readings, theirs.readings), ours.readings.departures
    without_departures = None
    if departures and not table["agrees"].all() and hasattr(estimator, "match_r"):
        estimator.match_r = True
        for side in (estimator, reference) if Departure.BINARY_K in departures else ():
            _shorten(side)
        if isinstance(reference, Procedure):
            reference.match_r = True  # It decides how R's cross-validation divides its work.
        has_changed = Departure.BINARY_K in departures or isinstance(reference, Procedure)
        without_departures = _table(run(estimator).readings, (run(reference) if has_changed else theirs).readings)
    comparison = Comparison(table, ours, theirs, departures, without_departures, skipped=tuple(sorted(skipped)))
    differing = tuple(table.index[~table["agrees"]])
    # The fit and its average are the same, and we depart on purpose only in analyses that were not asked for.
    if comparison.explained_by_departures and set(differing) <= set(FURTHER_ANALYSES):
        assert without_departures is not None
        table = without_departures.rename({name: f"{name} with match_r" for name in differing})
        return replace(comparison, table=table, table_without_departures=None, departing=differing)
    return comparison


def _shorten(side: Any) -> None:
    if isinstance(side, Procedure):
        side.shorten(_STABLE_SWEEPS)
    else:
        lengths = {name: getattr(side, name) for name in ("n_burn", "n_samples")}
        side.set_params(
            **{name: _STABLE_SWEEPS if n is None else min(n, _STABLE_SWEEPS) for name, n in lengths.items()}
        )


def _lacks_seed(estimator: Any) -> bool:
    return getattr(estimator, "seed", 0) is None


def _timed_fit(estimator: Any, data: tuple[Any, ...], fit_arguments: dict[str, Any]) -> float:
    with stopwatch() as watch:
        estimator.fit(*data, **fit_arguments)
    return getattr(estimator, "r_seconds", watch.seconds)


def _offers(readings: Readings, name: str) -> bool:
    return name in readings.quantities or name in readings.unavailable


def _is_blank(values: Any) -> bool:
    """Under `match_r=True`, so are the estimates of a forest that leaves no row out of bag."""
    if isinstance(values, Mapping):
        return all(map(_is_blank, values.values()))
    cells = Cells.of(values)
    return cells.text is None and bool(np.isnan(cells.numbers).all())


def _differences(ours: Readings, theirs: Readings) -> dict[str, Difference]:
    """A quantity that the reference alone gives, or alone refuses, is a difference."""
    found = {}
    for name in sorted({*ours.quantities, *theirs.quantities}, key=QUANTITIES.index):
        first, second = ours.quantities.get(name), theirs.quantities.get(name)
        if first is not None and second is not None:
            if _is_blank(first.values) and _is_blank(second.values):
                continue
            found[name] = find_difference(
                as_far_as(first.values, second.values), second.values, max(first.tolerance, second.tolerance)
            )
        elif second is not None or name in theirs.unavailable:
            found[name] = Difference(np.nan, np.nan, f"only {'ours' if first else 'the reference'} gives it")
    return found


def _table(ours: Readings, theirs: Readings) -> pd.DataFrame:
    rows = {name: (*found[:2], found.complaint is None) for name, found in _differences(ours, theirs).items()}
    if not rows:
        raise ValueError("There is nothing to compare. Name fewer quantities in skip.")
    columns = ["largest_difference", "allowed", "agrees"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("quantity")


def _first_difference(table: pd.DataFrame) -> str | None:
    return next(iter(table.index[~table["agrees"]]), None)
