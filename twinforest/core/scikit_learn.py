"""What the estimators take from scikit-learn, imported without `scipy.stats`.

scikit-learn's base imports that package for helpers that no fit here calls, and it would be nearly half of a new
process's time. scipy loads a subpackage on first use, so those helpers still find it.
"""

import importlib
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

__all__ = ["BaseEstimator", "NotFittedError", "RegressorMixin", "clone", "is_classifier"]


@contextmanager
def _postponed(name: str) -> Iterator[None]:
    """Meanwhile `import name` finds a stand-in. Asking that for anything imports the module after all."""
    stand_in = types.ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def forward(attribute: str) -> Any:
        withdraw()
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in)["__getattr__"] = forward
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()


with _postponed("scipy.stats"):
    from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
    from sklearn.exceptions import NotFittedError
