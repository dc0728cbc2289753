"""Running the R script in an R of its own, through `trace_script` in the bridge's script.R."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from twinforest.bridge.from_r import untagged
from twinforest.bridge.runtime import R
from twinforest.bridge.session import Session, checked_r
from twinforest.validation.ports.snapshots import Snapshot, array_snapshot
from twinforest.validation.ports.trace import MOST_ROUNDS, Draw, Step, Trace


def trace_r(path: Path, lines: list[str], r: R | None) -> Trace:
    """If the pinned R lacks a package, that is added, and the script starts again."""
    r, output = checked_r(r), list[str]()
    with contextlib.closing(Session(r)) as session:
        arguments = {"lines": lines, "path": str(path), "most_rounds": MOST_ROUNDS}
        found = session.call("trace_script", lambda _, text: output.append(text), **arguments)
        versions = {package: version for package, (version,) in session.call("loaded_versions").items()}
    if failure := found.get("failure"):
        lacking = [package for package in failure["lacking"] or () if package not in r.packages]
        if lacking and r.home is None:
            return trace_r(path, lines, replace(r, packages=[*r.packages, *lacking]))
        line = int(failure["line"].item())
        raise session.failure(failure, f"{path.name} failed{f' in line {line}' if line else ''}: ")
    latest: dict[str, Snapshot] = {}
    steps = []
    for step in found["steps"].values():
        changes = {variable: _snapshot(each, latest.get(variable)) for variable, each in step["changes"].items()}
        latest |= changes
        moved = step["stream"]
        draw = moved and Draw(moved["before"][0], moved["after"][0], bool(moved["is_seeded"]), bool(moved["sets_seed"]))
        steps.append(
            (step["clock"].item(), Step(int(step["line"].item()), step["reads"], changes, step["replaces"], draw))
        )
    ordered = [step for _, step in sorted(steps, key=lambda each: each[0])]
    return Trace(path.name, lines, ordered, found["loop_variables"], "".join(output), versions)


def _snapshot(found: dict[str, Any], earlier: Snapshot | None = None) -> Snapshot:
    (kind,) = found["kind"]
    if kind == "array":
        value = untagged(found["value"])
        try:
            return array_snapshot([] if value is None else value)
        except ValueError:
            return Snapshot("other", description="raw")
    parts = {
        name: earlier.parts[name] if earlier and part["kind"] == ["same"] else _snapshot(part)
        for name, part in found.get("parts", {}).items()
    }
    inputs = {name.replace(".", "_"): _snapshot(part) for name, part in found.get("inputs", {}).items()}
    return Snapshot(kind, None, parts, inputs, *found.get("description", ()))
