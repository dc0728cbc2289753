"""Seeded data that many tests share."""

from types import SimpleNamespace

import numpy as np
import pandas as pd


def experiment(n=400, p=4, seed=0):
    """The average effect, the spread of effects and the noise are all 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    w = rng.integers(2, size=n).astype(float)
    effects = 1 + X[:, 0]
    y = effects * w + X[:, 1] + rng.normal(size=n)
    frame = pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(p)])
    return SimpleNamespace(X=X, y=y, w=w, effects=effects, frame=frame, rng=rng)


def changed(values, position, value):
    copy = np.array(values, dtype=float)
    copy[position] = value
    return copy


def rmse(estimates, truth):
    return np.sqrt(np.mean((np.asarray(estimates) - truth) ** 2))


def assert_close(ours, theirs, tolerance=1e-9):
    """Absolute below 1 and relative above."""
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    assert ours.shape == theirs.shape
    assert np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)), initial=0) <= tolerance
