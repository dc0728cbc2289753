"""Reading from a fit the quantities that `compare` holds side by side, in the order in which they arise."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.bart.base import BaseBart
from twinforest.core.forest.base import BaseForest
from twinforest.core.typing import Array, Table

ROUNDING_TOLERANCE = 1e-9
SAMPLER_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Quantity:
    values: Array
    tolerance: float
    """Relative to the largest value in size. 0 demands the same bits."""


@dataclass
class Readings:
    quantities: dict[str, Quantity] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """Why a quantity that the estimator offers could not be had."""
    average: Any = None


def read_quantities(fit: Any, X_new: Table | None, is_causal: bool, average_options: dict[str, Any]) -> Readings:
    readings = Readings()
    points = () if X_new is None else (X_new,)
    rounding = SAMPLER_TOLERANCE if isinstance(fit, BaseBart) else ROUNDING_TOLERANCE
    tolerance = 0.0 if isinstance(fit, BaseForest) else rounding

    def add(name: str, values: Any, tolerance: float) -> None:
        readings.quantities[name] = Quantity(np.asarray(values, dtype=np.float64), tolerance)

    if hasattr(fit, "y_hat_") and hasattr(fit, "w_hat_"):
        add("nuisances", [fit.y_hat_, fit.w_hat_], tolerance)
    if isinstance(fit, BaseBart):
        add("split counts", fit.split_counts(), 0.0)
        if fit.event_ is None:
            add("sigma draws", fit.sigma_, rounding)
    add("effects" if is_causal else "predictions", fit.predict(*points), tolerance)
    try:
        add("variances", np.square(fit.estimate(*points)["std_error"]), rounding)
    except ValueError as error:
        readings.unavailable["variances"] = str(error)
    if hasattr(fit, "average_treatment_effect"):
        try:
            offered = {name: value for name, value in average_options.items() if value != "all"}
            readings.average = fit.average_treatment_effect(**offered)
            add("average effect", [readings.average.estimate, readings.average.std_error], rounding)
        except ValueError as error:
            readings.unavailable["average effect"] = str(error)
    return readings
