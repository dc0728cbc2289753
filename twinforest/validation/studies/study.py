"""Planning and running a study."""

import os
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from twinforest.core import settings
from twinforest.core.machine import thread_count
from twinforest.core.messages import quoted
from twinforest.core.progress import Progress
from twinforest.validation.designs import Dataset, Design, design
from twinforest.validation.studies import workers as pools
from twinforest.validation.studies.fingerprint import describe, describe_data
from twinforest.validation.studies.replication import FAILED, Replication
from twinforest.validation.studies.results import StudyResults
from twinforest.validation.studies.store import open_store
from twinforest.validation.subjects import as_factory, distant_seed, fit_on


class Study:
    """Every estimator on the same data sets from every design.

    `estimators` maps names to functions from a seed to an unfitted estimator. They get distant seeds, unless
    `same_seeds` is set. With a `store`, a file name, the study resumes where it was stopped, and can be
    extended by raising `replications`.
    """

    def __init__(
        self,
        designs: Design | str | Sequence[Design | str],
        estimators: Mapping[str, Any],
        *,
        replications: int = 200,
        seed: int = 0,
        level: float = 0.95,
        same_seeds: bool = False,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        listed = [designs] if isinstance(designs, Design | str) else list(designs)
        described = [_as_design(given) for given in listed]
        if repeated := [name for name, count in Counter(given.name for given in described).items() if count > 1]:
            raise ValueError(f"Designs need different names, but {quoted(repeated)} is repeated. Pass name=.")
        if not (described and isinstance(estimators, Mapping) and estimators):
            raise ValueError("A study needs at least one design, and a dict from names to estimators.")
        self.designs = {given.name: given for given in described}
        self.estimators = {str(name): as_factory(estimator) for name, estimator in estimators.items()}
        self.replications = settings.whole_number("replications", replications)
        self.seed = settings.whole_number("seed", seed, least=0)
        self.level = settings.confidence_level(level)
        self.same_seeds = settings.flag("same_seeds", same_seeds)
        self.store = store

    def run(self, *, workers: int | None = None, client: Any = None, retry_failed: bool = False) -> StudyResults:
        """Run what is not stored yet, on `workers` processes (default: all cores) or on a Dask `client`."""
        num_workers = thread_count(workers, "workers")
        with open_store(self.store) as store:
            store.begin(self._settings())
            done = {
                (outcome.design, outcome.estimator, outcome.replication)
                for outcome in store.outcomes()
                if not (retry_failed and outcome.status == FAILED)
            }
            # Replication by replication, so that a study stopped early has something from every design.
            pending = [
                self._replication(name, number, missing)
                for number in range(self.replications)
                for name in self.designs
                if (missing := [fit for fit in self.estimators if (name, fit, number) not in done])
            ]
            finished = (
                pools.run_locally(pending, num_workers) if client is None else pools.run_on_cluster(pending, client)
            )
            with Progress("Replications", len(pending)) as progress:
                for outcomes in finished:
                    store.add(outcomes)
                    progress.advance()
            return StudyResults(store.settings(), [o for o in store.outcomes() if o.replication < self.replications])

    def replay(self, design: str, estimator: str, replication: int) -> tuple[Any, Dataset]:
        """Make one fit again in this process, and return it with its data. A failure raises as it did."""
        settings.one_of("estimator", estimator, self.estimators)
        number = settings.whole_number("replication", replication, least=0)
        plan = self._replication(settings.one_of("design", design, self.designs), number, [estimator])
        data, (factory, seed) = plan.design.generate(plan.data_seed), plan.estimators[estimator]
        return fit_on(
            factory(seed), data.X, data.y, data.w, clusters=data.clusters, sample_weight=data.sample_weight
        ), data

    def _replication(self, design: str, number: int, estimators: list[str]) -> Replication:
        sides = {name: 0 if self.same_seeds else side for side, name in enumerate(self.estimators)}
        seeded = {name: (self.estimators[name], distant_seed(self.seed, number, sides[name])) for name in estimators}
        data_seed = (self.seed, zlib.crc32(design.encode()), number)
        return Replication(self.designs[design], number, data_seed, seeded, self.level)

    def _settings(self) -> dict[str, Any]:
        def of_design(name: str) -> dict[str, Any]:
            first = self._replication(name, 0, [])
            return {**describe(first.design.parameters), "data": describe_data(first.design.generate(first.data_seed))}

        return {
            "seed": self.seed,
            "level": self.level,
            "same_seeds": self.same_seeds,
            "estimators": {
                name: {"position": position, "settings": describe(factory(0))}
                for position, (name, factory) in enumerate(self.estimators.items())
            },
            "designs": {name: of_design(name) for name in self.designs},
        }


def _as_design(given: Any) -> Design:
    if isinstance(given, Design):
        return given
    return Design(getattr(given, "__name__", "design"), given) if callable(given) else design(given)
