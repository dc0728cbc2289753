"""Reading what a method returned."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.messages import counted, quoted
from twinforest.core.results import normal_margin
from twinforest.core.typing import Array
from twinforest.validation.designs import SOLE_TARGET
from twinforest.validation.studies.outcomes import ESTIMATE, FIELDS, LOWER, P_VALUE, STD_ERROR, TRUTH, UPPER

ANSWER_FIELDS = {name: column for column, name in enumerate(FIELDS) if column != TRUTH}
_margin = functools.cache(normal_margin)


def by_target(answer: Any, truth: Mapping[str, Any]) -> dict[str, Any]:
    """An answer that names no target is about the design's only one."""
    if isinstance(answer, pd.DataFrame) and "estimate" in answer and answer.index.isin(list(truth)).all():
        return dict(answer.iterrows())
    if isinstance(answer, Mapping | pd.Series):
        names = list(answer.keys())
        if any(name in truth for name in names) or not any(name in ANSWER_FIELDS for name in names):
            is_one_vector = isinstance(answer, pd.Series) and not any(name in truth for name in names)
            if not is_one_vector:
                return {str(name): each for name, each in answer.items()}
    if len(truth) > 1:
        raise ValueError(f"The design has the targets {quoted(truth)}, so the method must return a dict by target.")
    return {next(iter(truth), SOLE_TARGET): answer}


def read_answer(answer: Any, target: str, truth: Mapping[str, Array | None], level: float) -> Array:
    """One target's answer as points × `FIELDS`. A standard error without limits stands for normal limits."""
    given, true_values = _fields(answer), truth.get(target)
    if target not in truth and given.keys() != {"p_value"}:
        known = f"only for {quoted(truth)}" if truth else 'for none. Return it under the key "truth"'
        raise ValueError(f"The method estimates {target!r}, but the design gives the truth {known}.")
    count = np.size(next(iter(given.values())) if true_values is None else true_values)
    found = np.full((count, len(FIELDS)), np.nan)
    for name, values in given.items():
        found[:, ANSWER_FIELDS[name]] = _numbers(values, name, count)
    if true_values is not None:
        found[:, TRUTH] = true_values

    if ("lower" in given) != ("upper" in given):
        found[:, UPPER if "lower" in given else LOWER] = np.inf if "lower" in given else -np.inf
    elif "lower" not in given and "std_error" in given:
        margin = _margin(level) * found[:, STD_ERROR]
        found[:, LOWER], found[:, UPPER] = found[:, ESTIMATE] - margin, found[:, ESTIMATE] + margin
    if "std_error" in given and found[:, STD_ERROR].min() < 0:
        raise ValueError("A standard error is negative.")
    if (found[:, LOWER] > found[:, UPPER]).any():
        raise ValueError("An interval's lower limit is above its upper.")
    if "p_value" in given and not 0 <= found[:, P_VALUE].min() <= found[:, P_VALUE].max() <= 1:
        raise ValueError("A p-value is outside 0 to 1.")
    return found


def _fields(answer: Any) -> dict[str, Any]:
    if isinstance(answer, Mapping | pd.DataFrame) or (
        isinstance(answer, pd.Series) and any(name in ANSWER_FIELDS for name in answer.index)
    ):
        if unknown := [name for name in answer.keys() if name not in ANSWER_FIELDS]:  # noqa: SIM118
            raise ValueError(f"The method returned {quoted(unknown)}, but the fields are {quoted(ANSWER_FIELDS)}.")
        given = {name: values for name, values in answer.items() if values is not None}
    elif hasattr(answer, "estimate"):
        given = {name: getattr(answer, name) for name in ANSWER_FIELDS if getattr(answer, name, None) is not None}
    else:
        given = {} if answer is None else {"estimate": answer}
    if not given.keys() - {"std_error"}:
        raise ValueError("The method returned no estimate, limits or p-value.")
    return given


def _numbers(values: Any, name: str, count: int) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"The {name} must be a number, not {values!r:.80}.") from None
    if numbers.size != count:
        raise ValueError(f"The {name} has {counted(numbers.size, 'value')}, for a target of {count:,}.")
    # A one-sided interval has an infinite limit.
    open_end = {"lower": -np.inf, "upper": np.inf}.get(name, 0.0)
    if not np.isfinite(numbers).all() and (unusable := (~np.isfinite(numbers) & (numbers != open_end)).sum()):
        raise ValueError(f"The {name} has {counted(unusable, 'missing or infinite value')}.")
    return numbers.reshape(count)
