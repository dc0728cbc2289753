"""What to tune, and what tuning found."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import quoted

TUNABLE = (
    "sample_fraction",
    "mtry",
    "min_node_size",
    "honesty_fraction",
    "honesty_prune_leaves",
    "alpha",
    "imbalance_penalty",
)
_TYPES = {"mtry": int, "min_node_size": int, "honesty_prune_leaves": bool}


@dataclass(frozen=True)
class Tuning:
    """The defaults are those with which grf tunes a nuisance forest."""

    parameters: tuple[str, ...]
    num_trees: int = 50
    num_reps: int = 100
    num_draws: int = 1000


@dataclass(frozen=True)
class TuningOutput:
    """What tuning found. A tuned forest has it in `tuning_output_`, which is grf's `tuning.output`.

    The attributes have grf's names.

    Attributes
    ----------
    status : {"tuned", "default", "failure"}
        It is "default" if grf's defaults did better than the best draw, and "failure" if the trial forests' errors
        could not be smoothed, as when there are too few or all are the same. In both cases the defaults are used.
    params : dict
        The values with which the forest was grown, for the parameters that were tuned.
    error : float
        The debiased out-of-bag error under those values, or NaN after a failure.
    grid : DataFrame or None
        Each draw's parameters and smoothed error, if the status is "tuned".
    trials : DataFrame or None
        Each trial forest's parameters and error. grf does not keep these.

    Examples
    --------
    >>> from twinforest import RegressionForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = RegressionForest(num_trees=100, tune_parameters=["min_node_size"], tune_num_reps=20, seed=1)
    >>> output = forest.fit(data.X, data.y).tuning_output_
    >>> list(output.params), len(output.trials)
    (['min_node_size'], 20)
    """

    status: str
    params: dict[str, Any]
    error: float
    grid: pd.DataFrame | None = None
    trials: pd.DataFrame | None = None

    def __str__(self) -> str:
        chosen = ", ".join(f"{name}={value:.4g}" for name, value in self.params.items())
        return f"Tuning status: {self.status}; debiased error {self.error:.5g}; {chosen}"


def typed(params: dict[str, Any]) -> dict[str, Any]:
    return {name: _TYPES.get(name, float)(value) for name, value in params.items()}


def check_tuning(given: dict[str, Any]) -> Tuning | None:
    wanted = given.get("tune_parameters")
    if wanted is None or (isinstance(wanted, str) and wanted == "none"):
        return None
    listed = wanted if pd.api.types.is_list_like(wanted) else TUNABLE if wanted == "all" else [wanted]
    names = tuple(dict.fromkeys(str(name).replace(".", "_") for name in listed))
    if not names or set(names) - set(TUNABLE):
        raise ValueError(f'tune_parameters must be "none", "all" or some of {quoted(TUNABLE, most=9)}, not {wanted!r}.')
    sizes = [name for name in ("num_trees", "num_reps", "num_draws") if f"tune_{name}" in given]
    return Tuning(names, **{name: settings.whole_number(f"tune_{name}", given[f"tune_{name}"]) for name in sizes})
