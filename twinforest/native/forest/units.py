"""Moving data away from the scales at which grf's arithmetic fails: the departures "units" and "offset".

Scales are powers of two, so converting to them and back changes no bit.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.typing import Array

Values = TypeVar("Values", float, Array)

_SMALLEST_SCALE = 2.0**-10
_LARGEST_SCALE = 2.0**100
_LARGEST_OFFSET = 1e6


@dataclass(frozen=True)
class Units:
    """A forest sees (value - offset) / scale."""

    offset: float = 0.0
    scale: float = 1.0

    def apply(self, values: Array) -> Array:
        return values if self == Units() else (values - self.offset) / self.scale

    def restore(self, values: Values) -> Values:
        return values if self == Units() else values * self.scale + self.offset


def standard_deviation(values: Array) -> float:
    """Safe where the squares would overflow or underflow."""
    scale = _power_of_two(float(np.abs(values).max()))
    return float(np.std(values / scale)) * scale


def is_extreme(scale: float) -> bool:
    return scale > 0 and not _SMALLEST_SCALE <= scale <= _LARGEST_SCALE


def units_for(values: Array, weights: Array | None, rescale: bool = False) -> Units:
    """Units that leave ordinary data alone. `rescale` asks for a scale near 1 in any case."""
    used = values if weights is None else values[weights > 0]
    spread, centre = standard_deviation(used), float(used.mean())
    return Units(
        offset=centre if abs(centre) > _LARGEST_OFFSET * spread > 0 else 0.0,
        scale=_power_of_two(spread) if rescale or is_extreme(spread) else 1.0,
    )


def units_for_weights(weights: Array | None) -> Units:
    typical = 1.0 if weights is None else float(weights[weights > 0].mean())
    return Units(scale=_power_of_two(typical)) if is_extreme(typical) else Units()


def departures_of(*all_units: Units) -> set[Departure]:
    rescaled = {Departure.UNITS for units in all_units if units.scale != 1}
    return rescaled | {Departure.OFFSET for units in all_units if units.offset}


def _power_of_two(size: float) -> float:
    return math.ldexp(0.5, math.frexp(size)[1]) if size else 1.0
