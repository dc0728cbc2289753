"""Whether and how sampling weights enter the likelihood.

If rows were sampled by their covariates and arm alone, the outcome given those is as in the population, and weights
would only waste rows. If they were sampled by their outcome, an unweighted fit is biased.
"""

import numpy as np

from twinforest.core.typing import Array

_CRITICAL_Z = 3.0


def are_informative(weights: Array, residuals: Array, w: Array) -> bool:
    """Whether in either arm the weights go with an unweighted fit's residuals (DuMouchel & Duncan 1983)."""
    for arm in (w == 0, w == 1):
        products = (weights[arm] - weights[arm].mean()) * (residuals[arm] - residuals[arm].mean())
        if np.ptp(weights[arm]) and abs(products.sum()) > _CRITICAL_Z * np.linalg.norm(products):
            return True
    return False


def likelihood_powers(weights: Array) -> Array:
    """They add up to Kish's effective number of rows, so that the posterior is as wide as the weighted data warrant."""
    return weights * (weights.sum() / (weights @ weights))
