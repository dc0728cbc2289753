"""`maq`, and the curve that it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import Sample, check_fitted_matrix, check_sample
from twinforest.core.departures import Departure
from twinforest.core.machine import thread_count
from twinforest.core.messages import counted
from twinforest.core.ranking import check_num_samples
from twinforest.core.results import FewEstimates, normal_intervals
from twinforest.core.tables import as_frame
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers
from twinforest.core.weighting import Weighted, few_cluster_degrees
from twinforest.estimators.shared.coefficients import is_named
from twinforest.estimators.shared.docstrings import documented
from twinforest.native.arithmetic import sums
from twinforest.native.policy.curves import Curve, CurveSpec
from twinforest.native.policy.paths import CONTROL, Points

_FEWEST_CLUSTERS = 4
# maq counts a spend as lying on a step if it is no further past it than this share of the next.
_ON_A_STEP = 1e-10

Measure = Callable[["QiniCurve", float, Points | None], float]
"""A number from a curve at a spend: from the curve itself, or from one of its replicates."""


@documented
def maq(
    reward: Table,
    cost: Table,
    scores: Table,
    *,
    budget: float | None = None,
    target_with_covariates: bool = True,
    R: int = 0,
    sample_weight: Vector | None = None,
    clusters: Vector | None = None,
    tie_breaker: Vector | None = None,
    num_threads: int | None = None,
    seed: Any = 42,
    match_r: bool = False,
) -> "QiniCurve":
    """Trace the gain from spending a growing budget on the best rows and arms, as `maq::maq` does.

    Parameters
    ----------
    reward : vector, or table of rows × arms
        Each arm's predicted effect against the control, from a fit on other rows than these. maq's `reward`.
    cost : number, vector or table
        What each arm costs, above 0: one number, one for each arm, or a row of them for each row. maq's `cost`.
    scores : vector, or table of rows × arms
        The effects' evaluation scores, as from `get_scores` or `get_aipw_scores`. maq's `DR.scores`.
    budget : float
        The mean spend at which to stop. By default the curve runs until nothing more is worth buying. maq's `budget`.
    target_with_covariates : bool
        Without this, all rows count as the average one, which gives a baseline. maq's `target.with.covariates`.
    R : int
        The number of half-samples behind the standard errors. With 0, those are 0, as in maq, and the intervals NaN.
    sample_weight : vector
        Each row's sampling weight, above 0. maq's `sample.weights`.
    clusters : vector
        Each row's cluster. Half-samples then draw whole clusters.
    tie_breaker : vector
        Of rows that tie, the lowest goes first. By default they share the budget. maq's `tie.breaker`.
    num_threads : int
        How many threads each call uses, by default all cores. It never changes a result.
    seed : int
        For the half-samples. Curves that are to be compared need the same one.

    Returns
    -------
    QiniCurve
        It gives gains, comparisons and allocations at any spend.

    Examples
    --------
    $curve
    >>> round(curve.average_gain(0.2).estimate, 2)
    0.78
    """
    cost = pd.Series(cost) if isinstance(cost, dict) else cost
    per_row = {"scores": scores, "tie_breaker": tie_breaker}
    is_per_row = isinstance(cost, pd.DataFrame) or (isinstance(cost, pd.Series) and len(cost) == len(reward))
    frame, match_r = as_frame(reward, "reward"), settings.flag("match_r", match_r)
    if not frame.size:
        raise ValueError("reward is empty. Give it a row for each unit, and a column for each arm.")
    rewards = np.column_stack([check_numbers(column, "reward", len(frame)) for _, column in frame.items()])
    labelled = pd.DataFrame(rewards, frame.index) if isinstance(reward, pd.Series | pd.DataFrame) else rewards
    sample = check_sample(labelled, sample_weight, clusters, **per_row, cost=cost if is_per_row else None)
    named = frame.shape[1] > 1 and is_named(reward)
    arms = frame.columns.tolist() if named else list(range(1, frame.shape[1] + 1))
    costs, matrix = check_fitted_matrix(cost, "cost", sample, arms, named), _check_scores(scores, sample, arms, named)
    if costs is None or (costs <= 0).any():
        raise ValueError("cost must be above 0 for every arm and row. The control is free, and needs no column.")
    if tie_breaker is not None:
        tie_breaker = check_numbers(sample.align(tie_breaker, "tie_breaker"), "tie_breaker", sample.num_rows)
    spec = CurveSpec(
        rewards,
        costs,
        matrix,
        _check_rows(sample),
        tie_breaker,
        math.inf if budget is None else settings.number_in("budget", budget, 0, math.inf, "(]"),
        settings.flag("target_with_covariates", target_with_covariates),
        check_num_samples(R),
        settings.forest_seed(seed),
        match_r,
    )
    threads = thread_count(num_threads, "num_threads")
    return QiniCurve._of(Curve(spec, threads), arms, sample.index if sample.has_user_index else None, threads)


def _check_scores(scores: Table, sample: Sample, arms: list[Any], named: bool) -> Array:
    frame = as_frame(scores, "scores")
    if frame.shape != (sample.num_rows, len(arms)):
        advice = " Each is an arm's effect, so subtract the control's column." * (frame.shape[1] == len(arms) + 1)
        raise ValueError(f"scores has the shape {frame.shape}, but reward has {sample.X.shape}.{advice}")
    matrix = check_fitted_matrix(scores, "scores", sample, arms, named)
    assert matrix is not None
    return matrix


def _check_rows(sample: Sample) -> Weighted:
    if sample.clusters is not None and sample.num_units < _FEWEST_CLUSTERS:
        raise ValueError(f"There are {counted(sample.num_units, 'cluster')}, but half-samples need at least four.")
    if sample.weights is None:
        return Weighted(np.full(sample.num_rows, 1 / sample.num_rows), sample.clusters)
    if not sample.weights.all():
        raise ValueError("sample_weight must be above 0 here. Leave out the rows of weight 0.")
    return Weighted(sample.weights / sums.total(sample.weights), sample.clusters)


@dataclass(repr=False, eq=False)
class QiniCurve:
    """The mean gain against the mean spend, as `maq` returns it. `plots.qini` draws it.

    Attributes
    ----------
    arms : list
        The names of the reward's columns, or else their numbers from 1.

    Examples
    --------
    >>> from twinforest import maq
    >>> maq([2.0, 1.0, -1.0], 1, [3.0, 1.5, 0.0]).path.round(2)
       spend  gain  std_error  row  arm
    0   0.33   1.0        0.0    0    1
    1   0.67   1.5        0.0    1    1
    """

    arms: list[Any]
    _curve: Curve = field(init=False)
    _index: pd.Index | None = field(init=False)
    _threads: int = field(init=False)
    _scale: float = field(init=False, default=1.0)

    @classmethod
    def _of(cls, curve: Curve, arms: list[Any], index: pd.Index | None, num_threads: int, scale: float = 1.0) -> Self:
        made = cls(arms)
        made._curve, made._index, made._threads, made._scale = curve, index, num_threads, scale
        return made

    @property
    def departures(self) -> tuple[Departure, ...]:
        """The differences from R that applied to the curve. An answer lists those of its own too."""
        return (*self._curve.departures, *[Departure.FEW_CLUSTERS] * (self._degrees is not None))

    @property
    def end(self) -> float:
        """The spend at which the curve stops: the budget, or where nothing more is worth buying."""
        return self._scale * min(self._curve.spec.budget, float(self._curve.spends.max(initial=0)))

    @property
    def path(self) -> pd.DataFrame:
        """For each step, the `spend`, `gain` and `std_error` after it, and the `row` that it gives a new `arm`."""
        curve, count = self._curve, len(self._curve.spends)
        amounts = {"spend": curve.spends, "gain": curve.gains, "std_error": curve.std_errors}
        moves = {"row": curve.moves.rows[:count], "arm": pd.Index(self.arms)[curve.moves.arms[:count]]}
        return pd.DataFrame({name: values * self._scale for name, values in amounts.items()} | moves)

    @documented
    def average_gain(self, spend: float | Vector, level: float = 0.95) -> FewEstimates:
        """Give the gain over treating nobody, as `maq::average_gain` does.

        Returns
        -------
        FewEstimates
            `estimate`, `std_error`, `lower` and `upper` at each spend.

        Examples
        --------
        $curve
        >>> round(curve.average_gain(0.2).std_error, 2)
        0.06
        """
        spends = self._check_spends(spend)
        gains = [self._gain(each, None) for each in spends]
        errors = [self._interpolated(each, lambda places: self._curve.std_errors[places]) for each in spends]
        return self._result("Average gain", spends, gains, errors, level, self._departures_at(spends))

    @documented
    def difference_gain(self, other: "QiniCurve", spend: float | Vector, level: float = 0.95) -> FewEstimates:
        """Give this curve's gain less another's, with a paired standard error, as `maq::difference_gain` does.

        Returns
        -------
        FewEstimates
            `estimate`, `std_error`, `lower` and `upper` at each spend.

        Examples
        --------
        $curve
        >>> baseline = twinforest.maq(effects, 1, scores, R=200, target_with_covariates=False)
        >>> round(curve.difference_gain(baseline, 0.2).estimate, 2)
        0.27
        """
        return self._compare("Difference in gain", other, spend, level, QiniCurve._gain)

    @documented
    def integrated_difference(self, other: "QiniCurve", spend: float | Vector, level: float = 0.95) -> FewEstimates:
        """Give the area between this curve and another, from 0 to the spend.

        Under `match_r=True` it is what `maq::integrated_difference` gives, which is a mean over the curves' steps.

        Returns
        -------
        FewEstimates
            `estimate`, `std_error`, `lower` and `upper` at each spend.

        Examples
        --------
        $curve
        >>> baseline = twinforest.maq(effects, 1, scores, R=200, target_with_covariates=False)
        >>> round(curve.integrated_difference(baseline, 1).estimate, 2)
        0.25
        """
        if self._curve.spec.match_r:
            return self._compare("Difference in mean gain", other, spend, level, QiniCurve._mean_gain)
        found = self._compare("Area between the curves", other, spend, level, QiniCurve._area)
        own = [each for each in found.departures if each != Departure.FIRST_STEP]
        return replace(found, departures=(*own, Departure.CURVE_AREA))

    @documented
    def predict(self, spend: float, type: str = "matrix") -> Array:
        """Give the allocation that the spend buys, as maq's `predict` does.

        Parameters
        ----------
        spend : float
            The mean spend for each row, or the total once the curve is scaled.
        type : {"matrix", "vector"}
            Each row's chance of each arm, which spends the amount exactly, or each row's arm, which stays within it.

        Returns
        -------
        array
            Rows × arms, or for each row the arm's number from 1, with 0 for the control.

        Examples
        --------
        $curve
        >>> curve.predict(0.2).sum().round(2).item()
        40.0
        """
        curve, (spend,) = self._curve, self._check_spends(settings.number_in("spend", spend, 0, math.inf, "[]"))
        count, _ = self._locate(spend)
        if settings.one_of("type", type, ("matrix", "vector")) == "vector":
            return self._arms_after(count) + 1
        # The spend falls within one step, or within one run of steps that tie. It mixes the allocations at its ends.
        corners = np.append(0, 1 + np.flatnonzero(curve.steps.ends_tie[: len(curve.spends)]))
        place = int(np.searchsorted(corners, count, side="right")) - 1
        first, last = corners[place], corners[min(place + 1, len(corners) - 1)]
        start, end = np.append(0, curve.spends * self._scale)[[first, last]]
        share = (spend - start) / (end - start) if last > first and (count or not curve.spec.match_r) else 0.0
        before, after = (self._arms_after(each)[:, None] == np.arange(len(self.arms)) for each in (first, last))
        return np.where(before & after, 1.0, (1 - share) * before + share * after)

    @documented
    def scale(self, factor: float) -> Self:
        """Turn means into totals for a population, as `maq::scale_maq` does.

        Parameters
        ----------
        factor : float
            The size of the population. Spends, gains, their errors and the budget are all multiplied by it.

        Returns
        -------
        QiniCurve
            A new curve.

        Examples
        --------
        $curve
        >>> round(curve.scale(1000).average_gain(200).estimate)
        775
        """
        scale = self._scale * settings.number_in("factor", factor, 0, math.inf)
        return self._of(self._curve, self.arms, self._index, self._threads, scale)

    def __repr__(self) -> str:
        curve = self._curve
        sizes = [counted(len(curve.spec.rewards)), counted(len(self.arms), "arm"), counted(len(curve.spends), "step")]
        spend, gain = self.end, self._gain(self.end, None)
        lines = [f"Qini curve of {', '.join(sizes)}. It ends at the spend {spend:.6g}, with the gain {gain:.6g}."]
        return "\n".join(lines + [departure.notice for departure in self.departures])

    @property
    def _degrees(self) -> int | None:
        return few_cluster_degrees(self._curve.spec.rows, self._curve.spec.match_r)

    def _arms_after(self, count: int) -> Array:
        """A row's later step overwrites its earlier one."""
        arms, moves = np.full(len(self._curve.spec.rewards), CONTROL), self._curve.moves
        arms[moves.rows[:count]] = moves.arms[:count]
        return arms

    def _check_spends(self, spend: float | Vector) -> list[float]:
        spends = [settings.number_in("spend", each, 0, math.inf, "[]") for each in np.ravel(spend).tolist()]
        budget = self._curve.spec.budget * self._scale
        if not self._curve.is_complete and max(spends) > budget:
            raise ValueError(
                f"The curve stops at budget={budget:g}, below the spend {max(spends):g}. Raise the budget."
            )
        return spends

    def _locate(self, spend: float) -> tuple[int, float]:
        """How many steps the spend pays for, and its share of the next."""
        spends = self._curve.spends * self._scale
        count = int(np.searchsorted(spends, spend, side="right"))
        if count == len(spends) or (not count and self._curve.spec.match_r):
            return count, 0.0
        start = spends[count - 1] if count else 0.0
        return count, (spend - start) / (spends[count] - start)

    def _interpolated(self, spend: float, values_at: Callable[[slice], Array]) -> float:
        count, share = self._locate(spend)
        values = np.append([0.0] * (not count), values_at(slice(max(count - 1, 0), count + 1)))
        return self._scale * (values[0] + (values[-1] - values[0]) * share)

    def _gains_at(self, places: slice, replicate: Points | None) -> Array:
        return self._curve.gains[places] if replicate is None else self._curve.gains_of(replicate, places)

    def _gain(self, spend: float, replicate: Points | None) -> float:
        return self._interpolated(spend, lambda places: self._gains_at(places, replicate))

    def _mean_gain(self, spend: float, replicate: Points | None) -> float:
        (count, share), spends = self._locate(spend), self._curve.spends
        gains = self._scale * self._gains_at(slice(count), replicate)
        gains = np.append(gains, self._gain(spend, replicate)) if share >= _ON_A_STEP else gains
        if not count or np.isnan(gains).all():
            return math.nan if count else 0.0
        return np.nanmean(gains) + (gains[-1] * (spend - self._scale * spends[-1]) if count == len(spends) else 0)

    def _area(self, spend: float, replicate: Points | None) -> float:
        curve, end = self._curve, spend / self._scale
        spends, gains = (np.append(0, curve.spends), np.append(0, curve.gains)) if replicate is None else replicate
        count = np.searchsorted(spends, end)
        heights = np.append(gains[:count], np.interp(end, spends, gains))
        return float(np.trapezoid(heights, np.append(spends[:count], end))) * self._scale**2

    def _departures_at(self, spends: list[float]) -> tuple[Departure, ...]:
        is_early = any(not count and share for count, share in map(self._locate, spends))
        return (*self.departures, *[Departure.FIRST_STEP] * is_early)

    def _compare(self, title: str, other: "QiniCurve", spend: Any, level: float, measure: Measure) -> FewEstimates:
        self._check_pair(other)
        spends = other._check_spends(self._check_spends(spend))

        def replicated(curve: QiniCurve) -> Array:
            def work(block: range, replicate: Callable[[int], Points]) -> list[list[float]]:
                return [[measure(curve, each, points) for each in spends] for points in map(replicate, block)]

            return np.concatenate([np.empty((0, len(spends))), *curve._curve.for_each_block(work, curve._threads)])

        errors = pd.DataFrame(replicated(self) - replicated(other)).std().fillna(0).tolist()
        differences = [measure(self, each, None) - measure(other, each, None) for each in spends]
        departures = tuple(dict.fromkeys([*self._departures_at(spends), *other._departures_at(spends)]))
        return self._result(title, spends, differences, errors, level, departures)

    def _check_pair(self, other: "QiniCurve") -> None:
        if not isinstance(other, QiniCurve):
            raise ValueError(f"other must be a curve from maq, not {other!r}.")
        ours, theirs = self._curve.spec, other._curve.spec
        are_equal = {
            "seed": ours.seed == theirs.seed,
            "R": ours.num_replicates == theirs.num_replicates,
            "match_r": ours.match_r == theirs.match_r,
            "rows": len(ours.rewards) == len(theirs.rewards)
            and (self._index is None or other._index is None or self._index.equals(other._index)),
            "clusters": ours.match_r
            or np.array_equal(np.asarray(ours.rows.clusters), np.asarray(theirs.rows.clusters)),
            "sample_weight": ours.match_r
            or (
                len(ours.rewards) == len(theirs.rewards) and np.allclose(ours.rows.weights, theirs.rows.weights, atol=0)
            ),
        }
        for name in (name for name, holds in are_equal.items() if not holds):
            raise ValueError(f"The curves differ in their {name}, so their half-samples cannot be paired.")

    def _result(
        self,
        title: str,
        spends: list[float],
        estimates: list[float],
        errors: list[float],
        level: float,
        departures: tuple[Departure, ...],
    ) -> FewEstimates:
        index, level = pd.Index(spends, name="spend"), settings.confidence_level(level)
        table = normal_intervals(np.array(estimates), np.square(errors), level, index, None, self._degrees)
        if not self._curve.spec.num_replicates:
            table = table.assign(lower=np.nan, upper=np.nan)
        return FewEstimates(title, table, departures)
