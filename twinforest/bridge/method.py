"""Calling a user's R function on one data set of a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core.covariates import observed_levels


def call_method(code: str, data: Any, seed: int, level: float, parameters: Mapping[str, Any], r: R | None) -> Any:
    """Run `function(data, seed, ...)` after `set.seed(seed)`. Named vectors and lists come back as dicts."""
    arguments = {"data": _tagged(data, "data"), "parameters": _tagged(parameters, "parameters")}
    return session_for(r).call("method_answer", code=code, seed=seed, level=level, **arguments)


def _tagged(value: Any, name: str) -> dict[str, Any]:
    """Only numbers, text and lists reach R, so each value travels with the kind that `untagged` in own.R gives back."""
    if value is None:
        return {"kind": "null"}
    if isinstance(value, Mapping | pd.DataFrame):
        parts = {str(key): _tagged(part, f"{name}[{key!r}]") for key, part in value.items()}
        return {"kind": "list" if isinstance(value, Mapping) else "table", "values": parts}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiuMm":
        if value.dtype.kind in "Mm":
            raise ValueError(f"{name} holds dates, which cannot be given to R. Turn them into numbers.")
        return {"kind": "floating", "values": np.atleast_1d(value)}
    cells = pd.Series(value if isinstance(value, pd.Series | pd.Categorical) else np.ravel(np.asarray(value, object)))
    kind = "empty" if cells.isna().all() else pd.api.types.infer_dtype(cells)
    if kind in ("categorical", "string"):
        levels = list(cells.cat.categories) if kind == "categorical" else observed_levels(cells)
        codes = pd.Index(levels, dtype=object).get_indexer(cells.astype(object)) + 1
        return {"kind": kind, "values": codes.reshape(np.shape(value) or 1), "levels": list(map(str, levels))}
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float", "empty"):
        raise ValueError(f"{name} cannot be given to R. Use numbers, truth values, text, categories, tables and dicts.")
    numbers = pd.to_numeric(cells).to_numpy(np.float64, na_value=np.nan)
    return {"kind": kind, "values": numbers.reshape(np.shape(value) or 1)}
