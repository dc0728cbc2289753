"""Hypothesis strategies for data and options that exercise every branch of a forest."""

from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st


def _column(rng, n, kind, earlier):
    if kind == "copy" and earlier:
        return -earlier[-1]  # The same partitions, so rounding decides between them.
    values = {
        "binary": lambda: rng.integers(2, size=n),
        "few": lambda: rng.integers(6, size=n),
        "rounded": lambda: rng.normal(size=n).round(1),
        "constant": lambda: np.ones(n),
        "infinite": lambda: np.where(rng.random(n) < 0.2, rng.choice([-np.inf, np.inf], n), rng.normal(size=n)),
    }.get(kind, lambda: rng.normal(size=n))()
    return values.astype(float)


@st.composite
def samples(draw, missing=True, weights=True):
    """Covariates, new points, a signal to build outcomes from, and the weights and clusters for `fit`."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n = draw(st.integers(60, 300))
    p = draw(st.one_of(st.integers(1, 12), st.integers(1, 60)))
    all_kinds = ["normal", "binary", "few", "rounded", "constant", "copy"] + ["infinite"] * missing
    kinds = draw(st.lists(st.sampled_from(all_kinds), min_size=1, max_size=4))
    columns = []
    for _ in range(p):
        columns.append(_column(rng, n + 20, rng.choice(kinds), columns))
    X = np.column_stack(columns)
    signal = np.tanh(X[:n, 0]) + np.tanh(X[:n, -1]) / 2
    if missing:
        X[(rng.random(X.shape) < draw(st.sampled_from([0, 0.05, 0.4]))) & (rng.random(p) < 0.7)] = np.nan

    fit = {}
    weighting = draw(st.sampled_from(["none", "none", "positive", "zeros"])) if weights else "none"
    if weighting != "none":
        fit["sample_weight"] = rng.uniform(0.2, 3, n) * ((rng.random(n) > 0.2) | (weighting == "positive"))
    if draw(st.booleans()):
        fit["clusters"] = 7 * rng.integers(draw(st.integers(20, 50)), size=n) - 30
    return SimpleNamespace(X=X[:n], X_new=X[n:], signal=signal, fit=fit, rng=rng, n=n, p=p)


@st.composite
def forest_options(draw, sample, kind=None):
    offered = None if kind is None else kind().get_params()
    group_size = draw(st.sampled_from([2, 1, 3, 4])) if kind is None or "ci_group_size" in offered else 1
    options = {
        "num_trees": draw(st.integers(90, 130)),
        "equalize_cluster_weights": "sample_weight" not in sample.fit and draw(st.booleans()),
        "sample_fraction": draw(st.one_of(st.just(0.5), st.floats(0.2, 0.65 if group_size == 1 else 0.5))),
        "mtry": draw(st.one_of(st.none(), st.integers(1, sample.p))),
        "min_node_size": draw(st.integers(1, 7)),
        "honesty": draw(st.sampled_from([True, True, False])),
        "honesty_fraction": draw(st.one_of(st.just(0.5), st.floats(0.3, 0.8))),
        "honesty_prune_leaves": draw(st.booleans()),
        "alpha": draw(st.one_of(st.just(0.05), st.floats(0, 0.25))),
        "imbalance_penalty": draw(st.one_of(st.just(0.0), st.floats(0, 2))),
        "ci_group_size": group_size,
        "compute_oob_predictions": draw(st.booleans()),
        "num_threads": draw(st.integers(1, 3)),
        "seed": draw(st.one_of(st.integers(0, 2**32 - 1), st.just(2**32 - 3))),
        "legacy_seed_threads": draw(st.sampled_from([None, None, None, 1, 7])),
        "match_r": True,
    }
    return {name: value for name, value in options.items() if kind is None or name in offered}
