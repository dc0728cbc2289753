"""Paired equivalence tests between two methods that saw the same data sets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twinforest.core import settings
from twinforest.core.typing import Array
from twinforest.validation.agreement.verdicts import Agreement, Cell, decide
from twinforest.validation.studies.measures import (
    TargetResults,
    jackknife_means,
    jackknife_variances,
    jackknifed,
    mean_with_error,
)
from twinforest.validation.studies.outcomes import (
    ESTIMATE,
    FAILED,
    FIELDS,
    LOWER,
    NOT_AVAILABLE,
    P_VALUE,
    STD_ERROR,
    TRUTH,
    UPPER,
    Outcome,
)


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The differences that do not matter in a test of equivalence.

    Parameters
    ----------
    estimate : float, default 0.25
        The mean difference in estimates, and its root mean square over the points, as shares of the reference's root
        mean squared error.
    distance : float, default 1.5
        The root mean squared distance between two fits to the same data, in the same unit. An estimator is at most
        √2 from itself under another seed, however much of its error comes from the seed.
    mse_ratio, variance_ratio : pair of float, default (0.8, 1.25)
        The limits of the candidate's mean squared error, and of its estimated variance, over the reference's.
    width_ratio : pair of float, optional
        Of the intervals' mean widths. The default is the square root of `variance_ratio`.
    coverage, rejection_rate : float, default 0.05
        The greatest differences in the intervals' coverage, and in the share of p-values that reject.
    failure_rate : float, default 0.01
        The greatest difference in the share of fits that fail.

    Examples
    --------
    >>> from twinforest import validation
    >>> strict = validation.Margins(coverage=0.02, mse_ratio=(0.9, 1.1))
    >>> strict.coverage, strict.variance_ratio
    (0.02, (0.8, 1.25))
    """

    estimate: float = 0.25
    distance: float = 1.5
    mse_ratio: tuple[float, float] = (0.8, 1.25)
    variance_ratio: tuple[float, float] = (0.8, 1.25)
    width_ratio: tuple[float, float] | None = None
    coverage: float = 0.05
    rejection_rate: float = 0.05
    failure_rate: float = 0.01

    def __post_init__(self) -> None:
        for name in ("estimate", "distance", "coverage", "rejection_rate", "failure_rate"):
            settings.number_in(name, getattr(self, name), 0, math.inf)
        for name in ("mse_ratio", "variance_ratio", *(() if self.width_ratio is None else ("width_ratio",))):
            if np.shape(pair := getattr(self, name)) != (2,) or not 0 < pair[0] < 1 < pair[1]:
                raise ValueError(f"{name} must be a positive number below 1 and one above, not {pair!r}.")


def equivalence(
    pairs: dict[str, tuple[list[Outcome], list[Outcome]]],
    targets: list[str],
    level: float,
    margins: Margins,
    names: tuple[str, str],
    error_rate: float,
) -> Agreement:
    """`pairs` has each design's outcomes, and `names` the two names, with the candidate first."""
    cells, notes = [], []
    for design, sides in pairs.items():
        shared = {outcome.replication for outcome in sides[0]} & {outcome.replication for outcome in sides[1]}
        ours, theirs = ([outcome for outcome in side if outcome.replication in shared] for side in sides)
        if theirs and all(outcome.status == NOT_AVAILABLE for outcome in theirs):
            notes.append(f"{design}: not available. {theirs[0].message}")
            continue
        failed = np.array([[_has_failed(outcome, targets) for outcome in side] for side in (ours, theirs)], float)
        if failed.any():
            cells.append(_rate_cell(f"{design}, failure rate", failed[0] - failed[1], margins.failure_rate))
            first = next(outcome.message for outcome in (*ours, *theirs) if _has_failed(outcome, targets))
            counts = f"{failed[0].sum():.0f} fits of {names[0]} failed, and {failed[1].sum():.0f} of {names[1]}"
            notes.append(f"{design}: {counts}. The first: {first}")
        for target in targets:
            label, (mine, reference) = (
                f"{design}, {target}",
                (TargetResults.of(side, target) for side in (ours, theirs)),
            )
            if reference:
                cells += _target_cells(label, mine, reference, level, margins)
            elif failed[1].all():
                cells.append(_undecided(label))
            elif mine:
                notes.append(f"{label}: not compared, since {names[1]} does not give it.")
    return decide("equivalent in a study", cells, names, notes, error_rate)


def _has_failed(outcome: Outcome, targets: list[str]) -> bool:
    return outcome.status == FAILED and not (targets and all(target in outcome.results for target in targets))


def _undecided(label: str) -> Cell:
    return Cell(f"{label} (too few fits succeeded)", math.nan, math.nan, (0, 0), 2)


def _target_cells(
    label: str, ours: TargetResults, theirs: TargetResults, level: float, margins: Margins
) -> Iterator[Cell]:
    if not ours:
        yield Cell.lacking(label)
        return
    fields = [field for field in (ESTIMATE, STD_ERROR, LOWER, P_VALUE) if theirs.having(field)]
    for field in (field for field in fields if not ours.having(field)):
        yield Cell.lacking(f"{label}, {FIELDS[field]}")
    fields = [field for field in fields if ours.having(field)]
    # What is given only at times counts like a failure at the others.
    usable = ours.having(*fields), theirs.having(*fields)
    numbers = np.union1d(ours.numbers, theirs.numbers)
    if (gaps := np.isin(numbers, usable[1].numbers) * 1.0 - np.isin(numbers, usable[0].numbers)).any():
        yield _rate_cell(f"{label}, rate of missing results", gaps, margins.failure_rate)
    ours, theirs = usable[0].paired_with(usable[1])
    if len(ours) < 2:
        yield _undecided(label)
    elif not np.array_equal(ours.sizes, theirs.sizes):
        yield Cell.lacking(f"{label}, the same number of points")
    else:
        with np.errstate(invalid="ignore"):
            yield from _paired_cells(label, ours, theirs, fields, level, margins)


def _paired_cells(
    label: str, ours: TargetResults, theirs: TargetResults, fields: list[int], level: float, margins: Margins
) -> Iterator[Cell]:
    mine, reference = ours.by_replication(level), theirs.by_replication(level)
    has_truth = len(theirs.having(TRUTH)) == len(theirs)
    if ESTIMATE in fields:
        # Without a truth, the estimates' own spread is the yardstick.
        yardstick = reference["mse"].mean() if has_truth else theirs.values[:, ESTIMATE].var()
        yield from _distance_cells(label, ours, theirs, math.sqrt(yardstick), margins)
        if has_truth:
            yield _ratio_cell(f"{label}, MSE ratio", mine["mse"], reference["mse"], margins.mse_ratio)
    if STD_ERROR in fields:
        variances = mine["estimated_variance"], reference["estimated_variance"]
        yield _ratio_cell(f"{label}, variance ratio", *variances, margins.variance_ratio)
    if LOWER in fields:
        low, high = margins.width_ratio or np.sqrt(margins.variance_ratio)
        if np.isfinite(reference["width"]).all():
            yield _ratio_cell(f"{label}, width ratio", mine["width"], reference["width"], (low, high))
        else:
            open_ends = [np.isinf(side.values[:, [LOWER, UPPER]]) for side in (ours, theirs)]
            unlike = ours.means((open_ends[0] != open_ends[1]).any(axis=1))
            yield _rate_cell(f"{label}, rate of other open ends", unlike, margins.coverage)
        if has_truth:
            yield _rate_cell(f"{label}, coverage", mine["coverage"] - reference["coverage"], margins.coverage)
    if P_VALUE in fields or (LOWER in fields and not has_truth):
        rejections = mine["rejection_rate"] - reference["rejection_rate"]
        yield _rate_cell(f"{label}, rejection rate", rejections, margins.rejection_rate)


def _distance_cells(
    label: str, ours: TargetResults, theirs: TargetResults, unit: float, margins: Margins
) -> Iterator[Cell]:
    differences, count = ours.values[:, ESTIMATE] - theirs.values[:, ESTIMATE], len(ours)
    # An estimator without any error still has rounding.
    unit = max(unit, 1e-9 * np.abs(theirs.values[:, ESTIMATE]).max())
    allowed = margins.estimate * unit
    yield Cell(f"{label}, estimates", *mean_with_error(ours.means(differences))[:2], (-allowed, allowed), count)
    if ours.has_fixed_points and ours.sizes[0] > 1:
        # The square of a point's mean difference holds that mean's own noise, which is taken out.
        by_point = differences.reshape(count, -1)
        noise = jackknife_variances(by_point) / np.append(np.full(count, count - 1), count)
        squared = jackknifed(np.mean(jackknife_means(by_point) ** 2, axis=1) - noise)
        yield Cell(f"{label}, estimates point by point", *squared[:2], (-math.inf, allowed**2), count, "square")
    squared = mean_with_error(ours.means(differences**2))
    yield Cell(f"{label}, distance", *squared[:2], (-math.inf, (margins.distance * unit) ** 2), count, "square")


def _ratio_cell(quantity: str, ours: Array, theirs: Array, margins: tuple[float, float]) -> Cell:
    """The log of a ratio of means, with the delta method's standard error."""
    means = ours.mean(), theirs.mean()
    if all(means) and np.isfinite(means).all():
        value, error = math.log(means[0] / means[1]), mean_with_error(ours / means[0] - theirs / means[1]).mcse
    else:
        value, error = math.copysign(math.inf, means[0] - means[1]) if any(means) else 0.0, 0.0
    return Cell(quantity, value, error, (math.log(margins[0]), math.log(margins[1])), len(ours), "log")


def _rate_cell(quantity: str, differences: Array, margin: float) -> Cell:
    """A few replications without a discordant pair prove little, so one of each kind is added (Bonett & Price 2012)."""
    padded = mean_with_error(np.append(differences, [-1, 1]))
    return Cell(quantity, differences.mean(), padded.mcse, (-margin, margin), max(2, len(differences)), padding=2)
