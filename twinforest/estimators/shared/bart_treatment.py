"""The models behind `CausalBart`: that of the treatment, and the columns and seed of that of the outcome."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.clustering import independent_rows
from twinforest.core.bart.cross_fitting import own_seed
from twinforest.core.bart.data import Response
from twinforest.core.bart.given import Given
from twinforest.core.bart.logistic import LogisticModel
from twinforest.core.bart.options import Chi
from twinforest.core.bart.setup import Columns, Problem
from twinforest.core.departures import Departure
from twinforest.core.fits import PROPENSITY, TREATMENT, BartFit, SampledFit
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.estimators.shared.bart import BaseBart, SamplerFailed
from twinforest.native.random.r_random import RRandom

CONVENTIONS = ("plain", "bartc", "bartc on one thread")
# These describe the outcome model's columns, or the sigma of its rows.
_NOT_FOR_THE_TREATMENT = {"sigest": None, "split_probs": None, "n_cuts": 100}


@dataclass
class Fitter:
    """Makes the two fits of one `CausalBart` in turn."""

    model: BaseBart[Any]
    given: Given
    convention: str
    use_ranef: bool
    seed: int | RStream
    stream: RStream | None = None
    """Under bartCause's seeds, R's global stream as the last fit left it."""

    def __post_init__(self) -> None:
        self.is_bartc = settings.one_of("convention", self.convention, CONVENTIONS) != "plain"
        sample, labels = self.given.sample, self.given.cluster_labels
        self.intercepts = sample.clusters if settings.flag("use_ranef", self.use_ranef) else None
        self.indicated = None if self.intercepts is not None else labels
        self.covariates = with_indicators(sample.X, sample.clusters, self.indicated)
        self.names = [*sample.schema.encoded_names, *(f"(cluster).{each}" for each in indicated(self.indicated))]

    def fit_treatment(self, w: Array, method: Any) -> BartFit | LogisticModel:
        sample = self.given.sample
        counted = np.ones(len(w), bool) if sample.weights is None else sample.weights > 0
        if method == "glm":
            if self.is_bartc and self.intercepts is not None:
                raise ValueError('A "glm" treatment model has no random intercepts. Pass use_ranef=False or w_hat=.')
            weights = sample.weights if self.is_bartc and sample.weights is not None else counted * 1.0
            return LogisticModel.fit(self.covariates, self.names, w, weights / weights[counted].mean())
        problem = Problem(Columns(self.covariates, self.names, self.is_bartc), Response(w, 1), used=counted)
        changes: dict[str, Any] = _NOT_FOR_THE_TREATMENT | {"k": 2.0}
        if self.is_bartc:
            # A k that runs away only flattens the scores, which trees take in any units, so bart2's prior stays.
            k, n_cuts = self.model._settings()["k"], self.model._settings()["n_cuts"]
            changes |= {"k": Chi() if k is None else k, "n_cuts": n_cuts if np.isscalar(n_cuts) else 100}
            problem = replace(problem, weights=sample.weights, clusters=self.intercepts)
        elif self.intercepts is not None:
            problem = replace(problem, used=independent_rows(w, self.intercepts, counted, own_seed(self.seed)))
        try:
            fit = self.sample(problem, **changes)[0]
        except SamplerFailed:
            if self.model._follows_r() or self.model._settings()["k"] is not None:
                raise
            # k has run away until it overflowed.
            fit = self.sample(problem, **changes | {"k": 2.0})[0]
            fit = replace(fit, departures=tuple(sorted({*fit.departures, Departure.BINARY_K})))
        self.model._warn_if_not_mixed(fit, "The propensity's chains")
        return fit

    def outcome_columns(self, w: Array, w_hat: Array | None) -> Columns:
        """Whatever order the sampler sees, they are kept as the covariates, any propensity, and the treatment."""
        sample, added = self.given.sample, {TREATMENT: w} if w_hat is None else {PROPENSITY: w_hat, TREATMENT: w}
        values, names = np.column_stack([self.covariates, *added.values()]), [*self.names, *added]
        if not self.is_bartc:
            return Columns(values, names, sample.schema.named)
        order, before = [*range(sample.X.shape[1]), *range(len(self.names), len(names) - 1)], self.given.treatment_place
        place = len(order) if sample.schema.named else 0
        if before is not None:
            place = sum(len(each.encoded_names) for each in sample.schema.columns[:before])
        order.insert(place, len(names) - 1)
        return Columns(values, names, True, np.array([*order, *range(sample.X.shape[1], len(self.names))]))

    def sample(self, problem: Problem, **changes: Any) -> tuple[BartFit, Any]:
        """bartCause draws each fit's seed from R's stream, wherever the fit before has left that."""
        seed = self.seed
        if not self.is_bartc or isinstance(seed, RStream):
            return self.model._sample_posterior(self.given, problem, seed, **changes)
        self.stream = self.stream or RRandom(seed)
        seed = self.model._engine().draw_seed(self.stream)
        own = seed if self.convention == "bartc" else RRandom(seed)
        fit, options = self.model._sample_posterior(self.given, problem, own, **changes)
        assert fit.posterior.stream_state is not None
        self.stream.set_state(fit.posterior.stream_state)
        return fit, options


def indicated(labels: pd.Index | None) -> pd.Index:
    """The clusters that get a column each when they are a covariate, as the levels of any category do."""
    return pd.Index([]) if labels is None else labels[len(labels) == 2 :]


def with_indicators(X: Array, clusters: Array | None, labels: pd.Index | None) -> Array:
    if labels is None:
        return X
    if clusters is None or (clusters < 0).any():
        raise ValueError("With use_ranef=False the cluster is a covariate. Pass clusters= that the fit has seen.")
    return np.column_stack([X, clusters[:, None] == np.arange(len(labels) - len(indicated(labels)), len(labels))])


def propensities(
    model: SampledFit | LogisticModel, covariates: Array, clusters: Array | None, num_threads: int
) -> Array:
    if isinstance(model, LogisticModel):
        return model.chances(covariates)
    return model.posterior.means(model.query("mean", covariates, None, clusters, num_threads))
