"""One of the two fits in a comparison."""

from dataclasses import dataclass
from typing import Any

from twinforest.validation.quantities import Readings


@dataclass(frozen=True)
class Side:
    """One of the two fits in a `Comparison`.

    Attributes
    ----------
    fit : fitted estimator
        A copy of the estimator that was given.
    seconds : float
        The time of `fit` alone, without compiling, or starting R.
    readings : Readings
        All that was read from the fit for the comparison.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> comparison = validation.compare(CausalForest(num_trees=100, seed=1), data.X, data.y, data.w)
    >>> round(comparison.reference.average.estimate, 1)
    2.9
    """

    fit: Any
    seconds: float
    readings: Readings

    @property
    def average(self) -> Any:
        """The fit's average effect, or None if it gave none."""
        return self.readings.average
