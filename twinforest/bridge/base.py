"""What the estimators that R computes have in common."""


class ComputedByR:
    """`r` chooses the R. `match_r` is accepted so that settings carry over, but R always matches R."""

    def _follows_r(self) -> bool:
        return True

    @property
    def r_seconds(self) -> float:
        """R's own time for the fit, without starting R or moving data."""
        return self._fitted.model.seconds  # type: ignore[attr-defined]
