"""A model that lives in R."""

import uuid
import weakref
from dataclasses import dataclass
from typing import Any, Self

from twinforest.bridge.runtime import R
from twinforest.bridge.session import Session, session_for

MAKERS = ("forest_fit", "bart_fit", "sampler_start", "merge_models", "read_saved")


@dataclass(eq=False)
class RModel:
    """Keeps the seeded call that makes the model, and repeats it whenever the worker does not hold the result.

    So a fit survives Ctrl-C, a killed worker and pickling, at the cost of fitting again.
    """

    r: R
    maker: str
    """The R function that makes it, which is one of MAKERS."""
    arguments: dict[str, Any]
    parts: list["RModel"]
    """Models that the maker needs. It receives their keys in place of arguments."""
    seconds: float = 0.0
    """R's own time for the fit, without starting R or moving data."""

    @classmethod
    def fit(cls, r: R | None, maker: str, arguments: dict[str, Any], parts: list["RModel"] | None = None) -> Self:
        model = cls(r or R.from_environment(), maker, arguments, parts or [])
        model.seconds = model._ensure_fitted(session_for(model.r))
        return model

    def __post_init__(self) -> None:
        self._key = uuid.uuid4().hex

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def call(self, function: str, /, **arguments: Any) -> Any:
        """Call an R function with the model as its first argument."""
        session = session_for(self.r)
        with session.lock:
            self._ensure_fitted(session)
            return session.call("use_model", key=self._key, action=function, arguments=arguments)

    def _ensure_fitted(self, session: Session) -> float:
        if session.call("has_model", key=self._key).item():
            return 0.0
        for part in self.parts:
            part._ensure_fitted(session)
        arguments = {"parts": [part._key for part in self.parts]} if self.parts else self.arguments
        weakref.finalize(self, session.released.append, self._key)
        return session.call("fit_model", key=self._key, maker=self.maker, arguments=arguments).item()
