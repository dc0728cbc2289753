"""The likely cause of the first difference. It may lie in an earlier line, whose own values seemed fine."""

import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from twinforest.core.messages import quoted
from twinforest.core.typing import Array
from twinforest.validation.ports.findings import Finding, Findings
from twinforest.validation.ports.pairing import pair_labels
from twinforest.validation.ports.snapshots import Snapshot
from twinforest.validation.ports.trace import Step
from twinforest.validation.sameness import Cells, find_difference

_OTHER_GENERATOR = re.compile(r"(^|\.)random\.|default_rng|RandomState")
_DATA = ("X", "y", "w", "z", "sample_weight")
_LAST_BIT_REMEDY = (
    "Use twinforest.rmath for functions, sums and means, read files with read_table, and keep R's order of operations."
)


@dataclass(frozen=True)
class ScriptDifference:
    """Where a Python script first parts from an R script, and the likely reason.

    Attributes
    ----------
    variable : str
        R's name for the value, with its column or part, as in `trial$income`.
    line, python_line : int
        The line of each script that brought the difference in.
    size : float
        The largest difference. It is NaN where the shapes differ, and infinite where text or gaps do.
    complaint : str
        Where the values differ, with Python's value against R's.
    cause : str or None
        "last bit", "positions", "transposed", "order", "random stream", "unseeded", "departure", "old seeds",
        "setting" or "data", or None if none of these fits.
    advice : str
        The cause in words, and what to do.

    Examples
    --------
    >>> from pathlib import Path
    >>> from twinforest import validation
    >>> _ = Path("old.R").write_text("set.seed(1)\\nx <- rnorm(5)\\nbest <- which.max(x)")
    >>> code = "from twinforest import RRandom\\nx = RRandom(1).rnorm(5)\\nbest = x.argmax()"
    >>> _ = Path("new.py").write_text(code)
    >>> found = validation.compare_scripts("old.R", "new.py").first_difference
    >>> found.variable, found.line, found.cause
    ('best', 3, 'positions')
    """

    variable: str
    line: int
    python_line: int
    size: float
    complaint: str
    cause: str | None
    advice: str


def explain(found: Findings) -> ScriptDifference:
    first = found.differences[0]
    suspects: list[Callable[[Findings, Finding], ScriptDifference | None]]
    suspects = [_arrangement, _rounding, _unseeded, _departure, _random_stream, _forest_input, _last_bit_upstream]
    explained = (suspect(found, first) for suspect in suspects)
    return next(filter(None, explained), None) or _at(first, None, _without_cause(found, first))


def _at(finding: Finding, cause: str | None, advice: str, line: int | None = None) -> ScriptDifference:
    leaf, lines = finding.leaf, (line or finding.in_r.step.line, finding.in_python.step.line)
    complaint = leaf.difference.complaint or find_difference(leaf.in_python, leaf.in_r, 0).complaint
    return ScriptDifference(
        finding.name, *lines, leaf.difference.largest, str(complaint).replace(" where 0 is allowed", ""), cause, advice
    )


def _arrangement(found: Findings, first: Finding) -> ScriptDifference | None:
    in_r, in_python = first.leaf.in_r, first.leaf.in_python
    ours, theirs = in_python.numbers, in_r.numbers
    if in_r.text is not None or in_python.text is not None or ours.size != theirs.size or first.in_r.snapshot.is_model:
        return None

    def fits(candidate: Array, wanted: Array = theirs) -> bool:
        return found.compare.differ(Cells(wanted), Cells(candidate)).complaint is None

    partner = found.partners[first.variable]
    if (np.isnan(theirs) | (theirs == np.floor(theirs)) & (theirs >= 1)).all() and fits(ours + 1):
        advice = (
            f"R counts positions from 1, and Python from 0. If these are positions, pair {first.variable} with "
            f"'{partner} + 1'."
        )
        return _at(first, "positions", advice)
    if ours.ndim > 1 and fits(ours.T):
        advice = f"The matrix is transposed. If that is meant, pair {first.variable} with '{partner}.T'."
        return _at(first, "transposed", advice)
    if ours.ndim > 1 and ours.shape == theirs.shape and fits(ours.reshape(theirs.shape[::-1]).T):
        advice = (
            'The matrix is filled as if transposed: R goes column by column, and numpy row by row unless order="F".'
        )
        return _at(first, "transposed", advice)
    if not first.in_r.step.draw and ours.size > 2 and fits(np.sort(ours, axis=None), np.sort(theirs, axis=None)):
        advice = "The values are the same, in another order or shape. Check the order of rows and columns."
        return _at(first, "order", advice)
    return None


def _rounding(found: Findings, first: Finding) -> ScriptDifference | None:
    """Only a tolerance below the default counts this as a difference."""
    is_rounding = find_difference(first.leaf.in_python, first.leaf.in_r).complaint is None
    return _at(first, "last bit", f"They differ only by rounding. {_LAST_BIT_REMEDY}") if is_rounding else None


def _unseeded(found: Findings, first: Finding) -> ScriptDifference | None:
    for step in _ancestors(found, first, first.in_r.step.reads):
        if step.draw and not step.draw.is_seeded:
            advice = (
                "This line draws without a seed, so R's own results change from run to run. Call set.seed before it."
            )
            return _at(first, "unseeded", advice, step.line)
    if _input(first.in_python.snapshot, "has_seed") == 0:
        return _at(first, "unseeded", "The Python fit has no seed. Pass R's seed, or seed=stream where R has none.")
    return None


def _departure(found: Findings, first: Finding) -> ScriptDifference | None:
    # A number that was taken from a fit does not list the fit's departures.
    step, snapshots = first.in_python.step, [first.in_python.snapshot]
    snapshots += [
        each
        for earlier in found.python.steps[: first.in_python.place]
        for name, each in earlier.changes.items()
        if name in step.reads
    ]
    if departures := dict.fromkeys(departure for each in snapshots for departure in each.departures):
        notices = " ".join(departure.notice for departure in departures)
        return _at(first, "departure", f"{notices} Pass match_r=True for R's numbers.")
    return None


def _random_stream(found: Findings, first: Finding) -> ScriptDifference | None:
    draws = [step for step in found.r.steps[: first.in_r.place + 1] if step.draw]
    states = {step.draw.after for step in found.python.steps[: first.in_python.place] if step.draw}
    draw, own_draw = first.in_r.step.draw, first.in_python.step.draw
    # A stream that is made and used in one expression leaves no trace.
    if not draw or "RRandom" in first.in_python.step.reads or (own_draw and own_draw.after == draw.after):
        return None
    # Without a stream of ours, any earlier line may have made numpy's generator.
    suspects = found.python.steps[first.in_python.place if states else 0 : first.in_python.place + 1]
    if any(_OTHER_GENERATOR.search(name) for step in suspects for name in step.reads):
        advice = "Python's own random numbers are not R's. Draw from stream = RRandom(seed), in R's order."
        return _at(first, "random stream", advice)
    # Go back over the draws that Python never matched, unless their own values agreed.
    culprit = first.in_r.step
    for step in reversed(draws[:-1]):
        assert step.draw is not None
        if step.draw.after in states or any(name in found.partners for name in step.changes):
            break
        culprit = step
    assert culprit.draw is not None
    if culprit.draw.sets_seed:
        advice = (
            "Python has no stream that starts where this seed does. Make one with stream = RRandom(seed), and use it "
            "for all draws and fits."
        )
        seeded = [step for step in found.python.steps[: first.in_python.place] if "RRandom" in step.reads]
        difference = _at(first, "random stream", advice, culprit.line)
        return replace(difference, python_line=seeded[-1].line) if seeded else difference
    if culprit is not first.in_r.step:
        advice = "This line draws from R's random stream, and Python has no such draw, so all later ones differ."
    elif first.in_r.snapshot.is_model and not first.in_python.step.draw:
        advice = "R's fit takes its seed from the random stream, so pass seed=stream."
    else:
        advice = (
            "The random streams part here. Python draws more, fewer or other numbers than R, in this line or just "
            "before it."
        )
    return _at(first, "random stream", advice, culprit.line)


def _forest_input(found: Findings, first: Finding) -> ScriptDifference | None:
    in_r, in_python = first.in_r.snapshot, first.in_python.snapshot
    if not in_r.kind == in_python.kind == "forest":
        return None
    leaves = {
        name: leaf
        for name, part in in_r.inputs.items()
        if name in in_python.inputs
        for leaf in found.compare(part, in_python.inputs[name]).leaves
    }
    is_tuned = _input(in_python, "is_tuned")
    if "has_old_seeds" in leaves and leaves["has_old_seeds"].differs:
        return _old_seeds(first)
    for name in (name for name in _DATA if name in leaves and leaves[name].differs):
        advice = f"The forests were given other data. In {name}: {leaves[name].difference.complaint}."
        return _other_columns(found, first) or _at(first, "data", advice)
    settings = [name for name, leaf in leaves.items() if leaf.differs and not _input(in_python, f"tuned {name}")]
    if settings:
        shown = "; ".join(
            f"{name} is {_input(in_python, name):g} against R's {_input(in_r, name):g}" for name in settings
        )
        return _at(first, "setting", f"The forests have other settings: {shown}.")
    inexact = [name for name in _DATA if name in leaves and leaves[name].is_inexact]
    if "X" in inexact and np.array_equal(_ranks(leaves["X"].in_r), _ranks(leaves["X"].in_python)):
        inexact.remove("X")
    if inexact or (first.leaf.path == "$estimate" and any(each.in_r is first.in_r for each in found.last_bits)):
        advice = (
            f"The forest's {' and '.join(inexact) or 'nuisances'} differ in the last bit, which is enough to change "
            f"its splits. {_LAST_BIT_REMEDY}"
        )
        return _last_bit_upstream(found, first, inexact == ["X"]) or _at(first, "last bit", advice)
    if _input(in_r, "has_old_seeds"):
        return _old_seeds(first)
    advice = "The data and the settings that grf records are the same. Compare the other arguments of the two calls."
    return _at(first, None, advice + " Tuning can also pick another setting than R's, though rarely." * bool(is_tuned))


def _ranks(cells: Cells) -> Array:
    return pd.DataFrame(cells.numbers).rank(na_option="top").to_numpy()


def _old_seeds(first: Finding) -> ScriptDifference:
    if not _input(first.in_r.snapshot, "has_old_seeds"):
        advice = "Only Python uses the old seeds of grf before 2.4.0. Leave out legacy_seed_threads."
        return _at(first, "old seeds", advice)
    advice = (
        "R uses the old seeds of grf before 2.4.0, which depend on its number of threads. Pass that as "
        "legacy_seed_threads."
    )
    return _at(first, "old seeds", advice)


def _other_columns(found: Findings, first: Finding) -> ScriptDifference | None:
    """Tables agree whatever the order of their columns, but a forest does not."""
    r_histories, python_histories = found.r.histories(), found.python.histories()
    for name in (name for name in first.in_r.step.reads if name in found.partners):
        in_r, in_python = (
            [version for run in runs for version in run if version.place < end.place][-1:]
            for runs, end in (
                (r_histories[name], first.in_r),
                (python_histories[found.partners[name]], first.in_python),
            )
        )
        ours, theirs = (side[0].snapshot.labels if side else [] for side in (in_python, in_r))
        pairs = pair_labels(theirs, ours)
        is_the_matrix = len(theirs) == first.in_r.snapshot.inputs["X"].cells.numbers.shape[1]  # type: ignore[union-attr]
        if pairs and is_the_matrix and [pairs.get(column) for column in theirs] != ours:
            complaint = f"the columns are {quoted(ours, 12)} against {quoted(theirs, 12)}"
            advice = "A forest depends on which columns it has, and on their order."
            return ScriptDifference(name, in_r[0].step.line, in_python[0].step.line, np.nan, complaint, "order", advice)
    return None


def _last_bit_upstream(found: Findings, first: Finding, of_covariates: bool = False) -> ScriptDifference | None:
    """Rounding is harmless until a forest grows on it. Of covariates it sees only the order, which rarely changes."""
    reads = set(first.in_r.step.reads)
    if not any(name.endswith("_forest") for name in reads):
        return None
    if not of_covariates:
        latest = {name: each for step in found.r.steps[: first.in_r.place] for name, each in step.changes.items()}
        reads -= {name for name in reads & latest.keys() if _is_whole_matrix(latest[name], reads)}
    exact = found.partners.keys() - {each.variable for each in found.last_bits}
    ancestors = _ancestors(found, first, reads, exact)[:-1]
    words = reads.union(*(step.reads for step in ancestors))
    for each in found.last_bits:
        if each.in_r.step in ancestors and (of_covariates or not each.leaf.path or each.leaf.path[1:] in words):
            moved = f"{first.name} in line {first.in_r.step.line} by {first.leaf.difference.largest:.2g}"
            advice = f"These differ only in the last bit, but a forest grows on them, which moves {moved}."
            return _at(each, "last bit", f"{advice} {_LAST_BIT_REMEDY}")
    return None


def _is_whole_matrix(snapshot: Snapshot, words: set[str]) -> bool:
    """Whether it has several columns, and the words name none of them."""
    is_matrix = snapshot.cells.numbers.squeeze().ndim > 1 if snapshot.cells else not snapshot.is_model
    return is_matrix and not words & set(snapshot.labels)


def _ancestors(found: Findings, first: Finding, reads: Iterable[str], cleared: Set[str] = frozenset()) -> list[Step]:
    """The steps of R that these names lead back to, in order, and last the difference's own.

    No way leads through the `cleared` variables.
    """
    steps, wanted = [first.in_r.step], set(reads) - cleared
    for place, step in reversed(list(enumerate(found.r.steps[: first.in_r.place]))):
        if any(_feeds(found, place, name, wanted) for name in wanted & step.changes.keys()):
            steps.append(step)
            wanted = (wanted - set(step.replaces) | set(step.reads)) - cleared
    return steps[::-1]


def _feeds(found: Findings, place: int, name: str, words: set[str]) -> bool:
    """Where the words name some of a table's columns, a step that changed only others is of no account."""
    now = found.r.steps[place].changes[name]
    before = next((step.changes[name].parts for step in found.r.steps[:place][::-1] if name in step.changes), {})
    named = words & now.parts.keys()
    return now.is_model or not named or any(now.parts[column] is not before.get(column) for column in named)


def _input(snapshot: Snapshot, name: str) -> float | None:
    part = snapshot.inputs.get(name)
    return None if part is None or part.cells is None else float(part.cells.numbers.flat[0])


def _without_cause(found: Findings, first: Finding) -> str:
    unchecked = [name for name in first.in_r.step.reads if found.not_compared.get(name) == "no partner in Python"]
    if unchecked:
        return f"It builds on {quoted(unchecked)}, which had no partner in Python, so the slip may be there."
    return "No common cause fits, so compare the two lines."
