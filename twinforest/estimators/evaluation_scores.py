"""Scores for evaluating a rule, from data and nuisances that you supply."""

from typing import Any

import numpy as np

from twinforest.core.data import check_classes, check_fitted_matrix, check_sample
from twinforest.core.decisions.arm_scores import arm_scores
from twinforest.core.messages import counted
from twinforest.core.propensities import refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.tables import as_frame, as_series
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers, is_scalar
from twinforest.estimators.shared.coefficients import by_row, is_named
from twinforest.estimators.shared.docstrings import documented

_ROUNDING = 1e-5


@documented
def get_aipw_scores(y: Vector, w: Vector, mu_hat: Table, w_hat: Table | None = None, *, reference: Any = None) -> Array:
    """Give doubly robust scores of each arm's effect against the control, as `maq::get_aipw_scores` does.

    Parameters
    ----------
    mu_hat : table of rows × arms
        The outcome's mean in each arm, from a model that did not see the row. maq's `mu.hat`.
    $arms

    Returns
    -------
    array
        Rows × the arms besides the control, in their order.

    Examples
    --------
    $forest
    >>> twinforest.get_aipw_scores(y, w, forest.conditional_means()).mean().round(1).item()
    2.7
    """
    outcome = check_numbers(y, "y", len(series := as_series(y, "y")))
    sample = check_sample(series if hasattr(y, "iloc") else outcome, w=w, **by_row(mu_hat=mu_hat, w_hat=w_hat))
    codes, arms = check_classes(w, "w", sample)
    if w_hat is not None and len(arms) == 2 and (is_scalar(w_hat) or np.shape(w_hat) == outcome.shape != (2,)):
        treated = check_fitted_matrix(w_hat, "w_hat", sample, arms[1:], named=False)
        assert treated is not None
        w_hat = np.hstack([1 - treated, treated])
    w_hat = 1 / len(arms) if w_hat is None else w_hat
    means, chances = (
        check_fitted_matrix(table, name, sample, arms, _names_arms(table, arms))
        for name, table in (("mu_hat", mu_hat), ("w_hat", w_hat))
    )
    if means is None or chances is None:
        raise ValueError("mu_hat is needed. Without a model of the outcome, use get_ipw_scores.")
    if wrong := np.count_nonzero((np.abs(chances.sum(axis=1) - 1) > _ROUNDING) | (chances < 0).any(axis=1)):
        raise ValueError(f"w_hat must hold probabilities that sum to 1, but does not in {counted(wrong)}.")
    refuse_certain_arms(chances.min(axis=1))
    warn_of_poor_overlap(chances.min(axis=1))
    control = 0 if reference is None else arms.index(check_classes(w, "w", sample, reference)[1][0])
    scores = arm_scores(outcome, codes, means, chances)
    return np.delete(scores - scores[:, [control]], control, axis=1)


@documented
def get_ipw_scores(y: Vector, w: Vector, w_hat: Table | None = None, *, reference: Any = None) -> Array:
    """Give inverse-propensity scores of each arm's effect against the control, as `maq::get_ipw_scores` does.

    Parameters
    ----------
    $arms

    Returns
    -------
    array
        Rows × the arms besides the control, in their order.

    Examples
    --------
    >>> import twinforest
    >>> twinforest.get_ipw_scores([1, 2, 3, 4], ["a", "b", "a", "b"]).ravel().tolist()
    [-2.0, 4.0, -6.0, 8.0]
    """
    return get_aipw_scores(y, w, 0.0, w_hat, reference=reference)


def _names_arms(table: Table, arms: list[Any]) -> bool:
    return is_named(table) or (hasattr(table, "columns") and set(as_frame(table, "").columns) == set(arms))
