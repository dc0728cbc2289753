"""`CausalBart`'s public face."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.base import BaseBart
from twinforest.core.bart.data import check_bart_outcome
from twinforest.core.bart.posterior import Query
from twinforest.core.data import Sample, check_propensities, check_sample, select_rows
from twinforest.core.forest.averages import warn_of_poor_overlap
from twinforest.core.results import INTERVAL_COLUMNS, AverageEffect
from twinforest.core.treatment import check_two_arms, rows_in_target
from twinforest.core.typing import Array, Table, Vector

_POOR_OVERLAP = 0.05
# These refer to the outcome or to columns, so the propensity model does not inherit them.
_OUTCOME_SETTINGS = {"k": 2.0, "sigest": None, "split_probs": None, "n_cuts": 100}


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalBart(BaseBart):
    propensity: bool = False
    """Estimate the propensity by probit BART, and use it as a covariate."""

    def fit(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        event: Any = None,
    ) -> Self:
        """Fit BART on the covariates, any propensity, and last the treatment. `w_hat` supplies the propensity."""
        sample = check_sample(X, sample_weight, y=y, w=w, w_hat=w_hat, offset=offset)
        self._check_complete(sample.X, sample)
        outcome = check_bart_outcome(y, sample, event, self._follows_r())
        treatment = check_two_arms(w, sample.num_rows, sample.weights, treated, type(self).__name__)
        model, seed = None, settings.fresh_seed() if self.seed is None else self.seed
        if w_hat is not None:
            w_hat = check_propensities(w_hat, sample.num_rows, treatment)
        elif settings.flag("propensity", self.propensity):
            model = self._fit_propensity(sample, treatment.values, seed)
            w_hat = model.predict(sample.X)

        added = (
            {"(treatment)": treatment.values}
            if w_hat is None
            else {"(propensity)": w_hat, "(treatment)": treatment.values}
        )
        names = [*sample.schema.encoded_names, *added]
        self._fit(sample, np.column_stack([sample.X, *added.values()]), names, outcome, offset, seed)
        self._propensity_model, self.w_hat_, self.treated_ = model, w_hat, treatment.treated
        if model is not None:
            self.seed_ = model.seed_
            self.departures_ = tuple(sorted({*self.departures_, *model.departures_}))
        if w_hat is not None:
            warn_of_poor_overlap(w_hat, _POOR_OVERLAP)
        return self

    def predict(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """Posterior mean effects; for a binary outcome, differences in probability. Without X, in sample."""
        return self._fitted.means(self._effect_query(self._encode(X)[0], w_hat, offset))

    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, w_hat: Vector | None = None, offset: Vector | None = None
    ) -> pd.DataFrame:
        """Each row's effect, with its posterior standard deviation and credible interval."""
        matrix, index = self._encode(X)
        summaries = self._fitted.summaries(
            self._effect_query(matrix, w_hat, offset), settings.confidence_level(level), False
        )
        return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)

    def draws(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """chains × draws × rows of the effects."""
        return self._draws(self._effect_query(self._encode(X)[0], w_hat, offset))

    def average_treatment_effect(
        self, target_sample: str = "all", *, subset: Vector | None = None, level: float = 0.95
    ) -> AverageEffect:
        """The mean effect over "all", the "treated" or the "control" training rows, taken within each draw."""
        posterior, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(self._sample, subset)
        rows = rows_in_target(rows[self._counted_rows()[rows]], self._treatment, target_sample)
        estimate, spread, lower, upper = posterior.average(self._training_query("effect", rows), level)[1].tolist()
        return AverageEffect(
            estimate, spread, lower, upper, level, target_sample, "posterior", self.treated_, self.departures_
        )

    @property
    def _treatment(self) -> Array:
        return self._design.X[:, -1]

    def _new_bart(self) -> Any:
        raise NotImplementedError

    def _fit_propensity(self, sample: Sample, w: Array, seed: Any) -> Any:
        model = self._new_bart()
        shared = {name: getattr(self, name) for name in model.get_params(deep=False)}
        rows = slice(None) if sample.weights is None else sample.weights > 0
        return model.set_params(**{**shared, **_OUTCOME_SETTINGS, "seed": seed}).fit(sample.X[rows], w[rows])

    def _effect_query(self, X: Array | None, w_hat: Vector | None, offset: Vector | None) -> Query:
        if w_hat is not None and (X is None or self.w_hat_ is None):
            raise ValueError("w_hat has a use only for new rows, after a fit with a propensity. Leave it out.")
        if X is None:
            return self._new_query("effect", None, offset)
        columns = [X, np.zeros(len(X))]
        if self.w_hat_ is not None:
            if w_hat is None and self._propensity_model is None and np.ptp(self.w_hat_):
                raise ValueError("The fit was given w_hat, so new rows need their propensities. Pass w_hat=.")
            if w_hat is None:
                w_hat = self.w_hat_[0] if self._propensity_model is None else self._propensity_model.predict(X)
            columns.insert(1, check_propensities(w_hat, len(X), None))
        # An offset cancels in a difference, unless it is one of probabilities.
        cancels = offset is None and self.event_ is None
        return self._new_query("effect", np.column_stack(columns), 0.0 if cancels else offset)

    def _average_trace(self) -> dict[str, Array]:
        return {"average_effect": self._fitted.average(self._training_query("effect", self._counted_rows()), 0.95)[0]}
