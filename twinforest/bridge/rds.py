"""Opening a saved grf or dbarts fit in R."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge import forests
from twinforest.bridge.bart import Bart
from twinforest.bridge.errors import RError
from twinforest.bridge.model import RModel
from twinforest.bridge.runtime import R
from twinforest.core.forest.saved_in_r import CLASS_NAMES, rebuild


def read_rds(path: str | os.PathLike[str], r: R | None = None) -> Any:
    """A fitted `bridge` estimator around the object that `saveRDS` wrote. R can run code while it reads a file."""
    try:
        model = RModel(r, "read_saved", {"contents": Path(path).read_bytes()})
    except RError as error:
        raise ValueError(f"{path} is not a grf or dbarts fit written by saveRDS: {error}") from None
    found = model.call("saved_fields")
    kind, fields = found["kind"][0], {name: _restored(value) for name, value in found["fields"].items()}
    if kind in CLASS_NAMES:
        return rebuild(getattr(forests, CLASS_NAMES[kind])(r=r), fields, model)
    chains, draws = fields["shape"].astype(int)
    estimator = Bart(r=r, n_chains=chains, n_samples=draws, n_trees=int(fields["n_trees"][0]))
    estimator._source = model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return estimator.fit(fields["X"], fields["y"], offset=fields["offset"])


def _restored(value: Any) -> Any:
    if isinstance(value, dict) and "levels" in value:
        return pd.Series(pd.Categorical.from_codes(value["codes"].astype(np.int64) - 1, value["levels"]))
    if isinstance(value, dict) and "columns" in value:
        return pd.DataFrame(value["values"], columns=value["columns"])
    return value
