"""Pairing an estimator with the one that computes the same thing in R."""

from typing import Any

from twinforest import bridge, native
from twinforest.core.defaults import without_defaults


def r_twin(estimator: Any, **changes: Any) -> Any:
    """Make the unfitted `bridge` estimator that R computes with the same settings.

    Parameters
    ----------
    estimator : native estimator
        Its settings carry over, apart from those at their defaults, for which R uses its own.
    **changes
        Settings for the twin alone, such as `r=bridge.R(grf_version="2.4.0")`.

    Returns
    -------
    bridge estimator
        It has the same class name as `estimator`.

    Examples
    --------
    >>> from twinforest import CausalForest, bridge, validation
    >>> twin = validation.r_twin(CausalForest(num_trees=100, seed=1))
    >>> isinstance(twin, bridge.CausalForest), twin.num_trees
    (True, 100)
    """
    if isinstance(estimator, native.BartSampler):
        raise ValueError(
            "A sampler holds its data. Pass it to compare, or make a bridge.BartSampler from the same data."
        )
    for ancestor in type(estimator).__mro__:
        if getattr(bridge, ancestor.__name__, None) is ancestor:
            break  # R computes it already, and would only be compared with itself.
        if getattr(native, ancestor.__name__, None) is ancestor and hasattr(bridge, ancestor.__name__):
            twin = getattr(bridge, ancestor.__name__)()
            given = without_defaults(ancestor, estimator.get_params(deep=False))
            shared = twin.get_params(deep=False).keys()
            settings = {name: value for name, value in given.items() if name in shared}
            return twin.set_params(**{**settings, **changes})
    raise ValueError(f"{type(estimator).__name__} has no twin in R. Pass reference= to say what to compare it with.")
