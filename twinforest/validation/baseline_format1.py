"""Checking against baselines of format 1, which kept only a digest of each quantity."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twinforest.core.messages import warn
from twinforest.validation.sameness import Cells, find_difference

_MOST_VALUES = 40


@dataclass(frozen=True)
class Digest:
    """A quantity's size, up to 40 of its values by position, and three sums over all of them."""

    numbers: dict[str, float]

    @classmethod
    def of(cls, values: "Cells | Digest") -> "Digest":
        if isinstance(values, Digest):
            return values
        flat = values.numbers.ravel()
        if flat.size == 1:
            return cls({"value": flat.item()})
        positions = np.unique(np.linspace(0, flat.size - 1, min(flat.size, _MOST_VALUES)).astype(int))
        numbers: dict[str, float] = {
            "size": flat.size,
            **{f"[{position}]": float(flat[position]) for position in positions},
        }
        if flat.size > _MOST_VALUES:
            root, wave = math.sqrt(flat.size), np.cos(np.arange(flat.size))
            with np.errstate(invalid="ignore"):
                numbers["mean"], numbers["root mean square"] = flat.mean(), np.linalg.norm(flat) / root
                numbers["checksum"] = np.sum(flat * wave) / root
        return cls(numbers)

    def complaint_about(self, current: "Digest", name: str, tolerance: float) -> str | None:
        before, now = (digest.numbers.get("size", 1) for digest in (self, current))
        if before != now:
            return f"had {before:.0f} values, and now has {now:.0f}"
        if not math.isfinite(self.numbers.get("checksum", 0)):
            warn(
                f"This baseline is in format 1, and holds only {_MOST_VALUES} of the {before:,.0f} values of {name!r}, "
                "since one is missing or infinite. Record it again to have them all checked.",
                UserWarning,
            )
        ours, theirs = (pd.Series(digest.numbers).drop("size", errors="ignore") for digest in (current, self))
        return find_difference(ours, theirs, tolerance).complaint
