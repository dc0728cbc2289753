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
    """A titled table with a row for each quantity, such as the terms of a linear projection.

    Its columns are also attributes, so `result.estimate` is `result.table["estimate"]`.

    Attributes
    ----------
    title : str
        What was estimated.
    table : DataFrame
        The columns `estimate` and `std_error`, with `lower` and `upper` for averages, or with `t_value` and `p_value`
        for a regression. R prints a regression's as "Estimate", "Std. Error", "t value" and "Pr(>|t|)".
    departures : tuple of Departure
        The differences from R that applied to the fit or to this analysis.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> forest.best_linear_projection(data.X[:, :2]).estimate.round(1).tolist()
    [0.1, 3.0, 2.4]
    """

    title: str
    table: pd.DataFrame
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of_averages(
        cls, title: str, averages: list[Average], index: pd.Index, level: float, departures: tuple[Departure, ...]
    ) -> Self:
        """Make a table of several average effects, with their intervals.

        Parameters
        ----------
        title : str
            What was estimated.
        averages : list of Average
            They must be over the same rows, since the first gives the departures and degrees of freedom of all.
        index : pandas.Index
            A label for each average.
        level : float
            The confidence level of the intervals.
        departures : tuple of Departure
            Those of the fit.

        Returns
        -------
        Estimates
            With the columns `estimate`, `std_error`, `lower` and `upper`.

        Examples
        --------
        >>> import pandas as pd
        >>> from twinforest.core.results import Average, Estimates
        >>> Estimates.of_averages("Arms", [Average(1.0, 0.5)], pd.Index(["b - a"]), 0.95, ()).table.round(2)
               estimate  std_error  lower  upper
        b - a       1.0        0.5   0.02   1.98
        """
        estimates, std_errors = np.array([average[:2] for average in averages]).T
        table = normal_intervals(estimates, std_errors**2, level, index, None, averages[0].degrees_of_freedom)
        return cls(title, table, (*departures, *averages[0].departures))

    @classmethod
    def of_regression(cls, title: str, table: Array, names: list[str], departures: tuple[Departure, ...]) -> Self:
        """Make a table of a regression's coefficients.

        Parameters
        ----------
        title : str
            What was estimated.
        table : array of shape (terms, 4)
            Each term's estimate, standard error, t value and p-value.
        names : list of str
            The names of the terms.
        departures : tuple of Departure
            Those that applied.

        Returns
        -------
        Estimates
            With the columns `estimate`, `std_error`, `t_value` and `p_value`.

        Raises
        ------
        ValueError
            If a term or a number is missing.

        Examples
        --------
        >>> import numpy as np
        >>> from twinforest import Estimates
        >>> Estimates.of_regression("Slopes", np.array([[1.0, 0.5, 2.0, 0.046]]), ["age"], ()).table
             estimate  std_error  t_value  p_value
        age       1.0        0.5      2.0    0.046
        """
        if table.shape != (len(names), 4) or not np.isfinite(table).all():
            raise ValueError(
                "The standard errors cannot be computed: a term has no variation, or rests on one row or cluster. "
                'Drop it, or use vcov_type="HC1".'
            )
        return cls(title, pd.DataFrame(table, names, ["estimate", "std_error", "t_value", "p_value"]), departures)

    def to_frame(self) -> pd.DataFrame:
        """Copy the table.

        Returns
        -------
        DataFrame
            Changing it leaves this result as it is.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
        >>> list(forest.test_calibration().to_frame())
        ['estimate', 'std_error', 't_value', 'p_value']
        """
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


class FewEstimates(Estimates):
    """`Estimates` that often have a single row. `estimate` and the like are then plain numbers.

    Attributes
    ----------
    title : str
        What was estimated.
    table : DataFrame
        The columns `estimate`, `std_error`, `lower` and `upper`.
    departures : tuple of Departure
        The differences from R that applied.

    Examples
    --------
    >>> from twinforest import maq
    >>> maq([2.0, 1.0], 1, [3.0, 1.0]).average_gain(0.5).estimate
    1.5
    """

    def _column(self, name: str) -> Any:
        return float(self.table[name].iloc[0]) if len(self.table) == 1 else self.table[name]


@dataclass(frozen=True)
class AverageEffect:
    """An average treatment effect with its interval, as `average_treatment_effect` returns it.

    Attributes
    ----------
    estimate : float
        The average effect. grf calls it `estimate` too.
    std_error : float
        Its standard error, which is grf's `std.err`.
    lower, upper : float
        The limits of the interval.
    level : float
        The confidence level of the interval.
    target_sample : str
        The rows that the average is over, such as "all" or "treated". grf calls it `target.sample`.
    method : str
        How the average was estimated, such as "AIPW".
    treated : object
        The value of w that counts as treated, or None when the effect is per unit of w.
    departures : tuple of Departure
        Those of the fit, and those that applied to this average.
    event : object
        If the effect is on a probability, the value of y whose probability that is.
    degrees_of_freedom : int or None
        Those of Student's t, if the interval rests on that and not on the normal distribution.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> average = forest.average_treatment_effect()
    >>> round(average.estimate, 1), round(average.std_error, 1)
    (2.9, 0.2)
    """

    estimate: float
    std_error: float
    lower: float
    upper: float
    level: float = 0.95
    target_sample: str = "all"
    method: str = "AIPW"
    treated: Any = None
    departures: tuple[Departure, ...] = ()
    event: Any = None
    degrees_of_freedom: int | None = None

    @classmethod
    def normal(cls, estimate: float, std_error: float, level: float, **details: Any) -> Self:
        """Make an average with a normal interval, as your own estimator's `average_treatment_effect` might.

        Parameters
        ----------
        estimate, std_error : float
            The average effect and its standard error.
        level : float
            The confidence level of the interval.
        **details
            The other attributes, such as `method`.

        Returns
        -------
        AverageEffect
            With its limits filled in.

        Examples
        --------
        >>> from twinforest import AverageEffect
        >>> round(AverageEffect.normal(1.0, 0.5, 0.95, method="OLS").upper, 2)
        1.98
        """
        return cls.of(Average(estimate, std_error), level, **details)

    @classmethod
    def of(cls, average: Average, level: float, departures: tuple[Departure, ...] = (), **details: Any) -> Self:
        """Add an interval to the average that an engine computed.

        Parameters
        ----------
        average : Average
            If it has degrees of freedom, the interval rests on Student's t.
        level : float
            The confidence level of the interval.
        departures : tuple of Departure, optional
            Those of the fit. The average's own are added to them.
        **details
            The other attributes, such as `target_sample`.

        Returns
        -------
        AverageEffect
            With its limits filled in.

        Examples
        --------
        >>> from twinforest.core.results import Average, AverageEffect
        >>> round(AverageEffect.of(Average(1.0, 0.5, degrees_of_freedom=9), 0.95).upper, 2)
        2.13
        """
        estimate, std_error, degrees = float(average.estimate), float(average.std_error), average.degrees_of_freedom
        margin = margin_for(level, degrees) * std_error
        details |= {"departures": tuple(dict.fromkeys((*departures, *average.departures)))}
        return cls(
            estimate, std_error, estimate - margin, estimate + margin, level, degrees_of_freedom=degrees, **details
        )

    def to_frame(self) -> pd.DataFrame:
        """Give the average as a table.

        Returns
        -------
        DataFrame
            One row, labelled by the target sample, with `estimate`, `std_error`, `lower` and `upper`.

        Examples
        --------
        >>> from twinforest import AverageEffect
        >>> AverageEffect.normal(1.0, 0.5, 0.95).to_frame().round(2)
             estimate  std_error  lower  upper
        all       1.0        0.5   0.02   1.98
        """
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
