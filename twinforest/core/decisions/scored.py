"""A fit's doubly robust scores, in the one form that every analysis of its effects starts from."""

from dataclasses import dataclass
from typing import Any

from twinforest.core.departures import Departure
from twinforest.core.messages import quoted
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted


@dataclass(frozen=True, kw_only=True)
class Scored:
    """Every array has an entry for each of `rows`, which are the positions of those with weight."""

    rows: Array
    units: Weighted
    scores: Array
    """rows × contrasts. A column's weighted mean is the fit's average effect."""
    precisions: Array
    """rows × contrasts: the inverse of each score's variance, up to a factor, as far as the propensities tell."""
    outcomes: Array
    """rows × outcomes, with NaN where one is missing."""
    arms: Array | None
    """Each row's arm, numbered from 0, or None for a dose."""
    contrasts: list[str]
    departures: tuple[Departure, ...]
    num_arms: int = 2

    def arm_of(self, contrast: int) -> int:
        """The arm that a contrast sets against arm 0. Several outcomes each have a contrast for every arm."""
        return 1 + contrast % (self.num_arms - 1)


def position_of(names: list[str], chosen: Any, argument: str = "contrast") -> int:
    """From a name or a position. If there is only one, it need not be named."""
    for place, name in enumerate(names):
        if chosen in (name, place) or (chosen is None and len(names) == 1):
            return place
    raise ValueError(f"{argument} must be one of {quoted(names, most=20)}, not {chosen!r}.")
