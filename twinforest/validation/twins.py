"""Pairing an estimator with the one that computes the same thing in R."""

from typing import Any

from twinforest import bridge, native


def r_twin(estimator: Any, **changes: Any) -> Any:
    """An unfitted `bridge` estimator with the same settings, apart from `changes`."""
    for ancestor in type(estimator).__mro__:
        if getattr(native, ancestor.__name__, None) is ancestor and hasattr(bridge, ancestor.__name__):
            twin = getattr(bridge, ancestor.__name__)()
            shared = twin.get_params(deep=False).keys()
            settings = {name: value for name, value in estimator.get_params(deep=False).items() if name in shared}
            return twin.set_params(**{**settings, **changes})
    raise ValueError(f"{type(estimator).__name__} has no twin in R. Pass reference= to say what to compare it with.")
