"""Opening a model file, whose estimator may be native or of the bridge."""

import os
from typing import Any

import twinforest
from twinforest.estimators.shared.docstrings import documented
from twinforest.storage.models.files import read_model


@documented
def load(path: str | os.PathLike[str]) -> Any:
    """Open a fit that `save` wrote, in this release or an earlier one.

    A file that is damaged, or whose parts do not fit together, raises a `ValueError`.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        Fitted, and with the settings that it had.

    Examples
    --------
    $forest
    >>> forest.save("model.twinforest")
    >>> twinforest.load("model.twinforest")
    CausalForest(num_trees=200, seed=1)
    """
    return read_model(path, _find_class)


def _find_class(name: str, engine: str) -> Any:
    side = {"native": twinforest, "r": twinforest.bridge if engine == "r" else None}.get(engine)
    for public in sorted(twinforest.NATIVE_NAMES | {"RFunction"}):
        if getattr(kind := getattr(side, public, None), "_stored_as", None) == name:
            return kind
    raise ValueError(f"it names the unknown estimator {name!r} with the engine {engine!r}")
