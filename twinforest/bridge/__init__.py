"""The same estimators, computed by R's packages in a worker process. R is installed on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from twinforest.bridge.errors import BridgeError, RError, RSetupError, RWarning, RWorkerDied
from twinforest.bridge.examples import load_example
from twinforest.bridge.runtime import R
from twinforest.bridge.session import close_sessions, run_r, versions

if TYPE_CHECKING:
    from twinforest.bridge.cross_validation import cross_validate_bart
    from twinforest.bridge.estimators import (
        Bart,
        BartSampler,
        BoostedRegressionForest,
        CausalBart,
        CausalForest,
        CausalKNN,
        CausalSurvivalForest,
        InstrumentalForest,
        LMForest,
        LocalLinearForest,
        MultiArmCausalForest,
        MultiRegressionForest,
        PartiallyLinear,
        ProbabilityForest,
        QuantileForest,
        RandomEffectsBart,
        RegressionForest,
        SurvivalForest,
    )
    from twinforest.bridge.function import RFunction
    from twinforest.bridge.ranking import rank_average_treatment_effect
    from twinforest.bridge.rds import read_rds
    from twinforest.estimators.shared.merging import merge_forests

# These load on first use, since they bring in scikit-learn and the kernels, which a study's workers may not need.
_LATER = (
    "bridge.estimators",
    "bridge.cross_validation",
    "bridge.function",
    "bridge.ranking",
    "bridge.rds",
    "estimators.shared.merging",
)
__all__ = [
    "Bart",
    "BartSampler",
    "BoostedRegressionForest",
    "BridgeError",
    "CausalBart",
    "CausalForest",
    "CausalKNN",
    "CausalSurvivalForest",
    "InstrumentalForest",
    "LMForest",
    "LocalLinearForest",
    "MultiArmCausalForest",
    "MultiRegressionForest",
    "PartiallyLinear",
    "ProbabilityForest",
    "QuantileForest",
    "R",
    "RError",
    "RFunction",
    "RSetupError",
    "RWarning",
    "RWorkerDied",
    "RandomEffectsBart",
    "RegressionForest",
    "SurvivalForest",
    "close_sessions",
    "cross_validate_bart",
    "load_example",
    "merge_forests",
    "rank_average_treatment_effect",
    "read_rds",
    "run_r",
    "versions",
]


def __getattr__(name: str) -> Any:
    for home in _LATER if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"twinforest.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
