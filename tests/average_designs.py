"""Designs on which an interval for the average effect is apt to fail. The true average is 1 unless it is stated."""

import numpy as np
from scipy.special import expit

from twinforest import validation


def dataset(X, y, w, average=1.0, **more):
    return validation.Dataset(X=X, y=y, w=1.0 * w, X_test=X[:1], effects=np.zeros(1), average_effect=average, **more)


def diffuse(rng, n=2000, p=10, strength=1.0, weighted=False, num_clusters=None):
    """A sum of all the covariates drives both the treatment and the outcome."""
    X = rng.normal(size=(n, p))
    signal = X.sum(axis=1) / 2
    w = rng.random(n) < 0.1 + 0.8 * expit(2 * signal)
    y, more = strength * signal + w + rng.normal(size=n), {}
    if weighted:
        more["sample_weight"] = rng.lognormal(0, 0.5, n)
    if num_clusters:
        more["clusters"] = np.arange(n) % num_clusters
        y += rng.normal(0, 0.5, num_clusters)[more["clusters"]]
    return dataset(X, y, w, **more)


def logistic(rng, n=1000):
    X = rng.normal(size=(n, 5))
    w = rng.random(n) < expit(X[:, 0])
    return dataset(X, 2 * X[:, 0] + w + rng.normal(size=n), w)


def varying_effect(rng, n=500):
    X, w = rng.normal(size=(n, 3)), rng.random(n) < 0.5
    return dataset(X, w * (1 + 3 * X[:, 0]) + rng.normal(size=n), w)


def unequal_noise(rng, n=500):
    X, w = rng.normal(size=(n, 3)), rng.random(n) < 0.15
    return dataset(X, w + (1 + 2 * w) * rng.normal(size=n), w)


def heavy_tails(rng, n=500):
    X, w = rng.normal(size=(n, 3)), rng.random(n) < 0.5
    return dataset(X, w + (1 + X[:, 0] ** 2) * np.exp(2 * rng.normal(size=n)), w)


def clustered(rng, sizes):
    """Each cluster has an effect of its own, with a standard deviation of 1."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    X, w = rng.normal(size=(len(clusters), 3)), rng.random(len(clusters)) < 0.5
    y = X[:, 1] + w * rng.normal(1, 1, len(sizes))[clusters] + rng.normal(size=len(clusters))
    return dataset(X, y, w, clusters=clusters)


def stratified(rng, n=500, binary=False):
    """Half the sample has x1 > 0, but seven eighths of the population, and only there is there an effect."""
    X, w = rng.normal(size=(n, 3)), rng.random(n) < 0.5
    high = X[:, 0] > 0
    y = 1.0 * (rng.random(n) < 0.3 + 0.4 * w * high) if binary else 2 * w * high + X[:, 1] + rng.normal(size=n)
    return dataset(X, y, w, (0.4 if binary else 2) * 7 / 8, sample_weight=np.where(high, 700.0, 100.0))


def randomised(rng, n, p, baseline, share=0.5, binary=False):
    """Plain experiments, on which no departure should be needed."""
    X, w = rng.normal(size=(n, p)), rng.random(n) < share
    signal = {"none": 0, "one covariate": X[:, 1], "sum": X.sum(axis=1) / 2}[baseline]
    y = signal + w * (1 + X[:, 0]) + rng.normal(size=n)
    return dataset(X, 1.0 * (y > 0.5) if binary else y, w)
