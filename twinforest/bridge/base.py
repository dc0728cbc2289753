"""What the estimators that R computes have in common."""

from collections.abc import Mapping
from typing import Any

from twinforest.bridge.defaults import at_defaults, defaults_of


class ComputedByR:
    """`r` chooses the R. `match_r` is accepted so that settings carry over, but R always matches R."""

    def _follows_r(self) -> bool:
        return True

    def _given_settings(self, other_defaults: Mapping[str, Any] | None = None) -> set[str]:
        """The names of the settings that are not at our defaults. A user's subclass may have defaults of its own."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("twinforest.bridge."))
        defaults = {**defaults_of(ours), **(other_defaults or {})}
        return defaults.keys() - at_defaults(defaults, vars(self))

    @property
    def r_seconds(self) -> float:
        """R's own time for the fit, without starting R or moving data."""
        return self._fitted.model.seconds  # type: ignore[attr-defined]
