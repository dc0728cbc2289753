"""Heterogeneous treatment effects with R's numbers, many times faster, and a way to check it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twinforest import bridge, native, plots, validation
    from twinforest.core.bart.options import Chi
    from twinforest.core.departures import Departure
    from twinforest.core.forest.merging import merge_forests
    from twinforest.core.messages import MixingWarning, NoSplitWarning, NotAvailable, OverlapWarning
    from twinforest.core.results import AverageEffect, Estimates
    from twinforest.core.storage.files import load
    from twinforest.native.bart.estimators import Bart, CausalBart
    from twinforest.native.forest.kinds.boosted import BoostedRegressionForest
    from twinforest.native.forest.kinds.causal import CausalForest
    from twinforest.native.forest.kinds.causal_survival import CausalSurvivalForest
    from twinforest.native.forest.kinds.coefficients import LMForest, MultiArmCausalForest
    from twinforest.native.forest.kinds.instrumental import InstrumentalForest
    from twinforest.native.forest.kinds.local_linear import LocalLinearForest
    from twinforest.native.forest.kinds.quantile import QuantileForest
    from twinforest.native.forest.kinds.regression import RegressionForest
    from twinforest.native.forest.kinds.survival import SurvivalForest
    from twinforest.native.forest.kinds.vector import MultiRegressionForest, ProbabilityForest
    from twinforest.native.forest.subsampled.estimators import DoubleSampleForest, PropensityForest
    from twinforest.native.inference.ranking import rank_average_treatment_effect
    from twinforest.native.neighbours import CausalKNN
    from twinforest.native.partially_linear import PartiallyLinear
    from twinforest.native.random.r_random import RRandom
    from twinforest.native.storage.rds import read_rds
    from twinforest.storage.data.reading import read_table

__version__ = "0.1.0"

# Names load on first use, so that a program pays only for the parts it touches.
_PARTS = ("bridge", "native", "plots", "validation")
_HOMES = {
    "CausalForest": "native.forest.kinds.causal",
    "RegressionForest": "native.forest.kinds.regression",
    "InstrumentalForest": "native.forest.kinds.instrumental",
    "CausalSurvivalForest": "native.forest.kinds.causal_survival",
    "MultiArmCausalForest": "native.forest.kinds.coefficients",
    "LMForest": "native.forest.kinds.coefficients",
    "ProbabilityForest": "native.forest.kinds.vector",
    "MultiRegressionForest": "native.forest.kinds.vector",
    "QuantileForest": "native.forest.kinds.quantile",
    "SurvivalForest": "native.forest.kinds.survival",
    "LocalLinearForest": "native.forest.kinds.local_linear",
    "BoostedRegressionForest": "native.forest.kinds.boosted",
    "Bart": "native.bart.estimators",
    "CausalBart": "native.bart.estimators",
    "DoubleSampleForest": "native.forest.subsampled.estimators",
    "PropensityForest": "native.forest.subsampled.estimators",
    "CausalKNN": "native.neighbours",
    "PartiallyLinear": "native.partially_linear",
    "RRandom": "native.random.r_random",
    "rank_average_treatment_effect": "native.inference.ranking",
    "read_rds": "native.storage.rds",
    "read_table": "storage.data.reading",
    "load": "core.storage.files",
    "merge_forests": "core.forest.merging",
    "Chi": "core.bart.options",
    "AverageEffect": "core.results",
    "Estimates": "core.results",
    "Departure": "core.departures",
    "MixingWarning": "core.messages",
    "NoSplitWarning": "core.messages",
    "NotAvailable": "core.messages",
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
