"""BART's doubly robust average effect, from fits that never saw the rows which they predict.

The posterior of the mean effect ignores the sampling of rows, and trusts one normal noise for both arms. Scores from
the main fit do not mend that, since its residuals are too small.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions, Chi, check_options
from twinforest.core.bart.posterior import Posterior, Query
from twinforest.core.confounding import find_correction
from twinforest.core.departures import Departure
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, variance_of_mean

NUM_FOLDS = 5
_LEAST_PROPENSITY = 0.01
_SHORT_RUN = {"n_chains": 1, "n_threads": 1, "n_burn": 150, "n_samples": 150, "n_thin": 1}
# These describe the main fit's columns, or the sigma of its rows, so other fits do not inherit them.
NOT_INHERITED = {"sigest": None, "split_probs": None, "n_cuts": 100}
_ROUGH = {"n_trees": 20, "n_burn": 60, "n_samples": 60}

Sampler = Callable[[BartData, BartOptions], Posterior]


class HeldOut(NamedTuple):
    """Predictions for some rows: the propensity, and the outcome's mean in each arm."""

    rows: Array
    w_hat: Array
    control: Array
    treated: Array
    departures: tuple[Departure, ...]


@dataclass
class CrossFitting:
    """What the short fits need besides the main fit's design. They are made when an average is first asked for."""

    y: Array
    settings: dict[str, Any]
    """The estimator's, as they were at the time of the fit."""
    seed: int
    cache: dict[str, HeldOut] = field(default_factory=dict)

    @classmethod
    def plan(cls, y: Array, settings: dict[str, Any], seed: int | RStream) -> "CrossFitting":
        """A stream gives its state as a seed, and is not drawn from."""
        entropy = seed.state.astype(np.uint32).tolist() if isinstance(seed, RStream) else seed % 2**32
        kept = {name: value for name, value in settings.items() if name not in ("seed", "r")}
        return cls(y, {**kept, **NOT_INHERITED}, int(np.random.default_rng(entropy).integers(2**30)))

    def folds(self, w: Array, counted: Array) -> Array:
        """Each row's fold, or -1 if it has no weight. Every fold gets its share of each arm."""
        rows = np.random.default_rng(self.seed).permutation(np.flatnonzero(counted))
        numbers = np.full(len(w), -1)
        numbers[rows[np.argsort(w[rows], kind="stable")]] = np.arange(len(rows)) % NUM_FOLDS
        return numbers

    def rough_propensities(self, sample: Sampler, X: Array, w: Array) -> Array:
        """In sample, and only good enough to judge overlap."""
        posterior = sample(BartData(X, w, None, np.zeros(len(X)), True), self._options(X, 0, k=2.0, **_ROUGH))
        return posterior.means(Query(X, np.zeros(len(X)), "mean"))

    def predict_fold(
        self, sample: Sampler, data: BartData, w: Array, w_hat: Array | None, folds: Array, fold: int
    ) -> HeldOut:
        """`data` has all rows, with the covariates alone. A supplied `w_hat` is used as it is."""
        seen, unseen = np.flatnonzero((folds != fold) & (folds >= 0)), np.flatnonzero(folds == fold)
        departures: tuple[Departure, ...] = ()
        if w_hat is None:
            zeros = np.zeros(len(w))
            of_arms = sample(
                BartData(data.X[seen], w[seen], None, zeros[seen], True), self._options(data.X, 2 * fold + 1, k=2.0)
            )
            w_hat = of_arms.means(Query(data.X, zeros, "mean")).clip(_LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY)
            departures = of_arms.departures
        X, weights = np.column_stack([data.X, w_hat, w]), None if data.weights is None else data.weights[seen]
        of_outcome = sample(
            BartData(X[seen], data.y[seen], weights, data.offset[seen], data.probit), self._options(X, 2 * fold + 2)
        )
        control, treated = (
            of_outcome.means(Query(np.c_[X[unseen, :-1], np.full(len(unseen), arm)], data.offset[unseen], "mean"))
            for arm in (0.0, 1.0)
        )
        return HeldOut(unseen, w_hat[unseen], control, treated, (*departures, *of_outcome.departures))

    def _options(self, X: Array, number: int, **changes: Any) -> BartOptions:
        given = {**self.settings, **_SHORT_RUN, "seed": self.seed + number, **changes}
        # A hyperprior on k needs longer runs than these.
        given["k"] = None if isinstance(given["k"], Chi) else given["k"]
        return check_options(given, [""] * X.shape[1], np.ones(X.shape[1], bool), default_k=2.0)


def join_folds(parts: list[HeldOut], num_rows: int) -> HeldOut:
    """With a value for every row of the fit, which is NaN if the row has no weight."""
    rows = np.concatenate([part.rows for part in parts])
    columns = np.full((3, num_rows), np.nan)
    columns[:, rows] = np.concatenate([(part.w_hat, part.control, part.treated) for part in parts], axis=1)
    w_hat, control, treated = columns
    return HeldOut(rows, w_hat, control, treated, tuple(sorted({each for part in parts for each in part.departures})))


def without_confounding(found: HeldOut, data: BartData, w: Array, estimated: list[str]) -> HeldOut:
    """Short fits on few rows leave confounding behind as forests do. `estimated` has "y", and "w" unless supplied."""
    rows = np.sort(found.rows)
    w_hat, control, treated = found.w_hat.copy(), found.control.copy(), found.treated.copy()
    means = {"y": (control + w_hat * (treated - control))[rows], "w": w_hat[rows]}
    weighted = Weighted(np.ones(len(rows)) if data.weights is None else data.weights[rows], None)
    correction = find_correction(data.X[rows], weighted, {"y": data.y[rows], "w": w[rows]}, means, estimated, "w")
    if correction is None or not correction.is_large:
        return found
    effects, w_hat[rows] = (treated - control)[rows], correction.means.get("w", w_hat[rows])
    control[rows] = correction.means["y"] - w_hat[rows] * effects
    treated[rows] = control[rows] + effects
    return HeldOut(rows, w_hat, control, treated, (*found.departures, Departure.RESIDUAL_CONFOUNDING))


def doubly_robust_average(
    found: HeldOut, y: Array, w: Array, weights: Array, rows: Array, target_sample: str
) -> tuple[float, float]:
    """The estimate and its standard error, over `rows`.

    It is the target rows' mean predicted effect, corrected by each arm's mean residual once that arm is reweighted to
    resemble the target. Each arm's weights are scaled to sum to 1, which also allows for sampling that favours an arm.
    """
    y, w, w_hat, weights = y[rows], w[rows], found.w_hat[rows], weights[rows]
    in_target = {"all": np.ones(len(w)), "treated": w, "control": 1 - w}[target_sample]
    chance_of_target = {"all": np.ones(len(w)), "treated": w_hat, "control": 1 - w_hat}[target_sample]
    balance = chance_of_target / np.where(w == 1, w_hat, 1 - w_hat)
    terms = [
        (in_target, found.treated[rows] - found.control[rows]),
        (balance * w, y - found.treated[rows]),
        (balance * (1 - w), found.control[rows] - y),
    ]
    estimate, deviations = 0.0, np.zeros(len(w))
    for factors, values in terms:
        mean = np.average(values, weights=weights * factors)
        estimate += mean
        deviations += (values - mean) * factors / np.average(factors, weights=weights)
    return estimate, float(np.sqrt(variance_of_mean(Weighted(weights, None), deviations)))
