"""R's global random stream, as a seed that fits draw from."""

from typing import Any

from twinforest.core.typing import Array


class RStream:
    """What estimators need of `RRandom`. The bridge hands the state to R and takes back what R leaves."""

    @property
    def state(self) -> Array:
        """The Mersenne Twister's 624 words, then the position among them."""
        raise NotImplementedError

    def set_state(self, state: Array) -> None:
        raise NotImplementedError

    def runif(self, n: Any, min: Any = 0.0, max: Any = 1.0) -> Array:
        raise NotImplementedError
