"""From the options of `fit` and `compare` to an estimator, and to the R that it is compared with."""

import inspect
import os
from argparse import Namespace
from typing import Any

from twinforest import bridge, native
from twinforest.bridge.runtime import R_PYTHON_VARIABLE
from twinforest.estimators.names import METHODS

# The option that fills each argument of `fit`.
OPTIONS = {"y": "outcome", "w": "treatment", "clusters": "cluster", "sample_weight": "weights", "w_hat": "propensity"}


def chosen_r(arguments: Namespace) -> bridge.R:
    if arguments.r_home:
        return bridge.R(home=arguments.r_home, python=os.environ.get(R_PYTHON_VARIABLE) or None)
    return bridge.R(grf_version=arguments.grf_version) if arguments.grf_version else bridge.R.from_environment()


def build_estimator(arguments: Namespace) -> Any:
    estimator = getattr(native, METHODS[arguments.method])()
    offered = estimator.get_params()
    spellings = {
        "seed": (arguments.seed, ["seed"]),
        "num-trees": (arguments.num_trees, ["num_trees", "n_trees"]),
        "threads": (arguments.threads, ["num_threads", "n_threads"]),
        "match-r": (arguments.match_r or None, ["match_r"]),
    }
    for option, (value, names) in spellings.items():
        if value is not None and (option != "seed" or "seed" in offered):  # A method without chance needs none.
            name = next((name for name in names if name in offered), None)
            if name is None:
                raise ValueError(f"--method {arguments.method} has no use for --{option}.")
            estimator.set_params(**{name: value})
    return estimator.set_params(**dict(arguments.set))


def fit_parameters(estimator: Any) -> set[str]:
    return set(inspect.signature(estimator.fit).parameters)


def average_options(arguments: Namespace, estimator: Any) -> dict[str, str]:
    offered = inspect.signature(getattr(estimator, "average_treatment_effect", lambda: None)).parameters
    given = [
        ("target-sample", "target_sample", arguments.target_sample),
        ("average-method", "method", arguments.average_method),
    ]
    for option, name, value in given:
        if value is not None and name not in offered:
            raise ValueError(f"--method {arguments.method} has no use for --{option}.")
    return {name: value for _, name, value in given if value is not None}


def accepts_propensity(fit: Any) -> bool:
    """Whether it predicts from a row's propensity."""
    return "w_hat" in inspect.signature(fit.predict).parameters
