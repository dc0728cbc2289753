"""How a model file holds what the native engines computed."""

from typing import Any

import numpy as np

from twinforest.core.forest import tasks
from twinforest.native.forest.engine import NativeForest
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import Members
from twinforest.native.forest.prediction.coefficients import MultiCausalPrediction
from twinforest.native.forest.prediction.effect import (
    CausalPrediction,
    CausalSurvivalPrediction,
    InstrumentalPrediction,
)
from twinforest.native.forest.prediction.mean import RegressionPrediction
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.native.forest.scaling import Scaling
from twinforest.native.forest.trainers.trainer import Trained
from twinforest.native.forest.trees import Trees
from twinforest.native.forest.wager_athey.calibration import NUM_CELLS, Calibration
from twinforest.native.forest.wager_athey.fitted import WagerAtheyFit, WagerAtheyTrees
from twinforest.native.neighbours import Arm, Neighbours
from twinforest.storage.models.fits import (
    DEPARTURES,
    FOREST_OPTIONS,
    FOREST_SPEC,
    NUISANCES,
    TUNING,
    EngineFormat,
    fit_record,
    num_outputs,
    per_row,
)
from twinforest.storage.models.native_bart import LIVE_CHAINS, POSTERIOR
from twinforest.storage.models.schema import (
    REAL,
    WHOLE,
    ArrayOf,
    Context,
    Derived,
    Each,
    Maybe,
    OneOf,
    Record,
    Value,
    earlier,
    require,
)
from twinforest.storage.models.trees import check_grown_forest, check_trees

_VECTOR, _MATRIX, _FLOATS, _STARTS = (
    ArrayOf(np.float64, "rows"),
    ArrayOf(np.float64, "rows", None),
    ArrayOf(np.float64, None),
    ArrayOf(np.int64, None),
)
_NO_CACHE = Derived(lambda _: {})
_PREDICTIONS: dict[type, type] = {
    tasks.Causal: CausalPrediction,
    tasks.Instrumental: InstrumentalPrediction,
    tasks.CausalSurvival: CausalSurvivalPrediction,
    tasks.MultiArm: MultiCausalPrediction,
    tasks.LinearModel: MultiCausalPrediction,
}


def _check_native_forest(fit: NativeForest, context: Context) -> None:
    task, trained, errors = fit.spec.task, fit.trained, fit.step_errors
    wanted = 0 if isinstance(task, tasks.Survival) else 1 if isinstance(task, tasks.Quantile) else None
    wanted = num_outputs(task, len(context.earlier["levels"])) if wanted is None else wanted
    for forest in (trained.forest, *trained.later_steps):
        require(
            type(forest.prediction) is _PREDICTIONS.get(type(task), RegressionPrediction),
            "its leaves are of another kind",
        )
        with np.errstate(all="ignore"):
            require(
                forest.prediction.estimates(forest.trees.leaves[:1]).size == wanted, "its leaves do not fit the task"
            )
        require(np.size(forest.estimate_scaling.offset) in (1, wanted), "its scaling does not fit the task")
    num_groups = sum(seeding.num_groups for seeding in context.earlier["seedings"])
    require(
        trained.forest.trees.num_trees == num_groups * fit.spec.options.ci_group_size, "the trees do not fit the seeds"
    )
    require((trained.numerators is None) != isinstance(task, tasks.CausalSurvival), "the pseudo-outcomes do not fit")
    require((1 if errors is None else len(errors)) == 1 + len(trained.later_steps), "the errors do not fit the steps")
    for name, means in (trained.nuisances_for_averages or {}).items():
        require(means.shape == trained.nuisances[name].shape, "a nuisance does not fit")


def _check_wager_athey(forest: WagerAtheyTrees, context: Context) -> None:
    trees, calibration = forest.trees, forest.calibration
    require((len(trees.cuts), trees.leaves.shape[1]) == (len(trees.splits), 1), "the cuts do not fit the splits")
    require(not trees.origins.any(), "the trees have places in a random stream, which these forests do not keep")
    require(0 < forest.sample_size < len(forest.X), "the size of the subsamples is out of range")
    require(
        calibration is None or len(calibration.prior) == NUM_CELLS * bool(calibration.noise), "the prior does not fit"
    )


def _check_neighbours(neighbours: Neighbours, context: Context) -> None:
    arms = neighbours.treated, neighbours.control
    require(sum(len(arm.X) for arm in arms) == context.sizes["rows"], "the arms do not fit the rows")
    require(all(2 <= arm.k <= len(arm.y) == len(arm.X) for arm in arms), "an arm's outcomes do not fit its rows")


def _ranked(values: dict[str, Any]) -> RankedCovariates:
    """The steps of a boosted forest share them."""
    return values.get("covariates") or RankedCovariates.of(values["sample"].X)


_TREES = Record(
    Trees,
    check_trees,
    splits=ArrayOf(np.int32, None, 4),
    leaves=ArrayOf(np.float64, None, None),
    starts=_STARTS,
    in_bag=ArrayOf(np.uint8, None, None),
    origins=ArrayOf(np.int64, None, 2),
    cuts=_FLOATS,
)
_SCALING = Record(Scaling, offset=Value(int, float, tuple), scale=REAL)
_GROWN = Record(
    GrownForest,
    check_grown_forest,
    sample=earlier("sample"),
    covariates=Derived(_ranked),
    options=FOREST_OPTIONS,
    trees=_TREES,
    prediction=OneOf(
        regression=Record(RegressionPrediction, y=_MATRIX),
        causal=Record(CausalPrediction, y=_VECTOR, w=_VECTOR),
        instrumental=Record(InstrumentalPrediction, y=_VECTOR, w=_VECTOR, z=_VECTOR),
        causal_survival=Record(CausalSurvivalPrediction, numerators=_VECTOR, denominators=_VECTOR),
        multi_causal=Record(MultiCausalPrediction, y=ArrayOf(np.float64, "rows", "outcomes"), w=_MATRIX),
    ),
    estimate_scaling=_SCALING,
    outcome_scaling=_SCALING,
    least_spread=REAL,
    departures=DEPARTURES,
    tuning=TUNING,
    stored_members=Maybe(Record(Members, rows=ArrayOf(np.uint32, None), starts=_STARTS)),
    cache=_NO_CACHE,
)
_TRAINED = Record(
    Trained,
    forest=_GROWN,
    nuisances=NUISANCES,
    nuisances_for_averages=Maybe(NUISANCES),
    numerators=Maybe(_VECTOR),
    later_steps=Each(_GROWN),
    step_errors=Maybe(_FLOATS),
)
_WAGER_ATHEY = Record(
    WagerAtheyTrees,
    _check_wager_athey,
    trees=_TREES,
    X=Derived(lambda values: values["sample"].X),
    sample_size=WHOLE,
    seed=earlier("seed"),
    calibration=Maybe(Record(Calibration, top=REAL, noise=REAL, prior=_FLOATS)),
)
_ARM = Record(
    Arm, X=ArrayOf(np.float64, None, "columns", finite=True), y=ArrayOf(np.float64, None, finite=True), k=WHOLE
)

NATIVE = EngineFormat(
    "native",
    parts={
        "forest": Record(NativeForest, _check_native_forest, spec=FOREST_SPEC, trained=_TRAINED),
        "bart": POSTERIOR,
        "bart_sampler": LIVE_CHAINS,
        "wager_athey": fit_record(
            WagerAtheyFit, seed=WHOLE, y=Maybe(per_row()), w=per_row(), forest=_WAGER_ATHEY, cache=_NO_CACHE
        ),
        "neighbours": Record(
            Neighbours, _check_neighbours, treated=_ARM, control=_ARM, factors=Maybe(ArrayOf(np.float64, "columns"))
        ),
    },
    settings={},
)
