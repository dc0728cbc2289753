"""What one method made of one data set."""

from dataclasses import dataclass, field

from twinforest.core.typing import Array

OK, FAILED, NOT_AVAILABLE = "ok", "failed", "not available"
IN_THE_DESIGN = "In the design: "
WORKER_DIED = (
    "The worker process died each time that it ran this fit. The method or the design may have crashed, "
    "ended the process, or run out of memory."
)
FIELDS = ("estimate", "std_error", "lower", "upper", "truth", "p_value")
ESTIMATE, STD_ERROR, LOWER, UPPER, TRUTH, P_VALUE = range(len(FIELDS))


@dataclass(frozen=True, kw_only=True)
class Outcome:
    design: str
    estimator: str
    replication: int
    seed: int
    status: str
    """A fit has failed if any of its targets has. The other targets keep their results."""
    message: str
    """The first error, or else the first warning."""
    seconds: float
    points: str = ""
    """A digest of the test points. Variance over replications means something only where these stay the same."""
    results: dict[str, Array] = field(default_factory=dict)
    """For each target, points × `FIELDS`. A field that was not given is NaN at every point."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.design, self.estimator, self.replication


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {as_text(error)}"


def as_text(message: object) -> str:
    """A message may quote a file name that is no valid text, and so could be neither stored nor printed."""
    return str(message).encode(errors="backslashreplace").decode()
