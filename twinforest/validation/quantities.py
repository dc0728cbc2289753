"""Reading from a fit the quantities that `compare` holds side by side, in the order in which they arise."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.core.bart.base import BaseBart
from twinforest.core.forest.base import ForestEstimator
from twinforest.core.forest.causal import BaseCausalSurvivalForest
from twinforest.core.forest.multiple import BaseLMForest, BaseMultiArmCausalForest
from twinforest.core.forest.regression import BaseLocalLinearForest
from twinforest.core.typing import Array, Table

ROUNDING_TOLERANCE = 1e-9
SAMPLER_TOLERANCE = 1e-8
_SOLVING_FORESTS = (BaseCausalSurvivalForest, BaseLMForest, BaseLocalLinearForest, BaseMultiArmCausalForest)


def rounding_caveat(fit: Any) -> str | None:
    """Why this fit's trees can differ from grf's although both are right."""
    if (
        isinstance(fit, _SOLVING_FORESTS)
        and getattr(fit, "enable_ll_split", True)
        and getattr(fit, "target", "RMST") == "RMST"
    ):
        return "Here grf's choice between tied splits depends on the processor. Use validation.check_seed_noise."
    return None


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
    tolerance = 0.0 if isinstance(fit, ForestEstimator) and not isinstance(fit, _SOLVING_FORESTS) else rounding

    def add(name: str, values: Any, tolerance: float) -> None:
        readings.quantities[name] = Quantity(np.asarray(values, dtype=np.float64), tolerance)

    if nuisances := [
        getattr(fit, name) for name in ("y_hat_", "w_hat_", "z_hat_") if getattr(fit, name, None) is not None
    ]:
        add("nuisances", np.column_stack(nuisances), tolerance)
    if isinstance(fit, BaseBart):
        add("split counts", fit.split_counts(), 0.0)
        if fit.event_ is None:
            add("sigma draws", fit.sigma_, rounding)
    add("effects" if is_causal else "predictions", fit.predict(*points), tolerance)
    try:
        if hasattr(fit, "estimate"):
            add("variances", np.square(fit.estimate(*points)["std_error"]), rounding)
    except ValueError as error:
        readings.unavailable["variances"] = str(error)
    if hasattr(fit, "average_treatment_effect"):
        try:
            readings.average = fit.average_treatment_effect(**average_options)
            add("average effect", [readings.average.estimate, readings.average.std_error], rounding)
        except ValueError as error:
            readings.unavailable["average effect"] = str(error)
    return readings
