"""Comparing two traces variable by variable, and finding the step at which each difference began."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields

from twinforest.core.messages import quoted
from twinforest.core.results import INTERVAL_COLUMNS, AverageEffect
from twinforest.validation.ports.pairing import Comparer, Leaf, pair_labels, pair_variables
from twinforest.validation.ports.snapshots import are_same
from twinforest.validation.ports.trace import Trace, Version
from twinforest.validation.sameness import Cells

Run = list[Version]

# Our results have these beside what R's have.
_DERIVED = {*INTERVAL_COLUMNS, *(each.name for each in fields(AverageEffect))}


@dataclass(frozen=True)
class Finding:
    """A difference, at the two steps that brought it in."""

    variable: str
    leaf: Leaf
    in_r: Version
    in_python: Version

    @property
    def name(self) -> str:
        return self.variable + self.leaf.path


@dataclass
class Findings:
    r: Trace
    python: Trace
    compare: Comparer
    partners: dict[str, str] = field(default_factory=dict)
    leaves: dict[str, list[Leaf]] = field(default_factory=dict)
    """All that was compared of each variable."""
    differences: list[Finding] = field(default_factory=list)
    last_bits: list[Finding] = field(default_factory=list)
    """Both lists are in the order of the R script."""
    not_compared: dict[str, str] = field(default_factory=dict)
    only_in_python: list[str] = field(default_factory=list)


def find_differences(
    r: Trace, python: Trace, names: Mapping[str, str], skip: Collection[str], tolerance: float
) -> Findings:
    in_r, in_python, found = r.histories(), python.histories(), Findings(r, python, Comparer(tolerance))
    for trace, wanted, present in ((r, [*names, *skip], in_r), (python, names.values(), in_python)):
        if unknown := [name for name in wanted if name not in present]:
            raise ValueError(
                f"{trace.name} gives no value to {quoted(unknown)}. Its variables are {quoted(present, 20)}."
            )
    free = [name for name in in_python if name not in names.values()]
    loose = [name for name in free if name not in python.loop_variables]
    partners = pair_variables([name for name in in_r if name not in names], free, loose) | dict(names)
    for name, runs in in_r.items():
        if name in skip:
            found.not_compared[name] = "skipped"
        elif name in r.loop_variables and name not in names:
            found.not_compared[name] = "a loop's counter"
        elif name not in partners:
            found.not_compared[name] = "no partner in Python"
        else:
            _compare_variable(found, name, runs, in_python[partners[name]])
            found.partners |= {name: partners[name]} if name in found.leaves else {}
    used = {*partners.values(), *re.findall(r"\w+", " ".join(names.values()))}
    found.only_in_python = [name for name in loose if name not in used]
    for name, partner in found.partners.items():
        theirs, ours = in_r[name][-1][-1].snapshot.labels, in_python[partner][-1][-1].snapshot.labels
        if paired := set(pair_labels(theirs, ours).values()):
            found.only_in_python += [f"{partner}[{label!r}]" for label in ours if label not in paired | _DERIVED]
    for findings in (found.differences, found.last_bits):
        findings.sort(key=lambda finding: finding.in_r.place)
    return found


def _compare_variable(found: Findings, name: str, r_runs: list[Run], python_runs: list[Run]) -> None:
    """The last values are compared. So are those that were replaced, if both scripts replaced as many."""
    if len(r_runs) != len(python_runs):
        for run in r_runs[:-1]:
            others = (found.compare(run[-1].snapshot, each[-1].snapshot).leaves for each in python_runs)
            if not any(leaves and not any(leaf.differs for leaf in leaves) for leaves in others):
                found.not_compared[f"{name} as of line {run[-1].step.line}"] = (
                    "replaced later, and with no equal in Python"
                )
        r_runs, python_runs = r_runs[-1:], python_runs[-1:]
    for r_run, python_run in zip(r_runs, python_runs, strict=True):
        snapshots = r_run[-1].snapshot, python_run[-1].snapshot
        outcome = found.compare(*snapshots)
        leaves, unpaired = outcome.leaves, outcome.unpaired
        is_placeholder = any(not each.numbers.size for leaf in leaves for each in (leaf.in_r, leaf.in_python))
        if is_placeholder and len(leaves) == 1 and r_run is not r_runs[-1]:
            continue  # One script began with NULL or an empty list, and the other with something like NA.
        if leaves:
            found.leaves.setdefault(name, []).extend(leaves)
        for path in unpaired if r_run is r_runs[-1] else ():
            kinds = [
                f"{each.description} in {side}"
                for each, side in zip(snapshots, ("R", "Python"), strict=True)
                if each.description
            ]
            found.not_compared[name + path] = (
                "no partner in Python" if path else " and ".join(kinds) or "of different kinds"
            )
        for leaf in leaves:
            if leaf.differs:
                found.differences.append(_origin(found, name, leaf, r_run, python_run, lambda each: not each.differs))
            elif leaf.is_inexact:
                found.last_bits.append(
                    _origin(found, name, leaf, r_run, python_run, lambda each: each.difference.largest == 0)
                )


def _origin(
    found: Findings, name: str, leaf: Leaf, r_run: Run, python_run: Run, is_fine: Callable[[Leaf], bool]
) -> Finding:
    """Go back to the last two values that agree in this part. The difference came in with the next ones."""

    def part(in_r: Version, in_python: Version) -> Leaf | None:
        return found.compare(in_r.snapshot, in_python.snapshot).by_path.get(leaf.path)

    r_left = _changes(r_run, lambda version: getattr(part(version, python_run[-1]), "in_r", None))
    python_left = _changes(python_run, lambda version: getattr(part(r_run[-1], version), "in_python", None))
    for r_place, python_place in itertools.product(range(len(r_left))[::-1], range(len(python_left))[::-1]):
        if (earlier := part(r_left[r_place], python_left[python_place])) and is_fine(earlier):
            # A side that has no next value lacks the other's step, or is right where it stopped.
            in_r, in_python = (
                left[min(place + 1, len(left) - 1)] for left, place in ((r_left, r_place), (python_left, python_place))
            )
            break
    else:
        # Nothing agreed. A port often does in one step what R does in several, so the steps count from the end.
        shared = min(len(r_left), len(python_left))
        in_r, in_python = r_left[-shared], python_left[-shared]
    there = part(in_r, in_python)
    return Finding(name, there if there and not is_fine(there) else leaf, in_r, in_python)


def _changes(run: Run, cells_of: Callable[[Version], Cells | None]) -> Run:
    """The versions that brought the part in, or changed it."""
    cells = [None, *map(cells_of, run)]
    return [
        version
        for version, before, now in zip(run, cells, cells[1:], strict=False)
        if now and not are_same(before, now)
    ]
