"""The forests, computed by grf. Each has the interface of its namesake in `twinforest`, and R's numbers."""

from dataclasses import dataclass
from typing import Any

from twinforest.bridge.base import ComputedByR
from twinforest.bridge.grf import GrfForest
from twinforest.bridge.runtime import R
from twinforest.core import machine
from twinforest.core.forest import causal, distributions, multiple, regression
from twinforest.core.forest.request import ForestRequest


@dataclass(kw_only=True, eq=False, repr=False)
class _ByGrf(ComputedByR):
    r: R | None = None

    _maker = ""

    def _grow(self, request: ForestRequest) -> Any:
        if machine.cluster.get() is not None:
            raise ValueError("grf cannot use a cluster. Leave out client.")
        return GrfForest.grow(self.r, self._maker, request, self._given_settings())


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionForest(_ByGrf, regression.BaseRegressionForest):
    """`grf::regression_forest`."""

    _maker = "regression_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class CausalForest(_ByGrf, causal.BaseCausalForest):
    """`grf::causal_forest`."""

    _maker = "causal_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class InstrumentalForest(_ByGrf, causal.BaseInstrumentalForest):
    """`grf::instrumental_forest`."""

    _maker = "instrumental_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class CausalSurvivalForest(_ByGrf, causal.BaseCausalSurvivalForest):
    """`grf::causal_survival_forest`."""

    _maker = "causal_survival_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class MultiArmCausalForest(_ByGrf, multiple.BaseMultiArmCausalForest):
    """`grf::multi_arm_causal_forest`."""

    _maker = "multi_arm_causal_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class LMForest(_ByGrf, multiple.BaseLMForest):
    """`grf::lm_forest`."""

    _maker = "lm_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class ProbabilityForest(_ByGrf, distributions.BaseProbabilityForest):
    """`grf::probability_forest`."""

    _maker = "probability_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class QuantileForest(_ByGrf, distributions.BaseQuantileForest):
    """`grf::quantile_forest`."""

    _maker = "quantile_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalForest(_ByGrf, distributions.BaseSurvivalForest):
    """`grf::survival_forest`."""

    _maker = "survival_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class MultiRegressionForest(_ByGrf, regression.BaseMultiRegressionForest):
    """`grf::multi_regression_forest`."""

    _maker = "multi_regression_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class LocalLinearForest(_ByGrf, regression.BaseLocalLinearForest):
    """`grf::ll_regression_forest`."""

    _maker = "ll_regression_forest"


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedRegressionForest(_ByGrf, regression.BaseBoostedRegressionForest):
    """`grf::boosted_regression_forest`."""

    _maker = "boosted_regression_forest"
