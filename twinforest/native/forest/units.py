"""Moving data away from the scales at which grf's arithmetic fails: the departures "units" and "offset".

Scales are powers of two, so converting to them and back changes no bit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.typing import Array

_SMALLEST_SCALE = 2.0**-10
_LARGEST_SCALE = 2.0**100
_LARGEST_OFFSET = 1e6
_SMALLEST_LOG_DETERMINANT = -16
_ROWS_IN_A_NODE = 16


@dataclass(frozen=True)
class Units:
    """A forest sees (value - offset) / scale."""

    offset: float | tuple[float, ...] = 0.0
    """One for each column, if there are several."""
    scale: float = 1.0

    def apply(self, values: Array) -> Array:
        return values if self == Units() else (values - np.array(self.offset)) / self.scale

    def restore(self, values: Array) -> Array:
        return values if self == Units() else values * self.scale + np.array(self.offset)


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


def common_units(columns: Array, weights: Array | None, rescale: bool = False) -> Units:
    """One scale for all columns, since their relative sizes decide the splits. The widest sets it."""
    each = [units_for(column, weights, rescale) for column in columns.T]
    widest = each[int(np.argmax([standard_deviation(column) for column in columns.T]))]
    offsets = tuple(float(np.sum(units.offset)) for units in each)
    return Units(offsets if any(offsets) else 0.0, widest.scale)


def effect_units(y: Array, w: Array, weights: Array | None) -> tuple[Units, Units]:
    # Effects can be tiny though y and w are ordinary, as with a probability per dollar.
    used = slice(None) if weights is None else weights > 0
    w_spread = standard_deviation(w[used])
    rescale = w_spread > 0 and is_extreme(standard_deviation(y[used]) / w_spread)
    return units_for(y, weights, rescale), units_for(w, weights, rescale)


def coefficient_units(y: Array, w: Array, weights: Array | None) -> tuple[Units, Units, Units]:
    """Also the weights' units. grf's threshold is on a determinant, which several mildly small scales can reach."""
    typical = _typical(weights)
    log_spreads = np.log2([standard_deviation(column) or 1.0 for column in w.T])
    if _SMALLEST_LOG_DETERMINANT < np.sum(2 * log_spreads + np.log2(_ROWS_IN_A_NODE * typical)) < 500:
        return common_units(y, weights), Units(), Units()
    return (
        common_units(y, weights),
        Units(scale=_power_of_two(2 ** log_spreads.mean())),
        Units(scale=_power_of_two(typical)),
    )


def working_weights(rows: Any, match_r: bool) -> tuple[Array, Units]:
    typical = _typical(rows.weights)
    units = Units(scale=_power_of_two(typical)) if is_extreme(typical) and not match_r else Units()
    return np.ones(len(rows)) if rows.weights is None else units.apply(rows.weights), units


def departures_of(*all_units: Units) -> tuple[Departure, ...]:
    rescaled = {Departure.UNITS for units in all_units if units.scale != 1}
    return tuple(sorted(rescaled | {Departure.OFFSET for units in all_units if units.offset}))


def _typical(weights: Array | None) -> float:
    return 1.0 if weights is None else float(weights[weights > 0].mean())


def _power_of_two(size: float) -> float:
    return math.ldexp(0.5, math.frexp(size)[1]) if size else 1.0
