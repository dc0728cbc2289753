"""What `CausalBart` and `BayesianCausalForest` share: checks of their data, the rows' effects and their averages."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.cross_fitting import HeldOut, Learners, doubly_robust_average, effect_scores
from twinforest.core.bart.data import BartData, Response, check_partial_response, check_response
from twinforest.core.bart.engine import Query
from twinforest.core.bart.given import Given
from twinforest.core.bart.setup import check_offset
from twinforest.core.data import Sample, check_two_arms
from twinforest.core.decisions.scored import Scored
from twinforest.core.fits import PROPENSITY, CausalFit, SampledFit
from twinforest.core.forest.averages import require_both_arms, require_two_units
from twinforest.core.messages import counted
from twinforest.core.propensities import check_propensities, refuse_certain_arms
from twinforest.core.results import INTERVAL_COLUMNS, Average, AverageEffect
from twinforest.core.treatment import Treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.weighting import Weighted
from twinforest.estimators.shared.bart_treatment import propensities, with_indicators
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.sampled import Sampled


def check_arms(
    model: Sampled[Any], given: Given, treated: Any, event: Any, allows_missing_y: bool = False
) -> tuple[Response, Treatment, Array | None, Array | None]:
    """The outcome, the treatment, any propensities and any offset."""
    sample, (y, w, w_hat, offset) = given.sample, (given.per_row[name] for name in ("y", "w", "w_hat", "offset"))
    response = (check_partial_response if allows_missing_y else check_response)(y, sample, event, model._follows_r())
    treatment, offset = check_two_arms(w, sample, treated, type(model).__name__), check_offset(offset, sample)
    w, observed = treatment.values, ~np.isnan(response.values)
    if w_hat is not None:
        w_hat = check_propensities(sample.align(w_hat, "w_hat"), sample.num_rows, treatment)
    if (fewest := min(w[observed].sum(), (1 - w[observed]).sum())) < 2:
        raise ValueError(f"In one arm y is observed in only {counted(fewest)}. Each arm needs at least two.")
    checked = {"y": response.values, "w": w, "w_hat": w_hat}
    model._refuse_misleading(
        sample.take(observed), {name: each[observed] for name, each in checked.items() if each is not None}
    )
    return response, treatment, w_hat, offset


@documented
def predict(
    self: Sampled[Any],
    X: Table | None = None,
    *,
    w_hat: Vector | None = None,
    clusters: Vector | None = None,
    offset: Vector | None = None,
) -> Array:
    """Give the posterior mean effects for the rows of X, or for the training rows.

    Parameters
    ----------
    w_hat : number or vector
        The new rows' propensities, which are needed if the fit was given one for each row and its effects use them.
    clusters : vector, or the name of a column of X
        The new rows' clusters. Without them, or for one that the fit has not seen,
        the clusters' own terms are averaged over.

    Returns
    -------
    array
        One effect for each row.

    Examples
    --------
    $causal_bart
    >>> fit.predict(X[:3]).round(2).tolist()
    [3.49, 3.27, 3.68]
    """
    return self._fitted.posterior.means(effect_query(self, X, w_hat, clusters, offset)[0])


@documented
def estimate(
    self: Sampled[Any],
    X: Table | None = None,
    level: float = 0.95,
    *,
    w_hat: Vector | None = None,
    clusters: Vector | None = None,
    offset: Vector | None = None,
) -> pd.DataFrame:
    """Give each row's effect, with its posterior standard deviation and credible interval.

    Parameters
    ----------
    w_hat : number or vector
        As in `predict`.
    clusters : vector, or the name of a column of X
        As in `predict`.

    Returns
    -------
    DataFrame
        `estimate`, `std_error`, `lower` and `upper`, on the index of X.

    Examples
    --------
    $causal_bart
    >>> fit.estimate(X[:1], level=0.8).round(1)
       estimate  std_error  lower  upper
    0       3.5        0.3    3.1    3.9
    """
    query, index = effect_query(self, X, w_hat, clusters, offset)
    summaries = self._fitted.posterior.summaries(query, settings.confidence_level(level), False)
    return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)


@documented
def draws(
    self: Sampled[Any],
    X: Table | None = None,
    *,
    w_hat: Vector | None = None,
    clusters: Vector | None = None,
    offset: Vector | None = None,
) -> Array:
    """Give every draw of the effects for the rows of X, or for the training rows.

    Parameters
    ----------
    w_hat : number or vector
        As in `predict`.
    clusters : vector, or the name of a column of X
        As in `predict`.

    Returns
    -------
    array
        Chains × draws × rows.

    Examples
    --------
    $causal_bart
    >>> fit.draws(X[:3]).shape
    (2, 500, 3)
    """
    return self._draws(effect_query(self, X, w_hat, clusters, offset)[0])


def effect_query(
    model: Sampled[Any], table: Table | None, w_hat: Vector | None, clusters: Vector | None, offset: Vector | None
) -> tuple[Query, pd.Index]:
    fit, (X, index) = model._fitted, model._encode(table)
    w_hat, takes_propensity = model._aligned(w_hat, "w_hat", table), PROPENSITY in fit.matrix.layout.names
    if w_hat is not None and (X is None or not takes_propensity):
        raise ValueError("w_hat has a use only for new rows, after a fit with a propensity. Leave it out.")
    if X is None:
        if clusters is not None:
            raise ValueError("clusters has a use only for new rows, since the training rows are in their own.")
        return fit.query("effect", None, model._offset_for(None, offset), None, model._threads), index
    numbers = None if clusters is None else model._cluster_numbers(model._cluster_labels(clusters, table, len(X)))
    # An offset cancels in a difference, unless it is one of probabilities.
    offset = 0.0 if offset is None and fit.event is None else model._offset_for(table, offset)
    return _query_at(model, X, w_hat, numbers, offset), index


def _query_at(
    model: Sampled[Any], X: Array, w_hat: Vector | None, numbers: Array | None, offset: Vector | None
) -> Query:
    fit = model._fitted
    X = with_indicators(X, numbers, fit.cluster_labels if fit.posterior.intercepts is None else None)
    columns, of_arms = [X, np.zeros(len(X))], fit.propensity_model
    if fit.w_hat is not None and PROPENSITY in fit.matrix.layout.names:
        if w_hat is None and model._needs_w_hat:
            raise ValueError("The fit was given w_hat, so new rows need their propensities. Pass w_hat=.")
        if w_hat is None and of_arms is not None and fit.effects_use_propensity:
            w_hat = propensities(of_arms, X, numbers, model._threads)
        columns.insert(1, check_propensities(fit.w_hat[0] if w_hat is None else w_hat, len(X), None))
    return fit.query("effect", np.column_stack(columns), offset, numbers, model._threads)


def needs_w_hat(self: Sampled[Any]) -> bool:
    fit = self._fitted
    return fit.effects_use_propensity and fit.propensity_model is None and bool(np.ptp(fit.w_hat))


def inputs(self: Sampled[Any]) -> Array:
    return np.column_stack([self._sample.X, self._fitted.w_hat]) if self._needs_w_hat else self._sample.X


def effects_at(self: Sampled[Any], inputs: Array) -> Array:
    """In a cluster that is not known, and at the mean offset."""
    fit, width = self._fitted, self._sample.X.shape[1]
    w_hat = inputs[:, width] if inputs.shape[1] > width else None
    return fit.posterior.means(_query_at(self, inputs[:, :width], w_hat, None, fit.matrix.offset.mean()))


def refit(self: Any, rows: Array, seed: int, is_quick: bool) -> Any:
    fit, model = self._fitted, self._stand_in(seed, is_quick, n_chains=1, use_ranef=True)
    offset, clusters = np.broadcast_to(fit.matrix.offset, len(fit.w))[rows], fit.sample.clusters
    per_row = {
        "y": settings.require_outcome(fit.cross_fitting).y[rows],
        "w": fit.w[rows],
        "w_hat": None if (supplied := _supplied_propensities(fit)) is None else supplied[rows],
        "offset": offset if np.ptp(offset) else offset[0] or None,
    }
    labels = None if clusters is None else fit.cluster_labels[np.unique(clusters[rows])]
    model._fit_given(Given(fit.sample.part(rows), per_row, fit.formula, labels, ()), None, None)
    return model._keep(replace(model._fitted, treated=fit.treated, event=fit.event))


def assignment(self: Any) -> tuple[Array, Array, Array]:
    fit = self._fitted
    w_hat = held_out(fit, self._learners(), self._threads).w_hat if fit.w_hat is None else fit.w_hat
    return fit.w, np.nan_to_num(w_hat), fit.sample.weighted.weights


def scored(self: Any, rows: Array) -> Scored:
    fit = self._fitted
    rows = require_two_units(fit.sample, rows[self._averaged_rows()[rows]])
    plan, units = settings.require_outcome(fit.cross_fitting), fit.sample.weighted.take(rows)
    _check_rows(fit, rows, "all")
    found = held_out(fit, self._learners(), self._threads)
    return Scored(
        rows=rows,
        units=units,
        scores=effect_scores(found, plan.y, fit.w, units, rows)[:, None],
        precisions=(found.w_hat * (1 - found.w_hat))[rows, None],
        outcomes=plan.y[rows, None],
        arms=np.where(np.isnan(plan.y), np.nan, fit.w)[rows],
        contrasts=["effect"],
        departures=tuple(dict.fromkeys((*fit.departures, *found.departures))),
    )


@documented
def double_robust_scores(self: Any) -> Array:
    """Give the rewards for a `PolicyTree`, from the short cross-fits behind the average effect.

    Returns
    -------
    array
        Rows × (control, treated). The first column is 0, and the second the effect's doubly robust score. Both are 0
        in a row that the average leaves out.

    Examples
    --------
    $causal_bart
    >>> fit.double_robust_scores().mean(axis=0).round(1).tolist()
    [0.0, 2.7]
    """
    rewards = np.zeros((self._sample.num_rows, 2))
    found = scored(self, np.arange(len(rewards)))
    rewards[found.rows, 1:] = found.scores
    return rewards


def sampling_weights(sample: Sample) -> Array:
    """They have no scale of their own, so they get the mean 1."""
    if sample.weights is None:
        return np.ones(sample.num_rows)
    relative = sample.weights / sample.weights.max()
    return relative / relative[sample.weights > 0].mean()


def posterior_average(fit: SampledFit, rows: Array, num_threads: int, level: float = 0.95) -> tuple[Array, Array]:
    query = fit.training_query("effect", rows, num_threads)
    return fit.posterior.average(query, level, sampling_weights(fit.sample)[rows])


def posterior_effect(fit: CausalFit, rows: Array, target_sample: str, level: float, num_threads: int) -> AverageEffect:
    estimate, spread, lower, upper = posterior_average(fit, rows, num_threads, level)[1].tolist()
    details = {"target_sample": target_sample, "method": "posterior", "treated": fit.treated, "event": fit.event}
    return AverageEffect(estimate, spread, lower, upper, level, departures=fit.departures, **details)


def cross_fitted_average(
    fit: CausalFit, learners: Learners, rows: Array, target_sample: str, num_threads: int
) -> Average:
    _check_rows(fit, rows, target_sample)
    found, y = held_out(fit, learners, num_threads), settings.require_outcome(fit.cross_fitting).y
    units = Weighted(sampling_weights(fit.sample), fit.sample.clusters).take(rows)
    return doubly_robust_average(found, y, fit.w, units, rows, target_sample, fit.match_r)


def held_out(fit: CausalFit, learners: Learners, num_threads: int) -> HeldOut:
    plan, sample = settings.require_outcome(fit.cross_fitting), fit.sample
    if plan.held_out is None:
        weights = None if sample.weights is None else sampling_weights(sample)
        offset, supplied = np.broadcast_to(fit.matrix.offset, len(fit.w)), _supplied_propensities(fit)
        data = BartData(fit.covariates, plan.y, weights, offset, fit.event is not None, sample.clusters)
        plan.held_out = plan.predict(learners, data, fit.w, supplied, fit.match_r, num_threads)
    return plan.held_out


def _supplied_propensities(fit: CausalFit) -> Array | None:
    return fit.w_hat if fit.propensity_model is None else None


def _check_rows(fit: CausalFit, rows: Array, target_sample: str) -> None:
    w, clusters = fit.w, fit.sample.clusters
    observed = rows[~np.isnan(settings.require_outcome(fit.cross_fitting).y[rows])]
    require_both_arms(w[observed])
    if clusters is not None and min(len(np.unique(clusters[observed][w[observed] == arm])) for arm in (0, 1)) < 2:
        raise ValueError(
            'Each arm needs rows in two clusters or more for a standard error. For these rows, use method="posterior".'
        )
    if (supplied := _supplied_propensities(fit)) is not None:
        refuse_certain_arms(supplied[rows], target_sample, 'Use method="posterior", or')
