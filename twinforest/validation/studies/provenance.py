"""What a study records about where its results came from: versions, settings and digests of data."""

import contextlib
import functools
import hashlib
import importlib.metadata
import platform
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.session import loaded_versions
from twinforest.core.typing import Table
from twinforest.validation.designs import Dataset, label_of

# R code is text whose comments may change, and the number of threads changes no result.
_NO_SETTINGS = {"code", "num_threads", "n_threads", "n_jobs"}
_DEEPEST = 3
_LONGEST_LABEL = 100
_DIGESTED_FIELDS = ("X", "y", "w", "effects", "clusters", "X_test", "average_effect", "sample_weight")


def package_versions() -> set[tuple[str, str]]:
    """The names and versions of Python, R and every package that this process has loaded."""
    names = {name for name in list(sys.modules) if "." not in name and name[0] != "_"} - sys.stdlib_module_names
    known = {(name, version) for name in names if (version := _version_of(name))}
    return {("Python", platform.python_version()), *known, *loaded_versions()}


@functools.cache
def _version_of(name: str) -> str | None:
    if isinstance(version := getattr(sys.modules.get(name), "__dict__", {}).get("__version__"), str):
        return version
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    return None


def plain_settings(owner: Any, prefix: str = "") -> dict[str, Any]:
    """The numbers, truth values and text among an object's settings, and among those of the objects in them."""
    if not isinstance(owner, Mapping):
        owner = owner.get_params(deep=False) if hasattr(owner, "get_params") else getattr(owner, "__dict__", {})
    found = {}
    for name, value in owner.items():
        value = value.item() if isinstance(value, np.number | np.bool_) else value
        if name in _NO_SETTINGS or str(name).startswith("_") or isinstance(value, type):
            continue
        if value is None or isinstance(value, int | float | str):
            found[f"{prefix}{name}"] = value
        elif prefix.count(".") < _DEEPEST:
            parts = dict(enumerate(value[:20])) if isinstance(value, list | tuple) else value
            found |= plain_settings(parts, f"{prefix}{name}.")
    return found


def as_column(value: Any) -> Any:
    """A design's parameter as a table shows it. An object's address is left out, since it never repeats."""
    plain = plain_settings({"value": value}).get("value", label_of(value)[:_LONGEST_LABEL])
    return type(value).__name__ if isinstance(plain, str) and " at 0x" in plain else plain


def digest(table: Table) -> str:
    """In single precision, so that the last bits of another processor's arithmetic do not count."""
    values = np.asarray(table)
    if values.dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            return hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[:16]
    text = pd.DataFrame(values.reshape(len(values), -1)).to_csv(lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def data_digest(data: Any) -> str:
    """Of a design's numbers and text. Other objects count only by their type."""
    if isinstance(data, Dataset):
        data = [data[name] for name in _DIGESTED_FIELDS if data[name] is not None]
        return digest(np.array([digest(np.atleast_1d(part)) for part in data]))
    if isinstance(data, Mapping | list | tuple):
        return digest(np.array(["", *map(data_digest, data.values() if isinstance(data, Mapping) else data)]))
    is_plain = hasattr(data, "__array__") or isinstance(data, int | float | str)
    return digest(np.atleast_1d(data)) if is_plain and np.size(data) else type(data).__name__
