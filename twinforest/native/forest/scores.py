"""Doubly robust scores, and the analyses that follow from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest import tasks
from twinforest.core.forest.averages import AverageRequest, ProjectionRequest, ScoreRequest
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions, default_mtry
from twinforest.core.machine import Resources
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.results import Average, Coefficients
from twinforest.core.typing import Array
from twinforest.core.weighting import mean_with_error
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.trainers.causal import grow_causal_forest
from twinforest.native.forest.trainers.regression import grow_regression_forest
from twinforest.native.forest.trainers.trainer import Trained, Training
from twinforest.native.inference import averages, regressions
from twinforest.native.inference.observations import Observations

_LEAST_OVERLAP = 2.0**-52
_WEAK_COMPLIANCE = 0.01


@dataclass(frozen=True)
class Scorer:
    """A fit of one of the four forests that have scores, with one choice of nuisances."""

    spec: ForestSpec[tasks.ForestTask]
    forest: GrownForest
    w: Array
    nuisances: dict[str, Array]
    response: Array
    """The centred outcome, or for a causal survival forest the pseudo-outcome."""
    num_threads: int
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of(
        cls, spec: ForestSpec[tasks.ForestTask], trained: Trained, num_threads: int, for_averages: bool = False
    ) -> Self:
        """With `for_averages`, the departure "corrected_average" applies if the fit found it to."""
        assert isinstance(spec.task, tasks.Causal | tasks.Instrumental | tasks.CausalSurvival | tasks.MultiArm)
        w, old, numerators = spec.task.w, trained.nuisances, trained.numerators
        response = spec.task.y - old["y_hat"] if numerators is None else numerators
        if not for_averages or trained.nuisances_for_averages is None:
            return cls(spec, trained.forest, w, old, response, num_threads)
        new = old | trained.nuisances_for_averages
        if numerators is None:
            response = response + (old["y_hat"] - new["y_hat"])
        else:
            old_w = w - old["w_hat"]
            old_y = np.divide(numerators, old_w, out=np.zeros(len(w)), where=old_w != 0)
            response = (old_y + old["y_hat"] - new["y_hat"]) * (w - new["w_hat"])
        return cls(spec, trained.forest, w, new, response, num_threads, (Departure.CORRECTED_AVERAGE,))

    def scores(self, request: ScoreRequest) -> Array:
        if isinstance(self.spec.task, tasks.MultiArm):
            return self._scores_of_arms(request.rows)
        rows, weights = self.observations(request.rows), request.debiasing_weights
        with np.errstate(all="ignore"):
            if isinstance(self.spec.task, tasks.CausalSurvival):
                surprises = self.response[request.rows] - rows.centred_w**2 * rows.effects
                return rows.effects + surprises / self._treatment_variance(request)
            if weights is None and isinstance(self.spec.task, tasks.Instrumental):
                weights = self._instrument_weights(self.spec.task.z, request)
            if weights is None:
                weights = rows.centred_w / self._treatment_variance(request)
            return rows.effects + weights * rows.residuals

    def average_effects(self, request: AverageRequest) -> list[Average]:
        rows, target_sample, match_r = request.scoring.rows, request.target_sample, self.spec.match_r
        with np.errstate(all="ignore"):
            if target_sample == "overlap":
                found = [averages.on_overlap(self.observations(rows), match_r)]
            elif request.method == "TMLE":
                found = [averages.by_tmle(self.observations(rows), target_sample, match_r)]
            elif target_sample != "all":
                found = [averages.on_one_arm(self.observations(rows), target_sample, match_r)]
            else:
                weighted, scores = self.spec.weighted(rows), self.scores(request.scoring).reshape(len(rows), -1)
                found = [mean_with_error(weighted, column, match_r) for column in scores.T]
        return [average.departing(*self.departures) for average in found]

    def projection(self, request: ProjectionRequest) -> tuple[Coefficients, list[int]]:
        positions, scores, terms = request.scoring.rows, self.scores(request.scoring), request.terms
        rows = self.spec.weighted(positions)
        if request.target_sample == "overlap":
            overlap = (self.nuisances["w_hat"] * (1 - self.nuisances["w_hat"]))[positions]
            kept = overlap > _LEAST_OVERLAP
            rows, scores, terms = self.spec.weighted(positions[kept]), scores[kept], terms[kept]
            rows = replace(rows, weights=rows.weights * overlap[kept])
        return regressions.projection(rows, scores, terms, request.vcov_type, self.spec.match_r)

    def observations(self, rows: Array | slice) -> Observations:
        per_row = self.response, self.w, self.nuisances["w_hat"], self.forest.predict(None, self.num_threads)
        weighted = self.spec.weighted(rows)
        return Observations(weighted.weights, weighted.clusters, *(values[rows] for values in per_row))

    def _scores_of_arms(self, rows: Array) -> Array:
        w_hat = self.nuisances["w_hat"][rows]
        received = self.w[rows, None] == np.arange(w_hat.shape[1])
        effects = self.forest.predict(None, self.num_threads)[rows].reshape(len(rows), self.response.shape[1], -1)
        residuals = self.response[rows] - np.sum(effects * (received - w_hat)[:, None, 1:], axis=2)
        balance = (1.0 * received[:, 1:] - received[:, :1]) / w_hat[received][:, None]
        return (effects + balance[:, None, :] * residuals[:, :, None]).reshape(len(rows), -1)

    def _treatment_variance(self, request: ScoreRequest) -> Array:
        w_hat = self.nuisances["w_hat"]
        if np.isin(self.w, (0, 1)).all():
            return (w_hat * (1 - w_hat))[request.rows]
        training, options = self._auxiliary("Variance of w", request, ci_group_size=1)
        forest = grow_regression_forest(training, (self.w - w_hat) ** 2, options)
        return forest.predict(None, self.num_threads)[request.rows]

    def _instrument_weights(self, z: Array, request: ScoreRequest) -> Array:
        z_hat, compliance = self.nuisances["z_hat"], request.compliance_score
        if compliance is None:
            training, options = self._auxiliary("Estimating compliance", request, ci_group_size=2)
            forest = grow_causal_forest(training, self.w - self.nuisances["w_hat"], z - z_hat, options, True)
            compliance = forest.predict(None, self.num_threads)[request.rows]
        if weak := np.count_nonzero(np.abs(compliance) <= _WEAK_COMPLIANCE * self.w.std(ddof=1)):
            warn(
                f"The instrument hardly moves the treatment in {counted(weak)}, so results may be unstable.",
                OverlapWarning,
            )
        z_hat = z_hat[request.rows]
        return (z[request.rows] - z_hat) / (z_hat * (1 - z_hat)) / compliance

    def _auxiliary(self, description: str, request: ScoreRequest, ci_group_size: int) -> tuple[Training, ForestOptions]:
        """Apart from the seeds, grf gives the forests behind its scores the default settings, and not the fit's."""
        spec, resources = self.spec, Resources(self.num_threads)
        options = ForestOptions(
            num_trees=request.num_trees_for_weights,
            mtry=default_mtry(spec.sample.X.shape[1]),
            seed=spec.options.seed,
            legacy_seed_threads=spec.options.legacy_seed_threads,
            ci_group_size=ci_group_size,
        )
        return Training(spec.sample, self.forest.covariates, spec.match_r, resources, description), options
