"""What a study found."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings as checks
from twinforest.core.export import write_csv
from twinforest.validation.agreement.equivalence import Margins, equivalence
from twinforest.validation.agreement.verdicts import Agreement
from twinforest.validation.studies import measures
from twinforest.validation.studies.replication import FAILED, NOT_AVAILABLE, OK, Outcome
from twinforest.validation.studies.store import open_store

TARGETS = ("rows", "average")
_FIT_COLUMNS = ["design", "estimator", "replication", "seed", "status", "message", "seconds"]
_SHOWN = ["bias", "mse", "coverage", "width", "variance_ratio", "seconds"]


class StudyResults:
    def __init__(self, settings: dict[str, Any], outcomes: list[Outcome]) -> None:
        self.settings = settings
        self.designs, self.estimators = list(settings["designs"]), list(settings["estimators"])
        self._cells: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        for outcome in sorted(outcomes, key=lambda outcome: outcome.replication):
            self._cells[outcome.design, outcome.estimator].append(outcome)

    def outcomes(self, design: str, estimator: str) -> list[Outcome]:
        return self._cells[
            checks.one_of("design", design, self.designs), checks.one_of("estimator", estimator, self.estimators)
        ]

    @functools.cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each fit: its seed, status, message and time, and its own errors and coverage."""

        def row(outcome: Outcome) -> dict[str, Any]:
            fields = {name: getattr(outcome, name) for name in _FIT_COLUMNS}
            for target in TARGETS:
                if (results := getattr(outcome, target)) is not None:
                    fields |= {f"{target}_{name}": value for name, value in measures.per_replication(results).items()}
            return fields

        rows = [row(o) for design in self.designs for name in self.estimators for o in self.outcomes(design, name)]
        return pd.DataFrame(rows, columns=None if rows else _FIT_COLUMNS)

    @property
    def failures(self) -> pd.DataFrame:
        return self.fits.loc[self.fits["status"] == FAILED, _FIT_COLUMNS]

    @functools.cached_property
    def measures(self) -> pd.DataFrame:
        """Tidy: a row for each design, estimator, target and measure, with its Monte Carlo standard error."""
        rows = []
        for design in self.designs:
            for estimator in self.estimators:
                outcomes = self.outcomes(design, estimator)
                failed = sum(outcome.status == FAILED for outcome in outcomes)
                for target in TARGETS:
                    usable = [outcome for outcome in outcomes if getattr(outcome, target) is not None]
                    for name, measure in _measure(usable, target).items():
                        rows.append((design, estimator, target, name, *measure, len(usable), failed))
        columns = ["design", "estimator", "target", "measure", "value", "mcse", "replications", "failed"]
        return pd.DataFrame(rows, columns=columns)

    def table(self, target: str = "rows") -> pd.DataFrame:
        """For reading: each cell is "value (standard error)"."""
        chosen = self.measures[self.measures["target"] == checks.one_of("target", target, TARGETS)]
        cells = {(m.design, m.estimator, m.measure): f"{m.value:.3g} ({m.mcse:.2g})" for m in chosen.itertuples()}
        rows = []
        for design in self.designs:
            for estimator in self.estimators:
                statuses = [outcome.status for outcome in self.outcomes(design, estimator)]
                absent = "-" if statuses.count(FAILED) == len(statuses) else NOT_AVAILABLE
                shown = [cells.get((design, estimator, name), absent) for name in _SHOWN]
                rows.append([design, estimator, statuses.count(OK), statuses.count(FAILED), *shown])
        return pd.DataFrame(rows, columns=["design", "estimator", "fits", "failed", *_SHOWN])

    def agreement(self, candidate: str, reference: str, margins: Margins | None = None) -> Agreement:
        """Whether the two are equivalent on every design."""
        if candidate == reference:
            raise ValueError(f"{candidate!r} would be compared with itself. Name two estimators.")
        pairs = {
            design: (self.outcomes(design, candidate), self.outcomes(design, reference)) for design in self.designs
        }
        return equivalence(pairs, margins or Margins(), candidate, reference)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.measures, path)

    def to_html(self, path: str | os.PathLike[str], agreements: Sequence[Agreement] = (), title: str = "Study") -> None:
        """One page with the tables and plots, which needs no other file."""
        from twinforest.validation.reports import study_page

        study_page(self, agreements, title).save(path)

    def __str__(self) -> str:
        titles = {"rows": "Per-row effects", "average": "Average effect"}
        return "\n\n".join(f"{titles[target]}\n{self.table(target).to_string(index=False)}" for target in TARGETS)


def load_study(path: str | os.PathLike[str]) -> StudyResults:
    """Read a stored study, finished or not, without the code that ran it."""
    if not Path(path).is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    with open_store(path) as store:
        return StudyResults(store.settings(), store.outcomes())


def _measure(outcomes: list[Outcome], target: str) -> dict[str, measures.Measure]:
    if not outcomes:
        return {}
    results = [getattr(outcome, target) for outcome in outcomes]
    means = pd.DataFrame([measures.per_replication(result) for result in results])
    found = {name: measures.mean_with_error(values.to_numpy()) for name, values in means.items()}
    if len(outcomes) > 2 and (target == "average" or len({outcome.points for outcome in outcomes}) == 1):
        found |= measures.variance_measures(np.stack(results))
    return {**found, "seconds": measures.mean_with_error(np.array([outcome.seconds for outcome in outcomes]))}
