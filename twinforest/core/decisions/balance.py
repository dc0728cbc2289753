"""How alike the arms are in their covariates, before and after weighting by the propensity."""

import numpy as np
import pandas as pd

from twinforest.core.data import Sample
from twinforest.core.typing import Array


def features_of(sample: Sample) -> pd.DataFrame:
    """The encoded covariates, and for each covariate with gaps whether it is missing."""
    features = pd.DataFrame(np.where(np.isinf(sample.X), np.nan, sample.X), columns=sample.schema.encoded_names)
    sources, gaps = sample.schema.sources, np.isnan(sample.X)
    missing = {
        f"{sample.schema.columns[sources[place]].name} is missing": 1.0 * gaps[:, place]
        for place in np.flatnonzero(gaps.any(axis=0))
    }
    return pd.concat([features, pd.DataFrame(missing)], axis=1)


def between_arms(features: pd.DataFrame, control: Array, treated: Array, balancing: Array) -> pd.DataFrame:
    """`control` and `treated` are the rows' weights in each arm, and 0 outside it.

    Both differences are divided by the same spread, so that only the means can change them.
    """
    means = [_means(features, weights) for weights in (control, treated)]
    variances = [
        _means((features - mean) ** 2, weights) for mean, weights in zip(means, (control, treated), strict=True)
    ]
    weighted = [_means(features, weights * balancing) for weights in (control, treated)]
    spread = np.sqrt(sum(variances) / 2)
    table = {
        "control": means[0],
        "treated": means[1],
        "before": (means[1] - means[0]) / spread,
        "weighted_control": weighted[0],
        "weighted_treated": weighted[1],
        "after": (weighted[1] - weighted[0]) / spread,
    }
    return pd.DataFrame(table)[features.min() < features.max()].rename_axis("covariate")


def with_dose(features: pd.DataFrame, w: Array, w_hat: Array, weights: Array) -> pd.DataFrame:
    """Each covariate's correlation with the dose, and with what its estimated mean leaves of it."""
    centred = features - _means(features, weights)

    def correlations(values: Array) -> pd.Series:
        values = values - np.average(values, weights=weights)
        variances = _means(centred**2, weights) * np.average(values**2, weights=weights)
        return _means(centred.mul(values, axis=0), weights) / np.sqrt(variances)

    table = pd.DataFrame({"before": correlations(w), "after": correlations(w - w_hat)})
    return table[features.min() < features.max()].rename_axis("covariate")


def _means(features: pd.DataFrame, weights: Array) -> pd.Series:
    return features.mul(weights, axis=0).sum() / features.notna().mul(weights, axis=0).sum()
