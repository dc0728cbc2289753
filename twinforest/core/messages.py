"""Warning classes, and the phrases that error messages share."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import SupportsInt

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())
_silenced: ContextVar[type[Warning] | tuple[()]] = ContextVar("silenced", default=())


class NotAvailable(ValueError):
    """The estimator does not offer this. Studies and checks report it apart from failures.

    Raise it in your own estimator or method for a case that it does not cover.

    Examples
    --------
    >>> from twinforest import NotAvailable, validation
    >>> def picky(data, seed):
    ...     raise NotAvailable("This method needs clusters.")
    >>> results = validation.Study("smooth", {"picky": validation.Method(picky)}, replications=1).run()
    >>> results.fits["status"].tolist()
    ['not available']
    """


class OverlapWarning(UserWarning):
    """Some rows had almost no chance of being in one of the arms.

    Their effects rest on few comparable rows, and can dominate an average. `plots.overlap` shows the propensities.

    Examples
    --------
    >>> import warnings
    >>> from twinforest import CausalForest, OverlapWarning, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.X[:, 0] + 0.3 * data.w > 0.65)
    ...     average = forest.average_treatment_effect()
    >>> OverlapWarning in [each.category for each in caught]
    True
    """


class NoSplitWarning(UserWarning):
    """No tree could split, so the forest says nothing about how the target varies.

    It needs more rows, or a smaller `min_node_size`.

    Examples
    --------
    >>> import warnings
    >>> from twinforest import CausalForest, NoSplitWarning, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     forest = CausalForest(num_trees=100, min_node_size=200, seed=1).fit(data.X, data.y, data.w)
    >>> NoSplitWarning in [each.category for each in caught]
    True
    """


class MixingWarning(UserWarning):
    """A sampler's chains disagree with one another, or with their own past.

    Longer chains may help. The fit's `diagnostics` and `plots.traces` show how they differ.

    Examples
    --------
    >>> import warnings
    >>> from twinforest import Bart, MixingWarning, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = Bart(n_burn=0, n_samples=50, n_trees=5, n_chains=4, seed=1).fit(data.X, data.y + 20 * data.X[:, 0])
    >>> MixingWarning in [each.category for each in caught]
    True
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep in the package the call is."""
    if issubclass(category, _silenced.get()):
        return
    for record in _records.get():
        record += [message] * (message not in record)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Give a list that gains each of our warnings, whether or not the user's filters let it be shown."""
    record: list[str] = []
    token = _records.set((*_records.get(), record))
    try:
        yield record
    finally:
        _records.reset(token)


@contextmanager
def silenced(category: type[Warning] = Warning) -> Iterator[None]:
    """For fits that an analysis makes for itself, whose warnings would not be about the user's fit."""
    token = _silenced.set(category)
    try:
        yield
    finally:
        _silenced.reset(token)


def counted(count: SupportsInt, noun: str = "row") -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def quoted(values: Iterable[object], most: int = 5) -> str:
    shown = [repr(value.item() if hasattr(value, "item") else value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
