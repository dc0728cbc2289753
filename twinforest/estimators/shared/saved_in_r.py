"""Rebuilding an estimator around a forest that R has fitted, from the fields of R's object."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd

import twinforest
from twinforest.core.forest.engine import ForestEngine
from twinforest.core.forest.tuning import typed
from twinforest.estimators.shared.docstrings import documented
from twinforest.native.forest.engine import NativeForests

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


@documented
def read_rds(path: str | os.PathLike[str], *, legacy_seed_threads: int | None = None) -> Any:
    """Open a grf forest that R's `saveRDS` wrote. This needs no R.

    Parameters
    ----------
    path : str or path
        The file, which must hold the forest alone.
    legacy_seed_threads : int
        R's number of threads, if the forest has the seeds of grf before 2.4.0. The file does not say so. It matters
        only to the scores of an instrumental forest or of a continuous treatment, for which new trees are grown.

    Returns
    -------
    forest
        A fitted estimator with R's trees and data, under `match_r=True`.

    Examples
    --------
    $data
    >>> code = 'saveRDS(grf::causal_forest(X, y, w, num.trees = 50, seed = 1), path); NULL'
    >>> import os
    >>> twinforest.bridge.run_r(code, X=X, y=y, w=w, path=os.path.abspath("forest.rds"))
    >>> twinforest.read_rds("forest.rds").predict(X[:2]).round(2).tolist()
    [3.37, 3.08]
    """
    from twinforest.storage.rds.forests import read_saved_trees  # rdata is slow to import.

    try:
        kind, steps = read_saved_trees(path, CLASS_NAMES)
        forest = getattr(twinforest, CLASS_NAMES[kind])(legacy_seed_threads=legacy_seed_threads)
        return rebuild(forest, steps[0].fields, NativeForests(steps), len(steps))
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(
            f"The forest in {path} lacks a part, so it was stripped or is from before grf 1.2 ({error!r})."
        ) from None


def rebuild(estimator: Any, fields: dict[str, Any], engine: ForestEngine, num_steps: int | None = None) -> Any:
    """Take the estimator through `fit`, with an engine that has the trees already. Named matrices come as data frames.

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
        "boost_steps": num_steps,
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They were for whoever made the fit.
        return estimator._fit_by(engine, fields["X.orig"], **data)


def _plain(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values
