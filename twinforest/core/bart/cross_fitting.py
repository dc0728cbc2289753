"""A sampled model's doubly robust average effect, from fits that never saw the rows which they predict.

The posterior of the mean effect ignores the sampling of rows, and trusts one normal noise for both arms. Scores from
the main fit do not mend that, since its residuals are too small.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from twinforest.core.bart.clustering import independent_rows, treated_shares, varies_within
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import ANY_CLUSTER, Draws, Query, Result
from twinforest.core.confounding import find_correction
from twinforest.core.departures import Departure
from twinforest.core.folds import NUM_FOLDS, deal_folds
from twinforest.core.results import Average
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, with_error

_LEAST_PROPENSITY = 0.01


def own_seed(seed: int | RStream) -> int:
    """For the choices that R does not make. A stream gives its state as a seed, and is not drawn from."""
    entropy = seed.state.astype(np.uint32).tolist() if isinstance(seed, RStream) else seed % 2**32
    return int(np.random.default_rng(entropy).integers(2**30))


class HeldOut(NamedTuple):
    """Predictions for some rows: the propensity, and the outcome's mean in each arm."""

    rows: Array
    w_hat: Array
    control: Array
    treated: Array
    observed: Array
    """The chance that the outcome is observed, in the row's own arm."""
    departures: tuple[Departure, ...]


class Learners(Protocol):
    """Makes short fits, each on one thread."""

    def fit_chances(self, data: BartData, seed: int) -> Draws: ...

    def fit_outcome(self, data: BartData, seed: int) -> Draws:
        """The last two columns are the propensity and the treatment."""

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]: ...


@dataclass
class CrossFitting:
    """What the short fits need besides the main fit's matrix. They are made when an average is first asked for."""

    y: Array
    """NaN where it is missing."""
    seed: int
    held_out: HeldOut | None = None
    """The short fits' predictions, once they have been made."""

    def predict(
        self, learners: Learners, data: BartData, w: Array, w_hat: Array | None, match_r: bool, num_threads: int
    ) -> HeldOut:
        """For all rows of `data`, whose X holds the covariates alone. A supplied `w_hat` is used as it is."""
        counted = np.ones(len(w), bool) if data.weights is None else data.weights > 0
        independent = counted
        if data.clusters is not None and varies_within(w, data.clusters, counted):
            # An unseen cluster has no intercept, but its share of treated rows stands for whatever confounds it as a
            # whole (Mundlak 1978; Arkhangelsky & Imbens 2024).
            if w_hat is None:
                data = replace(data, X=np.column_stack([data.X, treated_shares(w, data.clusters, counted)]))
        elif data.clusters is not None:
            independent = independent_rows(w, data.clusters, counted, self.seed)
        folds = deal_folds(w, counted, data.clusters, self.seed)
        work = functools.partial(self._predict_fold, learners, data, w, w_hat, independent, folds)
        found = _join_folds(learners.for_each_fold(work, range(folds.max() + 1), num_threads), len(w))
        if match_r or np.isnan(data.y).any():
            return found
        return _without_confounding(found, data, w, ["y", "w"] if w_hat is None else ["y"])

    def _predict_fold(
        self,
        learners: Learners,
        data: BartData,
        w: Array,
        w_hat: Array | None,
        independent: Array,
        folds: Array,
        fold: int,
    ) -> HeldOut:
        """On one thread. The propensity is fitted to the `independent` rows."""
        seen, unseen, departures = (folds != fold) & (folds >= 0), np.flatnonzero(folds == fold), list[Departure]()

        def chances(X: Array, events: Array, rows: Array, number: int) -> Array:
            zeros = np.zeros(len(w))
            if not np.ptp(events[rows]):
                return np.full(len(w), events[seen].mean())
            posterior = learners.fit_chances(BartData(X, events, None, zeros, True).take(rows), self.seed + number)
            departures.extend(getattr(posterior, "departures", ()))
            return posterior.means(Query(X, zeros, "mean", 1)).clip(_LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY)

        w_hat = chances(data.X, w, seen & independent, 2 * fold + 1) if w_hat is None else w_hat
        X, has_outcome = np.column_stack([data.X, w_hat, w]), ~np.isnan(data.y)
        observed = chances(X, has_outcome * 1.0, seen, 2 * NUM_FOLDS + 1 + fold)
        training = replace(data, X=X).take(seen & has_outcome)
        if training.clusters is not None and not training.clusters.any():
            training = replace(training, clusters=None)
        of_outcome = learners.fit_outcome(training, self.seed + 2 * fold + 2)
        departures.extend(getattr(of_outcome, "departures", ()))
        query = Query(X[unseen], data.offset[unseen], "mean", 1)
        if of_outcome.intercepts is not None:
            query = replace(query, clusters=np.full(len(unseen), ANY_CLUSTER), intercepts=of_outcome.intercepts)
        control, treated = (of_outcome.means(query.in_arm(arm)) for arm in (0.0, 1.0))
        return HeldOut(unseen, w_hat[unseen], control, treated, observed[unseen], tuple(departures))


def _join_folds(parts: list[HeldOut], num_rows: int) -> HeldOut:
    """With a value for every row of the fit, which is NaN if the row has no weight."""
    rows = np.concatenate([part.rows for part in parts])
    columns = np.full((4, num_rows), np.nan)
    columns[:, rows] = np.concatenate([part[1:5] for part in parts], axis=1)
    w_hat, control, treated, observed = columns
    departures = tuple(sorted({each for part in parts for each in part.departures}))
    return HeldOut(rows, w_hat, control, treated, observed, departures)


def _without_confounding(found: HeldOut, data: BartData, w: Array, estimated: list[str]) -> HeldOut:
    """Short fits on few rows leave confounding behind as forests do. `estimated` has "y", and "w" unless supplied."""
    rows = np.sort(found.rows)
    w_hat, control, treated, kept = found.w_hat.copy(), found.control.copy(), found.treated.copy(), data.take(rows)
    means = {"y": (control + w_hat * (treated - control))[rows], "w": w_hat[rows]}
    weighted = Weighted(np.ones(len(rows)) if kept.weights is None else kept.weights, kept.clusters)
    correction = find_correction(kept.X, weighted, {"y": kept.y, "w": w[rows]}, means, estimated, "w")
    if correction is None or not correction.is_large:
        return found
    effects, w_hat[rows] = (treated - control)[rows], correction.means.get("w", w_hat[rows])
    control[rows] = correction.means["y"] - w_hat[rows] * effects
    treated[rows] = control[rows] + effects
    return HeldOut(rows, w_hat, control, treated, found.observed, (*found.departures, Departure.RESIDUAL_CONFOUNDING))


def doubly_robust_average(
    found: HeldOut, y: Array, w: Array, units: Weighted, rows: Array, target_sample: str, match_r: bool
) -> Average:
    """Over `rows`, which `units` describes.

    It is the target rows' mean predicted effect, corrected by each arm's mean residual once that arm is reweighted to
    resemble the target. Each arm's weights are scaled to sum to 1, which also allows for sampling that favours an arm.
    """
    estimate, deviations = _estimate_and_deviations(found, y, w, units, rows, target_sample)
    return with_error(estimate, units, deviations, match_r, found.departures)


def effect_scores(found: HeldOut, y: Array, w: Array, units: Weighted, rows: Array) -> Array:
    """For each of `rows`, a doubly robust score. Their weighted mean is the average over all of them."""
    estimate, deviations = _estimate_and_deviations(found, y, w, units, rows, "all")
    return estimate + deviations


def _estimate_and_deviations(
    found: HeldOut, y: Array, w: Array, units: Weighted, rows: Array, target_sample: str
) -> tuple[float, Array]:
    has_outcome, y, w, w_hat = ~np.isnan(y[rows]), np.nan_to_num(y[rows]), w[rows], found.w_hat[rows]
    in_target = {"all": np.ones(len(w)), "treated": w, "control": 1 - w}[target_sample]
    chance_of_target = {"all": np.ones(len(w)), "treated": w_hat, "control": 1 - w_hat}[target_sample]
    balance = chance_of_target / np.where(w == 1, w_hat, 1 - w_hat) * has_outcome / found.observed[rows]
    terms = [
        (in_target, found.treated[rows] - found.control[rows]),
        (balance * w, y - found.treated[rows]),
        (balance * (1 - w), found.control[rows] - y),
    ]
    estimate, deviations = 0.0, np.zeros(len(w))
    for factors, values in terms:
        mean = np.average(values, weights=units.weights * factors)
        estimate += mean
        deviations += (values - mean) * factors / np.average(factors, weights=units.weights)
    return estimate, deviations
