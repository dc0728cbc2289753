"""Checks of a request for scores or an average effect."""

from dataclasses import dataclass

import numpy as np

from twinforest.core import settings
from twinforest.core.data import Sample
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.propensities import POOR_OVERLAP, refuse_certain_arms
from twinforest.core.typing import Array

TARGET_SAMPLES = ("all", "treated", "control", "overlap")
VCOV_TYPES = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class ScoreRequest:
    rows: Array
    num_threads: int
    debiasing_weights: Array | None = None
    compliance_score: Array | None = None
    """These two have a value for each of `rows`."""
    num_trees_for_weights: int = 500
    for_averages: bool = False
    """Whether to use the nuisances of the average effect, which the departure "corrected_average" can change."""


@dataclass(frozen=True)
class AverageRequest:
    target_sample: str
    method: str
    scoring: ScoreRequest


@dataclass(frozen=True)
class ProjectionRequest:
    scoring: ScoreRequest
    terms: Array
    """The rows of `scoring` × the regressors besides the intercept."""
    vcov_type: str
    target_sample: str


def check_average_request(
    target_sample: str,
    method: str,
    scoring: ScoreRequest,
    sample: Sample,
    binary_w: Array | None,
    w_hat: Array,
    match_r: bool,
) -> AverageRequest:
    request = AverageRequest(
        settings.one_of("target_sample", target_sample, TARGET_SAMPLES),
        settings.one_of("method", method, ("AIPW", "TMLE")),
        scoring,
    )
    _check_method(request, sample, binary_w is not None)
    if not match_r:
        _refuse_ignored_arguments(request)
    weighted_rows = require_two_units(sample, scoring.rows)
    if binary_w is not None:
        require_both_arms(binary_w[weighted_rows])
        if target_sample != "overlap" and not (_averages_scores(request) and scoring.debiasing_weights is not None):
            refuse_certain_arms(w_hat[scoring.rows], target_sample, 'Use target_sample="overlap", or')
            _advise_on_overlap(w_hat[scoring.rows], target_sample)
    return request


def require_two_units(sample: Sample, rows: Array) -> Array:
    """Return those of the rows that have weight."""
    weighted_rows = rows if sample.weights is None else rows[sample.weights[rows] > 0]
    units = weighted_rows if sample.clusters is None else np.unique(sample.clusters[weighted_rows])
    if len(units) < 2:
        unit = "row" if sample.clusters is None else "cluster"
        raise ValueError(
            f"subset holds {counted(len(units), unit)} of positive weight. A standard error needs at least two."
        )
    return weighted_rows


def _averages_scores(request: AverageRequest) -> bool:
    return request.target_sample == "all" and request.method == "AIPW"


def _check_method(request: AverageRequest, sample: Sample, is_binary: bool) -> None:
    if request.method == "TMLE" and (sample.clusters is not None or sample.weights is not None):
        raise ValueError('method="TMLE" does not support clusters or sample weights. Use method="AIPW".')
    if not is_binary and request.target_sample != "overlap" and not _averages_scores(request):
        raise ValueError(
            f"target_sample={request.target_sample!r} with method={request.method!r} needs a binary "
            'treatment. For a continuous one use method="AIPW" with target_sample="all" or "overlap".'
        )


def _refuse_ignored_arguments(request: AverageRequest) -> None:
    if request.scoring.debiasing_weights is not None and not _averages_scores(request):
        raise ValueError(
            'debiasing_weights has an effect only with target_sample="all" and method="AIPW". Leave it out.'
        )
    if request.target_sample == "overlap" and request.method == "TMLE":
        raise ValueError('method="TMLE" has no effect with target_sample="overlap". Leave it out.')


def require_both_arms(w: Array) -> None:
    treated = int(w.sum())
    if min(treated, len(w) - treated) < 2:
        raise ValueError(
            f"subset holds {treated:,} treated and {len(w) - treated:,} control rows, but each arm needs two. "
            'For the effect in one arm, use target_sample="treated" or "control".'
        )


def _advise_on_overlap(w_hat: Array, target_sample: str) -> None:
    low, high = w_hat <= POOR_OVERLAP, w_hat >= 1 - POOR_OVERLAP
    if not (low.any() or high.any()):
        return
    better = "overlap" if low.any() and high.any() else "treated" if low.any() else "control"
    if better != target_sample:
        warn(
            f"Poor overlap: w_hat runs from {w_hat.min():.3g} to {w_hat.max():.3g}, and is within "
            f"{POOR_OVERLAP} of 0 or 1 in {counted((low | high).sum())}. The average effect may be unstable; "
            f'consider target_sample="{better}".',
            OverlapWarning,
        )
