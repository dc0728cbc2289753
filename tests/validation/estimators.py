"""Small estimators, sound and faulty, for testing the harness."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats

from twinforest import CausalForest


def intervals(estimates, std_errors, level):
    margin = stats.norm.ppf((1 + level) / 2) * std_errors
    return pd.DataFrame(
        {"estimate": estimates, "std_error": std_errors, "lower": estimates - margin, "upper": estimates + margin}
    )


class Difference:
    """The difference in means, plus `jitter` standard errors of seed noise."""

    def __init__(self, seed=0, jitter=0.0, bias=0.0, scale=1.0):
        self.seed, self.jitter, self.bias, self.scale = seed, jitter, bias, scale

    def fit(self, X, y, w):
        self.error = np.sqrt(sum(y[w == arm].var(ddof=1) / np.sum(w == arm) for arm in (0, 1)))
        noise = self.jitter * np.random.default_rng(self.seed).normal()
        self.effect = y[w == 1].mean() - y[w == 0].mean() + (noise + self.bias) * self.error

    def predict(self, X):
        return np.full(len(X), self.effect)

    def estimate(self, X, level=0.95):
        return intervals(self.predict(X), self.scale * self.error, level)

    def average_treatment_effect(self):
        return SimpleNamespace(estimate=self.effect, std_error=self.scale * self.error)


class Unreliable(Difference):
    def fit(self, X, y, w):
        if self.seed % 4 == 0:
            raise ArithmeticError("<b>no luck</b>")
        super().fit(X, y, w)
        self.effect = np.nan if self.seed % 4 == 1 else self.effect


class Logged(Difference):
    """Takes a moment, and notes each fit in a file."""

    def __init__(self, log, seed=0):
        super().__init__(seed, jitter=1.0)
        self.log = str(log)

    def fit(self, X, y, w):
        time.sleep(0.03)
        with open(self.log, "a") as log:
            log.write(f"{os.getpid()} {self.seed}\n")
        super().fit(X, y, w)


def logged_fits(log):
    return [tuple(map(int, line.split())) for line in Path(log).read_text().splitlines()] if Path(log).exists() else []


class FaultyForest:
    """A causal forest with one of the faults that the harness must catch."""

    FAULTS = ("variances halved", "biased", "honesty off", "clusters ignored")

    def __init__(self, fault=None, seed=0, num_trees=200):
        self.fault, self.seed, self.num_trees = fault, seed, num_trees

    def fit(self, X, y, w, clusters=None):
        self.forest = CausalForest(num_trees=self.num_trees, honesty=self.fault != "honesty off", seed=self.seed)
        self.forest.fit(X, y, w, clusters=None if self.fault == "clusters ignored" else clusters)
        self.bias = y.std() / 4 if self.fault == "biased" else 0
        self.scale = np.sqrt(0.5) if self.fault == "variances halved" else 1

    def predict(self, X):
        return self.forest.predict(X) + self.bias

    def estimate(self, X, level=0.95):
        found = self.forest.estimate(X)
        return intervals(found["estimate"] + self.bias, found["std_error"] * self.scale, level)

    def average_treatment_effect(self):
        found = self.forest.average_treatment_effect()
        return SimpleNamespace(estimate=found.estimate + self.bias, std_error=found.std_error * self.scale)
