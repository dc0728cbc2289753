"""The per-row outputs of a causal fit, on the rows that an analysis uses."""

from dataclasses import dataclass

from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted


@dataclass(frozen=True)
class Observations(Weighted):
    centred_y: Array
    w: Array
    w_hat: Array
    effects: Array
    """Out of bag."""

    @property
    def centred_w(self) -> Array:
        return self.w - self.w_hat

    @property
    def residuals(self) -> Array:
        return self.centred_y - self.effects * self.centred_w
