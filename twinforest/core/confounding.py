"""Finding and removing the confounding that estimated nuisances leave behind: two departures from R.

Forests fit a sum of many smooth terms poorly. When that sum drives both the treatment and the outcome, both residuals
keep part of it, and their slope is biased. A cross-fitted ridge regression of each residual takes that part out.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from twinforest.core.machine import one_blas_thread
from twinforest.core.propensities import POOR_OVERLAP
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, mean_and_error

_NUM_FOLDS = 10
_PENALTIES = 10.0 ** np.arange(-4, 2.5, 0.5)
_CHANCE_OF_IMBALANCE = 0.01
_LEAST_PROPENSITY = 0.03
# In standard errors. A linear fit finds only part of what two forests both miss, so a little is a sign of more. Where
# the forests fit well, as with a step in one covariate, what they share stays below a tenth of this.
_SHARED_BIAS = 0.025
# A correction is rounded to this share of the largest residual, so that the last bits of a linear algebra library,
# which differ between processors, do not choose the forest's splits.
_RESOLUTION = 2.0**-20


class Correction(NamedTuple):
    means: dict[str, Array]
    """The new means of the variables whose means were estimated."""
    supplied: dict[str, Array]
    """The same for the outcomes whose means the user gave. The fit keeps the user's, but an average needs these."""
    is_large: bool
    """Whether an effect moves by more than its standard error. That calls for a whole fit on the new means, which is
    the departure "residual_confounding". A smaller one matters only to averages, and is "corrected_average".
    """


def find_correction(
    X: Array,
    rows: Weighted,
    values: dict[str, Array],
    means: dict[str, Array],
    estimated: Collection[str],
    exposure: str,
) -> Correction | None:
    """Better estimates of the means, if the given ones leave confounding behind.

    Parameters
    ----------
    X : array, rows × covariates
    rows : Weighted
        How the rows count.
    values, means : dict of arrays
        Each variable, as a vector or as rows × columns, and its mean given X, under the same name.
    estimated : collection of str
        The names whose means were estimated.
    exposure : str
        The variable that must be as good as random given X: the treatment, or else the instrument.

    Returns
    -------
    Correction or None
        None if the given means stand.
    """
    if not estimated or rows.num_units < 3:
        return None
    variables = {name: _Variable.of(values[name], means[name], rows) for name in values}
    assigned = variables.pop(exposure)
    with one_blas_thread(), np.errstate(all="ignore"):
        folds = _folds(rows)
        # Under randomisation nothing can confound, though a better fit of the outcome would still move the estimate
        # by chance. So the regressions are made only if the arms differ in what predicts the outcome.
        baseline = np.average(assigned.values, 0, rows.weights) if exposure in estimated else assigned.means
        prognosis = _prognostic_scores(X, rows, folds, assigned, variables.values())
        if not _is_imbalanced(rows, assigned.values - baseline, prognosis):
            return None
        covariates = _without_outliers(X)
        reassigned = assigned.corrected(covariates, rows, folds) if exposure in estimated else assigned
        corrected = {name: each.corrected(covariates, rows, folds, reassigned) for name, each in variables.items()}
        corrected[exposure] = reassigned
        pairs = [(each, corrected[name] if name in estimated else each) for name, each in variables.items()]
        shifts, shared = np.concatenate([_measure(rows, pair, (assigned, reassigned)) for pair in pairs], axis=1)
    if not ((shifts > 1) | (shared > _SHARED_BIAS)).any():
        return None
    new_means = {name: each.means.reshape(means[name].shape) for name, each in corrected.items()}
    return Correction(
        {name: new_means[name] for name in estimated},
        {name: new_means[name] for name in variables if name not in estimated},
        is_large=bool((shifts > 1).any()),
    )


@dataclass(frozen=True)
class _Variable:
    """Arrays are rows × columns."""

    values: Array
    means: Array
    scale: Array
    """The largest residual of each column. Divided by this, no square overflows."""
    clipping: Array | None = None
    """How far corrected means were moved to keep them probabilities, on the scale of `residuals`."""

    @classmethod
    def of(cls, values: Array, means: Array, rows: Weighted) -> Self:
        values, means = (np.reshape(array, (len(array), -1)).astype(np.float64) for array in (values, means))
        largest = np.abs(values - means)[rows.weights > 0].max(axis=0)
        return cls(values, means, np.where(largest > 0, largest, 1.0))

    @property
    def residuals(self) -> Array:
        return (self.values - self.means) / self.scale

    def corrected(
        self, X: Array, rows: Weighted, folds: list[Array], exposure: "_Variable | None" = None
    ) -> "_Variable":
        """For an outcome, `exposure` is the treatment or instrument after its own correction."""
        design = _standardised(np.column_stack([X, self.means]), rows)
        correction = _cross_fitted_ridge(design, self.residuals, rows, folds)
        if exposure is not None and exposure.clipping is not None:
            # An outcome's mean includes effect × propensity, so it must follow a propensity that was clipped. Those
            # rows have the largest weights in an average, and the bias would not fade with more rows.
            correction += exposure.clipping @ _effects(rows, exposure.residuals, self.residuals - correction)
        linear = self.means + np.round(correction / _RESOLUTION) * _RESOLUTION * self.scale
        is_binary = np.isin(self.values, (0, 1)).all(axis=0)
        means = np.where(is_binary, _as_probabilities(linear, self.means), linear)
        if self.values.shape[1] > 1 and is_binary.all() and (self.values.sum(axis=1) == 1).all():
            means /= means.sum(axis=1, keepdims=True)  # The columns are the arms of one treatment.
        return _Variable(self.values, means, self.scale, (means - linear) / self.scale)


def _effects(rows: Weighted, regressors: Array, responses: Array) -> Array:
    """Least squares coefficients, as regressors × responses. The residuals of a treatment's arms are collinear."""
    weighted = rows.weights[:, None] * regressors
    return np.linalg.lstsq(weighted.T @ regressors, weighted.T @ responses, rcond=1e-8)[0]


def _as_probabilities(corrected: Array, original: Array) -> Array:
    """Keep clear of 0 and 1. A row that was close to either comes no further from it, so poor overlap stays visible."""
    lowest = np.where(original >= 1 - POOR_OVERLAP, original, np.minimum(original, _LEAST_PROPENSITY))
    highest = np.where(original <= POOR_OVERLAP, original, np.maximum(original, 1 - _LEAST_PROPENSITY))
    return np.clip(corrected, lowest, highest)


def _folds(rows: Weighted) -> list[Array]:
    """The rows of each fold. A cluster stays in one fold, and the shuffle is the same whatever the fit's seed."""
    units = np.arange(len(rows.weights)) if rows.clusters is None else rows.clusters
    numbers = (np.random.default_rng(0).permutation(units.max() + 1) % _NUM_FOLDS)[units]
    return [np.flatnonzero(numbers == fold) for fold in range(numbers.max() + 1)]


def _standardised(columns: Array, rows: Weighted) -> Array:
    """With mean 0 and variance 1. A missing value is set to the mean, and a constant column to 0."""
    shares, known = rows.weights / rows.weights.sum(), np.isfinite(columns)
    if known.all():
        centred = columns - columns[0]
        centred -= shares @ centred
    else:
        centred = np.where(known, columns - columns[known.argmax(axis=0), np.arange(columns.shape[1])], 0)
        centred = np.where(known, centred - np.nan_to_num(shares @ centred / (shares @ known)), 0)
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, centred, centred))
    centred /= np.where(spread > 0, spread, np.inf)
    return centred


def _without_outliers(X: Array) -> Array:
    """One wild value would hide the rest of its column from a linear fit, though not from a forest."""
    X = np.where(np.isfinite(X), X, np.nan)[:, np.isfinite(X).any(axis=0)]
    low, high = np.nanquantile(X, [0.01, 0.99], axis=0)
    margin = np.where(high > low, high - low, np.inf)
    return np.clip(X, low - margin, high + margin)


def _prognostic_scores(
    X: Array, rows: Weighted, folds: list[Array], assigned: _Variable, outcomes: Collection[_Variable]
) -> Array:
    """Predictions of the outcomes that do not use a row's own data: the means, and a rough linear fit of the rest.

    The rough fit adds up each covariate's own slope, so it needs no decomposition.
    """
    residuals = np.column_stack([outcome.residuals for outcome in outcomes])
    # The treatment's own effect is taken out, or it would tie the predictions to the treatment.
    pulls = rows.weights[:, None] * (residuals - assigned.residuals @ _effects(rows, assigned.residuals, residuals))
    design, linear = _standardised(X, rows), np.empty_like(residuals)
    moments = design.T @ pulls
    for fold in folds:
        held_out = design[fold]
        linear[fold] = held_out @ (moments - held_out.T @ pulls[fold])
    return _standardised(np.column_stack([linear, *(outcome.means / outcome.scale for outcome in outcomes)]), rows)


def _is_imbalanced(rows: Weighted, surprises: Array, scores: Array) -> bool:
    """Whether any score goes with the assignment more closely than chance would make it."""
    surprises = surprises / np.abs(surprises).max()
    covariances, errors = mean_and_error(rows, (surprises[:, :, None] * scores[:, None, :]).reshape(len(scores), -1))
    chances = 2 * special.stdtr(rows.num_units - 1, -np.abs(covariances / errors))
    return bool((chances < _CHANCE_OF_IMBALANCE / len(chances)).any())


def _measure(rows: Weighted, outcome: tuple[_Variable, _Variable], exposure: tuple[_Variable, _Variable]) -> Array:
    """How far the correction moves each slope of an outcome's residuals on an exposure's, and how much of the slope
    came from what both corrections share. Each argument is before and after, and results are in standard errors.
    """

    def mean(values: Array) -> Array:
        return np.average(values, 0, rows.weights)

    old_y, new_y = (each.residuals[:, :, None] - mean(each.residuals)[:, None] for each in outcome)
    old_w, new_w = (each.residuals[:, None, :] - mean(each.residuals) for each in exposure)
    variances = mean(old_w**2)
    old, new = mean(old_y * old_w) / variances, mean(new_y * new_w) / mean(new_w**2)
    influence = (old_y - old * old_w) * old_w / variances
    shared = mean((old_y - new_y) * (old_w - new_w)) / variances
    errors = mean_and_error(rows, influence.reshape(len(old_y), -1))[1]
    # A treatment that always follows its instrument has a slope without error, which nothing confounds.
    return np.abs([(new - old).ravel(), shared.ravel()]) / np.where(errors > _RESOLUTION**2, errors, np.inf)


def _cross_fitted_ridge(design: Array, responses: Array, rows: Weighted, folds: list[Array]) -> Array:
    """Each fold's values come from a fit on the other folds. Each response gets the penalty of least such error."""
    if design.shape[1] > len(design):
        # A rotation of the columns, which changes no fitted value.
        design = np.asarray(np.linalg.qr(design.T, mode="r")).T
    shares = rows.weights / rows.weights.sum()
    intercepts = shares @ responses
    responses, weighted = responses - intercepts, shares[:, None] * design
    gram, moments = weighted.T @ design, weighted.T @ responses
    fitted = np.empty((len(_PENALTIES), *responses.shape))
    for fold in folds:
        variances, directions = np.linalg.eigh(gram - weighted[fold].T @ design[fold])
        rotated = directions.T @ (moments - weighted[fold].T @ responses[fold])
        coefficients = directions @ (rotated / (variances[:, None] + _PENALTIES[:, None, None]))
        fitted[:, fold] = design[fold] @ coefficients
    best = np.argmin(shares @ (responses - fitted) ** 2, axis=0)
    return intercepts + fitted[best, :, np.arange(responses.shape[1])].T
