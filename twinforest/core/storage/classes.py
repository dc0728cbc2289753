"""The only classes that a file can name. These names, and the classes' fields, are the format."""

import importlib

import twinforest

_MODULES = {
    "core.bart.base": "Design",
    "core.bart.cross_fitting": "CrossFitting",
    "core.bart.options": "Chi",
    "core.covariates": "Column Schema",
    "core.data": "Sample",
    "core.forest.options": "ForestOptions",
    "core.forest.tuning": "TuningOutput",
    "core.partially_linear": "Slope",
    "native.bart.cuts": "Cuts",
    "native.bart.posterior": "SampledPosterior",
    "native.forest.fitted": "GrownForest",
    "native.forest.kinds.boosted": "GrownBoostedForest",
    "native.forest.kinds.causal": "GrownCausalForest",
    "native.forest.kinds.causal_survival": "GrownCausalSurvivalForest",
    "native.forest.kinds.coefficients": "GrownMultiArmForest",
    "native.forest.kinds.instrumental": "GrownInstrumentalForest",
    "native.forest.kinds.quantile": "GrownQuantileForest",
    "native.forest.kinds.regression": "GrownRegressionForest",
    "native.forest.kinds.survival": "GrownSurvivalForest",
    "native.forest.membership": "Members",
    "native.forest.ranks": "RankedCovariates",
    "native.forest.subsampled.calibration": "Calibration",
    "native.forest.subsampled.fitted": "SubsampledForest",
    "native.forest.subsampled.training": "MidpointTrees",
    "native.forest.summaries.coefficients": "CoefficientSummary",
    "native.forest.summaries.effect": "EffectSummary InstrumentSummary RatioSummary",
    "native.forest.summaries.mean": "MeanSummary",
    "native.forest.training": "TrainingRows",
    "native.forest.trees": "Trees",
    "native.forest.units": "Units",
    "native.neighbours": "Arm Neighbours",
    "bridge.bart": "DbartsPosterior",
    "bridge.grf": "GrfForest",
    "bridge.model": "RModel",
    "bridge.neighbours": "FnnNeighbours",
    "bridge.runtime": "R",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_BRIDGE = "bridge."


def name_of(kind: type) -> str | None:
    """None for a class that files cannot hold."""
    in_bridge = kind.__module__.startswith(f"twinforest.{_BRIDGE}") and kind.__name__ not in _HOMES
    name = _BRIDGE * in_bridge + kind.__name__
    return name if class_named(name) is kind else None


def class_named(name: str) -> type | None:
    if name in _HOMES:
        return getattr(importlib.import_module(f"twinforest.{_HOMES[name]}"), name)
    if name.startswith(_BRIDGE):
        found = getattr(twinforest.bridge, name.removeprefix(_BRIDGE), None)
    else:
        found = getattr(twinforest, name) if name in twinforest.NATIVE_NAMES else None
    return found if isinstance(found, type) else None
