"""Between objects and JSON, with arrays kept apart. All but plain values become one key that names their kind."""

import datetime
import decimal
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.departures import Departure
from twinforest.core.scikit_learn import BaseEstimator
from twinforest.core.storage.classes import class_named, name_of
from twinforest.core.storage.migrations import migrate
from twinforest.core.typing import Array

# What labels, levels and indexes may hold besides numbers and text. Each is rebuilt from its text.
_FROM_TEXT: dict[str, tuple[type, Any]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "departure": (Departure, Departure),
}
_EMPTY_CACHES: dict[str, Any] = {"cache": {}, "_cache": {}, "_last": None}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        for kind, (python_type, _) in _FROM_TEXT.items():
            if isinstance(value, python_type):
                return {kind: str(value)}
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if name := name_of(type(value)):
            return {"object": [name, self._fields(value)]}
        if isinstance(value, np.ndarray | bytes):
            return self._array(value)
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range | set):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": self.encode([list(item) for item in value.items()])}
        return self._foreign(value)

    def _array(self, value: Array | bytes) -> Any:
        if isinstance(value, bytes):
            return {"bytes": self._array(np.frombuffer(value, np.uint8))}
        if value.dtype.kind not in "biuf":
            return {"labels": self.encode(value.tolist())}
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.arrays)
            self.arrays.append(value)
        return {"array": self._numbers[id(value)]}

    def _fields(self, value: Any) -> dict[str, Any]:
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        # What can be computed again is left out.
        fields = {name: item for name, item in fields.items() if name != "_tree"}
        return {name: self.encode(_EMPTY_CACHES.get(name, item)) for name, item in fields.items()}

    def _foreign(self, value: Any) -> Any:
        if value is pd.NA:
            return None
        if isinstance(value, pd.Interval):
            return {"interval": self.encode([value.left, value.right, value.closed])}
        if isinstance(value, pd.Period):
            return {"period": [str(value), value.freqstr]}
        if isinstance(value, pd.RangeIndex):
            return {"range": self.encode([value.start, value.stop, value.step, value.name])}
        if isinstance(value, pd.MultiIndex):
            return {"levels": self.encode([value.get_level_values(level) for level in range(value.nlevels)])}
        if isinstance(value, pd.Index):
            zone = getattr(value, "tz", None)
            labels = np.asarray(
                value if value.dtype.kind in "biuf" else (value.tz_convert("UTC") if zone else value).astype(object)
            )
            return {"index": self.encode([labels, value.name, str(value.dtype) if value.dtype.kind in "mM" else None])}
        if isinstance(value, pd.Series):
            return {"series": self.encode([value.to_numpy(), value.index])}
        if isinstance(value, pd.DataFrame):
            return {"frame": self.encode({name: column.to_numpy() for name, column in value.items()})}
        if isinstance(value, BaseEstimator) and type(value).__module__.startswith("sklearn."):
            return {
                "sklearn": [type(value).__module__, type(value).__name__, self.encode(value.get_params(deep=False))]
            }
        # Such as a user's own nuisance model. The fit does not need it, and only code could bring it back.
        return {"description": repr(value)}


def decode(value: Any, arrays: Callable[[int], Array], format_version: int) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays, format_version) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays(content)
    if kind == "object":
        fields = {name: decode(item, arrays, format_version) for name, item in content[1].items()}
        return _rebuild(content[0], migrate(content[0], fields, format_version))
    return (_FROM_TEXT[kind][1] if kind in _FROM_TEXT else _BUILDERS[kind])(decode(content, arrays, format_version))


def _rebuild(name: str, fields: dict[str, Any]) -> Any:
    kind: Any = class_named(name)
    if kind is None:
        raise ValueError(f"it names the unknown class {name!r}")
    if issubclass(kind, tuple):
        return kind(**fields)
    rebuilt = object.__new__(kind)
    vars(rebuilt).update(fields)
    if hasattr(rebuilt, "_after_loading"):
        rebuilt._after_loading()
    return rebuilt


def _labels(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def _index(content: list[Any]) -> pd.Index:
    labels, name, dtype = content
    index = pd.Index(labels, name=name, tupleize_cols=False).infer_objects()
    return index if dtype is None else index.astype(dtype)


def _sklearn(content: list[Any]) -> Any:
    module, name, parameters = content
    kind = getattr(importlib.import_module(module), name) if module.startswith("sklearn.") else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise ValueError(f"{module}.{name} is not a scikit-learn estimator")
    return kind(**parameters)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "bytes": bytes,
    "labels": _labels,
    "interval": lambda content: pd.Interval(*content),
    "period": lambda content: pd.Period(*content),
    "range": lambda content: pd.RangeIndex(*content[:3], name=content[3]),
    "levels": pd.MultiIndex.from_arrays,
    "index": _index,
    "series": lambda content: pd.Series(*content),
    "frame": pd.DataFrame,
    "sklearn": _sklearn,
    "description": str,
}
