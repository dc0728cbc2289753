"""What a study runs: a function in Python or R, or a treatment-effect estimator."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from twinforest.bridge.errors import RSetupError
from twinforest.bridge.method import call_method
from twinforest.bridge.runtime import R
from twinforest.core.messages import NotAvailable, quoted
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.validation.designs import AVERAGE, ROWS
from twinforest.validation.studies.answers import by_target
from twinforest.validation.subjects import as_factory, fit_on, read_average, read_intervals, required_arguments


@dataclass(frozen=True)
class Method:
    """A plain function as one of a study's methods.

    Parameters
    ----------
    function : callable, str or Path
        `function(data, seed, **parameters)`, where `data` is a copy of what the design returned. It is also given
        `level` if it has that argument. Text is R code that ends in such a function, and a Path is a file of it.

        It returns a dict from each target's name to a number, or to a dict with any of `estimate`, `std_error`,
        `lower`, `upper` and `p_value`. If the design has one target, the name can be left out.
    parameters : dict, optional
        Further arguments of the function.
    r : bridge.R, optional
        The R that runs R code.

    Examples
    --------
    >>> from twinforest.validation import Method, Study
    >>> def normal(rng):
    ...     return {"x": rng.normal(size=50), "truth": {"mean": 0.0}}
    >>> in_python = Method(lambda data, seed: data["x"].mean())
    >>> in_r = Method("function(data, seed) mean(data$x)")
    >>> results = Study(normal, {"python": in_python, "r": in_r}, replications=10).run(workers=1)
    >>> results.measure("rmse")["value"].round(2).tolist()
    [0.15, 0.15]
    """

    function: Callable[..., Any] | str | os.PathLike[str]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    r: R | None = None

    def __post_init__(self) -> None:
        if isinstance(self.function, os.PathLike):
            object.__setattr__(self, "function", Path(self.function).read_text(encoding="utf-8-sig"))
        if not (callable(self.function) or isinstance(self.function, str)):
            raise ValueError(f"A Method needs a function, or R code, not {self.function!r}.")
        if callable(self.function):
            self._keywords(0.95)

    def answers(self, data: Any, truth: Mapping[str, Any], seed: int, level: float) -> dict[str, Any]:
        """Run the method once, and sort what it returns by target.

        Parameters
        ----------
        data : object
            What the design returned.
        truth : dict
            The design's true values by target. An answer that names no target is about the only one in here.
        seed : int
            The seed for the method.
        level : float
            The confidence level, for a function that takes one.

        Returns
        -------
        dict
            The answer for each target, or the exception that prevented it.

        Examples
        --------
        >>> from twinforest.validation import Method
        >>> Method(lambda data, seed: max(data["x"])).answers({"x": [1, 3]}, {"limit": 4}, seed=1, level=0.95)
        {'limit': 3}
        """
        return by_target(self.call(data, seed, level), truth)

    def call(self, data: Any, seed: int, level: float) -> Any:
        """Run the method once.

        Parameters
        ----------
        data : object
            What the design returned.
        seed : int
            The seed for the method.
        level : float
            The confidence level, for a function that takes one.

        Returns
        -------
        object
            Whatever the function returned.

        Examples
        --------
        >>> from twinforest.validation import Method
        >>> Method(lambda data, seed: max(data["x"])).call({"x": [1, 3]}, seed=1, level=0.95)
        3
        """
        if not callable(self.function):
            return call_method(str(self.function), data, seed, level, self.parameters, self.r)
        return self.function(data, seed, **self._keywords(level))

    def configured(self) -> Any:
        """Give the method's settings, which a store keeps in order to notice when they change.

        Returns
        -------
        dict or estimator
            The function's parameters, or for an estimator an unfitted instance.

        Examples
        --------
        >>> from twinforest.validation import Method
        >>> Method(lambda data, seed, rank: sorted(data["x"])[rank], {"rank": 2}).configured()
        {'rank': 2}
        """
        return self.parameters

    def _keywords(self, level: float) -> dict[str, Any]:
        return {"level": level, **self.parameters} if self._takes_level else dict(self.parameters)

    @functools.cached_property
    def _takes_level(self) -> bool:
        signature = inspect.signature(self.function)  # type: ignore[arg-type]
        takes_level = "level" in signature.parameters
        try:
            signature.bind(None, 0, **{**({"level": 0} if takes_level else {}), **self.parameters})
        except TypeError as error:
            arguments = ", ".join(["data", "seed", *self.parameters])
            raise ValueError(f"A Method's function must take ({arguments}), but it has {signature}: {error}.") from None
        return takes_level


class EstimatorMethod(Method):
    """A treatment-effect estimator, whose targets are the rows' effects and their average.

    Its `function` makes an unfitted estimator from a seed.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if required_arguments(self.function) > 1:
            raise ValueError("A function of data and a seed must be wrapped, as in validation.Method(function).")

    def answers(self, data: Any, truth: Mapping[str, Any], seed: int, level: float) -> dict[str, Any]:
        if not {ROWS, AVERAGE} & truth.keys():
            raise NotAvailable(f"An estimator's targets are {quoted([ROWS, AVERAGE])}, and this design has neither.")
        fit, found = self.call(data, seed, level), dict[str, Any]()
        readers = {
            ROWS: lambda: read_intervals(fit, data.get("X_test"), np.size(truth[ROWS]), level, data["X"]).T,
            AVERAGE: lambda: read_average(fit, level),
        }
        for target in (target for target in readers if target in truth):
            try:
                found[target] = dict(zip(INTERVAL_COLUMNS, readers[target](), strict=True))
            except RSetupError:
                raise
            except Exception as error:
                found[target] = error
        return found

    def call(self, data: Any, seed: int, level: float) -> Any:
        optional = {name: data.get(name) for name in ("clusters", "sample_weight")}
        return fit_on(self.function(seed), data["X"], data["y"], data["w"], **optional)

    def configured(self) -> Any:
        return self.function(0)


def as_method(given: Any) -> Method:
    return given if isinstance(given, Method) else EstimatorMethod(as_factory(given))
