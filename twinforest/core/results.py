"""What estimators return."""

import html
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from twinforest.core.departures import Departure
from twinforest.core.typing import Array

INTERVAL_COLUMNS = ["estimate", "std_error", "lower", "upper"]
_INTERVAL_INDEX = pd.Index(INTERVAL_COLUMNS)


def normal_margin(level: float) -> float:
    """Half the width of a normal interval, in standard errors."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def margin_for(level: float, degrees_of_freedom: float | None) -> float:
    """The same for Student's t, or for the normal distribution if there are no degrees of freedom."""
    if degrees_of_freedom is None:
        return normal_margin(level)
    return -float(special.stdtrit(degrees_of_freedom, (1 - level) / 2))


class Average(NamedTuple):
    """An average effect as an engine computes it."""

    estimate: float
    std_error: float
    departures: tuple[Departure, ...] = ()
    degrees_of_freedom: int | None = None

    def departing(self, *departures: Departure) -> "Average":
        return self._replace(departures=(*self.departures, *departures))


class Coefficients(NamedTuple):
    """A regression as an engine computes it."""

    table: Array
    """terms × (estimate, standard error, t, p)."""
    departures: tuple[Departure, ...] = ()


def normal_intervals(
    estimates: Array,
    variances: Array,
    level: float,
    index: pd.Index,
    labels: pd.Index | None = None,
    degrees_of_freedom: int | None = None,
) -> pd.DataFrame:
    """With `labels` for the estimates' columns, each of the four results has those columns under it."""
    std_error = np.sqrt(variances)
    margin = margin_for(level, degrees_of_freedom) * std_error
    columns = _INTERVAL_INDEX.copy() if labels is None else pd.MultiIndex.from_product([INTERVAL_COLUMNS, labels])
    return pd.DataFrame(np.column_stack([estimates, std_error, estimates - margin, estimates + margin]), index, columns)


@dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """A titled table with a row for each quantity. Its columns are also attributes."""

    title: str
    table: pd.DataFrame
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of_averages(
        cls, title: str, averages: list[Average], index: pd.Index, level: float, departures: tuple[Departure, ...]
    ) -> Self:
        """The averages are over the same rows, so they share their departures and degrees of freedom."""
        estimates, std_errors = np.array([average[:2] for average in averages]).T
        table = normal_intervals(estimates, std_errors**2, level, index, None, averages[0].degrees_of_freedom)
        return cls(title, table, (*departures, *averages[0].departures))

    @classmethod
    def of_regression(cls, title: str, table: Array, names: list[str], departures: tuple[Departure, ...]) -> Self:
        if table.shape != (len(names), 4) or not np.isfinite(table).all():
            raise ValueError(
                "The standard errors cannot be computed: a term has no variation, or rests on one row or cluster. "
                'Drop it, or use vcov_type="HC1".'
            )
        return cls(title, pd.DataFrame(table, names, ["estimate", "std_error", "t_value", "p_value"]), departures)

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("table", ()):
            return self._column(name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def _column(self, name: str) -> Any:
        return self.table[name]

    def __repr__(self) -> str:
        return f"{self.title}\n{self.table.to_string(float_format='{:.6g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.title)}</p>{self.table.to_html()}"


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
    event: Any = None
    """If the effect is on a probability, the value of y whose probability that is."""
    degrees_of_freedom: int | None = None
    """Of Student's t, if the interval rests on that and not on the normal distribution."""

    @classmethod
    def normal(cls, estimate: float, std_error: float, level: float, **details: Any) -> Self:
        """With a normal interval. `details` are the other fields."""
        return cls.of(Average(estimate, std_error), level, **details)

    @classmethod
    def of(cls, average: Average, level: float, departures: tuple[Departure, ...] = (), **details: Any) -> Self:
        """`departures` are those of the fit."""
        estimate, std_error, degrees = float(average.estimate), float(average.std_error), average.degrees_of_freedom
        margin = margin_for(level, degrees) * std_error
        details |= {"departures": tuple(dict.fromkeys((*departures, *average.departures)))}
        return cls(
            estimate, std_error, estimate - margin, estimate + margin, level, degrees_of_freedom=degrees, **details
        )

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: getattr(self, name) for name in INTERVAL_COLUMNS}, index=[self.target_sample])

    def __str__(self) -> str:
        contrast = "per unit of w" if self.treated is None else f"treated: w = {self.treated!r}"
        target = "overlap-weighted" if self.target_sample == "overlap" else self.target_sample
        outcome = "" if self.event is None else f" on the probability that y = {self.event!r}"
        return (
            f"Average effect{outcome} ({target}, {self.method}; {contrast}): {self.estimate:.6g}, "
            f"standard error {self.std_error:.4g}, "
            f"{100 * self.level:g}% interval [{self.lower:.4g}, {self.upper:.4g}]"
        )
