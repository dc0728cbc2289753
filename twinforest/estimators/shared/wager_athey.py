"""What the double-sample forest and the propensity forest share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import Sample, check_outcome, check_two_arms
from twinforest.core.decisions.scored import Scored
from twinforest.core.messages import NoSplitWarning, counted, silenced, warn
from twinforest.core.results import Average, AverageEffect, normal_intervals
from twinforest.core.settings import require_outcome
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.causal_forest import CausalForest
from twinforest.estimators.shared import (
    balance,
    explaining,
    heterogeneity,
    policies,
    reports,
    seed_spread,
)
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator
from twinforest.estimators.shared.forest import QUICK_TREES
from twinforest.native.forest.trees import importance, split_frequencies
from twinforest.native.forest.wager_athey.fitted import WagerAtheyFit, WagerAtheyTrees
from twinforest.native.forest.wager_athey.trainers import WagerAtheySpec

_TREES_FOR_AVERAGES = (500, 2000)


class WagerAtheyForest(Estimator[WagerAtheyFit]):
    _accepts_missing = True
    honesty = True
    num_trees: int
    sample_size: int | None
    min_arm_size: int | None
    seed: Any
    treated_: Any
    sample_size_: int

    @documented
    def predict(self, X: Table | None = None) -> Array:
        """Give the effects for the rows of X, or in sample for the training rows.

        Returns
        -------
        array
            One effect for each row.

        Examples
        --------
        $wager_athey
        >>> forest.predict(X[:3]).round(2).tolist()
        [3.44, 2.9, 3.49]
        """
        return self._fitted.forest.predict(self._points(X)[0], self._threads)

    @documented
    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Give the effects with calibrated jackknife standard errors. The intervals allow for variance, not for bias.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $wager_athey
        >>> forest.estimate(X[:2]).round(1)
           estimate  std_error  lower  upper
        0       3.4        0.3    2.9    3.9
        1       2.9        0.3    2.4    3.4
        """
        level, (points, index) = settings.confidence_level(level), self._points(X)
        return normal_intervals(*self._fitted.forest.predict_with_variance(points, self._threads), level, index)

    @documented
    def jackknife_variance(self, X: Table | None = None) -> Array:
        """Give the infinitesimal jackknife's variances, with the Monte Carlo correction but before calibration.

        Returns
        -------
        array
            One variance for each row. It can be negative.

        Examples
        --------
        $wager_athey
        >>> forest.jackknife_variance(X[:3]).round(2).tolist()
        [0.01, 0.12, -0.03]
        """
        return self._fitted.forest.predict_with_variance(self._points(X)[0], self._threads, calibrate=False)[1]

    @documented
    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str | None = None,
        subset: Vector | None = None,
        level: float = 0.95,
    ) -> AverageEffect:
        """Give the average effect.

        Parameters
        ----------
        target_sample : {"all", "treated", "control"}
            Whose effect to average.
        method : {"AIPW", "jackknife"}
            "AIPW", the default, is the doubly robust average of a `CausalForest` on the same data, which is grown
            when first needed. "jackknife" is the mean of this forest's own estimates, which confounding biases.

        Returns
        -------
        AverageEffect
            The estimate, its standard error and its interval.

        Examples
        --------
        $wager_athey
        >>> round(forest.average_treatment_effect().estimate, 2)
        2.7
        """
        fit, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(fit.sample, subset)
        if settings.average_method(method, ("jackknife",), has_outcome=fit.y is not None) == "AIPW":
            average = self._causal_forest().average_treatment_effect(target_sample, subset=np.sort(rows), level=level)
            return replace(average, treated=fit.treated)
        estimate, variance = fit.forest.average(fit.sample.X[rows_in_target(rows, fit.w, target_sample)], self._threads)
        details = {"target_sample": target_sample, "method": "jackknife", "treated": fit.treated}
        return AverageEffect.of(Average(estimate, np.sqrt(variance)), level, **details)

    @documented
    def variable_importance(self) -> pd.Series:
        """Give each covariate's share of the splits, with those near the root counting most, as in grf.

        Returns
        -------
        Series
            The share of each encoded covariate.

        Examples
        --------
        $wager_athey
        >>> forest.variable_importance().round(2).to_dict()
        {'x0': 0.47, 'x1': 0.27, 'x2': 0.09, 'x3': 0.1, 'x4': 0.08}
        """
        counts = split_frequencies(self._fitted.forest.trees, self._sample.X.shape[1], max_depth=4)
        return pd.Series(importance(counts, decay_exponent=2), self._sample.schema.encoded_names, name="importance")

    @documented
    def double_robust_scores(self) -> Array:
        """Give each arm's doubly robust score, from the `CausalForest` behind the average: a `PolicyTree`'s rewards.

        Returns
        -------
        array
            Rows × (control, treated).

        Examples
        --------
        $wager_athey
        >>> forest.double_robust_scores().shape
        (400, 2)
        """
        return self._causal_forest().double_robust_scores()

    test_heterogeneity = heterogeneity.test_heterogeneity
    group_effects = heterogeneity.group_effects
    shap_values = explaining.shap_values
    covariate_balance = balance.covariate_balance
    learn_policy = policies.learn_policy
    report = reports.report
    seed_spread = seed_spread.of_a_fit

    def _scored(self, rows: Array) -> Scored:
        return self._causal_forest()._scored(rows)

    def _assignment(self) -> tuple[Array, Array, Array]:
        return self._causal_forest()._assignment()

    def _effects_at(self, inputs: Array) -> Array:
        return self._fitted.forest.predict(inputs, self._threads)

    def _refit(self, rows: Array, seed: int, is_quick: bool) -> Self:
        fit = self._fitted
        size = self.sample_size and max(4, self.sample_size * len(rows) // fit.sample.num_rows)
        model: Any = self._stand_in(seed, is_quick, num_trees=min(self.num_trees, QUICK_TREES), sample_size=size)
        refit = model.fit(fit.sample.X[rows], require_outcome(fit.y)[rows], fit.w[rows])._fitted
        return model._keep(replace(refit, sample=fit.sample.part(rows), treated=fit.treated))

    def _grow(
        self,
        train: Callable[[WagerAtheySpec, int], WagerAtheyTrees],
        default_size: int,
        sample: Sample,
        y: Vector,
        w: Vector,
        treated: Any,
    ) -> WagerAtheyFit:
        outcome, treatment = check_outcome(y, sample), check_two_arms(w, sample, treated, type(self).__name__)
        self._refuse_misleading(sample, {"y": outcome, "w": treatment.values})
        if sample.num_rows < 8:
            raise ValueError(f"Too few rows: {counted(sample.num_rows, 'sample')} leave no subsample with both arms.")
        size = default_size if self.sample_size is None else self.sample_size
        size = settings.whole_number("sample_size", size, least=4, most=sample.num_rows - 1)
        per_arm = None if self.min_arm_size is None else settings.whole_number("min_arm_size", self.min_arm_size)
        num_trees, seed = settings.whole_number("num_trees", self.num_trees, least=4), settings.forest_seed(self.seed)
        forest = train(
            WagerAtheySpec(sample.X, outcome, treatment.values, num_trees, size, per_arm, seed), self._threads
        )
        if not len(forest.trees.splits):
            warn(
                f"No tree could split its {counted(size)}, so all rows get one effect. Raise sample_size.",
                NoSplitWarning,
            )
        return WagerAtheyFit(
            sample=sample,
            seed=seed,
            departures=(),
            match_r=self._follows_r(),
            treated=treatment.treated,
            y=outcome,
            w=treatment.values,
            forest=forest,
        )

    def _keep(self, fit: WagerAtheyFit) -> Self:
        self.treated_, self.sample_size_ = fit.treated, fit.forest.sample_size
        return super()._keep(fit)

    def _causal_forest(self) -> CausalForest:
        fit, num_trees = self._fitted, int(np.clip(self._fitted.forest.trees.num_trees, *_TREES_FOR_AVERAGES))
        forest = CausalForest(num_trees=num_trees, num_threads=self._threads, seed=fit.seed, match_r=fit.match_r)
        if not fit.cache:
            with silenced(NoSplitWarning):  # An average does not need splits.
                fit.cache["forest"] = forest.fit(fit.sample.X, require_outcome(fit.y), fit.w)._fitted
        return forest._keep(fit.cache["forest"])
