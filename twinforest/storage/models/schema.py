"""The parts from which the model format is described. Each writes a value, and reads it back with checks.

The names in a file are those written in the records here and in the modules beside this one. They do not follow the
names of classes, and a record refuses to be defined if it no longer covers its class.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from twinforest.core.messages import quoted
from twinforest.core.typing import Array


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def require_within(values: Array, low: float, high: float | Array, what: str) -> None:
    require(((low <= values) & (values <= high)).all(), f"{what} are out of range")


def require_starts(starts: Array, total: int, what: str) -> None:
    """`starts` must cut `total` items into consecutive runs, of which there is at least one."""
    is_partition = len(starts) > 1 and starts[0] == 0 and starts[-1] == total and (starts[1:] >= starts[:-1]).all()
    require(is_partition, f"the positions of {what} do not fit their number")


@dataclass(frozen=True)
class Context:
    """What the fields of one fit share while it is written or read."""

    convert: Callable[[Any], Any]
    """From a value to its JSON when writing, and back when reading."""
    engine: Mapping[str, "Field"]
    """How the estimator's engine stores what it computed, for each family of estimators."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The length of each named dimension, from the first array that had it."""
    earlier: dict[str, Any] = field(default_factory=dict)
    """The latest value that was read under each name."""


class Field:
    is_stored = True

    def write(self, value: Any, context: Context) -> Any:
        return context.convert(value)

    def read(self, stored: Any, context: Context) -> Any:
        return context.convert(stored)


class Value(Field):
    """Whatever `values` can encode, as long as it has one of these types."""

    def __init__(self, *types: type) -> None:
        self._types = types

    def read(self, stored: Any, context: Context) -> Any:
        value = context.convert(stored)
        require(isinstance(value, self._types), f"it has the type {type(value).__name__}")
        return value


class ArrayOf(Field):
    """An array. Each dimension is a length, a name that must have one length throughout the fit, or None for any."""

    def __init__(self, dtype: Any, *dimensions: int | str | None, finite: bool = False) -> None:
        self._dtype, self._dimensions, self._finite = np.dtype(dtype), dimensions, finite

    def read(self, stored: Any, context: Context) -> Array:
        return self.checked(context.convert(stored), context.sizes)

    def checked(self, array: Any, sizes: dict[str, int]) -> Array:
        is_right = isinstance(array, np.ndarray) and (array.dtype, array.ndim) == (self._dtype, len(self._dimensions))
        require(is_right, f"it is not a {len(self._dimensions)}-dimensional array of {self._dtype}")
        for dimension, length in zip(self._dimensions, array.shape, strict=True):
            wanted = sizes.setdefault(dimension, length) if isinstance(dimension, str) else dimension
            require(wanted in (None, length), f"it has the length {length:,} in place of {wanted or 0:,}")
        require(not self._finite or np.isfinite(array).all(), "it has values that are not finite")
        return np.ascontiguousarray(array)


@dataclass(frozen=True)
class Maybe(Field):
    inner: Field

    def write(self, value: Any, context: Context) -> Any:
        return None if value is None else self.inner.write(value, context)

    def read(self, stored: Any, context: Context) -> Any:
        return None if stored is None else self.inner.read(stored, context)


@dataclass(frozen=True)
class Each(Field):
    inner: Field
    container: Callable[[Any], Any] = tuple

    def write(self, value: Any, context: Context) -> Any:
        return [self.inner.write(item, context) for item in value]

    def read(self, stored: Any, context: Context) -> Any:
        require(isinstance(stored, list | tuple), "it is not a list")
        return self.container(self.inner.read(item, context) for item in stored)


@dataclass(frozen=True)
class Derived(Field):
    """A field that files leave out. On reading, it is made from the values that came before it."""

    is_stored = False
    make: Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class ByEngine(Field):
    family: str

    def write(self, value: Any, context: Context) -> Any:
        return context.engine[self.family].write(value, context)

    def read(self, stored: Any, context: Context) -> Any:
        return context.engine[self.family].read(stored, context)


@dataclass(frozen=True)
class Apart(Field):
    """A fit within a fit, whose dimensions are its own."""

    inner: Field

    def write(self, value: Any, context: Context) -> Any:
        return self.inner.write(value, context)

    def read(self, stored: Any, context: Context) -> Any:
        return self.inner.read(stored, replace(context, sizes={}, earlier={}))


class Record(Field):
    """An object, stored as its fields in this order. `check` is given the object that was read, and the context.

    A field is passed to the class under its name in the file, unless `renamed` gives it another.
    """

    def __init__(
        self,
        kind: type,
        /,
        check: Callable[[Any, Context], None] = lambda *_: None,
        renamed: Mapping[str, str] | None = None,
        **fields: Field,
    ) -> None:
        self.kind, self.fields, self._check = kind, fields, check
        self._attributes = {name: (renamed or {}).get(name, name) for name in fields}
        if differing := set(self._attributes.values()) ^ inspect.signature(kind).parameters.keys():
            raise TypeError(f"The model format and {kind.__name__} differ in {quoted(sorted(differing))}.")

    def write(self, value: Any, context: Context) -> Any:
        stored = {name: each for name, each in self.fields.items() if each.is_stored}
        return {name: each.write(getattr(value, self._attributes[name]), context) for name, each in stored.items()}

    def read(self, stored: Any, context: Context) -> Any:
        differing = stored.keys() ^ {name for name, each in self.fields.items() if each.is_stored}
        require(not differing, f"it lacks or should not have {quoted(sorted(differing))}")
        values = {}
        for name, each in self.fields.items():
            try:
                value = each.make(context.earlier) if isinstance(each, Derived) else each.read(stored[name], context)
            except ValueError as error:
                raise ValueError(f"in {name}, {error}") from None
            values[self._attributes[name]] = context.earlier[name] = value
        record = self.kind(**values)
        self._check(record, context)
        return record


class OneOf(Field):
    """One of several records, stored as an object whose one key says which."""

    def __init__(self, **records: Record) -> None:
        self._records = records

    def write(self, value: Any, context: Context) -> Any:
        name = next(name for name, record in self._records.items() if type(value) is record.kind)
        return {name: self._records[name].write(value, context)}

    def read(self, stored: Any, context: Context) -> Any:
        ((name, content),) = stored.items()
        require(name in self._records, f"{name!r} is unknown")
        return self._records[name].read(content, context)


def earlier(name: str) -> Derived:
    return Derived(lambda values: values[name])


ANY, FLAG, WHOLE, REAL, TEXT = Field(), Value(bool), Value(int), Value(int, float), Value(str)
