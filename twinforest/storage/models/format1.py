"""The migration from format 1, which held the attributes of the objects of twinforest 0.1.0, to format 2.

Format 1 has many arrays twice. The copies are dropped here, but only once they are seen to fit their originals.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from twinforest.core.bart.options import Chi
from twinforest.core.typing import Array
from twinforest.native.forest.ranks import RankedCovariates
from twinforest.storage.models.schema import ArrayOf, require
from twinforest.storage.models.values import stream_from

Fields = dict[str, Any]

_FORESTS = {
    "RegressionForest": "regression",
    "MultiRegressionForest": "multi_regression",
    "ProbabilityForest": "probability",
    "QuantileForest": "quantile",
    "SurvivalForest": "survival",
    "LocalLinearForest": "local_linear",
    "BoostedRegressionForest": "boosted_regression",
    "CausalForest": "causal",
    "InstrumentalForest": "instrumental",
    "CausalSurvivalForest": "causal_survival",
    "MultiArmCausalForest": "multi_arm_causal",
    "LMForest": "lm",
}
_ESTIMATORS = {
    **{name: f"{task}_forest" for name, task in _FORESTS.items()},
    "Bart": "bart",
    "CausalBart": "causal_bart",
    "DoubleSampleForest": "double_sample_forest",
    "PropensityForest": "propensity_forest",
    "CausalKNN": "causal_knn",
    "PartiallyLinear": "partially_linear",
    "RFunction": "r_function",
}
_TODAYS_SEEDS: Fields = {"legacy_seed_threads": None}
_ADDED_SETTINGS: dict[str, Fields] = {
    **dict.fromkeys(_FORESTS, _TODAYS_SEEDS),
    "CausalBart": {
        "p_score_as_covariate": True,
        "use_ranef": True,
        "common_sup_rule": "none",
        "common_sup_cut": None,
        "convention": "plain",
    },
    "DoubleSampleForest": {"match_r": False},
    "PropensityForest": {"match_r": False},
    "CausalKNN": {"match_r": False, "num_threads": None},
}
_PREDICTIONS = {
    "MeanSummary": "regression",
    "EffectSummary": "causal",
    "InstrumentSummary": "instrumental",
    "RatioSummary": "causal_survival",
    "CoefficientSummary": "multi_causal",
}
_STATE_LENGTH, _GENERATOR_LENGTH, _SPARE_LEAVES = 625, 1249, 8


class Migration:
    """`build` makes an estimator from a document of format 2."""

    def __init__(self, build: Callable[[Fields], Any]) -> None:
        self._build = build
        self._documents: dict[int, Fields] = {}

    def read_object(self, name: str, fields: Fields) -> Any:
        """An estimator or a setting's value is built. Any other object becomes the fields that format 2 has for it."""
        if name.removeprefix("bridge.") in _ESTIMATORS:
            estimator = self._build(document := self._document(name, fields))
            self._documents[id(estimator)] = document
            return estimator
        if name == "Chi":
            return Chi(**fields)
        if name == "RRandom":
            require(fields["generator"].shape == (_GENERATOR_LENGTH,), "a random stream has the wrong length")
            return stream_from(fields["generator"][:_STATE_LENGTH])
        if name == "R":
            return fields["grf_version"] if fields["home"] is None else "own"
        if name == "RModel":
            parts = {"maker": fields["_function"], "arguments": fields["_arguments"], "parts": fields["_parts"]}
            return {**_only(fields, "r seconds"), **parts}
        if name in _PREDICTIONS:
            return {_PREDICTIONS[name]: fields}
        return {**_without(fields, "num_threads"), **({"dates": False} if name == "Column" else {})}

    def _document(self, name: str, old: Fields) -> Fields:
        kind, in_r = name.removeprefix("bridge."), name.startswith("bridge.")
        settings = {key: value for key, value in old.items() if not (key.startswith("_") or key.endswith("_"))}
        return {
            "estimator": _ESTIMATORS[kind],
            "engine": "r" if in_r else "native",
            "settings": _ADDED_SETTINGS.get(kind, {}) | settings,
            "fit": _common(old) | self._own_fields(kind, in_r, old) if "_model" in old else None,
        }

    def _own_fields(self, kind: str, in_r: bool, old: Fields) -> Fields:
        model = old["_model"]
        if kind in _FORESTS:
            return _forest(_FORESTS[kind], in_r, old)
        if kind == "Bart":
            return _bart(old)
        # Format 1 did not keep the outcome of the next three, so they have only their own method's average.
        if kind == "CausalBart":
            propensity = old["_propensity_model"] and self._documents[id(old["_propensity_model"])]["fit"]
            causal = {"w_hat": old["w_hat_"], "propensity_model": propensity and {"bart": propensity}}
            return {**_bart(old), **causal, "cross_fitting": None, "has_raw_weights": False}
        if kind in ("DoubleSampleForest", "PropensityForest"):
            forest = {
                **_only(model, "sample_size calibration"),
                "trees": _midpoint_trees(model["trees"], len(model["X"])),
            }
            return {"y": None, "w": old["_treatment"], "forest": forest}
        if kind == "CausalKNN":
            return {
                "neighbours": {"r": model["r"], "spec": _only(model, "y w k")} if in_r else {**model, "factors": None}
            }
        if kind == "PartiallyLinear":
            slope = {**model, "departures": (), "degrees_of_freedom": None}
            return {"w": old["_treatment"], "y_hat": old["y_hat_"], "w_hat": old["w_hat_"], "slope": slope}
        return _only(model, "y w")


def _only(fields: Fields, names: str) -> Fields:
    return {name: fields[name] for name in names.split()}


def _without(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}


def _drop_copy(copy: Array | None, original: Array) -> None:
    """Fractions may differ, since users could write to a fitted attribute."""
    if copy is not None:
        fits = (copy.shape, copy.dtype) == (original.shape, original.dtype)
        require(fits and (copy.dtype.kind == "f" or np.array_equal(copy, original)), "two copies of an array differ")


def _common(old: Fields) -> Fields:
    fields = {"sample": old["_sample"], "seed": old["seed_"], "departures": old["departures_"]}
    return {**fields, "match_r": old["_matches_r"], "treated": old.get("treated_"), "labels": old.get("_labels")}


def _forest(task_name: str, in_r: bool, old: Fields) -> Fields:
    model, task = old["_model"], {**old["_columns"], **_without(old["_settings"], "compute_oob_predictions")}
    for name, means in model["nuisances"].items():
        _drop_copy(old[f"{name}_"], means)
    if "failure_times_" in old:
        _drop_copy(old["failure_times_"], task["failure_times"])
    if old.get("ll_split_variables", ()) is None:
        _drop_copy(task["ll_split_variables"], np.arange(old["_sample"]["X"].shape[1]))
    if "errors_" in old:
        _drop_copy(old["errors_"], np.empty(old["num_steps_"]))
    if (tuning := old["tuning_output_"]) is not None:
        for table in (name for name in ("grid", "trials") if tuning[name] is not None):
            require(tuning[table].equals(model["tuning"][table]), "two copies of the tuning differ")
    if "classes_" in old:
        task["num_classes"] = len(old["classes_"])
    spec = {"task": {task_name: task}, "options": old["_options"] | _TODAYS_SEEDS}
    if in_r:
        forest = {"spec": spec, **_only(model, "model nuisances tuning"), "step_errors": old.get("errors_")}
    else:
        forest = {"spec": spec, "trained": _trained(model, task, old["_sample"]["X"])}
    levels = old.get("classes_") or old.get("arms_") or old.get("outcomes_") or []
    seedings = [{"seed": seed, "num_groups": count, **_TODAYS_SEEDS} for seed, count in old["_seeds"]]
    return {"forest": forest, "seedings": seedings, "levels": levels}


def _trained(model: Fields, task: Fields, X: Array) -> Fields:
    steps, covariates = [model] if "trees" in model else model["steps"], vars(RankedCovariates.of(X))
    for step in steps:
        for name, original in covariates.items():
            _drop_copy(step["rows"]["covariates"][name], original)
        for name in ("y", "centred_y"):
            _drop_copy(step.get(name), task["y"])
    if "grid" in model:
        _drop_copy(model["steps"], np.searchsorted(task["failure_times"], np.asarray(task["y"]), side="right"))
        _drop_copy(model["events"], (task["d"] == 1).astype(np.int64))
    first, *later = map(_grown, steps)
    return {
        "forest": {**first, "departures": model["departures"]},
        "nuisances": model["nuisances"],
        "nuisances_for_averages": None,
        "numerators": model.get("numerators"),
        "later_steps": later,
        "step_errors": model.get("errors"),
    }


def _grown(old: Fields) -> Fields:
    return {
        **_only(old, "least_spread departures tuning stored_members"),
        "options": old["options"] | _TODAYS_SEEDS,
        "trees": {**old["trees"], "cuts": np.empty(0)},
        "prediction": old["summary"],
        "estimate_scaling": old["estimate_units"],
        "outcome_scaling": old["outcome_units"],
    }


def _midpoint_trees(old: Fields, num_rows: int) -> Fields:
    """Format 1 has the bits of `in_bag` row by row, and format 2 tree by tree."""
    num_trees, words = len(old["starts"]) - 1, old["in_bag"]
    require((words.shape, words.dtype) == ((-(-num_trees // 64), num_rows), np.int64), "the subsamples do not fit")
    require(old["leaves"].ndim == 1, "the leaves have the wrong shape")
    in_bag = [np.packbits(words[tree >> 6] >> (tree & 63) & 1, bitorder="little") for tree in range(num_trees)]
    leaves = np.pad(old["leaves"], (0, _SPARE_LEAVES))[:, None]
    return {**old, "leaves": leaves, "in_bag": np.array(in_bag), "origins": np.zeros((num_trees, 2), np.int64)}


def _bart(old: Fields) -> Fields:
    model = old["_model"]
    _drop_copy(old["sigma_"], model["sigma"])
    _drop_copy(old["k_"], model["k"])
    if (state := model["stream_state"]) is not None and "model" in model:  # R gave its words back in floating point.
        _drop_copy(state, np.empty(_STATE_LENGTH))
    elif state is not None:
        stream_from(state)
    posterior, design = model | {"stream_state": None, "tau": None, "intercepts": None}, old["_design"]
    if "centre" in model:
        posterior |= {"centres": np.full(len(model["sigma"]), posterior.pop("centre"), np.float64), "spans": None}
    kept = ArrayOf(bool, len(design["names"])).checked(design["kept"], {})
    layout = {"names": design["names"], "sources": np.flatnonzero(kept).astype(np.int64)}
    layout |= {"fills": np.full(kept.sum(), np.nan), "marks_gaps": np.zeros(kept.sum(), bool)}
    matrix = {**_without(design, "names", "kept"), "layout": layout, "used": None}
    if (weights := old["_sample"]["weights"]) is not None and "zero_weights" in old["departures_"]:
        matrix["used"] = weights > 0
    return {"matrix": matrix, "posterior": posterior, "event": old["event_"], "formula": None, "cluster_labels": None}
