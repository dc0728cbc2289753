"""A model that lives in R."""

import uuid
import weakref
from typing import Any

from twinforest.bridge.runtime import R
from twinforest.bridge.session import Session, session_for

_MAKERS = ("forest_fit", "bart_fit", "merge_models", "read_saved")


class RModel:
    """Keeps the seeded call that makes the model, and repeats it whenever the worker does not hold the result.

    So a fit survives Ctrl-C, a killed worker and pickling, at the cost of fitting again.
    """

    def __init__(
        self, r: R | None, function: str, arguments: dict[str, Any], parts: list["RModel"] | None = None
    ) -> None:
        """`parts` are models that the function needs. It receives their keys."""
        self.r = r or R.from_environment()
        self._function = function
        self._arguments = arguments
        self._parts = parts or []
        self._key = uuid.uuid4().hex
        self.seconds = self._ensure_fitted(session_for(self.r))
        """R's own time for the fit, without starting R or moving data."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _key=uuid.uuid4().hex)

    def _after_loading(self) -> None:
        if self._function not in _MAKERS:
            raise ValueError(f"it asks R to run {self._function!r}")
        self._key = uuid.uuid4().hex

    def call(self, function: str, /, **arguments: Any) -> Any:
        """Call an R function with the model as its first argument."""
        session = session_for(self.r)
        with session.lock:
            self._ensure_fitted(session)
            return session.call("use_model", key=self._key, action=function, arguments=arguments)

    def _ensure_fitted(self, session: Session) -> float:
        if session.call("has_model", key=self._key).item():
            return 0.0
        for part in self._parts:
            part._ensure_fitted(session)
        arguments = {"parts": [part._key for part in self._parts]} if self._parts else self._arguments
        weakref.finalize(self, session.released.append, self._key)
        return session.call("fit_model", key=self._key, maker=self._function, arguments=arguments).item()
