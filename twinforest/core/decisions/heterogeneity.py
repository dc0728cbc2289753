"""The test of whether effects vary, from predictions that were made without the rows which judge them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from twinforest.core.decisions.scored import Scored
from twinforest.core.results import Estimates
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, sum_by_unit

SIGNIFICANCE = 0.05
_TESTS = ["AUTOC", "calibration"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class HeterogeneityTest(Estimates):
    """The answer of `test_heterogeneity`.

    Attributes
    ----------
    title : str
        What was tested.
    table : DataFrame
        A row for each of its two tests, and for each contrast if there are several. "AUTOC" is how far the rows with
        the highest predictions lie above the average effect. "calibration" is the slope of the effects on the
        predictions, which is 1 if those are right. `std_error` is that under a constant effect, and `p_value` is
        one-sided.
    departures : tuple of Departure
        Those of the fit and of its averages.
    p_value : float
        For the hypothesis of one effect for all. It is the table's smallest, times the number of its rows.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=400).generate(1)
    >>> CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w).test_heterogeneity().p_value < 0.05
    True
    """

    __test__ = False
    p_value: float

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._verdict}"

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>{self._verdict}</p>"

    @property
    def _verdict(self) -> str:
        finding = "Effects vary" if self.p_value < SIGNIFICANCE else "There is no evidence that effects vary"
        return f"{finding} (p = {self.p_value:.3g})."


def judge_predictions(scored: Scored, effects: Array, folds: Array) -> HeterogeneityTest:
    """`effects` is rows × contrasts, and NaN in the first fold. Each other fold's come from the folds before it.

    A fold's terms then have the mean 0 whatever came before, so that their sum is normal (Wager 2024).
    """
    judged = np.flatnonzero(~np.isnan(effects).any(axis=1))
    rows, folds, found = scored.units.take(judged), folds[judged], []
    for contrast in range(len(scored.contrasts)):
        predicted, scores, precisions = (each[judged, contrast] for each in (effects, scored.scores, scored.precisions))
        factors, spread = np.zeros((2, len(judged)))
        for fold in (folds == number for number in np.unique(folds)):
            factors[fold] = _autoc_weights(predicted[fold], rows.weights[fold])
            shifted = predicted[fold] - predicted[fold][0]  # This makes a constant exactly 0.
            spread[fold] = shifted - np.average(shifted, weights=(rows.weights * precisions)[fold])
        precise = Weighted(rows.weights * precisions, rows.clusters)
        found.append(_score_test(rows, factors, scores, rows.weights.sum()))
        found.append(_score_test(precise, spread, scores, np.sum(precise.weights * spread**2)))
    has_several = len(scored.contrasts) > 1
    index = pd.MultiIndex.from_product([scored.contrasts, _TESTS], names=["contrast", "test"])
    columns = ["estimate", "std_error", "t_value", "p_value"]
    table = pd.DataFrame(found, index if has_several else index.droplevel(), columns)
    p_value = min(1.0, len(table) * float(table["p_value"].min()))
    return HeterogeneityTest("Do effects vary? (sequentially cross-fitted)", table, scored.departures, p_value=p_value)


def _autoc_weights(priorities: Array, weights: Array) -> Array:
    """The row at the share u from the top counts by -ln u - 1. Rows that tie get the mean of that over their span."""
    places = np.unique(-priorities, return_inverse=True)[1]
    ends = np.append(0, np.cumsum(np.bincount(places, weights)))
    ends /= ends[-1]
    return (np.diff(special.entr(ends)) / np.maximum(np.diff(ends), 1e-300))[places]


def _score_test(rows: Weighted, factors: Array, scores: Array, divisor: float) -> list[float]:
    """For the sum of the scores times `factors`, whose weighted mean is 0."""
    terms = sum_by_unit(rows.weights * factors * (scores - np.average(scores, weights=rows.weights)), rows.clusters)
    if not terms.any():
        return [0.0, 0.0, 0.0, 1.0]  # The predictions were constant.
    t_value = terms.sum() / np.linalg.norm(terms)
    return [terms.sum() / divisor, np.linalg.norm(terms) / divisor, t_value, special.stdtr(len(terms) - 1, -t_value)]
