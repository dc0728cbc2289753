"""Telling the settings that a user gave from those at our defaults.

R is never told our defaults. It applies its own, so a wrong default of ours shows as a difference from R.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.items()
    return {name: given.default for name, given in parameters if given.default is not given.empty}


def at_defaults(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> frozenset[str]:
    # Comparing the types first keeps arrays and tables out of `==`.
    return frozenset(
        name
        for name, value in values.items()
        if name in defaults and type(value) is type(defaults[name]) and value == defaults[name]
    )


def without_defaults(function: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that differ from the defaults of this function or class."""
    left_to_r = at_defaults(defaults_of(function), values)
    return {name: value for name, value in values.items() if name not in left_to_r}
