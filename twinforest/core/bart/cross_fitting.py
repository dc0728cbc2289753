"""BART's doubly robust average effect, from fits that never saw the rows which they predict.

The posterior of the mean effect ignores the sampling of rows, and trusts one normal noise for both arms. Scores from
the main fit do not mend that, since its residuals are too small.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import BartEngine, Query
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.confounding import find_correction
from twinforest.core.departures import Departure
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, variance_of_mean

NUM_FOLDS = 5
_LEAST_PROPENSITY = 0.01
_SHORT_RUN = 150
_ROUGH_TREES, _ROUGH_RUN = 20, 60
_NUM_CUTS = 100


class HeldOut(NamedTuple):
    """Predictions for some rows: the propensity, and the outcome's mean in each arm."""

    rows: Array
    w_hat: Array
    control: Array
    treated: Array
    departures: tuple[Departure, ...]


@dataclass
class CrossFitting:
    """What the short fits need besides the main fit's matrix. They are made when an average is first asked for."""

    y: Array
    options: BartOptions
    """Those of a short fit, apart from `n_cuts`, which depends on its columns."""
    seed: int
    held_out: HeldOut | None = None
    """The short fits' predictions, once they have been made."""

    @classmethod
    def plan(cls, y: Array, main: BartOptions, seed: int | RStream) -> "CrossFitting":
        """A stream gives its state as a seed, and is not drawn from."""
        entropy = seed.state.astype(np.uint32).tolist() if isinstance(seed, RStream) else seed % 2**32
        # A hyperprior on k needs longer runs than these. The settings for sigma and the columns suit only the main fit.
        short = replace(main, n_chains=1, n_burn=_SHORT_RUN, n_samples=_SHORT_RUN, n_thin=1, seed=0)
        k = 2.0 if isinstance(main.k, Chi) else main.k
        short = replace(short, k=k, sigest=None, split_probs=None, n_cuts=main.n_cuts[:0], at_defaults=frozenset())
        return cls(y, short, int(np.random.default_rng(entropy).integers(2**30)))

    def folds(self, w: Array, counted: Array) -> Array:
        """Each row's fold, or -1 if it has no weight. Every fold gets its share of each arm."""
        rows = np.random.default_rng(self.seed).permutation(np.flatnonzero(counted))
        numbers = np.full(len(w), -1)
        numbers[rows[np.argsort(w[rows], kind="stable")]] = np.arange(len(rows)) % NUM_FOLDS
        return numbers

    def rough_propensities(self, engine: BartEngine, X: Array, w: Array) -> Array:
        """In sample, and only good enough to judge overlap."""
        rough = replace(self._options_for(X, 0), k=2.0, n_trees=_ROUGH_TREES, n_burn=_ROUGH_RUN, n_samples=_ROUGH_RUN)
        zeros = np.zeros(len(X))
        return engine.sample(BartData(X, w, None, zeros, True), rough, 1).means(Query(X, zeros, "mean", 1))

    def predict_fold(
        self, engine: BartEngine, data: BartData, w: Array, w_hat: Array | None, folds: Array, fold: int
    ) -> HeldOut:
        """On one thread. `data` has all rows, with the covariates alone. A supplied `w_hat` is used as it is."""
        seen, unseen = np.flatnonzero((folds != fold) & (folds >= 0)), np.flatnonzero(folds == fold)
        departures: tuple[Departure, ...] = ()
        if w_hat is None:
            zeros, options = np.zeros(len(w)), replace(self._options_for(data.X, 2 * fold + 1), k=2.0)
            of_arms = engine.sample(BartData(data.X[seen], w[seen], None, zeros[seen], True), options, 1)
            w_hat = of_arms.means(Query(data.X, zeros, "mean", 1)).clip(_LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY)
            departures = of_arms.departures
        X, weights = np.column_stack([data.X, w_hat, w]), None if data.weights is None else data.weights[seen]
        training = BartData(X[seen], data.y[seen], weights, data.offset[seen], data.probit)
        of_outcome = engine.sample(training, self._options_for(X, 2 * fold + 2), 1)
        control, treated = (
            of_outcome.means(Query(np.c_[X[unseen, :-1], np.full(len(unseen), arm)], data.offset[unseen], "mean", 1))
            for arm in (0.0, 1.0)
        )
        return HeldOut(unseen, w_hat[unseen], control, treated, (*departures, *of_outcome.departures))

    def _options_for(self, X: Array, number: int) -> BartOptions:
        return replace(self.options, n_cuts=np.full(X.shape[1], _NUM_CUTS), seed=self.seed + number)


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
