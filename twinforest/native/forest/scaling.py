"""Moving data away from the scales at which grf's arithmetic fails: the departures "units" and "offset".

Scales are powers of two, so converting to them and back changes no bit.
"""

import math
from dataclasses import dataclass

import numpy as np

from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.core.vectors import varies

_SMALLEST_SCALE = 2.0**-10
_LARGEST_SCALE = 2.0**100
_LARGEST_OFFSET = 1e6
_SMALLEST_LOG_DETERMINANT = -16
_ROWS_IN_A_NODE = 16


@dataclass(frozen=True)
class Scaling:
    """A forest sees (value - offset) / scale."""

    offset: float | tuple[float, ...] = 0.0
    """One for each column, if there are several."""
    scale: float = 1.0

    def apply(self, values: Array) -> Array:
        return values if self == Scaling() else (values - np.array(self.offset)) / self.scale

    def per(self, other: "Scaling") -> "Scaling":
        """The scaling of a slope of this variable on another."""
        return Scaling(scale=self.scale / other.scale)

    def restore(self, values: Array) -> Array:
        return values if self == Scaling() else values * self.scale + np.array(self.offset)


def standard_deviation(values: Array) -> float:
    """Safe where the squares would overflow or underflow."""
    scale = _power_of_two(float(np.abs(values).max()))
    return float(np.std(values / scale)) * scale


def is_extreme(scale: float) -> bool:
    return scale > 0 and not _SMALLEST_SCALE <= scale <= _LARGEST_SCALE


def scaling_for(values: Array, weights: Array | None, rescale: bool = False) -> Scaling:
    """A scaling that leaves ordinary data alone. `rescale` asks for a scale near 1 in any case."""
    used = values if weights is None else values[weights > 0]
    spread, centre = standard_deviation(used), float(used.mean())
    return Scaling(
        offset=centre if abs(centre) > _LARGEST_OFFSET * spread > 0 else 0.0,
        scale=_power_of_two(spread) if rescale or is_extreme(spread) else 1.0,
    )


def common_scaling(columns: Array, weights: Array | None, rescale: bool = False) -> Scaling:
    """One scale for all columns, since their relative sizes decide the splits. The widest sets it."""
    each = [scaling_for(column, weights, rescale) for column in columns.T]
    is_varying = varies(columns, weights)
    spreads = is_varying * [standard_deviation(column) for column in columns.T]
    # A constant column has no spread of its own, but its rounding errors can drown that of the others.
    levels = columns[0 if weights is None else weights.argmax()]
    far_levels = np.where(np.abs(levels) > _LARGEST_OFFSET * spreads.max(), levels, 0.0)
    offsets = tuple(np.where(is_varying, [scaling.offset for scaling in each], far_levels).tolist())
    return Scaling(offsets if any(offsets) else 0.0, each[spreads.argmax()].scale)


def effect_scalings(y: Array, w: Array, weights: Array | None) -> tuple[Scaling, Scaling]:
    # Effects can be tiny though y and w are ordinary, as with a probability per dollar.
    used = slice(None) if weights is None else weights > 0
    w_spread = standard_deviation(w[used])
    rescale = w_spread > 0 and is_extreme(standard_deviation(y[used]) / w_spread)
    return scaling_for(y, weights, rescale), scaling_for(w, weights, rescale)


def coefficient_scalings(y: Array, w: Array, weights: Array | None) -> tuple[Scaling, Scaling, Scaling]:
    """For y, w and the weights. grf's threshold is on a determinant, which several mildly small scales can reach."""
    typical = _typical(weights)
    log_spreads = np.log2([standard_deviation(column) or 1.0 for column in w.T])
    if _SMALLEST_LOG_DETERMINANT < np.sum(2 * log_spreads + np.log2(_ROWS_IN_A_NODE * typical)) < 500:
        return common_scaling(y, weights), Scaling(), Scaling()
    return (
        common_scaling(y, weights),
        Scaling(scale=_power_of_two(2 ** log_spreads.mean())),
        Scaling(scale=_power_of_two(typical)),
    )


def working_weights(sample: Sample, match_r: bool) -> tuple[Array, Scaling]:
    """The weights that a forest sees, which are all 1 if the user gave none, and their scaling."""
    typical = _typical(sample.weights)
    scaling = Scaling(scale=_power_of_two(typical)) if is_extreme(typical) and not match_r else Scaling()
    return np.ones(sample.num_rows) if sample.weights is None else scaling.apply(sample.weights), scaling


def departures_of(*scalings: Scaling) -> tuple[Departure, ...]:
    rescaled = {Departure.UNITS for scaling in scalings if scaling.scale != 1}
    return tuple(sorted(rescaled | {Departure.OFFSET for scaling in scalings if scaling.offset}))


def _typical(weights: Array | None) -> float:
    return 1.0 if weights is None else float(weights[weights > 0].mean())


def _power_of_two(size: float) -> float:
    return math.ldexp(0.5, math.frexp(size)[1]) if size else 1.0
