"""What each part of the reproduction is given, and what it returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from twinforest.estimators.causal_bart import CausalBart
from twinforest.validation.studies.results import StudyResults
from twinforest.validation.studies.study import Study


@dataclass(frozen=True)
class Run:
    folder: Path
    quick: bool = False
    seed: int = 0
    workers: int | None = None
    client: Any = None
    welfare_file: Path | None = None

    def study(self, name: str, designs: Any, estimators: dict[str, Any], replications: int) -> StudyResults:
        store = self.folder / "studies" / f"{name}{'-quick' * self.quick}-seed{self.seed}.sqlite"
        study = Study(designs, estimators, replications=replications, seed=self.seed, store=store)
        # The code is ours, so results that an upgrade has outdated are simply replaced.
        results = study.run(workers=self.workers, client=self.client, retry_failed=True, rerun=True)
        if len(failures := results.failures):
            raise ValueError(f"{len(failures):,} fits of {name} failed. The first: {failures['message'].iloc[0]}")
        return results


@dataclass(frozen=True)
class Part:
    title: str
    summary: str
    table: pd.DataFrame
    figures: dict[str, tuple[Any, str]] = field(default_factory=dict)
    """By file name, each with its caption."""


def published_bart(num_trees: int) -> CausalBart:
    """The study states k and the number of trees, and uses no propensity. The rest are defaults of `dbarts::bart`."""
    return CausalBart.classic(n_trees=num_trees, k=3, propensity=False)


@dataclass
class RowsOnly:
    """Hides the average effect, which these studies do not use and which would cost further fits.

    It also switches off the departures from R, since the methods are to run as they were published.
    """

    estimator: Any
    seed: int | None = None

    def fit(self, *data: Any) -> None:
        self.estimator.match_r = True
        if hasattr(self.estimator, "seed"):
            self.estimator.seed = self.seed
        self.estimate = self.estimator.fit(*data).estimate
