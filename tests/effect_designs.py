"""Designs on which the rows' effects are hard to estimate. Effects are scored at 500 new rows unless it is stated."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_diabetes

from twinforest import validation

NUM_NEW = 500


def dataset(X, y, w, effects, **more):
    """The last rows are the new ones."""
    old, new = slice(-NUM_NEW), slice(-NUM_NEW, None)
    more = {name: values[old] for name, values in more.items()}
    return validation.Dataset(X=X[old], y=y[old], w=1.0 * w[old], X_test=X[new], effects=effects[new], **more)


def additive(rng, X, propensities, baseline, effects, noise):
    """`noise` takes the treatment."""
    w = rng.random(len(X)) < propensities
    return dataset(X, baseline + w * effects + noise(w), w, effects)


def steps(rng, n=2000):
    X = rng.random((n + NUM_NEW, 8))
    effects = 1.0 * (X[:, 0] > 0.5) + 1.0 * (X[:, 1] > 0.3) * (X[:, 2] > 0.6) - 0.5
    baseline = 2.0 * (X[:, 3] > 0.4) - (X[:, 0] > 0.7)
    return additive(rng, X, 0.3 + 0.4 * (X[:, 3] > 0.4), baseline, effects, lambda w: rng.normal(size=len(w)))


def discrete(rng, n=1000):
    size = n + NUM_NEW
    flags, grades, region = rng.random((size, 5)) < 0.4, rng.integers(5, size=(size, 3)), rng.integers(6, size=size)
    X = pd.DataFrame(np.c_[flags, grades]).add_prefix("x").assign(region=np.array(list("abcdef"))[region])
    effects = 0.5 + 0.8 * flags[:, 0] + 0.25 * grades[:, 0] * flags[:, 1] - 0.6 * (region < 2)
    baseline = flags[:, 2] + 0.4 * grades[:, 1] + np.array([0, 0.5, -0.5, 1, 0, 0.3])[region]
    propensities = expit(flags[:, 2] + 0.3 * (grades[:, 1] - 3))
    return additive(rng, X, propensities, baseline, effects, lambda w: rng.normal(size=size))


def unequal_noise(rng, n=1000):
    X = rng.normal(size=(n + NUM_NEW, 6))
    spreads, effects = np.exp(0.6 * X[:, 2]), 1 + np.tanh(X[:, 0]) + X[:, 1] / 3
    baseline = X[:, 1] + np.sin(X[:, 3])
    return additive(
        rng, X, expit(X[:, 1] / 2), baseline, effects, lambda w: spreads * (0.75 + w / 2) * rng.normal(size=len(w))
    )


def heavy_tails(rng, n=1000):
    X = rng.normal(size=(n + NUM_NEW, 6))
    effects, baseline = 2 * expit(2 * X[:, 0]), X[:, 1] + X[:, 2] ** 2 / 2
    return additive(rng, X, expit(X[:, 1] / 2), baseline, effects, lambda w: rng.standard_t(3, len(w)))


def binary(rng, n=2000):
    """The link is logistic, which no estimator assumes."""
    X = rng.normal(size=(n + NUM_NEW, 6))
    control, w = -0.5 + X[:, 1] + np.abs(X[:, 2]) / 2, rng.random(len(X)) < expit(X[:, 1] / 2)
    chances = expit(control), expit(control + 0.5 + X[:, 0])
    return dataset(X, 1.0 * (rng.random(len(X)) < np.where(w, chances[1], chances[0])), w, chances[1] - chances[0])


def real_covariates(rng):
    """The 442 patients of Efron, Hastie, Johnstone & Tibshirani (2004), who are also the rows that are scored.

    The outcomes are like those of Hill's (2011) surface B: exponential without treatment, and linear with it.
    """
    X = load_diabetes().data
    X = X / X.std(axis=0)
    index = X @ rng.choice([0, 0.1, 0.2, 0.3, 0.4], 10, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    control, treated, w = np.exp(index + 0.5), index + 4, rng.random(len(X)) < expit(X[:, 2] / 2 - 0.7)
    y = np.where(w, treated, control) + rng.normal(size=len(X))
    return validation.Dataset(X=X, y=y, w=1.0 * w, effects=treated - control)


def weak_slope(rng, n=500):
    X = rng.normal(size=(n + NUM_NEW, 5))
    return additive(rng, X, 0.5, X[:, 1], 0.3 + 0.15 * X[:, 0], lambda w: rng.normal(size=len(w)))


def linear(rng, n=2000, share=0.5):
    X = rng.normal(size=(n + NUM_NEW, 5))
    return additive(rng, X, share, X[:, 1], 1 + X[:, 0], lambda w: rng.normal(size=len(w)))


def rare_treatment(rng):
    return linear(rng, share=0.04)


def many_levels(rng, n=2000):
    X, levels = pd.DataFrame(rng.normal(size=(n + NUM_NEW, 4))).add_prefix("x"), rng.integers(40, size=n + NUM_NEW)
    baseline, effects = X["x1"].to_numpy() + rng.normal(0, 0.5, 40)[levels], 1.0 * (levels < 15)
    X["site"] = pd.Categorical(levels)
    return additive(rng, X, 0.5, baseline, effects, lambda w: rng.normal(size=len(w)))


def spending(rng, n=2000):
    """Most rows spend nothing, and the rest an exponential amount."""
    X, w = rng.normal(size=(n + NUM_NEW, 5)), rng.random(n + NUM_NEW) < 0.5
    control, treated = expit(X[:, 1] - 2), expit(X[:, 1] - 1)
    y = (rng.random(len(X)) < np.where(w, treated, control)) * rng.exponential(10, len(X))
    return dataset(X, y, w, 10 * (treated - control))


def counts(rng, n=2000):
    X, w = rng.normal(size=(n + NUM_NEW, 5)), rng.random(n + NUM_NEW) < 0.5
    control = np.exp(0.7 * X[:, 1] - 1)
    return dataset(X, 1.0 * rng.poisson(control * (1 + 0.6 * w)), w, 0.6 * control)


def bump(rng, n=2000):
    """The effect is a round hill in three covariates, on Friedman's (1991) baseline."""
    X = rng.random((n + NUM_NEW, 10))
    baseline = 2 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 4 * (X[:, 2] - 0.5) ** 2 + 2 * X[:, 3] + X[:, 4]
    effects = 2.5 * np.exp(-6 * ((X[:, [0, 5, 6]] - [0.4, 0.5, 0.6]) ** 2).sum(axis=1))
    return additive(rng, X, expit(baseline - 2.9), baseline, effects, lambda w: rng.normal(size=len(w)))


def checkerboard(rng, n=1500):
    """Neither of the effect's covariates matters alone."""
    X = (rng.normal(size=(n + NUM_NEW, 8)) + 0.5 * rng.normal(size=(n + NUM_NEW, 1))) / np.sqrt(1.25)
    effects, baseline = 0.5 + 0.6 * np.sign(X[:, 0] * X[:, 1]), np.cos(2 * X[:, 2]) + X[:, 3]
    return additive(rng, X, expit(0.7 * X[:, 3]), baseline, effects, lambda w: rng.normal(size=len(w)))


def many_weak(rng, n=1000):
    """Each of 25 skewed covariates adds a little to the effect, and to the confounding."""
    X = rng.exponential(size=(n + NUM_NEW, 25)) - 1
    effects, baseline = 1 + X @ rng.normal(0, 0.1, 25), X @ rng.normal(0, 0.25, 25)
    return additive(rng, X, expit(baseline / 2), baseline, effects, lambda w: rng.normal(size=len(w)))


# No default was chosen with a look at the designs below.


def waves(rng, n=2000):
    """The effect rises and falls with age, more strongly in one of two groups."""
    size = n + NUM_NEW
    X = np.c_[rng.integers(18, 80, size), rng.random(size) < 0.5, rng.normal(size=(size, 4))]
    effects, baseline = (0.5 + X[:, 1] / 2) * np.sin(X[:, 0] / 6), X[:, 0] / 30 + np.abs(X[:, 2])
    return additive(rng, X, expit((X[:, 0] - 50) / 20), baseline, effects, lambda w: rng.normal(size=size))


def responders(rng, n=1500):
    """A tenth of the rows respond strongly, by a rule on three covariates, and the rest not at all."""
    X = np.c_[rng.lognormal(size=(n + NUM_NEW, 3)), rng.normal(size=(n + NUM_NEW, 7))]
    effects, baseline = 2.0 * (X[:, 0] > 1.3) * (X[:, 3] < 0) * (X[:, 4] > 0), np.log(X[:, 1]) + X[:, 3] * X[:, 5] / 2
    return additive(rng, X, 0.35, baseline, effects, lambda w: rng.normal(size=len(w)))


def targeted(rng, n=800):
    """Those with the worst outlook are treated, and gain the most."""
    X = rng.normal(size=(n + NUM_NEW, 12))
    baseline = X[:, 0] + X[:, 1] * (X[:, 2] > 0) + np.sqrt(np.abs(X[:, 3])) - X[:, 4] / 2
    propensities, effects = 0.1 + 0.8 * expit(1 - 1.5 * baseline), np.logaddexp(0, -baseline)
    return additive(rng, X, propensities, baseline, effects, lambda w: rng.normal(size=len(w)))
