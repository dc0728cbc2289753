"""The public faces of the forests that estimate several coefficients at once."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import check_classes, check_outcomes, check_sample, select_rows
from twinforest.core.forest.averages import refuse_certain_arms, require_two_units, warn_of_poor_overlap
from twinforest.core.forest.base import WithVariances
from twinforest.core.forest.settings import Grouped, OutOfBag
from twinforest.core.messages import NotAvailable, counted
from twinforest.core.results import Estimates
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_fitted_matrix


@dataclass(kw_only=True, eq=False, repr=False)
class _Coefficients(Grouped, OutOfBag, WithVariances):
    """Predictions have a column for each of `columns_`: every coefficient for the first outcome, then the next."""

    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Estimates, standard errors and limits, each with a column for each coefficient; out of bag without X."""
        if self._fitted and self._columns["y"].shape[1] > 1:
            raise NotAvailable("Standard errors are available only for one outcome. Fit a forest for each.")
        return self._estimate(X, level)

    def _label(self, coefficients: list[str], outcomes: list[str]) -> None:
        self.columns_ = (
            coefficients if len(outcomes) == 1 else [f"{name}: {each}" for name in outcomes for each in coefficients]
        )
        self._labels = pd.Index(self.columns_)


@dataclass(kw_only=True, eq=False, repr=False)
class BaseMultiArmCausalForest(_Coefficients):
    stabilize_splits: bool = True

    def fit(
        self,
        X: Table,
        y: Table,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Table | None = None,
        w_hat: Table | None = None,
        reference: Any = None,
        client: Any = None,
    ) -> Self:
        """Estimate each arm's effect against `reference`, by default the first. `w_hat` has a column per arm."""
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat)
        outcomes, names = check_outcomes(y, sample)
        codes, arms = check_classes(w, "w", sample, first=reference, fewest=2)
        if isinstance(w_hat, pd.DataFrame) and set(w_hat.columns) == set(arms):
            sample.check_alignment(w_hat=w_hat)
            w_hat = w_hat[arms]
        elif w_hat is not None and reference is not None:
            raise ValueError(
                "With reference=, give w_hat as a data frame whose columns are the arms, so that none is mistaken."
            )
        w_hat = check_fitted_matrix(w_hat, "w_hat", (sample.num_rows, len(arms)))
        if w_hat is not None and (
            wrong := np.count_nonzero((w_hat < 0).any(axis=1) | (np.abs(w_hat.sum(axis=1) - 1) > 0.01))
        ):
            raise ValueError(f"w_hat must hold probabilities that sum to 1, but does not in {counted(wrong)}.")
        self._fit(
            sample,
            client,
            {"y": outcomes, "w": codes, "y_hat": check_fitted_matrix(y_hat, "y_hat", outcomes.shape), "w_hat": w_hat},
        )
        self.arms_ = arms
        self._label([f"{arm} - {arms[0]}" for arm in arms[1:]], names)
        return self

    def get_scores(self, *, subset: Vector | None = None) -> Array:
        """Doubly robust scores, rows × `columns_`."""
        return self._shaped(self._fitted.scores(self._scored_rows(subset)))

    def average_treatment_effect(self, *, subset: Vector | None = None, level: float = 0.95) -> Estimates:
        """A row for each of `columns_`."""
        rows, level = self._scored_rows(subset), settings.confidence_level(level)
        require_two_units(self._sample, rows)
        estimates, std_errors = self._fitted.average_effects(rows)
        return Estimates.normal("Average effects (AIPW)", estimates, std_errors, self._labels, level, self.departures_)

    def _scored_rows(self, subset: Vector | None) -> Array:
        estimates, rows = self._fitted.predict(None), select_rows(self._sample, subset)
        self._require_votes(estimates[rows], "estimate", out_of_bag=True)
        rarest = self._fitted.nuisances["w_hat"][rows].min(axis=1)
        refuse_certain_arms(rarest)
        warn_of_poor_overlap(rarest, 0.05)
        return rows


@dataclass(kw_only=True, eq=False, repr=False)
class BaseLMForest(_Coefficients):
    stabilize_splits: bool = False
    gradient_weights: Any = None

    def fit(
        self,
        X: Table,
        y: Table,
        w: Table,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Table | None = None,
        w_hat: Table | None = None,
        client: Any = None,
    ) -> Self:
        """Estimate the coefficients h(x) in y = c(x) + h₁(x)·w₁ + … + noise."""
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat, w_hat=w_hat)
        (outcomes, names), (regressors, coefficients) = check_outcomes(y, sample), check_outcomes(w, sample, "w")
        centred = regressors - regressors.mean(axis=0)
        if np.linalg.matrix_rank(centred / np.abs(centred).max(axis=0)) < len(coefficients):
            raise ValueError("The columns of w are collinear, so their coefficients cannot be told apart. Drop one.")
        weights = np.ones(len(coefficients)) if self.gradient_weights is None else np.ravel(self.gradient_weights)
        weights = np.array(
            [settings.number_in("gradient_weights", value, 0, math.inf, "[)") for value in weights.tolist()]
        )
        if len(weights) != len(coefficients) or not weights.any():
            raise ValueError(
                f"gradient_weights must have a weight for each of w's {len(coefficients)} columns, not all 0."
            )
        fitted = {
            "y_hat": check_fitted_matrix(y_hat, "y_hat", outcomes.shape),
            "w_hat": check_fitted_matrix(w_hat, "w_hat", regressors.shape),
        }
        self._fit(sample, client, {"y": outcomes, "w": regressors, **fitted}, {"gradient_weights": weights})
        self._label(coefficients, names)
        return self
