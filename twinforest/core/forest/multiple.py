"""The public faces of the forests that estimate several coefficients at once."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_columns
from twinforest.core.data import check_classes, check_fitted_matrix, check_outcomes, check_sample
from twinforest.core.forest.averages import require_two_units
from twinforest.core.forest.base import WithVariances
from twinforest.core.forest.settings import Grouped, OutOfBag
from twinforest.core.messages import NotAvailable, counted
from twinforest.core.propensities import refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.results import Estimates
from twinforest.core.subsets import select_rows
from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Array, Table, Vector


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
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, **_by_row(y_hat=y_hat, w_hat=w_hat))
        outcomes, names = check_outcomes(y, sample)
        codes, arms = check_classes(w, "w", sample, first=reference, fewest=2)
        names_arms = has_names(w_hat) and (_is_named(w_hat) or set(as_frame(w_hat, "w_hat").columns) == set(arms))
        if reference is not None and w_hat is not None and not names_arms:
            raise ValueError(
                "With reference=, give w_hat as a data frame whose columns are the arms, so that none is mistaken."
            )
        w_hat = check_fitted_matrix(w_hat, "w_hat", sample, arms, named=True)
        if w_hat is not None and (
            wrong := np.count_nonzero((w_hat < 0).any(axis=1) | (np.abs(w_hat.sum(axis=1) - 1) > 0.01))
        ):
            raise ValueError(f"w_hat must hold probabilities that sum to 1, but does not in {counted(wrong)}.")
        y_hat = check_fitted_matrix(y_hat, "y_hat", sample, names, _is_named(y))
        self._fit(sample, client, {"y": outcomes, "w": codes, "y_hat": y_hat, "w_hat": w_hat})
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
        averages = self._fitted.average_effects(rows, self._matches_r)
        return Estimates.of_averages("Average effects (AIPW)", averages, self._labels, level, self.departures_)

    def _scored_rows(self, subset: Vector | None) -> Array:
        estimates, rows = self._fitted.predict(None), select_rows(self._sample, subset)
        self._require_votes(estimates[rows], "estimate", out_of_bag=True)
        rarest = self._fitted.nuisances["w_hat"][rows].min(axis=1)
        refuse_certain_arms(rarest)
        warn_of_poor_overlap(rarest)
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
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, **_by_row(y_hat=y_hat, w_hat=w_hat))
        (outcomes, names), (regressors, coefficients) = check_outcomes(y, sample), check_outcomes(w, sample, "w")
        centred = regressors - regressors.mean(axis=0)
        if np.linalg.matrix_rank(centred / np.abs(centred).max(axis=0)) < len(coefficients):
            raise ValueError("The columns of w are collinear, so their coefficients cannot be told apart. Drop one.")
        given = self.gradient_weights
        given = align_columns(given, coefficients, "gradient_weights") if _is_named(w) else given
        weights = np.ones(len(coefficients)) if given is None else np.ravel(given)
        weights = np.array(
            [settings.number_in("gradient_weights", value, 0, math.inf, "[)") for value in weights.tolist()]
        )
        if len(weights) != len(coefficients) or not weights.any():
            raise ValueError(
                f"gradient_weights must have a weight for each of w's {len(coefficients)} columns, not all 0."
            )
        fitted = {
            "y_hat": check_fitted_matrix(y_hat, "y_hat", sample, names, _is_named(y)),
            "w_hat": check_fitted_matrix(w_hat, "w_hat", sample, coefficients, _is_named(w)),
        }
        own = {"gradient_weights": None if given is None else weights}
        self._fit(sample, client, {"y": outcomes, "w": regressors, **fitted}, own)
        self._label(coefficients, names)
        return self


def _is_named(table: Table) -> bool:
    """Whether the user named the table's columns, or the entries of a series that has one for each column."""
    if not has_names(table):
        return False
    labels = table.index if isinstance(table, pd.Series) else as_frame(table, "").columns
    return not labels.equals(pd.RangeIndex(len(labels)))


def _by_row(**nuisances: Table | None) -> dict[str, Table]:
    """Those that surely have a row for each of the fit's. A series can have an entry for each column instead."""
    return {name: table for name, table in nuisances.items() if isinstance(table, pd.DataFrame)}
