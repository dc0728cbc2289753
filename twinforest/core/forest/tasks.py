"""What each forest is asked to learn: its checked data, and the settings that only it has.

The fields have grf's names, in snake_case. A nuisance such as `y_hat` is None if it is to be estimated.
"""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from twinforest.core.typing import Array

NUISANCES = ("y_hat", "w_hat", "z_hat")
_COLUMNS = ("y", "w", "z", "d", *NUISANCES)


@dataclass(frozen=True)
class ForestTask:
    grf_function: ClassVar[str]
    y: Array

    @property
    def columns(self) -> dict[str, Array | None]:
        """The fields that have a value for each row."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name in _COLUMNS}

    @property
    def estimates_nuisances(self) -> bool:
        return any(column is None for column in self.columns.values())

    @property
    def settings(self) -> dict[str, Any]:
        """The other fields."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name not in _COLUMNS}


@dataclass(frozen=True)
class Regression(ForestTask):
    grf_function = "regression_forest"


@dataclass(frozen=True)
class MultiRegression(ForestTask):
    """y is rows × outcomes."""

    grf_function = "multi_regression_forest"


@dataclass(frozen=True)
class Probability(ForestTask):
    """y numbers the classes from 0. Some of them may have no rows."""

    grf_function = "probability_forest"
    num_classes: int


@dataclass(frozen=True)
class Quantile(ForestTask):
    grf_function = "quantile_forest"
    quantiles: Array
    regression_splitting: bool


@dataclass(frozen=True)
class Survival(ForestTask):
    grf_function = "survival_forest"
    d: Array
    failure_times: Array
    prediction_type: str
    fast_logrank: bool


@dataclass(frozen=True)
class LocalLinear(ForestTask):
    grf_function = "ll_regression_forest"
    enable_ll_split: bool
    ll_split_weight_penalty: bool
    ll_split_lambda: float
    ll_split_variables: Array
    ll_split_cutoff: int


@dataclass(frozen=True)
class Boosted(ForestTask):
    grf_function = "boosted_regression_forest"
    boost_steps: int | None
    boost_error_reduction: float
    boost_max_steps: int
    boost_trees_tune: int

    @property
    def most_steps(self) -> int:
        return self.boost_steps or self.boost_max_steps


@dataclass(frozen=True)
class Causal(ForestTask):
    grf_function = "causal_forest"
    w: Array
    y_hat: Array | None
    w_hat: Array | None
    stabilize_splits: bool


@dataclass(frozen=True)
class Instrumental(ForestTask):
    grf_function = "instrumental_forest"
    w: Array
    z: Array
    y_hat: Array | None
    w_hat: Array | None
    z_hat: Array | None
    stabilize_splits: bool
    reduced_form_weight: float


@dataclass(frozen=True)
class CausalSurvival(ForestTask):
    grf_function = "causal_survival_forest"
    w: Array
    d: Array
    w_hat: Array | None
    horizon: float
    target: str
    failure_times: Array | None
    stabilize_splits: bool
    fast_logrank: bool

    @property
    def estimates_nuisances(self) -> bool:
        """The curves of survival and of censoring cannot be supplied."""
        return True


@dataclass(frozen=True)
class MultiArm(ForestTask):
    """y and y_hat are rows × outcomes. w numbers the arms from 0, the reference, and w_hat is rows × arms."""

    grf_function = "multi_arm_causal_forest"
    w: Array
    y_hat: Array | None
    w_hat: Array | None
    stabilize_splits: bool


@dataclass(frozen=True)
class LinearModel(ForestTask):
    """y and y_hat are rows × outcomes, and w and w_hat are rows × regressors."""

    grf_function = "lm_forest"
    w: Array
    y_hat: Array | None
    w_hat: Array | None
    stabilize_splits: bool
    gradient_weights: Array | None
