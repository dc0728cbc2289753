"""What estimators return."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.departures import Departure
from twinforest.core.typing import Array

INTERVAL_COLUMNS = ["estimate", "std_error", "lower", "upper"]


def normal_margin(level: float) -> float:
    """Half the width of a normal interval, in standard errors."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def normal_intervals(estimates: Array, variances: Array, level: float, index: pd.Index) -> pd.DataFrame:
    std_error = np.sqrt(variances)
    margin = normal_margin(level) * std_error
    return pd.DataFrame(
        np.column_stack([estimates, std_error, estimates - margin, estimates + margin]), index, INTERVAL_COLUMNS
    )


@dataclass(frozen=True)
class AverageEffect:
    """An average treatment effect with its interval."""

    estimate: float
    std_error: float
    lower: float
    upper: float
    level: float = 0.95
    target_sample: str = "all"
    method: str = "AIPW"
    treated: Any = None
    """The value of w that counts as treated, or None when the effect is per unit of w."""
    departures: tuple[Departure, ...] = ()
    """Those of the fit, and those that applied to this average."""

    @classmethod
    def normal(cls, estimate: float, std_error: float, level: float, **details: Any) -> "AverageEffect":
        estimate, std_error = float(estimate), float(std_error)
        margin = normal_margin(level) * std_error
        return cls(estimate, std_error, estimate - margin, estimate + margin, level, **details)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: getattr(self, name) for name in INTERVAL_COLUMNS}, index=[self.target_sample])

    def __str__(self) -> str:
        contrast = "per unit of w" if self.treated is None else f"treated: w = {self.treated!r}"
        return (
            f"Average effect ({self.target_sample}, {self.method}; {contrast}): {self.estimate:.6g}, "
            f"standard error {self.std_error:.4g}, "
            f"{100 * self.level:g}% interval [{self.lower:.4g}, {self.upper:.4g}]"
        )
