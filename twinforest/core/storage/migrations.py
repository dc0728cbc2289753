"""Bringing the objects of an earlier format up to date as they are loaded."""

import copy
from typing import Any

# The fields that format 2 added, by class, with the values that leave a format 1 fit's answers as they were. Format 1
# did not keep the outcome of a causal BART or a Wager–Athey forest, so those have only their own method's average.
_WITHOUT_OUTCOME: dict[str, Any] = {"_outcome": None, "_cache": {}, "match_r": False}
_ADDED_IN_FORMAT_2: dict[str, dict[str, Any]] = {
    "CausalBart": {"_cross_fitting": None},
    "CausalKNN": {"match_r": False},
    "Column": {"dates": False},
    "DoubleSampleForest": _WITHOUT_OUTCOME,
    "GrownForest": {"nuisances_for_averages": None},
    "Neighbours": {"factors": None},
    "PropensityForest": _WITHOUT_OUTCOME,
    "Slope": {"degrees_of_freedom": None},
}


def migrate(class_name: str, fields: dict[str, Any], format_version: int) -> dict[str, Any]:
    """The fields of an object as the current format has them."""
    if format_version > 1:
        return fields
    is_forest = class_name.startswith("Grown") and class_name != "GrownBoostedForest"
    kind = "GrownForest" if is_forest else class_name.removeprefix("bridge.")
    return copy.deepcopy(_ADDED_IN_FORMAT_2.get(kind, {})) | fields
