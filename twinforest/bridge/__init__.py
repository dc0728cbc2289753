"""The same estimators, computed by R's packages in a worker process. R is installed on first use."""

from twinforest.bridge.errors import BridgeError, RError, RSetupError, RWarning, RWorkerDied
from twinforest.bridge.estimators import (
    Bart,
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
    RegressionForest,
    SurvivalForest,
)
from twinforest.bridge.examples import load_example
from twinforest.bridge.function import RFunction
from twinforest.bridge.ranking import rank_average_treatment_effect
from twinforest.bridge.rds import read_rds
from twinforest.bridge.runtime import R
from twinforest.bridge.session import close_sessions, run_r, versions
from twinforest.estimators.shared.merging import merge_forests

__all__ = [
    "Bart",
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
    "RegressionForest",
    "SurvivalForest",
    "close_sessions",
    "load_example",
    "merge_forests",
    "rank_average_treatment_effect",
    "read_rds",
    "run_r",
    "versions",
]
