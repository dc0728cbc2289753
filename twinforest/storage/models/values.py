"""Between JSON and the values that settings and labels can hold, with arrays kept apart.

All but plain values become an object whose one key names their kind.
"""

import datetime
import decimal
import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from twinforest.core.bart.options import Chi
from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.native.random.mt32 import POSITION, WORDS
from twinforest.native.random.r_random import RRandom
from twinforest.storage.models.schema import ArrayOf, require

# What labels, levels and indexes may hold besides numbers and text. Each is rebuilt from its text.
_FROM_TEXT: dict[str, tuple[type, Any]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "departure": (Departure, Departure),
}


class Encoder:
    """`document` gives the JSON of one of our estimators, from it and `encode`, and None for any other value."""

    def __init__(self, document: Callable[[Any, Callable[[Any], Any]], Any]) -> None:
        self._document = document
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
        if document := self._document(value, self.encode):
            return {"estimator": document}
        if isinstance(value, Chi):
            return {"chi": self.encode([value.df, value.scale])}
        if isinstance(value, RRandom):
            return {"stream": self._array(value.state)}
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


def decode(value: Any, readers: Mapping[str, Callable[..., Any]]) -> Any:
    """`readers` build the kinds that depend on the file, such as "array", from their content as it is stored."""
    if isinstance(value, list):
        return [decode(item, readers) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in readers:
        return readers[kind](content)
    return (_FROM_TEXT[kind][1] if kind in _FROM_TEXT else _BUILDERS[kind])(decode(content, readers))


def stream_from(state: Array) -> RRandom:
    require(ArrayOf(np.uint32, WORDS + 1).checked(state, {})[POSITION] <= WORDS, "a random stream is out of range")
    stream = RRandom(0)
    stream.set_state(state)
    return stream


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
    "bytes": lambda content: ArrayOf(np.uint8, None).checked(content, {}).tobytes(),
    "labels": _labels,
    "interval": lambda content: pd.Interval(*content),
    "period": lambda content: pd.Period(*content),
    "range": lambda content: pd.RangeIndex(*content[:3], name=content[3]),
    "levels": pd.MultiIndex.from_arrays,
    "index": _index,
    "series": lambda content: pd.Series(*content),
    "frame": pd.DataFrame,
    "sklearn": _sklearn,
    "chi": lambda content: Chi(*content),
    "stream": stream_from,
    "description": str,
}
