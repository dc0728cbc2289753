"""A least-squares estimator with its own random numbers, and ordinary bugs to plant in it."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import special

BUGS = (
    "sign reversed",
    "treatment coded ±1",
    "variance given as standard error",
    "one-sided quantile",
    "level ignored",
    "limits swapped",
    "no adjustment for confounding",
    "last column dropped",
    "y shifted by a row",
    "columns reversed in predict",
    "centring on the batch",
    "the treated's average for everyone's",
    "unseeded randomness",
    "standard error negative",
    "intervals ten times wider",
    "y standardised and not scaled back",
    "a third of the rows dropped",
    "no intercept",
    "the average's interval ignores the level",
    "the average raises",
)


class BaggedLeastSquares:
    """Regresses y on X, w and their products, and averages over Bayesian bootstrap samples drawn from the seed."""

    def __init__(self, bug=None, seed=0, samples=50):
        assert bug is None or bug in BUGS
        self.bug, self.seed, self.samples = bug, seed, samples

    def fit(self, X, y, w):
        X, y, w = (np.asarray(values, float) for values in (X, y, w))
        if self.bug == "a third of the rows dropped":
            X, y, w = (values[: 2 * len(y) // 3] for values in (X, y, w))
        y = {"y shifted by a row": np.roll(y, 1), "y standardised and not scaled back": y / y.std()}.get(self.bug, y)
        self.X, self.w, self.centre = X, w, X.mean(axis=0)
        terms = self._terms(X)
        coded = {"treatment coded ±1": 2 * w - 1, "sign reversed": 1 - w}.get(self.bug, w)
        design = np.c_[terms[:, self.bug == "no intercept" :], terms * coded[:, None]]
        if self.bug == "no adjustment for confounding":
            # The average is then the difference in the arms' means.
            self.gap = y[w == 1].mean() - y[w == 0].mean()

        rng = np.random.default_rng(None if self.bug == "unseeded randomness" else self.seed)
        weighted = design.T * rng.exponential(size=(self.samples, 1, len(y)))
        coefficients = np.linalg.solve(weighted @ design, (weighted @ y)[..., None])[..., 0].mean(axis=0)
        influence = np.linalg.pinv(design) * (y - design @ coefficients)
        self.slopes, influence = coefficients[-terms.shape[1] :], influence[-terms.shape[1] :]
        self.covariance = influence @ influence.T
        return self

    def _terms(self, X, centre=None):
        centred = X - (self.centre if centre is None else centre)
        return np.c_[np.ones(len(X)), centred[:, :-1] if self.bug == "last column dropped" else centred]

    def predict(self, X):
        return self.estimate(X)["estimate"].to_numpy()

    def estimate(self, X, level=0.95):
        X = np.asarray(X, float)[:, :: -1 if self.bug == "columns reversed in predict" else 1]
        terms = self._terms(X, X.mean(axis=0) if self.bug == "centring on the batch" else None)
        variances = np.einsum("ij,jk,ik->i", terms, self.covariance, terms)
        return pd.DataFrame(self._interval(terms @ self.slopes, variances, level))

    def average_treatment_effect(self, level=0.95):
        if self.bug == "the average raises":
            raise IndexError("index 2 is out of bounds")
        terms = self._terms(self.X[self.w == 1] if self.bug == "the treated's average for everyone's" else self.X)
        effects, mean = terms @ self.slopes, terms.mean(axis=0)
        variance = mean @ self.covariance @ mean + effects.var() / len(effects)
        level = 0.95 if self.bug == "the average's interval ignores the level" else level
        return SimpleNamespace(**self._interval(getattr(self, "gap", effects.mean()), variance, level))

    def _interval(self, estimate, variance, level):
        std_error = variance if self.bug == "variance given as standard error" else np.sqrt(variance)
        share = {"one-sided quantile": level, "level ignored": 0.975}.get(self.bug, (1 + level) / 2)
        margin = (
            special.ndtri(share) * std_error * {"limits swapped": -1, "intervals ten times wider": 10}.get(self.bug, 1)
        )
        std_error = -std_error if self.bug == "standard error negative" else std_error
        return {"estimate": estimate, "std_error": std_error, "lower": estimate - margin, "upper": estimate + margin}
