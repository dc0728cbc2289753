"""The double-sample forest and the propensity forest."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_outcome, check_sample, check_two_arms
from twinforest.core.estimator import Estimator
from twinforest.core.machine import thread_count
from twinforest.core.messages import NoSplitWarning, counted, warn
from twinforest.core.results import Average, AverageEffect, normal_intervals
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Table, Vector
from twinforest.native.forest.kinds.causal import CausalForest
from twinforest.native.forest.rules.arms import DifferenceRule, GiniRule, difference_statistics, gini_statistics
from twinforest.native.forest.subsampled.fitted import SubsampledForest
from twinforest.native.forest.subsampled.training import NO_PRUNING, Procedure, train
from twinforest.native.forest.trees import importance, split_frequencies
from twinforest.native.forest.units import units_for

_COMPLEXITY = 0.01
_TREES_FOR_AVERAGES = (500, 2000)


@dataclass(kw_only=True, eq=False, repr=False)
class _WagerAtheyForest(Estimator):
    _accepts_missing = True
    honesty = True

    num_trees: int = 2000
    sample_size: int | None = None
    min_arm_size: int | None = None
    """Follow the procedure as printed, with this many estimation rows of each arm in every leaf."""
    num_threads: int | None = None
    seed: Any = None
    match_r: bool = False
    """These forests have no twin in R. This accepts the input that R would, and applies to the average's forest."""

    def fit(self, X: Table, y: Vector, w: Vector, *, treated: Any = None) -> Self:
        sample = check_sample(X, y=y, w=w)
        outcome = check_outcome(y, sample)
        treatment = check_two_arms(w, sample, treated, type(self).__name__)
        self._refuse_misleading(sample, {"y": outcome, "w": treatment.values})
        if sample.num_rows < 8:
            raise ValueError(f"Too few rows: {counted(sample.num_rows, 'sample')} leave no subsample with both arms.")
        size = self._default_size(sample.num_rows) if self.sample_size is None else self.sample_size
        size = settings.whole_number("sample_size", size, least=4, most=sample.num_rows - 1)
        per_arm = None if self.min_arm_size is None else settings.whole_number("min_arm_size", self.min_arm_size)
        num_trees, threads = settings.whole_number("num_trees", self.num_trees, least=4), thread_count(self.num_threads)
        seed = settings.forest_seed(self.seed)
        rule, statistics, procedure = self._procedure(outcome, treatment.values, size, per_arm)
        trees = train(sample.X, outcome, treatment.values, rule, statistics, procedure, num_trees, seed, threads)
        self._keep(SubsampledForest(trees, sample.X, size, seed, threads), sample, seed, ())
        self._treatment, self.treated_, self.sample_size_ = treatment.values, treatment.treated, size
        self._outcome: Array | None = outcome
        self._cache: dict[str, CausalForest] = {}
        if not len(trees.splits):
            warn(
                f"No tree could split its {counted(size)}, so all rows get one effect. Raise sample_size.",
                NoSplitWarning,
            )
        return self

    def predict(self, X: Table | None = None) -> Array:
        """Effects for the rows of X, or in sample for the training rows."""
        matrix, _ = self._encode(X)
        return self._fitted.predict(self._sample.X if matrix is None else matrix)

    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Effects with calibrated jackknife standard errors. The intervals allow for variance, not for bias."""
        level, (matrix, index) = settings.confidence_level(level), self._encode(X)
        estimates, variances = self._fitted.predict_with_variance(self._sample.X if matrix is None else matrix)
        return normal_intervals(estimates, variances, level, index)

    def jackknife_variance(self, X: Table | None = None) -> Array:
        """With the Monte Carlo correction but before calibration, so it can be negative."""
        matrix, _ = self._encode(X)
        return self._fitted.predict_with_variance(self._sample.X if matrix is None else matrix, calibrate=False)[1]

    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str | None = None,
        subset: Vector | None = None,
        level: float = 0.95,
    ) -> AverageEffect:
        """The average effect over "all" rows, the "treated" or the "control" rows.

        Parameters
        ----------
        target_sample : str
        method : {"AIPW", "jackknife"}, optional
            "AIPW", the default, is the doubly robust average of a `CausalForest` on the same data, which is grown
            when first needed. "jackknife" is the mean of this forest's own estimates, which confounding biases.
        subset : mask, positions or index of labels, optional
        level : float

        Returns
        -------
        AverageEffect
        """
        forest, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(self._sample, subset)
        if settings.average_method(method, "jackknife", has_outcome=self._outcome is not None) == "AIPW":
            average = self._causal_forest().average_treatment_effect(target_sample, subset=np.sort(rows), level=level)
            return replace(average, treated=self.treated_)
        estimate, variance = forest.average(self._sample.X[rows_in_target(rows, self._treatment, target_sample)])
        details = {"target_sample": target_sample, "method": "jackknife", "treated": self.treated_}
        return AverageEffect.of(Average(estimate, np.sqrt(variance)), level, **details)

    def variable_importance(self) -> pd.Series:
        """Each covariate's share of the splits, with those near the root counting most, as in grf."""
        counts = split_frequencies(self._fitted.trees, self._sample.X.shape[1], max_depth=4)
        return pd.Series(importance(counts, decay_exponent=2), self._sample.schema.encoded_names, name="importance")

    def _causal_forest(self) -> CausalForest:
        if not self._cache:
            shared = {"seed": self.seed_, "num_threads": self.num_threads, "match_r": self._matches_r}
            forest = CausalForest(num_trees=int(np.clip(self._fitted.num_trees, *_TREES_FOR_AVERAGES)), **shared)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NoSplitWarning)  # An average does not need splits.
                self._cache["forest"] = forest.fit(self._sample.X, self._outcome, self._treatment)
        return self._cache["forest"]

    def _default_size(self, num_rows: int) -> int:
        raise NotImplementedError

    def _procedure(self, y: Array, w: Array, size: int, per_arm: int | None) -> tuple[Any, Array, Procedure]:
        raise NotImplementedError


@dataclass(kw_only=True, eq=False, repr=False)
class DoubleSampleForest(_WagerAtheyForest):
    """Each tree splits on one half of its subsample and estimates with the other. By default it draws half the rows."""

    def _default_size(self, num_rows: int) -> int:
        return num_rows // 2

    def _procedure(self, y: Array, w: Array, size: int, per_arm: int | None) -> tuple[Any, Array, Procedure]:
        rule = DifferenceRule(2, 0) if per_arm is None else DifferenceRule(1, per_arm)
        num_growing = size // 2 if per_arm is None else size
        # Effects ignore a shift of y, and a large one would cost the splits their precision.
        statistics = difference_statistics(y - units_for(y, None).offset, w)
        return rule, statistics, Procedure(size, num_growing, size // 2, NO_PRUNING)


@dataclass(kw_only=True, eq=False, repr=False)
class PropensityForest(_WagerAtheyForest):
    """Each tree splits on the treatment and never sees y. By default it draws a tenth of the rows, or at least 20."""

    def _default_size(self, num_rows: int) -> int:
        return min(num_rows // 2, max(20, num_rows // 10))

    def _procedure(self, y: Array, w: Array, size: int, per_arm: int | None) -> tuple[Any, Array, Procedure]:
        complexity = _COMPLEXITY if per_arm is None else NO_PRUNING
        return GiniRule(per_arm or 0), gini_statistics(w), Procedure(size, size, 0, complexity)
