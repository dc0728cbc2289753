"""The estimators computed here, in numba. Nothing in this package needs R."""

from typing import Any

import twinforest


def __getattr__(name: str) -> Any:
    """The public names are those of `twinforest`, which loads each on first use."""
    if name in twinforest.NATIVE_NAMES:
        return getattr(twinforest, name)
    raise AttributeError(f"module 'twinforest.native' has no attribute {name!r}")
