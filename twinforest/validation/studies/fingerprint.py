"""Describing designs and estimators in plain data, so that a resumed study can tell if they have changed."""

import functools
import hashlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinforest.validation.designs import Dataset
from twinforest.validation.studies.replication import digest

_NO_EFFECT_ON_RESULTS = {"num_threads", "n_threads", "n_jobs"}
_DEEPEST = 6
# Study files leave out the settings that had their default in format 1, so a default that changed is listed here.
_DEFAULTS_OF_FORMAT_1 = {"propensity": False}


def describe_data(data: Dataset) -> str:
    parts = [data.X, data.y, data.w, data.effects, data.clusters, data.X_test, data.average_effect, data.sample_weight]
    return digest(np.array([digest(np.atleast_1d(part)) for part in parts if part is not None]))


def describe(value: Any, depth: int = 0) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist() if value.size < 20 else digest(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if depth == _DEEPEST:
        return type(value).__qualname__
    if isinstance(value, Mapping):
        return {
            str(name): describe(item, depth + 1) for name, item in value.items() if name not in _NO_EFFECT_ON_RESULTS
        }
    if isinstance(value, list | tuple):
        return [describe(item, depth + 1) for item in value]
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords], depth + 1)
    if isinstance(value, type) or inspect.isroutine(value):
        return _describe_code(value)
    return {"class": _describe_code(type(value)), **describe(_settings_of(value), depth + 1)}


def _settings_of(value: Any) -> dict[str, Any]:
    """Without those at their defaults, so that a release that adds a setting still resumes older studies."""
    if not hasattr(value, "get_params"):
        return getattr(value, "__dict__", {})
    defaults = {name: given.default for name, given in inspect.signature(type(value)).parameters.items()}
    if type(value).__module__.startswith("twinforest."):
        defaults |= _DEFAULTS_OF_FORMAT_1
    settings = value.get_params(deep=False)
    return {name: item for name, item in settings.items() if name not in defaults or repr(item) != repr(defaults[name])}


def _describe_code(code: Any) -> str:
    """A user's code counts as a setting. A library's does not, or no study would survive an upgrade."""
    module = getattr(code, "__module__", None) or ""
    if module.startswith("twinforest."):
        return f"{'bridge.' if module.startswith('twinforest.bridge') else ''}{code.__qualname__}"
    try:
        if "site-packages" not in inspect.getfile(code):
            return f"{code.__qualname__} with source {hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:8]}"
    except (OSError, TypeError):
        pass  # Built in, or typed at a prompt.
    return code.__qualname__
