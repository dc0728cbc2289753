"""A user's own R function as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core import settings
from twinforest.core.data import check_causal_data, check_sample
from twinforest.core.estimator import Estimator
from twinforest.core.messages import NotAvailable, counted
from twinforest.core.results import AverageEffect, normal_intervals
from twinforest.core.typing import Array, Table, Vector


@dataclass(eq=False, repr=False)
class RFunction(Estimator):
    """`code` ends in `function(X, y, w, X_new)`, which returns a list with `estimate` and `std_error` for X_new.

    It may also return `lower` and `upper`, and `average` with `average_std_error`. It is given `clusters`, `level`
    and `seed` if it has those arguments. It runs after `set.seed(seed)`, once for each set of points.
    """

    _accepts_missing = True

    code: str
    _: KW_ONLY
    seed: int | None = None
    r: R | None = None

    def fit(self, X: Table, y: Vector, w: Vector, *, clusters: Vector | None = None, treated: Any = None) -> Self:
        sample = check_sample(X, None, clusters, y=y, w=w)
        data = check_causal_data(sample, y, w, treated=treated)
        if "clusters" not in session_for(self.r).call("own_arguments", code=self.code) and clusters is not None:
            raise NotAvailable("The R function has no argument `clusters`.")
        numbers = None if sample.clusters is None else sample.clusters + 1
        self._keep(
            {"X": sample.X, "y": data.y, "w": data.treatment.values, "clusters": numbers},
            sample,
            settings.r_seed(self.seed),
            (),
        )
        self._last: tuple[Array, float, dict[str, Any]] | None = None
        self.treated_ = data.treatment.treated
        return self

    def predict(self, X: Table | None = None) -> Array:
        return self._call(self._encode(X)[0], 0.95)["estimate"].copy()

    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        matrix, index = self._encode(X)
        answer = self._call(matrix, settings.confidence_level(level))
        table = normal_intervals(answer["estimate"], answer["std_error"] ** 2, level, index)
        return table.assign(**{name: answer[name] for name in ("lower", "upper") if name in answer})

    def average_treatment_effect(self, *, level: float = 0.95) -> AverageEffect:
        _ = self._fitted
        answer = self._call(None, level) if self._last is None else self._last[2]
        if not {"average", "average_std_error"} <= answer.keys():
            raise NotAvailable("The R function returns no `average` and `average_std_error`.")
        numbers = answer["average"].item(), answer["average_std_error"].item()
        return AverageEffect.normal(
            *numbers, settings.confidence_level(level), method="R function", treated=self.treated_
        )

    def _call(self, X: Array | None, level: float) -> dict[str, Any]:
        X = self._sample.X if X is None else X
        if self._last is None or self._last[1] != level or not np.array_equal(self._last[0], X, equal_nan=True):
            optional = {"clusters": self._fitted["clusters"], "level": level, "seed": self.seed_}
            data = {name: self._fitted[name] for name in ("X", "y", "w")}
            names = self._sample.schema.encoded_names
            answer = session_for(self.r).call(
                "own_answer", code=self.code, X_new=X, columns=names, optional=optional, **data
            )
            for name in ("estimate", "std_error"):
                if not isinstance(answer, dict) or np.shape(answer.get(name, ())) != (len(X),):
                    raise ValueError(
                        f"The R function must return a list whose `{name}` has {counted(len(X), 'number')}."
                    )
            self._last = X, level, answer
        return self._last[2]
