"""The methods that rest on doubly robust scores, which the causal, instrumental and causal survival forests have."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.covariates import check_covariates
from twinforest.core.data import Sample
from twinforest.core.decisions.scored import Scored
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.forest.averages import (
    VCOV_TYPES,
    AverageRequest,
    ProjectionRequest,
    ScoreRequest,
    check_average_request,
    require_two_units,
)
from twinforest.core.forest.engine import ForestQuery
from twinforest.core.messages import OverlapWarning, counted, quoted, warn
from twinforest.core.propensities import POOR_OVERLAP, refuse_certain_arms, refuse_contradicted, warn_of_poor_overlap
from twinforest.core.ranking import RankAverage, check_ranking, refuse_own_predictions
from twinforest.core.results import AverageEffect, Estimates
from twinforest.core.streams import RStream
from twinforest.core.subsets import on_rows, select_rows
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.forest import Forest
from twinforest.estimators.shared.growing import out_of_bag_estimates

_VERY_POOR_OVERLAP = 0.01


@documented
def get_scores(
    self: Forest,
    *,
    subset: Vector | None = None,
    debiasing_weights: Vector | None = None,
    compliance_score: Vector | None = None,
    num_trees_for_weights: int = 500,
) -> Array:
    """Give the doubly robust scores, whose mean estimates the average effect, as `grf::get_scores` does.

    Returns
    -------
    array
        A score for each row of the fit, or of the subset.

    Examples
    --------
    $forest
    >>> forest.get_scores(subset=[0, 1, 2]).round(1).tolist()
    [7.8, 0.6, 6.1]
    """
    request = _score_request(self, subset, debiasing_weights, compliance_score, num_trees_for_weights)
    if self._fitted.match_r:
        _check_weighting(self, request)
        return self._fitted.forest.scores(request)
    _check_scores(self, request)
    return _require_finite(self._fitted.forest.scores(request), "scores")


@documented
def average_treatment_effect(
    self: Forest,
    target_sample: str = "all",
    *,
    method: str = "AIPW",
    subset: Vector | None = None,
    debiasing_weights: Vector | None = None,
    compliance_score: Vector | None = None,
    num_trees_for_weights: int = 500,
    level: float = 0.95,
) -> AverageEffect:
    """Give the doubly robust average effect, as `grf::average_treatment_effect` does.

    Parameters
    ----------
    target_sample : {"all", "treated", "control", "overlap"}
        Whose effect to average. "overlap" weights each row by the variance of its treatment. Only a causal forest has
        any but "all". grf's `target.sample`.
    method : {"AIPW", "TMLE"}
        Augmented inverse-propensity weighting, or for a causal forest targeted maximum likelihood. grf's `method`.

    Returns
    -------
    AverageEffect
        The estimate, its standard error and its interval.

    Examples
    --------
    $forest
    >>> average = forest.average_treatment_effect()
    >>> round(average.estimate, 2), round(average.std_error, 2)
    (2.7, 0.11)
    """
    level = settings.confidence_level(level)
    scoring = _score_request(self, subset, debiasing_weights, compliance_score, num_trees_for_weights)
    (average,) = self._fitted.forest.average_effects(_average_request(self, target_sample, method, scoring))
    _require_finite(np.array(average[:2]), "average effect and its standard error")
    details = {"target_sample": target_sample, "method": method, "treated": self._fitted.treated}
    return AverageEffect.of(average, level, self.departures_, **details)


@documented
def best_linear_projection(
    self: Forest,
    A: Table | None = None,
    *,
    subset: Vector | None = None,
    debiasing_weights: Vector | None = None,
    compliance_score: Vector | None = None,
    num_trees_for_weights: int = 500,
    vcov_type: str = "HC3",
    target_sample: str = "all",
) -> Estimates:
    """Regress the scores on an intercept and A, as `grf::best_linear_projection` does.

    Parameters
    ----------
    A : table
        The regressors, for each row of the fit or of the subset. Categories get a column for each level but the first.
    target_sample : {"all", "overlap"}
        "overlap" weights each row by the variance of its treatment. An instrumental forest has only "all". grf's
        `target.sample`.

    Returns
    -------
    Estimates
        Each coefficient with its standard error, t-value and p-value.

    Examples
    --------
    $forest
    >>> forest.best_linear_projection(X).estimate.round(1).tolist()
    [0.6, 2.7, 2.2, 0.0, -0.4, -0.2]
    """
    fit = self._fitted
    scoring = _score_request(self, subset, debiasing_weights, compliance_score, num_trees_for_weights)
    targets = ("all",) if isinstance(fit.forest.spec.task, tasks.Instrumental) else ("all", "overlap")
    if settings.one_of("target_sample", target_sample, targets) == "all":
        _check_scores(self, scoring, _VERY_POOR_OVERLAP)
    elif fit.treated is None and not fit.match_r:
        raise ValueError('target_sample="overlap" needs a binary treatment: its weights are w_hat·(1 - w_hat).')
    require_two_units(fit.sample, scoring.rows)
    terms, names = (np.empty((len(scoring.rows), 0)), []) if A is None else _check_terms(fit.sample, A, scoring.rows)
    vcov_type = settings.one_of("vcov_type", vcov_type, VCOV_TYPES)
    found, kept = fit.forest.projection(ProjectionRequest(scoring, terms, vcov_type, target_sample))
    if dropped := [name for place, name in enumerate(names) if place not in kept]:
        warn(f"{quoted(dropped)} of A is collinear with the earlier columns, and is left out.", UserWarning)
    title = f"Best linear projection of the effects ({vcov_type} standard errors)"
    names = ["(Intercept)", *(names[place] for place in kept)]
    return Estimates.of_regression(title, found.table, names, (*fit.departures, *found.departures))


@documented
def rank_average_treatment_effect(
    self: Forest,
    priorities: Table,
    *,
    target: str = "AUTOC",
    q: Any = None,
    R: int = 200,
    subset: Vector | None = None,
    debiasing_weights: Vector | None = None,
    compliance_score: Vector | None = None,
    num_trees_for_weights: int = 500,
    seed: Any = None,
    level: float = 0.95,
) -> RankAverage:
    """Measure how well one or two rules find the rows with high effects, as `grf::rank_average_treatment_effect` does.

    Make the rules on other data than this fit's.

    Parameters
    ----------
    seed : int or RRandom
        For the half-samples. By default it is this forest's stream if it has one, and else its seed.

    Returns
    -------
    RankAverage
        Each rule's estimate, and their difference, with the curves in `toc`.

    Examples
    --------
    $forest
    >>> round(forest.rank_average_treatment_effect(X[:, 0]).estimate, 2)
    0.63
    """
    fit = self._fitted
    scoring = _score_request(self, subset, debiasing_weights, compliance_score, num_trees_for_weights)
    if fit.treated is None:
        raise ValueError("rank_average_treatment_effect needs a binary treatment.")
    _check_scores(self, scoring, POOR_OVERLAP)
    require_two_units(fit.sample, scoring.rows)
    if seed is None:
        seed = self.seed if isinstance(self.seed, RStream) else fit.seed % (2**31 - 1)
    rules = on_rows(fit.sample, priorities, "priorities", scoring.rows)
    request = check_ranking(rules, target, q, R, seed, level, fit.match_r)
    if not fit.match_r:
        X = fit.sample.X[scoring.rows]
        in_sample = fit.forest.predict(ForestQuery(X, scoring.num_threads))
        refuse_own_predictions(request, X, [out_of_bag_estimates(self, scoring.rows), in_sample])
    return request.result(fit.forest.ranking(scoring, request))


def scored(self: Forest, rows: Array) -> Scored:
    fit, task = self._fitted, self._fitted.forest.spec.task
    request = ScoreRequest(require_two_units(fit.sample, rows), self._threads, for_averages=True)
    rows, (assigned, chances, _) = request.rows, self._assignment()
    if isinstance(task, tasks.MultiArm):
        out_of_bag_estimates(self, rows)
        refuse_certain_arms(chances[rows].min(axis=1))
        warn_of_poor_overlap(chances[rows].min(axis=1))
        precisions = np.tile(1 / (1 / chances[rows, 1:] + 1 / chances[rows, :1]), task.y.shape[1])
    else:
        _check_scores(self, request, POOR_OVERLAP)
        precisions = (chances * (1 - chances))[rows, None]
    has_arms = isinstance(task, tasks.MultiArm) or np.isin(assigned, (0, 1)).all()
    return Scored(
        rows=rows,
        units=fit.forest.spec.weighted(rows),
        scores=_require_finite(fit.forest.scores(request), "scores").reshape(len(rows), -1),
        precisions=precisions if has_arms else np.ones((len(rows), 1)),
        outcomes=task.y[rows].reshape(len(rows), -1),
        arms=assigned[rows] if has_arms else None,
        contrasts=["effect"] if fit.labels is None else list(fit.labels),
        departures=fit.departures,
        num_arms=len(fit.levels) or 2,
    )


def _score_request(
    forest: Forest, subset: Vector | None, weights: Vector | None, compliance: Vector | None, num_trees: int
) -> ScoreRequest:
    sample, task = forest._sample, forest._fitted.forest.spec.task
    rows = select_rows(sample, subset)

    def checked(name: str, given: Vector | None, has_use: bool) -> Array | None:
        if given is not None and not has_use:
            raise ValueError(f"{name} has no effect for {type(forest).__name__}. Leave it out.")
        return None if given is None else check_numbers(on_rows(sample, given, name, rows), name, len(rows))

    return ScoreRequest(
        rows,
        forest._threads,
        checked("debiasing_weights", weights, not isinstance(task, tasks.CausalSurvival)),
        checked("compliance_score", compliance, isinstance(task, tasks.Instrumental)),
        settings.whole_number("num_trees_for_weights", num_trees),
    )


def _average_request(forest: Forest, target_sample: str, method: str, scoring: ScoreRequest) -> AverageRequest:
    fit = forest._fitted
    if not isinstance(fit.forest.spec.task, tasks.Causal):
        settings.one_of("target_sample", target_sample, ("all",))
        settings.one_of("method", method, ("AIPW",))
        require_two_units(fit.sample, scoring.rows)
        _check_scores(forest, scoring, POOR_OVERLAP)
        return AverageRequest(target_sample, method, scoring)
    binary_w, w_hat = None if fit.treated is None else fit.w, fit.forest.nuisances["w_hat"]
    request = check_average_request(target_sample, method, scoring, fit.sample, binary_w, w_hat, fit.match_r)
    if target_sample != "overlap":
        out_of_bag_estimates(forest, scoring.rows)
        _check_mean_dose(fit)
    return request


def _check_scores(forest: Forest, request: ScoreRequest, poor_overlap: float | None = None) -> None:
    out_of_bag_estimates(forest, request.rows)
    _check_weighting(forest, request, poor_overlap)


def _check_weighting(forest: Forest, request: ScoreRequest, poor_overlap: float | None = None) -> None:
    fit = forest._fitted
    if isinstance(task := fit.forest.spec.task, tasks.Instrumental):
        _check_instrument(task.z, fit.forest.nuisances["z_hat"][request.rows], request)
        return
    if fit.treated is not None and request.debiasing_weights is None:
        refuse_certain_arms(fit.forest.nuisances["w_hat"][request.rows])
        if poor_overlap:
            warn_of_poor_overlap(fit.forest.nuisances["w_hat"][request.rows], poor_overlap)
    _check_mean_dose(fit)


def _check_instrument(z: Array, z_hat: Array, request: ScoreRequest) -> None:
    if not np.isin(z, (0, 1)).all():
        raise ValueError("Scores and average effects need an instrument z with two values.")
    if request.debiasing_weights is not None:
        if request.compliance_score is not None:
            raise ValueError("compliance_score has no effect beside debiasing_weights. Leave one out.")
        return
    nearness = np.minimum(z_hat, 1 - z_hat)
    if certain := np.count_nonzero(nearness <= 0):
        raise ValueError(f"z_hat is 0 or 1 in {counted(certain)}. Use a subset without those rows.")
    if extreme := np.count_nonzero(nearness <= _VERY_POOR_OVERLAP):
        warn(f"Poor overlap: z_hat is within {_VERY_POOR_OVERLAP} of 0 or 1 in {counted(extreme)}.", OverlapWarning)


def _check_mean_dose(fit: ForestFit) -> None:
    """A wrong mean of a dose does no harm to the trees, which centre each node, but it shrinks the scores."""
    if fit.treated is None and not fit.match_r:
        refuse_contradicted(fit.sample.weighted, fit.w, fit.forest.nuisances["w_hat"], "w_hat", "the mean of w")


def _check_terms(sample: Sample, A: Table, rows: Array) -> tuple[Array, list[str]]:
    frame = on_rows(sample, A, "A", rows)
    matrix, schema = check_covariates(frame.rename(columns=lambda name: f"A{name}" if isinstance(name, int) else name))
    if not np.isfinite(matrix).all():
        raise ValueError(
            f"A has missing or infinite values in {counted((~np.isfinite(matrix)).any(axis=1).sum())}. "
            "Fill them in, or pass a subset."
        )
    first_levels = [schema.find(column.name)[1].start for column in schema.columns if len(column.indicated) > 2]
    return np.delete(matrix, first_levels, axis=1), np.delete(schema.encoded_names, first_levels).tolist()


def _require_finite(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The {what} cannot be computed: w barely varies around w_hat in the rows used. "
            "Use more rows, or a larger num_trees_for_weights for a continuous treatment."
        )
    return values
