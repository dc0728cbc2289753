"""A user's own R function as an estimator."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.bridge.formats import BY_R
from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core import settings
from twinforest.core.data import check_causal_data, check_sample
from twinforest.core.fits import FunctionFit
from twinforest.core.messages import NotAvailable, counted
from twinforest.core.results import AverageEffect, normal_intervals
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator


@documented
@dataclass(eq=False, repr=False)
class RFunction(Estimator[FunctionFit]):
    """Your own R function as an estimator of treatment effects.

    It runs after `set.seed(seed)`, once for each set of points.

    Parameters
    ----------
    code : str
        R code that ends in `function(X, y, w, X_new)`, which returns a list with `estimate` and `std_error` for X_new.
        It may also return `lower` and `upper`, and `average` with `average_std_error`. It is given `clusters`, `level`
        and `seed` if it has those arguments.
    seed : int
        For `set.seed`. By default a fresh seed is drawn.

    Examples
    --------
    $r_function
    >>> fit.estimate(X[:1]).round(2)
       estimate  std_error  lower  upper
    0      2.73       0.11   2.52   2.93
    """

    _stored_as = "r_function"
    _accepts_missing = True
    _engine_format = staticmethod(lambda: BY_R)

    code: str
    _: KW_ONLY
    seed: int | None = None
    r: R | None = None

    treated_: Any = field(init=False)

    @documented
    def fit(self, X: Table, y: Vector, w: Vector, *, clusters: Vector | None = None, treated: Any = None) -> Self:
        """Check and keep the data. The function runs when it is first asked for estimates.

        Parameters
        ----------
        clusters : vector
            Each row's cluster, which the function gets as numbers from 1.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $r_function
        >>> fit.seed_
        1
        """
        sample = check_sample(X, None, clusters, y=y, w=w)
        data = check_causal_data(sample, y, w, treated=treated)
        if "clusters" not in session_for(self.r).call("own_arguments", code=self.code) and clusters is not None:
            raise NotAvailable("The R function has no argument `clusters`.")
        seed, w, treated = settings.r_seed(self.seed), data.treatment.values, data.treatment.treated
        return self._keep(
            FunctionFit(sample=sample, seed=seed, departures=(), match_r=False, treated=treated, y=data.y, w=w)
        )

    @documented
    def predict(self, X: Table | None = None) -> Array:
        """Give the function's estimates for the rows of X, or for the training rows.

        Returns
        -------
        array
            One effect for each row.

        Examples
        --------
        $r_function
        >>> fit.predict(X[:2]).round(2).tolist()
        [2.73, 2.73]
        """
        return self._call(self._points(X)[0], 0.95)["estimate"].copy()

    @documented
    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Give the function's estimates and standard errors, with its own intervals or else normal ones.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $r_function
        >>> fit.estimate(X[:1], level=0.8).round(2)
           estimate  std_error  lower  upper
        0      2.73       0.11   2.59   2.86
        """
        points, index = self._points(X)
        answer = self._call(points, settings.confidence_level(level))
        table = normal_intervals(answer["estimate"], answer["std_error"] ** 2, level, index)
        return table.assign(**{name: answer[name] for name in ("lower", "upper") if name in answer})

    @documented
    def average_treatment_effect(self, *, level: float = 0.95) -> AverageEffect:
        """Give the function's `average` and `average_std_error`, with a normal interval.

        Returns
        -------
        AverageEffect
            The estimate, its standard error and its interval.

        Examples
        --------
        $r_function
        >>> round(fit.average_treatment_effect().estimate, 2)
        2.73
        """
        answer = self._fitted.last_call.get("answer") or self._call(self._sample.X, level)
        if not {"average", "average_std_error"} <= answer.keys():
            raise NotAvailable("The R function returns no `average` and `average_std_error`.")
        numbers = answer["average"].item(), answer["average_std_error"].item()
        return AverageEffect.normal(
            *numbers, settings.confidence_level(level), method="R function", treated=self.treated_
        )

    def _keep(self, fit: FunctionFit) -> Self:
        self.treated_ = fit.treated
        return super()._keep(fit)

    def _call(self, X: Array, level: float) -> dict[str, Any]:
        fit, sample, last = self._fitted, self._sample, self._fitted.last_call
        if not last or last["level"] != level or not np.array_equal(last["X"], X, equal_nan=True):
            clusters = None if sample.clusters is None else sample.clusters + 1
            optional = {"clusters": clusters, "level": level, "seed": fit.seed}
            data = {"X": sample.X, "y": fit.y, "w": fit.w, "columns": sample.schema.encoded_names}
            answer = session_for(self.r).call("own_answer", code=self.code, X_new=X, optional=optional, **data)
            for name in ("estimate", "std_error"):
                if not isinstance(answer, dict) or np.shape(answer.get(name, ())) != (len(X),):
                    raise ValueError(
                        f"The R function must return a list whose `{name}` has {counted(len(X), 'number')}."
                    )
            if any((answer[name] < 0).any() for name in ("std_error", "average_std_error") if name in answer):
                raise ValueError("The R function returned a negative standard error.")
            last.update(X=X, level=level, answer=answer)
        return last["answer"]
