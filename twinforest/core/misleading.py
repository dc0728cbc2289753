"""Refusing data that R accepts, and from which it then gives a confident wrong answer. `match_r=True` skips this."""

import numpy as np

from twinforest.core.data import Sample
from twinforest.core.leakage import refuse_leakage
from twinforest.core.propensities import refuse_contradicted
from twinforest.core.stray_codes import refuse_stray_codes
from twinforest.core.typing import Array

_SHARES = {"w": "the share of treated rows", "z": "the share of rows with the instrument's larger value"}


def refuse_misleading(sample: Sample, columns: dict[str, Array | None]) -> None:
    """`columns` has the checked arguments of a fit by name: `y`, and any of `w`, `z` and the three's means.

    Each is a vector or a matrix. An integer vector numbers classes or arms from 0.
    """
    counted = slice(None) if sample.weights is None or sample.weights.all() else sample.weights > 0
    if (y_hat := columns.get("y_hat")) is not None and np.array_equal(y_hat, np.asarray(columns["y"])):
        raise ValueError("y_hat is y itself, which erases the effect. Pass predictions from fits on other rows.")
    for name in "ywz":
        values = columns.get(name)
        if values is None or (name == "y" and values.dtype.kind == "i"):
            continue
        means = columns.get(f"{name}_hat") if name in _SHARES else None
        for place, column in enumerate(_as_columns(values)):
            refuse_stray_codes(column[counted] if name == "y" else column, name, is_outcome=name == "y")
            is_binary = np.isin(column, (0, 1)).all()
            # Beside other regressors, a continuous one can rightly be a covariate too, as a running variable is.
            if "w" in columns and (name == "y" or is_binary or values.size == len(column)):
                refuse_leakage(sample.X[counted], sample.schema, column[counted], name, is_outcome=name == "y")
            # A dose's mean matters only to averages, which check it, and a constant 0 is grf's way not to centre.
            if means is not None and means.any() and is_binary:
                what = _SHARES[name] if means.ndim == 1 else f"the share of rows in its column {place}"
                refuse_contradicted(sample.weighted, column, _as_columns(means)[place], f"{name}_hat", what)


def _as_columns(values: Array) -> Array:
    """columns × rows."""
    if values.dtype.kind == "i":
        return 1.0 * (values == np.arange(values.max() + 1)[:, None])
    return values.reshape(len(values), -1).T
