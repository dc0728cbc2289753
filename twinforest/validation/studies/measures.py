"""How well a method did: the measures of Morris, White & Crowther (2019), each with its Monte Carlo standard error.

Errors at the points of one replication are correlated, so standard errors are always over replications. They assume
no distribution. A measure that is not a mean gets the jackknife's: it is computed as an array that holds its value
with each replication left out in turn, and last its value with all.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from twinforest.core.typing import Array
from twinforest.validation.designs import ROWS
from twinforest.validation.studies.outcomes import ESTIMATE, FIELDS, LOWER, P_VALUE, STD_ERROR, TRUTH, UPPER, Outcome

OwnMeasures = Mapping[str, Callable[[pd.DataFrame], Any]]
RATES = ("coverage", "bias_eliminated_coverage", "rejection_rate")
MEASURES = (
    *("bias", "mse", "coverage", "width", "estimated_variance", "empirical_variance", "variance_ratio"),
    *("mean_absolute_bias", "rmse", "empirical_se", "model_se", "relative_error", "relative_precision"),
    *("bias_eliminated_coverage", "rejection_rate", "seconds"),
)
# An interval that ends exactly at the truth covers it, even after rounding.
_ROUNDING = 1e-12
_FEWEST_FOR_A_VARIANCE = 3
_BOOTSTRAP_SAMPLES = 200


class Measure(NamedTuple):
    value: float
    mcse: float
    replications: int


@dataclass(frozen=True)
class TargetResults:
    """One target's results from the replications of one design and method."""

    target: str
    outcomes: list[Outcome]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], target: str) -> Self:
        return cls(target, [outcome for outcome in outcomes if target in outcome.results])

    def __len__(self) -> int:
        return len(self.outcomes)

    @functools.cached_property
    def values(self) -> Array:
        """All replications' points × `FIELDS`."""
        return np.concatenate([np.empty((0, len(FIELDS))), *(each.results[self.target] for each in self.outcomes)])

    @functools.cached_property
    def sizes(self) -> Array:
        return np.array([len(outcome.results[self.target]) for outcome in self.outcomes], np.int64)

    @functools.cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @functools.cached_property
    def numbers(self) -> Array:
        return np.array([outcome.replication for outcome in self.outcomes], np.int64)

    @property
    def errors(self) -> Array:
        return self.values[:, ESTIMATE] - self.values[:, TRUTH]

    @functools.cached_property
    def has_fixed_points(self) -> bool:
        """Whether a point means the same in every replication, so that it has a bias and a variance."""
        same_rows = self.target != ROWS or len({outcome.points for outcome in self.outcomes}) == 1
        return len(self) >= _FEWEST_FOR_A_VARIANCE and same_rows and not np.ptp(self.sizes)

    def where(self, kept: Array) -> Self:
        return self if kept.all() else type(self)(self.target, [self.outcomes[place] for place in np.flatnonzero(kept)])

    def having(self, *fields: int) -> Self:
        return self.where(np.isnan(self.values[self.starts][:, fields]).sum(axis=1) == 0)

    def paired_with(self, other: Self) -> tuple[Self, Self]:
        return self.where(np.isin(self.numbers, other.numbers)), other.where(np.isin(other.numbers, self.numbers))

    def means(self, by_point: Array) -> Array:
        """Each replication's mean over its points."""
        return np.add.reduceat(by_point.astype(np.float64), self.starts) / self.sizes

    def by_replication(self, level: float) -> dict[str, Array]:
        """The measures that are means, for each replication. They are NaN where a field that they need is missing."""
        values, errors = self.values, self.errors
        has_limits, has_p_value = (~np.isnan(values[:, field]) for field in (LOWER, P_VALUE))
        # 1 - 0.95 is a little above 0.05.
        rejects = np.where(has_p_value, values[:, P_VALUE] <= round(1 - level, 12), ~covers(values, 0.0))
        with np.errstate(over="ignore"):
            by_point = {
                "bias": errors,
                "mse": errors**2,
                "coverage": np.where(has_limits & ~np.isnan(values[:, TRUTH]), covers(values), np.nan),
                "width": values[:, UPPER] - values[:, LOWER],
                "estimated_variance": values[:, STD_ERROR] ** 2,
                "rejection_rate": np.where(has_limits | has_p_value, rejects, np.nan),
            }
        return {name: self.means(found) for name, found in by_point.items()}

    def to_frame(self) -> pd.DataFrame:
        points = np.arange(len(self.values)) - np.repeat(self.starts, self.sizes)
        columns = dict(zip(FIELDS, self.values.T, strict=True))
        return pd.DataFrame({"replication": np.repeat(self.numbers, self.sizes), "point": points, **columns})


def covers(values: Array, truth: Array | float | None = None) -> Array:
    truth = values[:, TRUTH] if truth is None else truth
    limits = values[:, [LOWER, UPPER]]
    slack = _ROUNDING * np.where(np.isinf(limits), 0, np.abs(limits)).sum(axis=1)
    return (values[:, LOWER] - slack <= truth) & (truth <= values[:, UPPER] + slack)


def check_own_measures(measures: OwnMeasures | None) -> OwnMeasures:
    if measures is not None and not (isinstance(measures, Mapping) and all(map(callable, measures.values()))):
        raise ValueError(f"measures must be a dict from names to functions, not {measures!r}.")
    for name in (name for name in measures or {} if name in MEASURES):
        raise ValueError(f"{name!r} is a built-in measure. Give yours another name.")
    return dict(measures or {})


def all_measures(
    results: TargetResults, reference: TargetResults | None, level: float, own: OwnMeasures
) -> dict[str, Measure]:
    """Those that the results' fields allow. `reference` is the method against which precision is measured."""
    # An estimate without any variance, or an interval without an end, gives measures that are NaN or infinite.
    with np.errstate(all="ignore"):
        found = dict(_means(results, level)) | dict(_spreads(results, reference))
    found["seconds"] = mean_with_error(np.array([outcome.seconds for outcome in results.outcomes]))
    ordered = {name: found[name] for name in MEASURES if name in found and found[name].replications}
    return ordered | {name: _own_measure(name, function, results) for name, function in own.items()}


def mean_with_error(values: Array) -> Measure:
    values = values[~np.isnan(values)]
    count = len(values)
    return Measure(
        values.mean() if count else math.nan, values.std(ddof=1) / math.sqrt(count) if count > 1 else math.nan, count
    )


def jackknifed(values: Array) -> Measure:
    """From a statistic's values with each replication left out in turn, and last with all."""
    count = len(values) - 1
    return Measure(values[-1], float(np.sqrt((count - 1) * values[:-1].var())) if count > 1 else math.nan, count)


def jackknife_means(values: Array) -> Array:
    """Means over the first axis, with each replication left out in turn and then with all."""
    total = values.sum(axis=0, keepdims=True)
    return np.concatenate([(total - values) / (len(values) - 1), total / len(values)])


def jackknife_variances(by_point: Array) -> Array:
    """Likewise, the mean over points of their variance over replications. `by_point` is replications × points."""
    count = len(by_point)
    squares = np.mean((by_point - by_point.mean(axis=0)) ** 2, axis=1)
    left_out = np.maximum(squares.sum() - squares * count / (count - 1), 0) / (count - 2)
    return np.append(left_out, squares.sum() / (count - 1))


def _rate(shares: Array, results: TargetResults) -> Measure:
    """With one point in each replication, the standard error is the binomial one."""
    found = mean_with_error(shares)
    if found.replications > 1 and results.sizes.max() == 1:
        return found._replace(mcse=math.sqrt(found.value * (1 - found.value) / found.replications))
    return found


def _means(results: TargetResults, level: float) -> Iterator[tuple[str, Measure]]:
    means = results.by_replication(level)
    for name, values in means.items():
        yield name, _rate(values, results) if name in RATES else mean_with_error(values)
    for name, square in (("rmse", "mse"), ("model_se", "estimated_variance")):
        if len(values := means[square][~np.isnan(means[square])]):
            yield name, jackknifed(np.sqrt(np.maximum(jackknife_means(values), 0)))


def _spreads(everything: TargetResults, reference: TargetResults | None) -> Iterator[tuple[str, Measure]]:
    """The measures that need each point's bias or variance. Both are of the errors, since the truth may vary."""

    def errors(results: TargetResults) -> Array:
        return results.errors.reshape(len(results), -1)

    scored = everything.having(ESTIMATE, TRUTH)
    if not scored.has_fixed_points:
        return
    variances = jackknife_variances(errors(scored))
    yield "empirical_variance", jackknifed(variances)
    yield "empirical_se", jackknifed(np.sqrt(variances))
    if scored.target == ROWS or scored.sizes[0] > 1:
        yield "mean_absolute_bias", jackknifed(np.abs(jackknife_means(errors(scored))).mean(axis=1))
    if (results := scored.having(STD_ERROR)).has_fixed_points:
        estimated = jackknife_means(results.means(results.values[:, STD_ERROR] ** 2))
        ratios = np.maximum(estimated, 0) / jackknife_variances(errors(results))
        yield "variance_ratio", jackknifed(ratios)
        yield "relative_error", jackknifed(np.sqrt(ratios) - 1)
    if (results := scored.having(LOWER)).has_fixed_points:
        centres = results.values[:, TRUTH] + np.tile(errors(results).mean(axis=0), len(results))
        yield "bias_eliminated_coverage", _rate(results.means(covers(results.values, centres)), results)
    if reference is not None:
        ours, theirs = scored.paired_with(reference.having(ESTIMATE, TRUTH))
        if ours.has_fixed_points and theirs.has_fixed_points:
            yield (
                "relative_precision",
                jackknifed(jackknife_variances(errors(theirs)) / jackknife_variances(errors(ours)) - 1),
            )


def _own_measure(name: str, function: Callable[[pd.DataFrame], Any], results: TargetResults) -> Measure:
    """One number gets the bootstrap's standard error, which unlike the jackknife's holds for quantiles too."""

    def measure(table: pd.DataFrame) -> Array:
        try:
            found = np.asarray(function(table), np.float64)
        except Exception as error:
            raise ValueError(f"The measure {name!r} raised {type(error).__name__}: {error}") from error
        if found.shape not in ((), (len(table),)):
            raise ValueError(f"The measure {name!r} must return one number, or one for each row.")
        return found

    table, count = results.to_frame(), len(results)
    if (value := measure(table.copy())).ndim:
        return mean_with_error(results.means(value))
    resampled = []
    for drawn in np.random.default_rng(0).integers(count, size=(_BOOTSTRAP_SAMPLES, count)):
        sizes = results.sizes[drawn]
        rows = np.repeat(results.starts[drawn] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        sample = table.take(rows).assign(replication=np.repeat(np.arange(count), sizes))
        resampled.append(measure(sample.reset_index(drop=True)))
    return Measure(float(value), float(np.std(resampled, ddof=1)) if count > 1 else math.nan, count)
