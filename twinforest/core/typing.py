"""Type aliases used across the package."""

from typing import Any, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Table: TypeAlias = Any
"""Covariates as a user passes them: an array, a list of rows, or a pandas or polars frame."""
Vector: TypeAlias = Any
"""One value per row as a user passes it: an array, a list, a series or a table of one column."""
