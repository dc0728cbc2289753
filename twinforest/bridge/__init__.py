"""The same estimators, computed by R's packages in a worker process. R is installed on first use."""

from twinforest.bridge.bart import Bart, CausalBart
from twinforest.bridge.errors import BridgeError, RError, RSetupError, RWarning, RWorkerDied
from twinforest.bridge.examples import load_example
from twinforest.bridge.forests import CausalForest, RegressionForest
from twinforest.bridge.function import RFunction
from twinforest.bridge.neighbours import CausalKNN
from twinforest.bridge.partially_linear import PartiallyLinear
from twinforest.bridge.runtime import R
from twinforest.bridge.session import close_sessions, run_r, versions

__all__ = [
    "Bart",
    "BridgeError",
    "CausalBart",
    "CausalForest",
    "CausalKNN",
    "PartiallyLinear",
    "R",
    "RError",
    "RFunction",
    "RSetupError",
    "RWarning",
    "RWorkerDied",
    "RegressionForest",
    "close_sessions",
    "load_example",
    "run_r",
    "versions",
]
