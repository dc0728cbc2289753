"""The analyses that rest on doubly robust scores."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.covariates import check_covariates
from twinforest.core.forest.averages import AverageRequest, ScoreRequest, check_score_request, require_two_units
from twinforest.core.forest.base import WithVariances
from twinforest.core.forest.calibration import VCOV_TYPES
from twinforest.core.messages import counted, quoted, warn
from twinforest.core.propensities import refuse_certain_arms, refuse_contradicted, warn_of_poor_overlap
from twinforest.core.ranking import RankAverage, check_ranking, refuse_own_predictions
from twinforest.core.results import AverageEffect, Estimates
from twinforest.core.streams import RStream
from twinforest.core.subsets import on_rows
from twinforest.core.typing import Array, Table, Vector


class ScoredForest(WithVariances):
    """`subset` is a mask, row positions or an index of labels.

    Other per-row arguments have one value for each row of the fit, or for each of the subset.
    """

    _score_options: tuple[str, ...] = ("debiasing_weights",)
    treated_: Any
    w_hat_: Array

    @property
    def _treatment(self) -> Array:
        return self._columns["w"]

    def get_scores(
        self,
        *,
        subset: Vector | None = None,
        debiasing_weights: Vector | None = None,
        compliance_score: Vector | None = None,
        num_trees_for_weights: int = 500,
    ) -> Array:
        """Doubly robust scores, whose mean estimates the average effect."""
        request = self._score_request(subset, debiasing_weights, compliance_score, num_trees_for_weights)
        self._check_scores(request)
        return self._require_finite(self._fitted.scores(request), "scores")

    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str = "AIPW",
        subset: Vector | None = None,
        debiasing_weights: Vector | None = None,
        compliance_score: Vector | None = None,
        num_trees_for_weights: int = 500,
        level: float = 0.95,
    ) -> AverageEffect:
        """The average effect over "all" rows. A causal forest also has the targets "treated", "control" and
        "overlap", and the method "TMLE".
        """
        level = settings.confidence_level(level)
        scoring = self._score_request(subset, debiasing_weights, compliance_score, num_trees_for_weights)
        average = self._fitted.average_effect(self._check_average(target_sample, method, scoring))
        self._require_finite(np.array(average[:2]), "average effect and its standard error")
        details = {"target_sample": target_sample, "method": method, "treated": self.treated_}
        return AverageEffect.of(average, level, self.departures_, **details)

    def best_linear_projection(
        self,
        A: Table | None = None,
        *,
        subset: Vector | None = None,
        debiasing_weights: Vector | None = None,
        compliance_score: Vector | None = None,
        num_trees_for_weights: int = 500,
        vcov_type: str = "HC3",
        target_sample: str = "all",
    ) -> Estimates:
        """Regress the scores on an intercept and A. Categories get a column for each level but the first."""
        scoring = self._score_request(subset, debiasing_weights, compliance_score, num_trees_for_weights)
        targets = ("all",) if "compliance_score" in self._score_options else ("all", "overlap")
        if settings.one_of("target_sample", target_sample, targets) == "all":
            self._check_scores(scoring, poor_overlap=0.01)
        elif self.treated_ is None and not self._matches_r:
            raise ValueError('target_sample="overlap" needs a binary treatment: its weights are w_hat·(1 - w_hat).')
        require_two_units(self._sample, scoring.rows)
        terms, names = (np.empty((len(scoring.rows), 0)), []) if A is None else self._check_terms(A, scoring.rows)
        vcov_type = settings.one_of("vcov_type", vcov_type, VCOV_TYPES)
        table, kept, departures = self._fitted.projection(scoring, terms, vcov_type, target_sample)
        if dropped := [name for place, name in enumerate(names) if place not in kept]:
            warn(f"{quoted(dropped)} of A is collinear with the earlier columns, and is left out.", UserWarning)
        title = f"Best linear projection of the effects ({vcov_type} standard errors)"
        return Estimates.of_regression(
            title, table, ["(Intercept)", *(names[k] for k in kept)], (*self.departures_, *departures)
        )

    def rank_average_treatment_effect(
        self,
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
        """How well one or two rules find the rows with high effects. Make the rules on other data than this fit's.

        `seed` is for the R half-samples. By default it is this forest's stream if it has one, and else its seed.
        """
        scoring = self._score_request(subset, debiasing_weights, compliance_score, num_trees_for_weights)
        if self.treated_ is None:
            raise ValueError("rank_average_treatment_effect needs a binary treatment.")
        self._check_scores(scoring, poor_overlap=0.05)
        require_two_units(self._sample, scoring.rows)
        if seed is None:
            seed = self.seed if isinstance(self.seed, RStream) else self.seed_ % (2**31 - 1)
        rules = on_rows(self._sample, priorities, "priorities", scoring.rows)
        request = check_ranking(rules, target, q, R, seed, level, self._matches_r)
        if not self._matches_r:
            X = self._sample.X[scoring.rows]
            refuse_own_predictions(request, X, [self._fitted.predict(None)[scoring.rows], self._fitted.predict(X)])
        return request.result(*self._fitted.ranking(scoring, request))

    def _score_request(
        self, subset: Vector | None, debiasing_weights: Vector | None, compliance_score: Vector | None, num_trees: int
    ) -> ScoreRequest:
        _ = self._fitted
        given = {"debiasing_weights": debiasing_weights, "compliance_score": compliance_score}
        for name in (name for name, values in given.items() if values is not None and name not in self._score_options):
            raise ValueError(f"{name} has no effect for {type(self).__name__}. Leave it out.")
        return check_score_request(self._sample, subset, given, num_trees)

    def _check_scores(self, request: ScoreRequest, poor_overlap: float | None = None) -> None:
        self._require_votes(self._fitted.predict(None)[request.rows], "estimate", out_of_bag=True)
        if self.treated_ is not None and request.debiasing_weights is None:
            refuse_certain_arms(self.w_hat_[request.rows])
            if poor_overlap:
                warn_of_poor_overlap(self.w_hat_[request.rows], poor_overlap)
        self._check_mean_dose()

    def _check_mean_dose(self) -> None:
        """A wrong mean of a dose does no harm to the trees, which centre each node, but it shrinks the scores."""
        if self.treated_ is None and not self._matches_r:
            refuse_contradicted(self._sample.weighted, self._treatment, self.w_hat_, "w_hat", "the mean of w")

    def _check_average(self, target_sample: str, method: str, scoring: ScoreRequest) -> AverageRequest:
        request = AverageRequest(
            settings.one_of("target_sample", target_sample, ("all",)),
            settings.one_of("method", method, ("AIPW",)),
            scoring,
        )
        require_two_units(self._sample, scoring.rows)
        self._check_scores(scoring, poor_overlap=0.05)
        return request

    def _check_terms(self, A: Table, rows: Array) -> tuple[Array, list[str]]:
        frame = on_rows(self._sample, A, "A", rows)
        matrix, schema = check_covariates(
            frame.rename(columns=lambda name: f"A{name}" if isinstance(name, int) else name)
        )
        if not np.isfinite(matrix).all():
            raise ValueError(
                f"A has missing or infinite values in {counted((~np.isfinite(matrix)).any(axis=1).sum())}. "
                "Fill them in, or pass a subset."
            )
        first_levels = [schema.find(column.name)[1].start for column in schema.columns if len(column.indicated) > 2]
        return np.delete(matrix, first_levels, axis=1), np.delete(schema.encoded_names, first_levels).tolist()

    @staticmethod
    def _require_finite(values: Array, what: str) -> Array:
        if not np.isfinite(values).all():
            raise ValueError(
                f"The {what} cannot be computed: w barely varies around w_hat in the rows used. "
                "Use more rows, or a larger num_trees_for_weights for a continuous treatment."
            )
        return values
