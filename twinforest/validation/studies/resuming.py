"""Deciding which stored results still hold, by running some of them again.

Source code cannot tell, since a result also depends on helpers, closures, packages and files.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.progress import Progress
from twinforest.validation.sameness import find_difference
from twinforest.validation.studies.outcomes import FAILED, FIELDS, IN_THE_DESIGN, OK, TRUTH, Outcome
from twinforest.validation.studies.replication import Task
from twinforest.validation.studies.workers import Workers

_SHARED_SETTINGS = ("seed", "level", "same_seeds")
_REPLAYS = 3
_SLOW_SECONDS = 10
# Another processor may round differently.
_TOLERANCE = 1e-8

Cell = tuple[str, str]
"""A design and an estimator, by name."""


@dataclass
class Changes:
    """The designs and estimators that no longer give their stored results, each with the evidence."""

    designs: dict[str, str] = field(default_factory=dict)
    estimators: dict[str, str] = field(default_factory=dict)
    mended: set[Cell] = field(default_factory=set)
    """Where a fit that gave no result, or only part of one, now ends otherwise."""
    versions: set[tuple[str, str]] = field(default_factory=set)

    def outdates(self, outcome: Outcome) -> bool:
        is_mended = outcome.status != OK and (outcome.design, outcome.estimator) in self.mended
        return is_mended or outcome.design in self.designs or outcome.estimator in self.estimators

    def refusal(self, path: Any, stored_versions: Mapping[str, list[str]]) -> str:
        lines = [f"{path} holds results that this study no longer gives, and mixing the two would mislead."]
        for kind, changed in (("Design", self.designs), ("Estimator", self.estimators)):
            lines += [f"{kind} {name!r}: {evidence}." for name, evidence in list(changed.items())[:5]]
        newer = [(name, now) for name, now in sorted(self.versions) if now not in stored_versions.get(name, [now])]
        lines += [f"{name} was {stored_versions[name][-1]} and is now {now}." for name, now in newer[:10]]
        lines.append(
            "To run only what changed again, in place of its stored results, pass rerun=True to run. If nothing has "
            "changed, it draws random numbers that ignore its seed: mend that, or keep its results with trust=[name]."
        )
        return "\n".join(lines)


def find_changes(
    stored: dict[str, Any], outcomes: list[Outcome], now: dict[str, Any], workers: Workers, unchecked: Collection[str]
) -> Changes:
    """`stored` and `now` are the study's settings. Designs and estimators named in `unchecked` are not run."""
    if shared := _edits({name: stored[name] for name in _SHARED_SETTINGS}, now):
        return Changes(designs=dict.fromkeys(stored["designs"], shared))
    cells: dict[Cell, list[Outcome]] = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.replication):
        if outcome.design in now["designs"] and outcome.design not in unchecked:
            cells[outcome.design, outcome.estimator].append(outcome)
    designs = {name: _design_edits(stored["designs"][name], now["designs"][name]) for name, _ in cells}
    estimators = {
        name: _edits(stored["estimators"][name]["settings"], now["estimators"][name]["settings"])
        for _, name in cells
        if name in now["estimators"] and name not in unchecked
    }
    cells = {cell: found for cell, found in cells.items() if cell[1] in estimators}
    # Where nothing can be run again, an edit is all that there is to judge by.
    replayable = {design for design, _ in cells}
    changes = Changes({name: edits for name, edits in designs.items() if edits and name not in replayable})

    def replay(chosen: list[Outcome]) -> None:
        for before, after in _run_again(chosen, workers, changes):
            if complaint := _complaint(before, after):
                # Other data, or other test points, are the design's doing.
                by_design = designs[before.design] or _has_other_truth(before, after)
                blamed, name = (changes.designs, before.design) if by_design else (changes.estimators, before.estimator)
                edits = designs[name] if by_design else estimators[name]
                place = f"replication {before.replication} of {before.estimator!r} on {before.design!r}"
                blamed.setdefault(name, f"{edits}{'; ' * bool(edits)}{place} {complaint}")
            elif before.status != OK and (after.status, after.message) != (before.status, before.message):
                changes.mended.add((before.design, before.estimator))

    few = [outcome for found in cells.values() for outcome in _a_few(found)]
    replay(few)
    # An edited setting may matter in few replications, so if those looked the same, all the others are run too.
    tried = {outcome.key for outcome in few}
    suspects = [found for (design, name), found in cells.items() if designs[design] or estimators[name]]
    replay([each for found in suspects for each in found if each.key not in tried and not changes.outdates(each)])
    return changes


def _a_few(outcomes: list[Outcome]) -> list[Outcome]:
    """The first, middle and last that have results, or the first alone if they are slow, and one that has none."""
    usable = [outcome for outcome in outcomes if outcome.results]
    count = min(len(usable), 1 if usable and usable[0].seconds > _SLOW_SECONDS else _REPLAYS)
    chosen = [usable[place] for place in np.linspace(0, len(usable) - 1, count).astype(int)]
    chosen += [outcome for outcome in outcomes if outcome.status != OK][:1]
    return list({outcome.key: outcome for outcome in chosen}.values())


def _run_again(outcomes: list[Outcome], workers: Workers, changes: Changes) -> list[tuple[Outcome, Outcome]]:
    methods = defaultdict(list)
    for outcome in outcomes:
        methods[outcome.design, outcome.replication].append(outcome.estimator)
    again: dict[Any, Outcome] = {}
    with Progress("Checking stored results", len(methods)) as progress:
        for batch in workers.run([Task(*data_set, tuple(names)) for data_set, names in methods.items()]):
            again |= {outcome.key: outcome for outcome in batch.outcomes}
            changes.versions |= batch.versions
            progress.advance(batch.tasks_done)
    return [(outcome, again[outcome.key]) for outcome in outcomes]


def _complaint(before: Outcome, after: Outcome) -> str | None:
    if after.status == FAILED and before.results.keys() - after.results.keys():
        return f"now fails with {after.message.rstrip('.')}"
    # A fit that had failed may now give more than it did.
    targets = after.results.keys() if before.status == OK else before.results.keys() & after.results.keys()
    ours = {target: dict(zip(FIELDS, after.results[target].T, strict=True)) for target in targets}
    theirs = {target: dict(zip(FIELDS, values.T, strict=True)) for target, values in before.results.items()}
    complaint = find_difference(ours, theirs, _TOLERANCE).complaint
    return complaint and f"differs from the stored one: {complaint}"


def _has_other_truth(before: Outcome, after: Outcome) -> bool:
    if after.message.startswith(IN_THE_DESIGN):
        return True
    shared = before.results.keys() & after.results.keys()
    truths = [{name: side.results[name][:, TRUTH] for name in shared} for side in (before, after)]
    return before.points != after.points or find_difference(truths[0], truths[1], _TOLERANCE).complaint is not None


def _design_edits(stored: dict[str, Any], now: dict[str, Any]) -> str:
    has_other_data = None not in (stored["data"], now["data"]) and stored["data"] != now["data"]
    return _edits(stored["parameters"], now["parameters"]) or "it generates other data" * has_other_data


def _edits(stored: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    edited = [name for name in stored if name in now and repr(stored[name]) != repr(now[name])]
    return ", ".join(f"{name} was {stored[name]!r} and is now {now[name]!r}" for name in edited[:5])
