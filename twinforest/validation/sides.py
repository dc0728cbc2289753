"""One of the two fits in a comparison."""

from dataclasses import dataclass
from typing import Any

from twinforest.validation.quantities import Readings


@dataclass(frozen=True)
class Side:
    fit: Any
    seconds: float
    """For `fit` alone, without compiling, or starting R."""
    readings: Readings

    @property
    def average(self) -> Any:
        return self.readings.average
