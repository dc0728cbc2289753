"""A forest with doubly robust scores, and the analyses that follow from them."""

from dataclasses import dataclass, replace

import numpy as np

from twinforest.core.forest.averages import AverageRequest, ScoreRequest
from twinforest.core.ranking import RankingRequest
from twinforest.core.results import Average
from twinforest.core.typing import Array
from twinforest.native.forest.fitted import GrownForest
from twinforest.native.forest.kinds.regression import auxiliary_options, grow_regression_forest
from twinforest.native.inference import averages, regressions
from twinforest.native.inference.ranking import ranked_effects

_LEAST_OVERLAP = 2.0**-52


@dataclass(kw_only=True)
class GrownScoredForest(GrownForest):
    w: Array
    match_r: bool

    def scores(self, request: ScoreRequest) -> Array:
        raise NotImplementedError

    def average_effect(self, request: AverageRequest) -> Average:
        forest, departures = self.for_averages()
        return forest._average(request).departing(*departures)

    def _average(self, request: AverageRequest) -> Average:
        rows = self.rows.weighted(self.options, request.scoring.rows)
        return averages.of_scores(rows, self.scores(request.scoring), self.match_r)

    def projection(
        self, request: ScoreRequest, terms: Array, vcov_type: str, target_sample: str
    ) -> tuple[Array, list[int], regressions.Departures]:
        rows, scores = self.rows.weighted(self.options, request.rows), self.scores(request)
        if target_sample == "overlap":
            overlap = (self.nuisances["w_hat"] * (1 - self.nuisances["w_hat"]))[request.rows]
            kept = overlap > _LEAST_OVERLAP
            rows, scores, terms = self.rows.weighted(self.options, request.rows[kept]), scores[kept], terms[kept]
            rows = replace(rows, weights=rows.weights * overlap[kept])
        return regressions.projection(rows, scores, terms, vcov_type, self.match_r)

    def ranking(self, scoring: ScoreRequest, request: RankingRequest) -> tuple[Array, Array, int | None]:
        rows = self.rows.weighted(self.options, scoring.rows)
        kept, units = rows.weights > 0, scoring.rows if rows.clusters is None else rows.clusters
        scores, priorities = self.scores(scoring)[kept], request.priorities[kept]
        estimates, std_errors = ranked_effects(scores, priorities, rows.weights[kept], units[kept], request)
        return estimates, std_errors, averages.few_cluster_degrees(rows, self.match_r)

    def treatment_variance(self, num_trees: int) -> Array:
        w_hat = self.nuisances["w_hat"]
        if np.isin(self.w, (0, 1)).all():
            return w_hat * (1 - w_hat)
        options = auxiliary_options(self.rows, self.options, num_trees, ci_group_size=1)
        return grow_regression_forest(self.rows, (self.w - w_hat) ** 2, options, self.match_r, "Variance of w").predict(
            None
        )
