"""Heterogeneous treatment effects with R's numbers, many times faster, and a way to check it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twinforest import bridge, native, validation  # noqa: F401
    from twinforest.core.bart.options import Chi  # noqa: F401
    from twinforest.core.departures import Departure  # noqa: F401
    from twinforest.core.messages import MixingWarning, NoSplitWarning, OverlapWarning  # noqa: F401
    from twinforest.core.results import AverageEffect  # noqa: F401
    from twinforest.native.bart.estimators import Bart, CausalBart  # noqa: F401
    from twinforest.native.forest.causal import CausalForest  # noqa: F401
    from twinforest.native.forest.regression import RegressionForest  # noqa: F401
    from twinforest.native.random.r_random import RRandom  # noqa: F401

__version__ = "0.1.0"

# Names load on first use, so that a program pays only for the parts it touches.
_PARTS = ("bridge", "native", "validation")
_HOMES = {
    "CausalForest": "native.forest.causal",
    "RegressionForest": "native.forest.regression",
    "Bart": "native.bart.estimators",
    "CausalBart": "native.bart.estimators",
    "DoubleSampleForest": "native.forest.subsampled.estimators",
    "PropensityForest": "native.forest.subsampled.estimators",
    "CausalKNN": "native.neighbours",
    "PartiallyLinear": "native.partially_linear",
    "RRandom": "native.random.r_random",
    "Chi": "core.bart.options",
    "MixingWarning": "core.messages",
    "AverageEffect": "core.results",
    "Departure": "core.departures",
    "NoSplitWarning": "core.messages",
    "OverlapWarning": "core.messages",
}
NATIVE_NAMES = frozenset(name for name, home in _HOMES.items() if home.startswith("native."))
__all__ = [*_HOMES, *_PARTS]


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return importlib.import_module(f"twinforest.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"twinforest.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'twinforest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
