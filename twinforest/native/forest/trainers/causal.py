"""The causal forest."""

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tuning import Tuning
from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.weighted import Unweighted, Weighted, weighting_of
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.prediction.effect import CausalPrediction
from twinforest.native.forest.relabeling.effect import CausalRelabeling, effect_statistics
from twinforest.native.forest.scaling import Scaling, departures_of, effect_scalings, working_weights
from twinforest.native.forest.splitting.balanced import BalancedRule
from twinforest.native.forest.splitting.regression import RegressionRule
from twinforest.native.forest.trainers.nuisances import Nuisances
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training
from twinforest.native.forest.trainers.tuning import grow_tuned


def train_causal(spec: ForestSpec[tasks.Causal], training: Training) -> Trained:
    nuisances = Nuisances(spec, training, spec.options.for_nuisance())
    y, w = nuisances.centred(y=spec.task.y, w=spec.task.w)
    return nuisances.trained(grow_causal_forest(training, y, w, spec.options, spec.task.stabilize_splits, spec.tuning))


def grow_causal_forest(
    training: Training, y: Array, w: Array, options: ForestOptions, stabilize: bool, tuning: Tuning | None = None
) -> GrownForest:
    """y and w are centred."""
    sample, match_r = training.sample, training.match_r
    y_scaling, w_scaling = (Scaling(), Scaling()) if match_r else effect_scalings(y, w, sample.weights)
    weights, weight_scaling = working_weights(sample, match_r)
    prediction = CausalPrediction(y_scaling.apply(y), w_scaling.apply(w))
    statistics = effect_statistics(prediction.y, prediction.w, weights)
    size_scale = weight_scaling.scale * w_scaling.scale * w_scaling.scale
    departures, scaling = departures_of(y_scaling, w_scaling, weight_scaling), y_scaling.per(w_scaling)

    def trainer(options: ForestOptions) -> Trainer:
        rule = effect_rule(options, stabilize, weighting_of(sample.weights), size_scale, y_scaling.scale)
        return Trainer(CausalRelabeling(), rule, statistics, prediction, weights, 2, departures, scaling, y_scaling)

    return grow_tuned(training, trainer, options, tuning)


def effect_rule(
    options: ForestOptions, stabilize: bool, weighting: Weighted | Unweighted, size_scale: float, y_scale: float
) -> BalancedRule | RegressionRule:
    """The gain is on the scale of size × y², a size being weight × w². The balanced rule's penalty is per size."""
    penalty = options.imbalance_penalty and options.imbalance_penalty / size_scale / y_scale / y_scale
    if stabilize:
        return BalancedRule(options.alpha, penalty and penalty / size_scale, weighting, options.min_node_size)
    return RegressionRule(options.alpha, penalty, weighting)
