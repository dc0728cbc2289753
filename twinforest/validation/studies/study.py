"""Planning and running a study."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.core.progress import Progress
from twinforest.validation.designs import Design, design
from twinforest.validation.studies.measures import OwnMeasures, check_own_measures
from twinforest.validation.studies.methods import as_method
from twinforest.validation.studies.outcomes import FAILED, WORKER_DIED, Outcome
from twinforest.validation.studies.provenance import as_column, data_digest, plain_settings
from twinforest.validation.studies.replication import Plan, Task
from twinforest.validation.studies.results import StudyResults
from twinforest.validation.studies.resuming import find_changes
from twinforest.validation.studies.store import Contents, open_store, read_store
from twinforest.validation.studies.workers import Workers


class Study:
    """A simulation study: every method on the same data sets from every design.

    Parameters
    ----------
    designs : Design, function, name of a built-in design, or a list of these
        The list may hold the lists that `grid` makes.
    estimators : dict
        From each name to a `Method`, or to a treatment-effect estimator: an instance or class whose `seed` or
        `random_state` is set, or a function from a seed to an unfitted one.
    replications : int, default 200
        The number of data sets from each design.
    seed : int, default 0
        The seeds of all data sets and fits are derived from it.
    level : float, default 0.95
        Of the intervals. Tests reject at 1 - level.
    same_seeds : bool, default False
        Give all methods the same seed in a replication, in place of distant ones.
    store : path, optional
        A file that keeps the results. The study resumes from it, and runs only the fits that it lacks.
    measures : dict, optional
        Your own measures: from each name to a function of one target's rows of `StudyResults.estimates`, for one
        design and method. It returns one number, or a number for each row, whose mean is then taken.

    Examples
    --------
    >>> import numpy as np
    >>> from twinforest.validation import Method, Study, grid
    >>> def normal(rng, n):
    ...     return {"x": rng.normal(size=n), "truth": {"mean": 0.0}}
    >>> median = Method(lambda data, seed: np.median(data["x"]))
    >>> results = Study(grid(normal, n=[20, 80]), {"median": median}, replications=100).run()
    >>> results.measure("rmse")[["n", "value"]].round(2).to_numpy().tolist()
    [[20.0, 0.3], [80.0, 0.13]]
    """

    def __init__(
        self,
        designs: Any,
        estimators: Mapping[str, Any],
        *,
        replications: int = 200,
        seed: int = 0,
        level: float = 0.95,
        same_seeds: bool = False,
        store: str | os.PathLike[str] | None = None,
        measures: OwnMeasures | None = None,
    ) -> None:
        listed = list(_as_designs(designs))
        if repeated := [name for name, count in Counter(given.name for given in listed).items() if count > 1]:
            raise ValueError(f"Designs need different names, but {quoted(repeated)} is repeated. Pass name=.")
        if not (listed and isinstance(estimators, Mapping) and estimators):
            raise ValueError("A study needs at least one design, and a dict from names to estimators.")
        self.designs = {given.name: given for given in listed}
        self.estimators = {str(name): as_method(estimator) for name, estimator in estimators.items()}
        self.replications = settings.whole_number("replications", replications)
        self.seed = settings.whole_number("seed", seed, least=0)
        self.level = settings.confidence_level(level)
        self.same_seeds = settings.flag("same_seeds", same_seeds)
        self.store = store
        self.measures = check_own_measures(measures)

    def run(
        self,
        *,
        workers: int | None = None,
        client: Any = None,
        retry_failed: bool = False,
        rerun: bool | Collection[str] = False,
        trust: Collection[str] = (),
    ) -> StudyResults:
        """Run the fits that are not stored yet.

        A few stored fits of each design and method are first run again, to see that they still give their results.

        Parameters
        ----------
        workers : int, optional
            The number of processes. The default is one for each core.
        client : distributed.Client, optional
            A Dask cluster to run on instead.
        retry_failed : bool, default False
            Run the stored failures again.
        rerun : bool or list of str, default False
            True replaces the results of the designs and methods that have changed. A list names those to replace.
        trust : list of str
            Designs and methods whose stored results are kept unchecked, such as those that ignore their seed.

        Returns
        -------
        StudyResults
            The results of all the study's fits, stored and new.

        Raises
        ------
        ValueError
            If stored results have gone out of date and are not to be replaced. The file is left as it was.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> study = validation.Study("smooth", {"knn": CausalKNN()}, replications=5, store="study.sqlite")
        >>> len(study.run(workers=1).fits)
        5
        """
        replaced, trusted = self._named("rerun", () if isinstance(rerun, bool) else rerun), self._named("trust", trust)
        found = self._stored()
        described = self._describe(found.settings)
        plan = self._plan(described)
        may_crash = any(outcome.message == WORKER_DIED for outcome in found.outcomes)
        with Workers(plan, workers, client, may_crash=may_crash) as pool, contextlib.ExitStack() as stack:
            kept = [outcome for outcome in found.outcomes if not {outcome.design, outcome.estimator} & replaced]
            if found.settings is not None:
                changes = find_changes(found.settings, kept, described, pool, trusted)
                if (changes.designs or changes.estimators) and rerun is not True and kept:
                    raise ValueError(changes.refusal(self.store, found.settings["versions"]))
                kept = [outcome for outcome in kept if not changes.outdates(outcome)]
            everything = _merged(found.settings if kept else None, described)
            store = self.store and stack.enter_context(open_store(self.store, found, everything, kept))

            outcomes = {each.key: each for each in kept if not (retry_failed and each.status == FAILED)}
            tasks = self._tasks_without(outcomes)
            with Progress("Replications", len(tasks)) as progress:
                for batch in pool.run(tasks):
                    has_new_versions = _add_versions(everything["versions"], batch.versions)
                    if store:
                        store.add(batch.outcomes, everything if has_new_versions else None)
                    outcomes |= {outcome.key: outcome for outcome in batch.outcomes}
                    progress.advance(batch.tasks_done)
        wanted = [outcome for outcome in outcomes.values() if outcome.replication < self.replications]
        return StudyResults({**described, "versions": everything["versions"]}, wanted, self.measures)

    def replay(self, design: str, estimator: str, replication: int) -> tuple[Any, Any]:
        """Make one fit again in this process. A failure raises as it did.

        Parameters
        ----------
        design, estimator : str
            The names of the design and of the method.
        replication : int
            The data set's number, from 0.

        Returns
        -------
        result
            The fitted estimator, or what a `Method` returned.
        data
            What the design returned.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> study = validation.Study(validation.design("smooth", n=200, name="small"), {"knn": CausalKNN()})
        >>> fit, data = study.replay("small", "knn", 7)
        >>> fit.predict(data.X_test).shape
        (100,)
        """
        method = self.estimators[settings.one_of("estimator", estimator, self.estimators)]
        number = settings.whole_number("replication", replication, least=0)
        plan = self._plan(self._describe(self._stored().settings))
        data = plan.data(settings.one_of("design", design, self.designs), number)
        return method.call(plan.data(design, number), plan.seed_for(estimator, number), self.level), data

    def _stored(self) -> Contents:
        return Contents(None, []) if self.store is None else read_store(self.store)

    def _named(self, argument: str, names: Collection[str]) -> set[str]:
        known = [*self.designs, *self.estimators]
        return {settings.one_of(argument, name, known) for name in settings.as_names(names)}

    def _tasks_without(self, done: Mapping[tuple[str, str, int], Outcome]) -> list[Task]:
        """Replication by replication, so that a study stopped early has something from every design."""
        return [
            Task(name, number, missing)
            for number in range(self.replications)
            for name in self.designs
            if (missing := tuple(method for method in self.estimators if (name, method, number) not in done))
        ]

    def _plan(self, described: dict[str, Any]) -> Plan:
        sides = {name: 0 if self.same_seeds else each["position"] for name, each in described["estimators"].items()}
        return Plan(self.designs, self.estimators, sides, self.seed, self.level)

    def _describe(self, stored: dict[str, Any] | None) -> dict[str, Any]:
        """The settings as plain data. A stored method keeps its position, on which its seeds depend."""
        positions = {name: each["position"] for name, each in (stored or {}).get("estimators", {}).items()}
        for name in self.estimators:
            positions.setdefault(name, max(positions.values(), default=-1) + 1)
        plan = Plan(self.designs, {}, {}, self.seed, self.level)

        def if_stored(describe: Callable[[str], Any], name: str) -> Any:
            """An error here is met again in the fits, which record it."""
            with contextlib.suppress(Exception, SystemExit):
                return None if self.store is None else describe(name)
            return None

        designs = {
            name: {
                "parameters": {str(key): as_column(value) for key, value in given.parameters.items()},
                "data": if_stored(lambda name: data_digest(plan.data(name, 0)), name),
            }
            for name, given in self.designs.items()
        }
        estimators = {
            name: {
                "position": positions[name],
                "settings": if_stored(lambda name: plain_settings(self.estimators[name].configured()), name) or {},
            }
            for name in self.estimators
        }
        shared = {"seed": self.seed, "level": self.level, "same_seeds": self.same_seeds}
        return {**shared, "designs": designs, "estimators": estimators}


def _as_designs(given: Any) -> Iterator[Design]:
    if isinstance(given, Design):
        yield given
    elif callable(given):
        yield Design(getattr(given, "__name__", "design"), given)
    elif isinstance(given, Iterable) and not isinstance(given, str):
        for each in given:
            yield from _as_designs(each)
    else:
        yield design(given)


def _merged(stored: dict[str, Any] | None, described: dict[str, Any]) -> dict[str, Any]:
    """The store also keeps the designs and methods that this run leaves out."""
    stored = stored or {"designs": {}, "estimators": {}, "versions": {}}
    parts = {name: {**stored[name], **described[name]} for name in ("designs", "estimators")}
    return {**described, **parts, "versions": {name: [*seen] for name, seen in stored["versions"].items()}}


def _add_versions(known: dict[str, list[str]], seen: set[tuple[str, str]]) -> bool:
    new = [(name, version) for name, version in sorted(seen) if version not in known.get(name, ())]
    for name, version in new:
        known.setdefault(name, []).append(version)
    return bool(new)
