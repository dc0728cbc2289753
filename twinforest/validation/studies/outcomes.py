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
    """What one method made of one data set, as `StudyResults.outcomes` lists it.

    Attributes
    ----------
    design, estimator : str
        The names of the design and of the method.
    replication : int
        The data set's number, from 0.
    seed : int
        The seed that the method was given.
    status : {"ok", "failed", "not available"}
        A fit has failed if any of its targets has. The other targets keep their results.
    message : str
        The first error, or else the first warning.
    seconds : float
        The time to fit and estimate, without compiling or starting R.
    points : str
        A digest of the test points. Variance over replications means something only where these stay the same.
    results : dict
        For each target, an array with a row for each point. Its columns are the estimate, the standard error, the lower
        and upper limits, the truth and the p-value. A column that was not given is NaN.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> small = validation.design("smooth", n=200, name="small")
    >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
    >>> results.outcomes("small", "knn")[0].results["rows"].shape
    (100, 6)
    """

    design: str
    estimator: str
    replication: int
    seed: int
    status: str
    message: str
    seconds: float
    points: str = ""
    results: dict[str, Array] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, int]:
        """The design, the method and the replication, which together identify the fit."""
        return self.design, self.estimator, self.replication


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {as_text(error)}"


def as_text(message: object) -> str:
    """A message may quote a file name that is no valid text, and so could be neither stored nor printed."""
    return str(message).encode(errors="backslashreplace").decode()
