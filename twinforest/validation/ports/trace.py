"""What a script did, statement by statement, and the file in which R's side is recorded."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.export import replacing
from twinforest.core.typing import Array
from twinforest.validation.ports.snapshots import Snapshot
from twinforest.validation.sameness import Cells

MOST_ROUNDS = 20
"""A statement in a loop is noted in this many rounds, and again when the loop has ended."""
_FORMAT, _FORMAT_VERSION = "twinforest R script", 1


@dataclass(frozen=True)
class Draw:
    """How a statement moved a random stream. The two states are digests of R's generator."""

    before: str
    after: str
    is_seeded: bool = True
    sets_seed: bool = False


@dataclass(frozen=True, eq=False)
class Step:
    """One run of a statement that changed a variable or moved a stream."""

    line: int
    reads: list[str]
    """The names in it, and in the script's own functions that it calls."""
    changes: dict[str, Snapshot]
    replaces: list[str]
    """The variables whose earlier values it did not build on."""
    draw: Draw | None = None


@dataclass(frozen=True, eq=False)
class Version:
    """One of the values that a variable had."""

    place: int
    """Of its step in the trace."""
    step: Step
    snapshot: Snapshot


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    lines: list[str]
    steps: list[Step]
    loop_variables: list[str]
    output: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    def histories(self) -> dict[str, list[list[Version]]]:
        """Each variable's values, in runs. A run is built up step by step, and ends when its value is replaced."""
        found: dict[str, list[list[Version]]] = {}
        for place, step in enumerate(self.steps):
            for name, snapshot in step.changes.items():
                runs = found.setdefault(name, [])
                if not runs or name in step.replaces or snapshot.is_model:
                    runs.append([])
                runs[-1].append(Version(place, step, snapshot))
        return found

    def quote(self, line: int) -> str:
        return f"{self.name}, line {line}: {self.lines[line - 1].strip()}"


def stream_digest(state: Array) -> str:
    """The position and two words, as in script.R."""
    return f"{state[624]}:{state[0]}:{state[1]}"


def write_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    """The file is numpy's archive of one JSON document and of the arrays that it names. Each snapshot is there once."""
    arrays: dict[str, Any] = {}
    snapshots: list[dict[str, Any]] = []
    places: dict[int, int] = {}

    def place_of(snapshot: Snapshot) -> int:
        if id(snapshot) not in places:
            record: dict[str, Any] = {"kind": snapshot.kind, "description": snapshot.description}
            for group in ("parts", "inputs"):
                record[group] = {name: place_of(part) for name, part in getattr(snapshot, group).items()}
            if (cells := snapshot.cells) is not None:
                arrays[f"numbers{len(snapshots)}"] = cells.numbers
                labelled = {"text": cells.text, "rows": cells.rows, "columns": cells.columns}
                record["cells"] = {name: np.ravel(each).tolist() for name, each in labelled.items() if each is not None}
            places[id(snapshot)] = len(snapshots)
            snapshots.append(record)
        return places[id(snapshot)]

    steps = [
        {
            **vars(step),
            "changes": {name: place_of(each) for name, each in step.changes.items()},
            "draw": step.draw and vars(step.draw),
        }
        for step in trace.steps
    ]
    document = {
        "format": _FORMAT,
        "version": _FORMAT_VERSION,
        "snapshots": snapshots,
        "trace": vars(trace) | {"steps": steps},
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, document=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays)


def read_trace(path: str | os.PathLike[str]) -> Trace:
    try:
        with open(path, "rb") as file, np.load(file) as archive:
            document = json.loads(archive["document"].tobytes())
            if (document["format"], document["version"]) == (_FORMAT, _FORMAT_VERSION):
                return _restore(document, archive)
    except (ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or is no recording of an R script. Record it again.") from error
    raise ValueError(f"{path} was recorded by a newer twinforest. Upgrade, or record it again.")


def _restore(document: dict[str, Any], archive: Any) -> Trace:
    snapshots: list[Snapshot] = []
    for place, record in enumerate(document["snapshots"]):
        groups = {
            group: {name: snapshots[each] for name, each in record[group].items()} for group in ("parts", "inputs")
        }
        cells = None
        if (labelled := record.get("cells")) is not None:
            numbers = archive[f"numbers{place}"].astype(np.float64)
            text = np.array(labelled["text"], object).reshape(numbers.shape) if "text" in labelled else None
            cells = Cells(
                numbers, text, *(pd.Index(labelled[axis]) if axis in labelled else None for axis in ("rows", "columns"))
            )
        snapshots.append(Snapshot(record["kind"], cells, groups["parts"], groups["inputs"], record["description"]))
    steps = []
    for step in document["trace"]["steps"]:
        changes = {name: snapshots[each] for name, each in step["changes"].items()}
        steps.append(Step(**step | {"changes": changes, "draw": step["draw"] and Draw(**step["draw"])}))
    return Trace(**document["trace"] | {"steps": steps})
