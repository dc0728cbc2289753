"""A study's fits and their measures, as tables. Plots and reports are drawn from these."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings as checks
from twinforest.core.messages import counted
from twinforest.validation.designs import AVERAGE, CAUSAL_TARGETS, ROWS
from twinforest.validation.studies.measures import (
    MEASURES,
    RATES,
    OwnMeasures,
    TargetResults,
    all_measures,
    check_own_measures,
)
from twinforest.validation.studies.outcomes import FAILED, FIELDS, NOT_AVAILABLE, OK, Outcome

_FIT_COLUMNS = ["design", "estimator", "replication", "seed", "status", "message", "seconds"]
_MEASURE_COLUMNS = ["design", "estimator", "target", "measure", "value", "mcse", "replications", "failed"]
_SHOWN_FOR_EFFECTS = ["bias", "mse", "coverage", "width", "variance_ratio", "seconds"]
_SHOWN = ["bias", "empirical_se", "model_se", "rmse", "coverage", "rejection_rate"]
_TITLES = {ROWS: "Per-row effects", AVERAGE: "Average effect"}


class Findings:
    """The tables of `StudyResults`, which adds the tests of agreement and the ways of writing them out."""

    def __init__(self, settings: dict[str, Any], outcomes: list[Outcome], measures: OwnMeasures | None = None) -> None:
        self.settings, self._own_measures = settings, check_own_measures(measures)
        self.designs, self.estimators = list(settings["designs"]), list(settings["estimators"])
        self._cells: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        for outcome in sorted(outcomes, key=lambda outcome: outcome.replication):
            self._cells[outcome.design, outcome.estimator].append(outcome)
        self.targets = list({target: None for outcome in self._in_order() for target in outcome.results})

    def outcomes(self, design: str, estimator: str) -> list[Outcome]:
        """List the records of one method's fits on one design.

        Parameters
        ----------
        design, estimator : str
            The names of the design and of the method.

        Returns
        -------
        list of Outcome
            In the order of the replications.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.outcomes("small", "knn")[0].status
        'ok'
        """
        return self._cells[
            checks.one_of("design", design, self.designs), checks.one_of("estimator", estimator, self.estimators)
        ]

    @property
    def versions(self) -> dict[str, str]:
        """Python, R and the packages that were loaded, each with every version under which fits were run."""
        return {name: ", ".join(seen) for name, seen in self.settings["versions"].items()}

    @functools.cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each design. A parameter named like a column of `measures` gets the prefix `parameter_`."""
        table = pd.DataFrame([each["parameters"] for each in self.settings["designs"].values()], self.designs)
        taken = {*_MEASURE_COLUMNS, "replications_needed"}
        return table.rename(columns=lambda name: f"parameter_{name}" if name in taken else name).rename_axis("design")

    @functools.cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each fit: its seed, status, message and time, and its own errors and coverage."""
        outcomes = list(self._in_order())
        table = pd.DataFrame([[getattr(each, name) for name in _FIT_COLUMNS] for each in outcomes], None, _FIT_COLUMNS)
        means = {
            f"{target}_{name}": pd.Series(values, [row for row, each in enumerate(outcomes) if target in each.results])
            for target in self.targets
            for name, values in TargetResults.of(outcomes, target).by_replication(self.settings["level"]).items()
        }
        return table.join(pd.DataFrame(means).dropna(axis=1, how="all"))

    @property
    def failures(self) -> pd.DataFrame:
        """The fits that failed for any of their targets."""
        return self.fits.loc[self.fits["status"] == FAILED, _FIT_COLUMNS]

    @property
    def estimates(self) -> pd.DataFrame:
        """All that the methods returned, beside the truth: a row for each fit, target and point."""
        columns = ["design", "estimator", "target", "replication", "point", *FIELDS]
        parts = [
            results.to_frame().assign(design=design, estimator=estimator, target=results.target)[columns]
            for design, estimator, results in self._results()
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    @functools.cached_property
    def measures(self) -> pd.DataFrame:
        """A row for each design, method, target and measure, with a column for each of the designs' parameters.

        `mcse` is the Monte Carlo standard error. A measure rests on `replications` fits, and `failed` others gave
        nothing for it.
        """
        rows, level, first = [], self.settings["level"], self.estimators[0]
        for design, estimator, results in self._results():
            reference = None if estimator == first else TargetResults.of(self._cells[design, first], results.target)
            tried = sum(outcome.status != NOT_AVAILABLE for outcome in self._cells[design, estimator])
            for name, measure in all_measures(results, reference, level, self._own_measures).items():
                rows.append((design, estimator, results.target, name, *measure, tried - measure.replications))
        return pd.DataFrame(rows, columns=_MEASURE_COLUMNS).astype({"design": object}).join(self.parameters, "design")

    def measure(self, name: str, target: str | None = None) -> pd.DataFrame:
        """Pick the rows of `measures` for one measure and one target.

        Parameters
        ----------
        name : str
            A measure, such as "bias" or "coverage". docs/studies.md lists them.
        target : str, optional
            The default is the first.

        Returns
        -------
        DataFrame
            A row for each design and method that has the measure.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.measure("mse")["value"].round(2).tolist()
        [0.44]
        """
        name = checks.one_of("measure", name, [*MEASURES, *self._own_measures])
        return self.measures[
            (self.measures["measure"] == name) & (self.measures["target"] == self.check_target(target))
        ]

    def replications_needed(self, measure: str, mcse: float, target: str | None = None) -> pd.DataFrame:
        """Estimate how many replications would bring a measure's Monte Carlo standard error down to `mcse`.

        Parameters
        ----------
        measure : str
            The measure's name, such as "coverage".
        mcse : float
            The wanted Monte Carlo standard error.
        target : str, optional
            The default is the first.

        Returns
        -------
        DataFrame
            That measure's rows of `measures`, with the column `replications_needed`. It allows for failed fits.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.replications_needed("bias", mcse=0.01)["replications_needed"].tolist()
        [147]
        """
        wanted, table = checks.number_in("mcse", mcse, 0, math.inf), self.measure(measure, target)
        count, variances = table["replications"], table["mcse"] ** 2
        if measure in RATES:
            # A rate of 0 or 1 has no standard error, so it is taken as if one more replication had gone each way.
            variances = variances.where(variances > 0, (count + 1) / (count + 2) ** 2 / count)
        needed = np.ceil((variances * (count + table["failed"]) / wanted**2).round(6))
        return table.assign(replications_needed=needed.where(needed < 2**53).astype("Int64"))

    def table(self, target: str | None = None, measures: Sequence[str] | None = None) -> pd.DataFrame:
        """Lay out one target's measures for reading. Each cell is "value (Monte Carlo standard error)".

        Parameters
        ----------
        target : str, optional
            The default is the first.
        measures : list of str, optional
            The default is the usual ones, and your own.

        Returns
        -------
        DataFrame
            A row for each design and method, with the numbers of fits that gave the target and that failed to.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.table("rows", ["bias", "mse"])
          design estimator  fits  failed            bias            mse
        0  small       knn    10       0  0.0853 (0.038)  0.445 (0.027)
        """
        target = self.check_target(target)
        chosen = self.measures[self.measures["target"] == target]
        if measures is None:
            usual = _SHOWN_FOR_EFFECTS if target in CAUSAL_TARGETS else [m for m in _SHOWN if m in {*chosen["measure"]}]
            measures = [*usual, *self._own_measures]
        known = [*MEASURES, *self._own_measures]
        shown = [checks.one_of("measure", name, known) for name in checks.as_names(measures)]
        cells = {
            (design, estimator, name): f"{value:.3g} ({mcse:.2g})"
            for design, estimator, _, name, value, mcse in chosen[_MEASURE_COLUMNS[:6]].itertuples(index=False)
        }
        rows = []
        for design in self.designs:
            for estimator in self.estimators:
                outcomes = self._cells[design, estimator]
                given = sum(target in outcome.results for outcome in outcomes)
                counted_as_failed = (FAILED, OK) if given else (FAILED,)
                failed = sum(target not in each.results and each.status in counted_as_failed for each in outcomes)
                absent = "-" if failed == len(outcomes) else NOT_AVAILABLE
                found = [cells.get((design, estimator, name), absent) for name in shown]
                rows.append([design, estimator, given, failed, *found])
        return pd.DataFrame(rows, columns=["design", "estimator", "fits", "failed", *shown])

    def titled_tables(self) -> dict[str, pd.DataFrame]:
        """Lay out every target's `table`.

        Returns
        -------
        dict
            From each target's title to its table.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> list(results.titled_tables())
        ['Per-row effects']
        """
        return {_TITLES.get(target, f"Target {target!r}"): self.table(target) for target in self.targets}

    def failure_notes(self) -> list[str]:
        """Say which methods had failed fits.

        Returns
        -------
        list of str
            A line for each such method, which counts its failures and quotes the first.

        Examples
        --------
        >>> from twinforest import validation
        >>> broken = validation.Method(lambda data, seed: 1 / 0)
        >>> print(*validation.Study("smooth", {"broken": broken}, replications=2).run().failure_notes())
        2 fits of broken failed. The first, in replication 0 of smooth n=500 p=5: ZeroDivisionError: division by zero
        """
        return [
            f"{counted(len(failed), 'fit')} of {estimator} failed. The first, in replication "
            f"{failed['replication'].iloc[0]} of {failed['design'].iloc[0]}: {failed['message'].iloc[0]}"
            for estimator, failed in self.failures.groupby("estimator", sort=False)
        ]

    def __str__(self) -> str:
        parts = [f"{title}\n{table.to_string(index=False)}" for title, table in self.titled_tables().items()]
        return "\n\n".join([*parts, *self.failure_notes()]) or "No method gave any result."

    def check_target(self, target: str | None) -> str:
        """Check the name of a target.

        Parameters
        ----------
        target : str or None
            None stands for the first target.

        Returns
        -------
        str
            The target's name.

        Raises
        ------
        ValueError
            If the study has no such target.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.check_target(None)
        'rows'
        """
        if target is None:
            return next(iter(self.targets), ROWS)
        # A table of an effect that no estimator offers says so in its cells.
        is_causal = not self.targets or set(self.targets) & set(CAUSAL_TARGETS)
        return checks.one_of("target", target, dict.fromkeys([*self.targets, *(CAUSAL_TARGETS if is_causal else ())]))

    def _in_order(self) -> Iterator[Outcome]:
        return (each for design in self.designs for name in self.estimators for each in self._cells[design, name])

    def _results(self) -> Iterator[tuple[str, str, TargetResults]]:
        for design in self.designs:
            for estimator in self.estimators:
                for target in self.targets:
                    if results := TargetResults.of(self._cells[design, estimator], target):
                        yield design, estimator, results
