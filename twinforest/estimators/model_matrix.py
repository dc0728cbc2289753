"""`make_model_matrix`."""

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.given import covariates_of
from twinforest.core.covariates import check_covariates
from twinforest.core.formulas import read_formula
from twinforest.core.typing import Table


def make_model_matrix(
    X: Table | str, data: Table | None = None, *, drop: bool = True, test: Table | None = None
) -> pd.DataFrame:
    """Expand a table into the columns of numbers that dbarts fits.

    A category with two levels becomes an indicator of the later one, and one with more gets an indicator for each.
    Missing values stay NaN.

    Parameters
    ----------
    X : table, or a formula
        The training rows, as in `makeModelMatrixFromDataFrame` and `makeind`, or a formula, as in `dbartsData`.
    data : table, optional
        The table in which a formula's variables are found.
    drop : bool, default=True
        Leave out the columns that are constant in the training rows.
    test : table, optional
        Expand these rows in their place, into the same columns, as `makeTestModelMatrix` does.

    Returns
    -------
    DataFrame
        The columns under dbarts' names, on the rows' index.

    Examples
    --------
    >>> import pandas as pd
    >>> from twinforest import make_model_matrix
    >>> make_model_matrix(pd.DataFrame({"age": [30, 40], "sex": ["f", "m"], "wave": 1}))
        age  sex.m
    0  30.0    0.0
    1  40.0    1.0
    """
    if isinstance(X, str) == (data is None):
        raise ValueError("Pass a table alone, or a formula and its table. New rows go to test=.")
    formula, X = read_formula(X, data)[:2] if isinstance(X, str) else (None, X)
    training, schema = check_covariates(X)
    has_gaps = np.isnan(training).any(axis=0) & ~np.isnan(training).all(axis=0)
    kept = (np.fmin.reduce(training) < np.fmax.reduce(training)) | has_gaps | (not settings.flag("drop", drop))
    matrix, index = schema.encode(X if test is None else covariates_of(test, schema, formula))
    return pd.DataFrame(matrix, index, schema.encoded_names).loc[:, kept]
