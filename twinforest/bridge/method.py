"""Calling a user's R function on one data set of a study."""

from collections.abc import Mapping
from typing import Any

from twinforest.bridge.from_r import untagged
from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.bridge.to_r import tagged


def call_method(code: str, data: Any, seed: int, level: float, parameters: Mapping[str, Any], r: R | None) -> Any:
    """Run `function(data, seed, ...)` after `set.seed(seed)`."""
    arguments = {"data": tagged(data, "data"), "parameters": tagged(parameters, "parameters")}
    return untagged(session_for(r).call("method_answer", code=code, seed=seed, level=level, **arguments))
