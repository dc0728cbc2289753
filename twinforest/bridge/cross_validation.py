"""`cross_validate_bart`, computed by R."""

import inspect
from typing import Any

import pandas as pd

from twinforest.bridge.dbarts import Dbarts
from twinforest.bridge.runtime import R
from twinforest.core.typing import Table, Vector
from twinforest.estimators import cross_validation


def cross_validate_bart(X: Table | str, y: Vector, *, r: R | None = None, **arguments: Any) -> pd.DataFrame:
    """`twinforest.cross_validate_bart`, computed by `dbarts::xbart`. The table has R's losses under the right labels.

    Parameters
    ----------
    X : table of rows × covariates, or a formula
        As in `twinforest.cross_validate_bart`.
    y : vector, or a formula's table
        As in `twinforest.cross_validate_bart`.
    r : bridge.R, optional
        Which R computes it. By default the environment chooses.
    **arguments
        The other arguments of `twinforest.cross_validate_bart`, apart from an offset and a function as the loss.
        `match_r` only says whether R runs on `n_threads` threads, or on as many as give that function's folds.

    Returns
    -------
    DataFrame
        As from `twinforest.cross_validate_bart`.

    Examples
    --------
    >>> from twinforest import bridge, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> bridge.cross_validate_bart(data.X, data.y, k=[1, 2], n_trees=10, n_reps=2, seed=1).shape
    (4, 6)
    """
    call = inspect.signature(cross_validation.cross_validate_bart).bind(X, y, **arguments)
    call.apply_defaults()
    return cross_validation.run_cross_validation(Dbarts(r), True, call.arguments)
