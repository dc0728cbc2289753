"""Rebuilding an estimator around a forest that R has fitted, from the fields of R's object."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.forest.tuning import typed

CLASS_NAMES = {
    "regression_forest": "RegressionForest",
    "causal_forest": "CausalForest",
    "instrumental_forest": "InstrumentalForest",
    "causal_survival_forest": "CausalSurvivalForest",
    "multi_arm_causal_forest": "MultiArmCausalForest",
    "lm_forest": "LMForest",
    "probability_forest": "ProbabilityForest",
    "quantile_forest": "QuantileForest",
    "survival_forest": "SurvivalForest",
    "multi_regression_forest": "MultiRegressionForest",
    "ll_regression_forest": "LocalLinearForest",
    "boosted_regression_forest": "BoostedRegressionForest",
}
_DATA = {
    "Y.orig": "y",
    "W.orig": "w",
    "Z.orig": "z",
    "D.orig": "d",
    "Y.hat": "y_hat",
    "W.hat": "w_hat",
    "Z.hat": "z_hat",
}
_SETTINGS = {
    "_num_trees": "num_trees",
    "_ci_group_size": "ci_group_size",
    "seed": "seed",
    "equalize.cluster.weights": "equalize_cluster_weights",
    "horizon": "horizon",
    "target": "target",
}


def rebuild(estimator: Any, fields: dict[str, Any], source: Any) -> Any:
    """Take the estimator through `fit`, with `source` in place of growing. Matrices with names come as data frames.

    grf does not record all its settings. Those that it leaves out keep their defaults, and play no part.
    """
    offered = estimator.get_params(deep=False)
    settings = {
        name: np.ravel(fields[key])[0].item() for key, name in _SETTINGS.items() if np.size(fields.get(key, ()))
    }
    settings |= typed(
        {name.replace(".", "_"): np.ravel(value)[0] for name, value in (fields.get("tunable.params") or {}).items()}
    )
    settings |= {"equalize_cluster_weights": bool(settings.get("equalize_cluster_weights")), "match_r": True}
    settings |= {
        "seed": settings.get("seed", 0) % 2**32,
        "compute_oob_predictions": False,
        "boost_steps": len(source) if isinstance(source, list) else None,
    }
    settings |= {
        name: fields[key]
        for key, name in (("quantiles.orig", "quantiles"), ("failure.times", "failure_times"))
        if key in fields
    }
    if "prediction.type" in fields:
        settings["prediction_type"] = "Nelson-Aalen" if fields["prediction.type"][0] else "Kaplan-Meier"
    settings["min_node_size"] = max(1, settings.get("min_node_size", offered["min_node_size"]))
    estimator.set_params(**{name: value for name, value in settings.items() if name in offered})

    names = {**_DATA, "sample.weights": "sample_weight", "clusters": "clusters"}
    data = {
        name: _plain(fields[key]) for key, name in names.items() if fields.get(key) is not None and len(fields[key])
    }
    if "horizon" in offered:
        del data["y_hat"]
    estimator._source = source
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They were for whoever made the fit.
        return estimator.fit(fields["X.orig"], **data)


def _plain(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values
