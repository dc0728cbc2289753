"""Opening a saved grf or dbarts fit in R."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.bridge import estimators
from twinforest.bridge.dbarts import Dbarts
from twinforest.bridge.errors import RError
from twinforest.bridge.grf import Grf
from twinforest.bridge.model import RModel
from twinforest.bridge.runtime import R
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.saved_in_r import CLASS_NAMES, rebuild


@documented
def read_rds(path: str | os.PathLike[str], r: R | None = None) -> Any:
    """Open in R a grf or dbarts fit that `saveRDS` wrote. R can run code while it reads a file.

    Parameters
    ----------
    path : str or path
        The file, which must hold the fit alone.

    Returns
    -------
    estimator
        A fitted `bridge` estimator around R's object.

    Examples
    --------
    $data
    >>> import os
    >>> code = 'saveRDS(grf::causal_forest(X, y, w, num.trees = 50, seed = 1), path); NULL'
    >>> twinforest.bridge.run_r(code, X=X, y=y, w=w, path=os.path.abspath("forest.rds"))
    >>> twinforest.bridge.read_rds("forest.rds").predict(X[:2]).round(2).tolist()
    [3.37, 3.08]
    """
    try:
        model = RModel.fit(r, "read_saved", {"contents": Path(path).read_bytes()})
    except RError as error:
        raise ValueError(f"{path} is not a grf or dbarts fit written by saveRDS: {error}") from None
    found = model.call("saved_fields")
    kind, fields = found["kind"][0], {name: _restored(value) for name, value in found["fields"].items()}
    if kind in CLASS_NAMES:
        return rebuild(getattr(estimators, CLASS_NAMES[kind])(r=r), fields, Grf(r, model))
    chains, draws = fields["shape"].astype(int)
    estimator = estimators.Bart(r=r, n_chains=chains, n_samples=draws, n_trees=int(fields["n_trees"][0]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return estimator._fit_by(Dbarts(r, model), fields["X"], fields["y"], offset=fields["offset"])


def _restored(value: Any) -> Any:
    if isinstance(value, dict) and "levels" in value:
        return pd.Series(pd.Categorical.from_codes(value["codes"].astype(np.int64) - 1, value["levels"]))
    if isinstance(value, dict) and "columns" in value:
        return pd.DataFrame(value["values"], columns=value["columns"])
    return value
