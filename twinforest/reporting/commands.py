"""The code that repeats a fit, in Python and in R. Whatever a name holds, it stays text."""

import json
import numbers
from typing import Any

import numpy as np

from twinforest.core.defaults import at_defaults
from twinforest.core.fits import CausalFit, ForestFit

WITHOUT_TWINS = ("bayesian_causal_forest", "double_sample_forest", "propensity_forest")
ENCODED_DATA = (
    "# X has the covariates in the order above. A category has a 0/1 column for each level, or if it has two for the "
    "second. A treatment with two arms is 0 or 1.\n"
)
_NOT_FOR_GRF = ("seed", "num_threads", "match_r", "legacy_seed_threads", "r")
_DOTTED_VALUES = ("tune_parameters", "target")


def r_literal(value: Any) -> str:
    if isinstance(value, str):
        # R reads the escapes of JSON, apart from its pairs of surrogates.
        return (
            '"' + "".join(json.dumps(each)[1:-1] if each.isascii() else f"\\U{{{ord(each):x}}}" for each in value) + '"'
        )
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, numbers.Real):
        return repr(np.asarray(value).item()).replace("inf", "Inf")
    return f"c({', '.join(map(r_literal, value))})"


def changed_settings(model: Any) -> dict[str, Any]:
    """With the seed that was drawn, if none was given."""
    given = model._settings()
    changed = {name: given[name] for name in given if name not in at_defaults(model._our_defaults(), given)}
    return changed | ({} if model.seed_ is None else {"seed": model.seed_})


def python_code(model: Any, module: str, call: str) -> str:
    """`call` is the method to call on the fit, with its arguments."""
    fit, data = model._fitted, _data_arguments(model._fitted)
    settings = ", ".join(f"{name}={value!r}" for name, value in changed_settings(model).items())
    arguments = [name if name in "ywzd" else f"{name}={name}" for name in data]
    arguments += [f"treated={fit.treated!r}"] * isinstance(fit.treated, str)
    arguments += [f"reference={model.arms_[0]!r}"] if hasattr(model, "arms_") else []
    return f"fit = {module}.{type(model).__name__}({settings})\nfit.fit(X, {', '.join(arguments)})\nfit.{call}"


def grf_code(model: Any, average_options: dict[str, Any]) -> str:
    """It expects the data in variables that are named as grf's arguments."""
    fit, settings = model._fitted, changed_settings(model)
    names = [_r_name(name) for name in _data_arguments(fit)]
    kept = {name: value for name, value in settings.items() if name not in _NOT_FOR_GRF} | {"seed": fit.seed}
    for name in kept.keys() & _DOTTED_VALUES:
        kept[name] = np.char.replace(kept[name], "_", ".").tolist()
    lines = ["library(grf)"]
    if threads := settings.get("legacy_seed_threads"):
        lines, kept = [*lines, "options(grf.legacy.seed = TRUE)"], kept | {"num_threads": threads}
    arguments = [name if len(name) == 1 else f"{name} = {name}" for name in ["X", *names]] + _r_arguments(kept)
    lines.append(f"forest <- {fit.forest.spec.task.grf_function}({', '.join(arguments)})")
    return "\n".join([*lines, f"average_treatment_effect({', '.join(['forest', *_r_arguments(average_options)])})"])


def _data_arguments(fit: Any) -> list[str]:
    given = {"y": True, "w": True}
    if isinstance(fit, ForestFit):
        given |= {name: values is not None for name, values in fit.forest.spec.task.columns.items()}
    if isinstance(fit, CausalFit):
        given |= {
            "w_hat": fit.w_hat is not None and fit.propensity_model is None,
            "offset": bool(fit.matrix.offset.any()),
        }
    given |= {"sample_weight": fit.sample.weights is not None, "clusters": fit.sample.clusters is not None}
    return [name for name, is_given in given.items() if is_given]


def _r_name(name: str) -> str:
    return {"sample_weight": "sample.weights", "clusters": "clusters"}.get(name, name.capitalize().replace("_", "."))


def _r_arguments(values: dict[str, Any]) -> list[str]:
    return [f"{name.replace('_', '.')} = {r_literal(value)}" for name, value in values.items()]
