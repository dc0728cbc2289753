"""Warning classes, and the phrases that error messages share."""

import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import SupportsInt

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class NotAvailable(ValueError):
    """The estimator does not offer this. Studies and checks report it apart from failures."""


class OverlapWarning(UserWarning):
    """Some rows had almost no chance of being in one of the arms."""


class NoSplitWarning(UserWarning):
    """No tree could split, so the forest says nothing about how the target varies."""


class MixingWarning(UserWarning):
    """A sampler's chains disagree with one another, or with their own past."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep in the package the call is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def counted(count: SupportsInt, noun: str = "row") -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def quoted(values: Iterable[object], most: int = 5) -> str:
    shown = [repr(value.item() if hasattr(value, "item") else value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
