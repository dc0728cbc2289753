"""What every estimator has, whatever its method and whichever engine computes it."""

import copy
import dataclasses
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from twinforest.core import settings
from twinforest.core.alignment import align_rows, labels_of
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.fits import Fit
from twinforest.core.machine import thread_count
from twinforest.core.messages import recorded
from twinforest.core.misleading import refuse_misleading
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.reporting.summary import Summary, overview, summarise

if TYPE_CHECKING:
    from twinforest.storage.models.fits import EngineFormat

SomeFit = TypeVar("SomeFit", bound=Fit)
SomeClass = TypeVar("SomeClass", bound=type)


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(dataclasses.field,))
def estimator(kind: SomeClass) -> SomeClass:
    """Make a class's annotated fields its keyword-only settings, and complete its docstring."""
    dataclasses.dataclass(kw_only=True, eq=False, repr=False)(kind)
    if "fit" in vars(kind):
        kind.fit = _keeping_warnings(kind.fit)  # type: ignore[attr-defined]
    return documented(kind)


def _keeping_warnings(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A report shows the fit's warnings, however long after the fit it is written."""

    @functools.wraps(fit)
    def fit_and_keep(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with recorded() as warnings:
            fit(self, *arguments, **keywords)
        self.warnings_ = tuple(warnings)
        return self

    return fit_and_keep


class Estimator(BaseEstimator, Generic[SomeFit]):
    """A subclass's `fit` checks its input, asks its engine, and hands one record to `_keep`."""

    _stored_as: ClassVar[str]
    """The estimator's name in model files."""
    _accepts_missing: ClassVar[bool] = False
    _threads_setting: ClassVar[str] = "num_threads"
    _needs_w_hat = False
    """Whether new rows need their propensities before their effects can be predicted."""
    _fit: SomeFit

    seed_: Any
    departures_: tuple[Departure, ...]
    warnings_: tuple[str, ...]
    n_features_in_: int
    feature_names_in_: Array

    @documented
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its training data, to one file that `twinforest.load` reads.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.

        Examples
        --------
        $forest
        >>> forest.save("model.twinforest")
        """
        from twinforest.storage.models.files import write_model  # It imports every engine, which a fit does not need.

        _ = self._fitted
        write_model(self, path)

    @documented
    def summary(self) -> Summary:
        """Describe the fit and its main results.

        Returns
        -------
        Summary
            The data's size, any departures, and tables of whichever of these the estimator has: the average effect,
            the spread of the estimates, the most important covariates and the chains' mixing.

        Examples
        --------
        $forest
        >>> list(forest.summary().tables)
        ['Average effect', 'Estimates for the training rows', 'Most important covariates']
        """
        return summarise(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return (overview(self) if hasattr(self, "_fit") else Summary(repr(self), ["Not fitted."]))._repr_html_()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._accepts_missing
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    @property
    def _fitted(self) -> SomeFit:
        if not hasattr(self, "_fit"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    @property
    def _sample(self) -> Sample:
        return self._fitted.sample

    @property
    def _threads(self) -> int:
        return thread_count(getattr(self, self._threads_setting), self._threads_setting)

    def _follows_r(self) -> bool:
        return settings.flag("match_r", getattr(self, "match_r", False))

    def _engine(self) -> Any:
        """What computes the numbers. Each family of estimators has its own protocol for that."""
        raise NotImplementedError

    @staticmethod
    def _engine_format() -> "EngineFormat":
        """How model files hold what this class's engine returns."""
        from twinforest.storage.models.native import NATIVE

        return NATIVE

    @classmethod
    def _with_settings(cls, **chosen: Any) -> Self:
        """What a model file's record of a fit is handed to."""
        return cls(**chosen)

    def _keep(self, fit: SomeFit) -> Self:
        """Take on a finished fit, and set the fitted attributes from it. Arrays among them are the user's own copies.

        Nothing is set before this, so a failed refit leaves the last fit whole.
        """
        self._fit, schema = fit, fit.sample.schema
        self.seed_, self.departures_, self.n_features_in_ = fit.seed, fit.departures, len(schema.columns)
        self.warnings_ = ()
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], dtype=object)
        return self

    def _fit_by(self, engine: Any, *arguments: Any, **keywords: Any) -> Self:
        """`fit`, with another engine for this one call, such as one that hands over what R has already computed."""
        stand_in: Any = copy.copy(self)
        stand_in._engine = lambda: engine
        return self._keep(stand_in.fit(*arguments, **keywords)._fitted)

    def _stand_in(self, seed: int, is_quick: bool, **quick_settings: Any) -> Self:
        """A copy, for an analysis to fit again. The data have passed their checks, so a part of them need not."""
        stand_in: Any = copy.copy(self)
        if is_quick:
            stand_in._refuse_misleading = lambda *_: None
            vars(stand_in).update({name: value for name, value in quick_settings.items() if hasattr(self, name)})
        stand_in.seed = seed
        return stand_in

    def _inputs(self) -> Array:
        """All that the training rows' effects are predicted from: X, and last any propensity that they need."""
        return self._sample.X

    def _our_defaults(self) -> dict[str, Any]:
        """Those of our own class. A user's subclass may have other defaults, or another constructor altogether."""
        ours: Any = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("twinforest."))
        return ours.__init__.__kwdefaults__

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._our_defaults()}

    def _encode(self, X: Table | None) -> tuple[Array | None, pd.Index]:
        """The matrix of new rows, or None for the training rows, and their index."""
        if X is None:
            return None, self._sample.index
        matrix, index = self._sample.schema.encode(X)
        self._check_complete(matrix, self._sample)
        return matrix, index

    def _points(self, X: Table | None) -> tuple[Array, pd.Index]:
        """`_encode`, for estimators that treat their training rows as any others."""
        matrix, index = self._encode(X)
        return self._sample.X if matrix is None else matrix, index

    def _aligned(self, value: Vector | None, name: str, X: Table | None) -> Vector | None:
        """An argument with a value for each row of X, or for each training row, in the order of those rows."""
        if X is None:
            return self._sample.align(value, name)
        is_one_row = isinstance(X, pd.Series) and self.n_features_in_ > 1
        return align_rows(value, None if is_one_row else labels_of(X), name)

    def _refuse_misleading(self, sample: Sample, columns: dict[str, Array | None]) -> None:
        if not self._follows_r():
            refuse_misleading(sample, columns)

    def _uses_gaps_in(self, column: int) -> bool:
        """Whether it can use a row that lacks this covariate: in a fit, or once fitted in a prediction."""
        return self._accepts_missing

    def _check_complete(self, matrix: Array, sample: Sample) -> None:
        if not self._accepts_missing:
            sample.schema.refuse_incomplete(matrix, type(self).__name__)
