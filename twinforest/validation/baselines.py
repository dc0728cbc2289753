"""Results recorded in a small text file, against which later results are checked."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import twinforest
from twinforest import bridge
from twinforest.core import settings
from twinforest.core.export import write_text
from twinforest.core.typing import Array, Table
from twinforest.validation.quantities import read_quantities
from twinforest.validation.studies.results import StudyResults

FORMAT_VERSION = 1
_KIND = "twinforest baseline"
_MOST_VALUES = 40
_MOST_LINES = 5


@dataclass(frozen=True)
class Baseline:
    """Each quantity keeps its size, up to 40 of its values by position, and three sums that depend on all."""

    source: str
    quantities: dict[str, dict[str, float]]

    @classmethod
    def of(cls, results: Any, X: Table | None = None) -> Self:
        """From a fitted estimator (at X, or else its training rows), a study's results, or a dict of arrays."""
        source = f"{type(results).__name__}, twinforest {twinforest.__version__}"
        if isinstance(results, StudyResults):
            # Times are left out, since they never repeat.
            measures = results.measures[results.measures["measure"] != "seconds"].itertuples()
            arrays = {f"{m.design} / {m.estimator} / {m.target} / {m.measure}": m.value for m in measures}
            arrays["failed fits"] = len(results.failures)
        elif isinstance(results, Mapping):
            arrays = dict(results)
        else:
            arrays = {
                name: quantity.values for name, quantity in read_quantities(results, X, False, {}).quantities.items()
            }
            if hasattr(results, "r") and type(results).__module__.startswith("twinforest.bridge"):
                versions = ", ".join(f"{name} {version}" for name, version in bridge.versions(results.r).items())
                source = f"bridge.{type(results).__name__}, {versions}"
        if not arrays:
            raise ValueError("There is nothing to record.")
        return cls(source, {str(name): _condensed(np.asarray(values, np.float64)) for name, values in arrays.items()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if stored["kind"] == _KIND and stored["format"] <= FORMAT_VERSION:
                entries = stored["quantities"].items()
                return cls(
                    stored["source"], {name: {key: float(x) for key, x in entry.items()} for name, entry in entries}
                )
            reason = "a newer twinforest wrote it, so upgrade" if stored["kind"] == _KIND else "it is of another kind"
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} cannot be read as a twinforest baseline ({reason}).")

    def save(self, path: str | os.PathLike[str]) -> None:
        quantities = {
            name: {key: value if math.isfinite(value) else str(value) for key, value in entry.items()}
            for name, entry in self.quantities.items()
        }
        contents = {"kind": _KIND, "format": FORMAT_VERSION, "source": self.source, "quantities": quantities}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(json.dumps(contents, indent=1) + "\n", path)

    def differences(self, current: "Baseline", tolerance: float = 1e-8) -> list[str]:
        """Lines that say how `current` has drifted. The tolerance is relative to each quantity's largest value."""
        tolerance = settings.number_in("tolerance", tolerance, 0, math.inf, "[)")
        lines = []
        for name in {**self.quantities, **current.quantities}:
            recorded, now = self.quantities.get(name), current.quantities.get(name)
            if recorded is None or now is None:
                lines.append(f"{name}: {'is new' if recorded is None else 'is gone'}")
            elif recorded.keys() != now.keys() or recorded.get("size") != now.get("size"):
                lines.append(f"{name}: had {recorded.get('size', 1):.0f} values, and now has {now.get('size', 1):.0f}")
            else:
                lines += _drift(name, recorded, now, tolerance)
        return lines


def _condensed(values: Array) -> dict[str, float]:
    flat = values.ravel()
    if flat.size == 1:
        return {"value": float(flat[0])}
    positions = np.unique(np.linspace(0, flat.size - 1, min(flat.size, _MOST_VALUES)).astype(int))
    entry = {"size": float(flat.size), **{f"[{position}]": float(flat[position]) for position in positions}}
    if flat.size > _MOST_VALUES:
        # Divided by the root of the size, so that rounding does not add up and one changed value still shows.
        root, wave = math.sqrt(flat.size), np.cos(np.arange(flat.size))
        entry |= {
            "mean": flat.mean(),
            "root mean square": np.linalg.norm(flat) / root,
            "checksum": np.sum(flat * wave) / root,
        }
    return {key: float(value) for key, value in entry.items()}


def _drift(name: str, recorded: dict[str, float], now: dict[str, float], tolerance: float) -> list[str]:
    keys = [key for key in recorded if key != "size"]
    before, after = (np.array([entry[key] for key in keys]) for entry in (recorded, now))
    allowed = tolerance * np.abs(before[np.isfinite(before)]).max(initial=0)
    moved = np.flatnonzero(~np.isclose(after, before, rtol=0, atol=allowed, equal_nan=True))
    if not len(moved):
        return []
    worst = sorted(moved, key=lambda place: -abs(float(after[place]) - float(before[place])))[:_MOST_LINES]
    return [
        f"{name}: {len(moved)} of {len(keys)} recorded numbers moved by more than {allowed:.2g}",
        *(
            f"  {keys[k]}: was {before[k]:.12g}, is {after[k]:.12g} ({float(after[k]) - float(before[k]):+.3g})"
            for k in worst
        ),
    ]
