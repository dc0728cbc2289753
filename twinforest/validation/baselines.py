"""Results recorded in a text file, against which later results are checked."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import twinforest
from twinforest import bridge
from twinforest.core.export import write_text
from twinforest.core.typing import Table
from twinforest.validation.baseline_format1 import Digest
from twinforest.validation.quantities import read_quantities
from twinforest.validation.sameness import Cells, find_difference
from twinforest.validation.studies.results import StudyResults

FORMAT_VERSION = 2
_KIND = "twinforest baseline"


@dataclass(frozen=True)
class Baseline:
    """A record of results, with every value, shape and label. Make one with `of` or `load`.

    Attributes
    ----------
    source : str
        What was recorded, and with which versions.
    quantities : dict
        The recorded values by name.
    optional : frozenset of str
        The quantities that were read from a fit or a study without being asked for. An older record need not have them.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> validation.Baseline.of(forest, data.X_test).save("forest.json")
    >>> validation.Baseline.load("forest.json").differences(validation.Baseline.of(forest, data.X_test))
    []
    """

    source: str
    quantities: Mapping[str, Cells | Digest]
    optional: frozenset[str] = frozenset()

    @classmethod
    def of(cls, results: Any, X: Table | None = None) -> Self:
        """Record results.

        Parameters
        ----------
        results : fitted estimator, StudyResults, or anything that `assert_same` takes
            Of an estimator, all that `compare` reads is recorded. Of a study, all measures but the times are.
        X : table, optional
            The points at which to record an estimator. The default is its training rows.

        Returns
        -------
        Baseline
            The record, which `save` writes to a file.

        Examples
        --------
        >>> from twinforest.validation import Baseline
        >>> list(Baseline.of({"slope": 2.0, "residuals": [0.5, -0.5]}).quantities)
        ['slope', 'residuals']
        """
        source, optional = f"{type(results).__name__}, twinforest {twinforest.__version__}", set[str]()
        if isinstance(results, StudyResults):
            named, optional = _of_study(results)
        elif hasattr(results, "predict") and not isinstance(results, pd.DataFrame | pd.Series):
            found = read_quantities(results, X_new=X).quantities
            named = dict(_flattened({name: quantity.values for name, quantity in found.items()}))
            optional = named.keys() - {"predictions"}
            if hasattr(results, "r") and type(results).__module__.startswith("twinforest.bridge"):
                versions = ", ".join(f"{name} {version}" for name, version in bridge.versions(results.r).items())
                source = f"bridge.{type(results).__name__}, {versions}"
        else:
            named = dict(_flattened(results if isinstance(results, Mapping) else {"values": results}))
        if not named:
            raise ValueError("There is nothing to record.")
        return cls(source, {name: Cells.of(values) for name, values in named.items()}, frozenset(optional))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a baseline that this or an earlier release saved.

        Parameters
        ----------
        path : str or path
            The JSON file.

        Returns
        -------
        Baseline
            The record in the file.

        Raises
        ------
        ValueError
            If the file is no baseline, or a newer release wrote it.

        Examples
        --------
        >>> from twinforest.validation import Baseline
        >>> Baseline.of({"slope": 2.0}).save("slope.json")
        >>> list(Baseline.load("slope.json").quantities)
        ['slope']
        """
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if stored["kind"] == _KIND and stored["format"] <= FORMAT_VERSION:
                entries = stored["quantities"].items()
                return cls(stored["source"], {name: _from_json(entry) for name, entry in entries})
            reason = "a newer twinforest wrote it, so upgrade" if stored["kind"] == _KIND else "it is of another kind"
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} cannot be read as a twinforest baseline ({reason}).")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the baseline as JSON, with a line for each quantity.

        Parameters
        ----------
        path : str or path
            The file to write. Missing folders are made.

        Examples
        --------
        >>> from twinforest.validation import Baseline
        >>> Baseline.of({"slope": 2.0}).save("slope.json")
        >>> list(Baseline.load("slope.json").quantities)
        ['slope']
        """
        header = json.dumps({"kind": _KIND, "format": FORMAT_VERSION, "source": self.source})[:-1]
        lines = [f"{json.dumps(name)}: {json.dumps(_to_json(entry))}" for name, entry in self.quantities.items()]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(header + ', "quantities": {\n' + ",\n".join(lines) + "\n}}\n", path)

    def differences(self, current: "Baseline", tolerance: float = 1e-8) -> list[str]:
        """Say how other results have drifted from these.

        Parameters
        ----------
        current : Baseline
            The record of the new results.
        tolerance : float, default 1e-8
            As for `assert_same`.

        Returns
        -------
        list of str
            A line for each quantity that differs, with the current value against the recorded one.

        Examples
        --------
        >>> from twinforest.validation import Baseline
        >>> Baseline.of({"slope": 2.0}).differences(Baseline.of({"slope": 2.5}))
        ['slope: 2.5 against 2.0, a difference of 0.5 where 2.5e-08 is allowed']
        """
        lines = [f"{name}: is gone" for name in self.quantities if name not in current.quantities]
        for name, now in current.quantities.items():
            if (recorded := self.quantities.get(name)) is None:
                complaint = None if name in current.optional else "is new"
            elif isinstance(recorded, Digest) or isinstance(now, Digest):
                complaint = Digest.of(recorded).complaint_about(Digest.of(now), name, tolerance)
            else:
                complaint = find_difference(now, recorded, tolerance).complaint
            lines += [f"{name}: {complaint}"] if complaint else []
        return lines


def _of_study(results: StudyResults) -> tuple[dict[str, Any], set[str]]:
    """Times are left out, since they never repeat. Only a target's first measure must be in a record."""
    measures = results.measures[results.measures["measure"] != "seconds"]
    names = (
        measures["design"] + " / " + measures["estimator"] + " / " + measures["target"] + " / " + measures["measure"]
    )
    named = {**dict(zip(names, measures["value"], strict=True)), "failed fits": len(results.failures)}
    return named, set(names[measures.duplicated(["design", "estimator", "target"])])


def _flattened(named: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in named.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name} / ")
        else:
            yield f"{prefix}{name}", value


def _to_json(cells: Cells | Digest) -> dict[str, Any]:
    """JSON has no NaN or infinity, so those are written as text."""
    if isinstance(cells, Digest):
        return {name: x if math.isfinite(x) else str(x) for name, x in cells.numbers.items()}
    entry: dict[str, Any] = {"shape": cells.numbers.shape}
    for name in ("rows", "columns"):
        if (labels := getattr(cells, name)) is not None:
            entry[name] = len(labels) if labels.equals(pd.RangeIndex(len(labels))) else labels.tolist()
    entry["numbers"] = [x if math.isfinite(x) else str(x) for x in cells.numbers.ravel().tolist()]
    return entry if cells.text is None else {**entry, "text": cells.text.ravel().tolist()}


def _from_json(entry: dict[str, Any]) -> Cells | Digest:
    if "shape" not in entry:
        return Digest({name: float(x) for name, x in entry.items()})
    rows, columns = (
        None if labels is None else pd.RangeIndex(labels) if isinstance(labels, int) else pd.Index(labels)
        for labels in (entry.get("rows"), entry.get("columns"))
    )
    text = np.array(entry["text"], object).reshape(entry["shape"]) if "text" in entry else None
    return Cells(np.array([float(x) for x in entry["numbers"]]).reshape(entry["shape"]), text, rows, columns)
