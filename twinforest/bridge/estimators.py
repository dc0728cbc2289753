"""The public estimators with R's engines. Each adds only the setting `r`, which chooses the R."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, dataclass_transform

from twinforest.bridge.dbarts import Dbarts
from twinforest.bridge.formats import BY_R
from twinforest.bridge.grf import Grf
from twinforest.bridge.runtime import R
from twinforest.bridge.simple import FnnNeighbours, slope_by_lm
from twinforest.estimators import (
    bart,
    bart_sampler,
    boosted_regression_forest,
    causal_bart,
    causal_forest,
    causal_knn,
    causal_survival_forest,
    instrumental_forest,
    lm_forest,
    local_linear_forest,
    multi_arm_causal_forest,
    multi_regression_forest,
    partially_linear,
    probability_forest,
    quantile_forest,
    random_effects_bart,
    regression_forest,
    survival_forest,
)
from twinforest.estimators.shared.docstrings import DROPS_DOCSTRINGS
from twinforest.estimators.shared.estimator import SomeClass, estimator


def _r_seconds(self: Any) -> float:
    """R's own time for the fit, in seconds, without starting R or moving data."""
    fit = self._fitted
    return (fit.forest if hasattr(fit, "forest") else fit.posterior).model.seconds


@dataclass_transform(eq_default=False, kw_only_default=True)
def _computed_by(engine: Callable[[R | None], Any]) -> Callable[[SomeClass], SomeClass]:
    """Give a subclass of a public estimator this engine, and the rest of its parent's docstring."""

    def decorate(kind: Any) -> Any:
        kind._engine = lambda self: engine(self.r)
        kind._engine_format = staticmethod(lambda: BY_R)
        # `match_r` is accepted so that settings carry over, but R always matches R.
        kind._follows_r = lambda self: True
        if engine in (Grf, Dbarts) and hasattr(kind, "fit"):
            kind.r_seconds = property(_r_seconds)
        if not DROPS_DOCSTRINGS:
            sections = kind.__base__.__doc__[kind.__base__.__doc__.index("Parameters\n") :]
            sections = re.sub(rf"twinforest\.(?={kind.__name__}\()", "twinforest.bridge.", sections)
            kind.__doc__ = f"{inspect.cleandoc(kind.__doc__)}\n\n{sections}"
        return estimator(kind)

    return decorate


@_computed_by(Grf)
class RegressionForest(regression_forest.RegressionForest):
    """`twinforest.RegressionForest`, computed by `grf::regression_forest`."""

    r: R | None = None


@_computed_by(Grf)
class CausalForest(causal_forest.CausalForest):
    """`twinforest.CausalForest`, computed by `grf::causal_forest`."""

    r: R | None = None


@_computed_by(Grf)
class InstrumentalForest(instrumental_forest.InstrumentalForest):
    """`twinforest.InstrumentalForest`, computed by `grf::instrumental_forest`."""

    r: R | None = None


@_computed_by(Grf)
class CausalSurvivalForest(causal_survival_forest.CausalSurvivalForest):
    """`twinforest.CausalSurvivalForest`, computed by `grf::causal_survival_forest`."""

    r: R | None = None


@_computed_by(Grf)
class MultiArmCausalForest(multi_arm_causal_forest.MultiArmCausalForest):
    """`twinforest.MultiArmCausalForest`, computed by `grf::multi_arm_causal_forest`."""

    r: R | None = None


@_computed_by(Grf)
class LMForest(lm_forest.LMForest):
    """`twinforest.LMForest`, computed by `grf::lm_forest`."""

    r: R | None = None


@_computed_by(Grf)
class ProbabilityForest(probability_forest.ProbabilityForest):
    """`twinforest.ProbabilityForest`, computed by `grf::probability_forest`."""

    r: R | None = None


@_computed_by(Grf)
class QuantileForest(quantile_forest.QuantileForest):
    """`twinforest.QuantileForest`, computed by `grf::quantile_forest`."""

    r: R | None = None


@_computed_by(Grf)
class SurvivalForest(survival_forest.SurvivalForest):
    """`twinforest.SurvivalForest`, computed by `grf::survival_forest`."""

    r: R | None = None


@_computed_by(Grf)
class MultiRegressionForest(multi_regression_forest.MultiRegressionForest):
    """`twinforest.MultiRegressionForest`, computed by `grf::multi_regression_forest`."""

    r: R | None = None


@_computed_by(Grf)
class LocalLinearForest(local_linear_forest.LocalLinearForest):
    """`twinforest.LocalLinearForest`, computed by `grf::ll_regression_forest`."""

    r: R | None = None


@_computed_by(Grf)
class BoostedRegressionForest(boosted_regression_forest.BoostedRegressionForest):
    """`twinforest.BoostedRegressionForest`, computed by `grf::boosted_regression_forest`."""

    r: R | None = None


@_computed_by(Dbarts)
class Bart(bart.Bart):
    """`twinforest.Bart`, computed by `dbarts::bart2`, or after `classic` by `dbarts::bart`."""

    r: R | None = None


@_computed_by(Dbarts)
class CausalBart(causal_bart.CausalBart):
    """`twinforest.CausalBart`, with every fit made by dbarts."""

    r: R | None = None


@_computed_by(Dbarts)
class RandomEffectsBart(random_effects_bart.RandomEffectsBart):
    """`twinforest.RandomEffectsBart`, computed by `dbarts::rbart_vi`."""

    r: R | None = None


@_computed_by(Dbarts)
class BartSampler(bart_sampler.BartSampler):
    """`twinforest.BartSampler`, held by `dbarts::dbarts`. It keeps a list of its steps, which a copy runs again."""

    r: R | None = None


@_computed_by(lambda r: functools.partial(FnnNeighbours, r))
class CausalKNN(causal_knn.CausalKNN):
    """`twinforest.CausalKNN`, by `FNN::get.knnx`, which takes whichever it meets first among rows that tie."""

    r: R | None = None


@_computed_by(lambda r: functools.partial(slope_by_lm, r))
class PartiallyLinear(partially_linear.PartiallyLinear):
    """`twinforest.PartiallyLinear`, by grf and `lm`.

    A scikit-learn model has no twin, so it runs in Python here too.
    """

    r: R | None = None

    def _new_forest(self) -> RegressionForest:
        return RegressionForest(r=self.r)
