"""A hand-stepped sampler and a cross-validation, in the form of estimators that `compare` can fit and read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import twinforest
from twinforest import bridge
from twinforest.core.departures import Departure
from twinforest.core.typing import Table, Vector

_SHORT_FOLD = 10


@dataclass
class Procedure:
    """`found` has what `fit` computed, under the names of quantities."""

    name: str
    in_r: bool
    settings: dict[str, Any]
    seed: Any
    match_r: bool
    departures_: tuple[Departure, ...] = ()
    found: dict[str, Any] | None = None

    def twin(self) -> Self:
        if self.in_r:
            raise ValueError(f"bridge.{self.name} has no twin in R. Pass reference= to say what to compare it with.")
        return replace(self, in_r=True, settings=dict(self.settings))

    def shorten(self, most_sweeps: int) -> None:
        if self.name == "BartSampler":
            self.settings |= {name: min(self.settings[name], most_sweeps) for name in ("n_burn", "n_samples")}
        else:
            self.settings |= {"n_reps": 1, "n_burn": _SHORT_FOLD, "n_samples": _SHORT_FOLD}

    def fit(self, X: Table, y: Vector, steps: Callable[[Any], Any] | None = None, **arguments: Any) -> Self:
        make = getattr(bridge if self.in_r else twinforest, self.name)
        made = make(X, y, **arguments | self.settings | {"seed": self.seed, "match_r": self.match_r})
        if self.name != "BartSampler":
            self.found, self.departures_ = {"losses": made}, made.attrs["departures"]
            return self
        own = None if steps is None else steps(made)
        draws = made.run() if steps is None else made.run(0, 1)
        self.found = {"split counts": draws.varcount, "sigma draws": {"sigma": draws.sigma, "k": draws.k}}
        self.found |= {"predictions": draws.train, "new points": draws.test, "own steps": own}
        self.found |= {"latent variables": None if made.event_ is None else made.get_latents()}
        self.departures_ = made.departures_
        return self


def as_estimator(subject: Any, fit_arguments: dict[str, Any]) -> Any:
    """Any other subject is returned as it is. A cross-validation finds its seed and `match_r` among the arguments."""
    if isinstance(subject, twinforest.BartSampler):
        name, in_r, given = "BartSampler", isinstance(subject, bridge.BartSampler), subject.get_params()
    elif subject is twinforest.cross_validate_bart or subject is bridge.cross_validate_bart:
        name, in_r = "cross_validate_bart", subject is bridge.cross_validate_bart
        given = {key: fit_arguments[key] for key in ("seed", "match_r") if key in fit_arguments}
    else:
        return subject
    seed, match_r = given.pop("seed", None), given.pop("match_r", False)
    return Procedure(name, in_r, given, seed, match_r)
