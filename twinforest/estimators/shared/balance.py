"""The method that compares the arms' covariates."""

from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.decisions.balance import between_arms, features_of, with_dose
from twinforest.core.forest.averages import TARGET_SAMPLES
from twinforest.core.messages import counted
from twinforest.estimators.shared.docstrings import documented


@documented
def covariate_balance(self: Any, target_sample: str = "all") -> pd.DataFrame:
    """Compare the arms' covariates, before and after weighting by the inverse of the propensity.

    An instrumental forest compares the instrument's arms, and a multi-arm forest each arm with the reference.

    Parameters
    ----------
    target_sample : {"all", "treated", "control", "overlap"}
        Whom the weighted arms are to resemble.

    Returns
    -------
    DataFrame
        For each encoded covariate that varies, the means of the `control` and `treated` arms and their standardised
        difference `before` weighting, then `weighted_control`, `weighted_treated` and the difference `after`. Within
        ±0.1 is usually taken as balanced. For a dose, `before` and `after` are the correlations with it, and with its
        residual. `plots.balance` draws them.

    Examples
    --------
    $forest
    >>> bool(forest.covariate_balance()["after"].abs().max() < 0.2)
    True
    """
    (w, w_hat, weights), features = self._assignment(), features_of(self._sample)
    several = w_hat.ndim > 1
    settings.one_of("target_sample", target_sample, ("all",) if several else TARGET_SAMPLES)
    if not (several or np.isin(w, (0, 1)).all()):
        return with_dose(features, w, w_hat, weights)
    chances = w_hat if several else np.column_stack([1 - w_hat, w_hat])
    own = np.where(weights > 0, chances[np.arange(len(w)), w.astype(np.int64)], 1)
    if impossible := np.count_nonzero(own <= 0):
        raise ValueError(f"w_hat gives no chance to the arm that was observed in {counted(impossible)}.")
    targets = {"all": 1, "control": chances[:, 0], "treated": chances[:, 1], "overlap": chances.prod(axis=1)}
    tables = [
        between_arms(features, weights * (w == 0), weights * (w == arm), targets[target_sample] / own)
        for arm in range(1, chances.shape[1])
    ]
    return pd.concat(tables, keys=self.arms_[1:], names=["arm"]) if several else tables[0]
