"""Checks of single settings. Each returns the value in the plain type that kernels and R expect."""

import math
import numbers
import secrets
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import numpy as np

from twinforest.core.messages import quoted
from twinforest.core.streams import RStream

Kept = TypeVar("Kept")


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if not ((type(value) is int or _is_real(value)) and least <= value <= most and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def number_in(name: str, value: Any, low: float, high: float, ends: str = "()") -> float:
    """`ends` says which ends belong to the interval, as in "(]"."""
    inside = _is_real(value) and (
        low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
    )
    if not inside:
        raise ValueError(f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {quoted(choices, most=20)}, not {value!r}.")
    return value


def as_names(given: Iterable[str] | str) -> list[str]:
    """One name stands for a list of it, and not for its letters."""
    return [given] if isinstance(given, str) else list(given)


def confidence_level(level: Any) -> float:
    return number_in("level", level, 0, 1)


def average_method(method: Any, own: tuple[str, ...], has_outcome: bool) -> str:
    """Either "AIPW" or one of the estimator's `own` ways to average. A fit from a format 1 file has only the first."""
    if method is None:
        return "AIPW" if has_outcome else own[0]
    if one_of("method", method, ("AIPW", *own)) != own[0] and not has_outcome:
        raise ValueError(
            f'This fit was saved by twinforest 0.1.0 without its outcome. Fit it again for method="{method}".'
        )
    return method


def require_outcome(kept: Kept | None) -> Kept:
    """`kept` is the outcome, or what holds it. A fit from a format 1 file can lack that."""
    if kept is None:
        raise ValueError("This fit was saved by twinforest 0.1.0 without its outcome. Fit it again for this analysis.")
    return kept


def fresh_seed() -> int:
    return secrets.randbelow(2**31 - 1)


def forest_seed(seed: Any) -> int:
    """grf's own default seeds are fractional, and it drops the fraction."""
    if isinstance(seed, RStream):
        return int(seed.runif(1, 0, 2**31 - 1)[0])
    return fresh_seed() if seed is None else int(number_in("seed", seed, 0, 2**32, "[)"))


def r_seed(seed: Any) -> int:
    """A seed that `set.seed` takes."""
    return fresh_seed() if seed is None else whole_number("seed", seed, least=1 - 2**31)
