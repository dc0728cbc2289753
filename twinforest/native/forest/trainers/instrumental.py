"""The instrumental forest."""

from dataclasses import replace

from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestSpec
from twinforest.core.forest.options import ForestOptions
from twinforest.native.forest.gain_bounds.weighted import weighting_of
from twinforest.native.forest.prediction.effect import InstrumentalPrediction
from twinforest.native.forest.relabeling.instrument import InstrumentalRelabeling, instrument_statistics
from twinforest.native.forest.scaling import (
    Scaling,
    departures_of,
    effect_scalings,
    scaling_for,
    working_weights,
)
from twinforest.native.forest.trainers.causal import effect_rule
from twinforest.native.forest.trainers.nuisances import Nuisances
from twinforest.native.forest.trainers.trainer import Trained, Trainer, Training
from twinforest.native.forest.trainers.tuning import grow_tuned


def train_instrumental(spec: ForestSpec[tasks.Instrumental], training: Training) -> Trained:
    task, sample, match_r, blend = spec.task, spec.sample, spec.match_r, spec.task.reduced_form_weight
    nuisance_options = replace(spec.options.for_nuisance(), num_trees=min(500, spec.options.num_trees))
    nuisances = Nuisances(spec, training, nuisance_options)
    y, w, z = nuisances.centred(y=task.y, w=task.w, z=task.z)
    y_scaling, w_scaling = (Scaling(), Scaling()) if match_r else effect_scalings(y, w, sample.weights)
    # A blend of z and w means something only if the two keep their relative scale.
    z_scaling = Scaling() if match_r else Scaling(scale=w_scaling.scale) if blend else scaling_for(z, sample.weights)
    weights, weight_scaling = working_weights(sample, match_r)
    prediction = InstrumentalPrediction(y_scaling.apply(y), w_scaling.apply(w), z_scaling.apply(z))
    relabeling, statistics = InstrumentalRelabeling(blend), instrument_statistics(*prediction, weights)
    size_scale = weight_scaling.scale * z_scaling.scale * z_scaling.scale
    departures, scaling = departures_of(y_scaling, w_scaling, z_scaling, weight_scaling), y_scaling.per(w_scaling)

    def trainer(options: ForestOptions) -> Trainer:
        rule = effect_rule(options, task.stabilize_splits, weighting_of(sample.weights), size_scale, y_scaling.scale)
        return Trainer(relabeling, rule, statistics, prediction, weights, 3, departures, scaling, y_scaling)

    return nuisances.trained(grow_tuned(training, trainer, spec.options, spec.tuning))
