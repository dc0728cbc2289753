"""Heterogeneous treatment effects with R's numbers, many times faster, and a way to check it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twinforest import bridge, native, plots, rmath, validation
    from twinforest.core.bart.options import Chi
    from twinforest.core.departures import Departure
    from twinforest.core.machine import guess_num_cores
    from twinforest.core.messages import MixingWarning, NoSplitWarning, NotAvailable, OverlapWarning
    from twinforest.core.results import AverageEffect, Estimates
    from twinforest.estimators.bart import Bart
    from twinforest.estimators.bart_sampler import BartSampler
    from twinforest.estimators.bayesian_causal_forest import BayesianCausalForest
    from twinforest.estimators.boosted_regression_forest import BoostedRegressionForest
    from twinforest.estimators.causal_bart import CausalBart
    from twinforest.estimators.causal_forest import CausalForest
    from twinforest.estimators.causal_knn import CausalKNN
    from twinforest.estimators.causal_survival_forest import CausalSurvivalForest
    from twinforest.estimators.cross_validation import cross_validate_bart
    from twinforest.estimators.double_sample_forest import DoubleSampleForest
    from twinforest.estimators.evaluation_scores import get_aipw_scores, get_ipw_scores
    from twinforest.estimators.instrumental_forest import InstrumentalForest
    from twinforest.estimators.lm_forest import LMForest
    from twinforest.estimators.local_linear_forest import LocalLinearForest
    from twinforest.estimators.model_matrix import make_model_matrix
    from twinforest.estimators.multi_arm_causal_forest import MultiArmCausalForest
    from twinforest.estimators.multi_regression_forest import MultiRegressionForest
    from twinforest.estimators.partially_linear import PartiallyLinear
    from twinforest.estimators.policy_tree import PolicyTree
    from twinforest.estimators.probability_forest import ProbabilityForest
    from twinforest.estimators.propensity_forest import PropensityForest
    from twinforest.estimators.qini import maq
    from twinforest.estimators.quantile_forest import QuantileForest
    from twinforest.estimators.r_loss import RLoss
    from twinforest.estimators.random_effects_bart import RandomEffectsBart
    from twinforest.estimators.ranking import rank_average_treatment_effect
    from twinforest.estimators.regression_forest import RegressionForest
    from twinforest.estimators.shared.legacy_seeds import find_legacy_seed_threads
    from twinforest.estimators.shared.merging import merge_forests
    from twinforest.estimators.shared.saved_in_r import read_rds
    from twinforest.estimators.shared.seed_spread import seed_spread
    from twinforest.estimators.survival_forest import SurvivalForest
    from twinforest.loading import load
    from twinforest.native.random.r_random import RRandom
    from twinforest.simulated.causal import generate_causal_data
    from twinforest.simulated.survival import generate_causal_survival_data
    from twinforest.storage.data.reading import read_table

__version__ = "0.2.0.dev0"

# Names load on first use, so that a program pays only for the parts it touches.
_PARTS = ("bridge", "native", "plots", "rmath", "validation")
_HOMES = {
    "CausalForest": "estimators.causal_forest",
    "RegressionForest": "estimators.regression_forest",
    "InstrumentalForest": "estimators.instrumental_forest",
    "CausalSurvivalForest": "estimators.causal_survival_forest",
    "MultiArmCausalForest": "estimators.multi_arm_causal_forest",
    "LMForest": "estimators.lm_forest",
    "ProbabilityForest": "estimators.probability_forest",
    "MultiRegressionForest": "estimators.multi_regression_forest",
    "QuantileForest": "estimators.quantile_forest",
    "SurvivalForest": "estimators.survival_forest",
    "LocalLinearForest": "estimators.local_linear_forest",
    "BoostedRegressionForest": "estimators.boosted_regression_forest",
    "Bart": "estimators.bart",
    "BayesianCausalForest": "estimators.bayesian_causal_forest",
    "CausalBart": "estimators.causal_bart",
    "RandomEffectsBart": "estimators.random_effects_bart",
    "BartSampler": "estimators.bart_sampler",
    "cross_validate_bart": "estimators.cross_validation",
    "make_model_matrix": "estimators.model_matrix",
    "DoubleSampleForest": "estimators.double_sample_forest",
    "PropensityForest": "estimators.propensity_forest",
    "CausalKNN": "estimators.causal_knn",
    "PartiallyLinear": "estimators.partially_linear",
    "PolicyTree": "estimators.policy_tree",
    "maq": "estimators.qini",
    "get_aipw_scores": "estimators.evaluation_scores",
    "get_ipw_scores": "estimators.evaluation_scores",
    "RLoss": "estimators.r_loss",
    "seed_spread": "estimators.shared.seed_spread",
    "generate_causal_data": "simulated.causal",
    "generate_causal_survival_data": "simulated.survival",
    "RRandom": "native.random.r_random",
    "rank_average_treatment_effect": "estimators.ranking",
    "read_rds": "estimators.shared.saved_in_r",
    "read_table": "storage.data.reading",
    "load": "loading",
    "merge_forests": "estimators.shared.merging",
    "find_legacy_seed_threads": "estimators.shared.legacy_seeds",
    "guess_num_cores": "core.machine",
    "Chi": "core.bart.options",
    "AverageEffect": "core.results",
    "Estimates": "core.results",
    "Departure": "core.departures",
    "MixingWarning": "core.messages",
    "NoSplitWarning": "core.messages",
    "NotAvailable": "core.messages",
    "OverlapWarning": "core.messages",
}
NATIVE_NAMES = frozenset(name for name, home in _HOMES.items() if home.startswith(("estimators.", "native.")))
__all__ = [*_HOMES, *_PARTS]


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return importlib.import_module(f"twinforest.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"twinforest.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'twinforest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
