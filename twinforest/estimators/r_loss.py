"""`RLoss`."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from twinforest.core import settings
from twinforest.core.alignment import labels_of
from twinforest.core.data import check_outcome
from twinforest.core.folds import NO_FOLD, deal_folds
from twinforest.core.messages import counted
from twinforest.core.progress import Progress
from twinforest.core.results import Estimates
from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers, check_numbers_or_scalar
from twinforest.core.weighting import mean_with_error
from twinforest.estimators.partially_linear import PartiallyLinear
from twinforest.estimators.shared.docstrings import documented

_CONSTANT = "(constant effect)"
_TREES_FOR_NUISANCES = 500


@documented
class RLoss:
    """The R-loss of Nie & Wager (2021) on one data set, by which estimators of the effect can be compared.

    It is the mean of (y - ŷ - (w - ŵ)·τ)² for effects τ that were predicted without the row. Differences in it estimate
    differences in the effects' mean squared error, weighted by the treatment's variance. ŷ and ŵ are estimated once,
    out of bag, and serve every candidate. An instance is also a scikit-learn scorer.

    Parameters
    ----------
    n_folds : int
        The number of folds.
    seed : int
        For the nuisances' forests, the folds, and any candidate that has no seed. By default a fresh one is drawn.

    Attributes
    ----------
    folds : list
        For each fold, the positions of the training rows and of the held-out ones. Clusters stay whole. Pass it to
        scikit-learn as `cv`.
    seed_ : int
        The seed that repeats the losses.

    Examples
    --------
    $data
    >>> from sklearn.model_selection import GridSearchCV
    >>> loss = twinforest.RLoss(X, y, w, seed=1)
    >>> forest = twinforest.CausalForest(num_trees=100, seed=1)
    >>> search = GridSearchCV(forest, {"min_node_size": [5, 30]}, scoring=loss, cv=loss.folds)
    >>> search.fit(X, y, w=w).best_params_
    {'min_node_size': 5}
    """

    def __init__(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        n_folds: int = 5,
        num_threads: int | None = None,
        seed: Any = None,
    ) -> None:
        self.seed_ = settings.forest_seed(seed)
        nuisances = PartiallyLinear(num_trees=_TREES_FOR_NUISANCES, num_threads=num_threads, seed=self.seed_)
        given = {"sample_weight": sample_weight, "clusters": clusters, "y_hat": y_hat, "w_hat": w_hat}
        fit = nuisances.fit(X, y, w, **given, treated=treated)._fitted
        sample = self._sample = fit.sample
        self._X, self._y = as_frame(X, "X").copy() if has_names(X) else np.array(X), check_outcome(y, sample)
        self._w, self._w_hat = fit.w, None if w_hat is None else fit.w_hat
        self._centred_y, self._centred_w = self._y - fit.y_hat, fit.w - fit.w_hat
        n_folds = settings.whole_number("n_folds", n_folds, least=2, most=sample.weighted.num_units)
        folds = deal_folds(fit.w, sample.weighted.weights > 0, sample.clusters, self.seed_, n_folds)
        self.folds = [
            (np.flatnonzero((folds != fold) & (folds != NO_FOLD)), np.flatnonzero(folds == fold))
            for fold in range(n_folds)
        ]

    @documented
    def compare(self, candidates: Mapping[str, Any], level: float = 0.95) -> pd.DataFrame:
        """Cross-validate the candidates, beside a constant effect.

        Parameters
        ----------
        candidates : dict
            From a name to an estimator that has `fit(X, y, w)` and `predict(X)`, or to each row's effect as predicted
            without that row, such as a forest's `predict()`. Estimators are copied, and get the weights, the clusters
            and any known propensities if they take them.

        Returns
        -------
        DataFrame
            With the best first: each one's `r_loss`, and its `gain` over the constant effect, with the `std_error`,
            `lower` and `upper` of that; then `behind_best`, with its own `behind_best_std_error`.

        Examples
        --------
        $data
        >>> candidates = {"forest": twinforest.CausalForest(num_trees=100), "knn": twinforest.CausalKNN(k=5)}
        >>> twinforest.RLoss(X, y, w, seed=1).compare(candidates).index[0]
        'forest'
        """
        if not isinstance(candidates, Mapping):
            raise ValueError("candidates must be a dict from names to estimators or to held-out effects.")
        rows, level = self._sample.weighted, settings.confidence_level(level)
        losses = {_CONSTANT: self._losses(self._constant_effects())}
        with Progress("Cross-validating", len(candidates)) as progress:
            for name, candidate in candidates.items():
                losses[name] = self._losses(self._held_out_effects(name, candidate))
                progress.advance()
        means = pd.Series({name: np.average(each, weights=rows.weights) for name, each in losses.items()}).sort_values()
        gains = [mean_with_error(rows, losses[_CONSTANT] - losses[name]) for name in means.index]
        behind = [mean_with_error(rows, losses[name] - losses[means.index[0]])[:2] for name in means.index]
        table = Estimates.of_averages("", gains, means.index, level, ()).table.rename(columns={"estimate": "gain"})
        table.insert(0, "r_loss", means)
        table[["behind_best", "behind_best_std_error"]] = behind
        return table

    def __call__(self, estimator: Any, X: Table, y: Vector | None = None) -> float:
        """Minus the loss of a fitted estimator on some of the rows, since scikit-learn takes higher as better."""
        rows = self._find(X, y)
        losses = self._losses(self._predict(estimator, X, rows), rows)
        return -float(np.average(losses, weights=self._sample.weighted.weights[rows]))

    def __repr__(self) -> str:
        return f"RLoss({counted(self._sample.num_rows)}, {counted(len(self.folds), 'fold')})"

    def _losses(self, effects: Array, rows: Array | slice = slice(None)) -> Array:
        return (self._centred_y[rows] - self._centred_w[rows] * effects) ** 2

    def _constant_effects(self) -> Array:
        effects, weighted = np.zeros(len(self._y)), self._sample.weighted.weights * self._centred_w
        for seen, unseen in self.folds:
            effects[unseen] = np.sum((weighted * self._centred_y)[seen]) / np.sum((weighted * self._centred_w)[seen])
        return effects

    def _held_out_effects(self, name: str, candidate: Any) -> Array:
        sample = self._sample
        if not hasattr(candidate, "fit"):
            return check_numbers_or_scalar(sample.align(candidate, name), str(name), sample.num_rows)
        offered, effects = inspect.signature(candidate.fit).parameters, np.zeros(sample.num_rows)
        known = {"sample_weight": sample.weights, "clusters": sample.clusters, "w_hat": self._w_hat}
        for seen, unseen in self.folds:
            model = clone(candidate, safe=False)
            if getattr(model, "seed", 0) is None:
                model.seed = self.seed_ % (2**31 - 1)
            given = {key: values[seen] for key, values in known.items() if values is not None and key in offered}
            model.fit(self._covariates(seen), self._y[seen], self._w[seen], **given)
            effects[unseen] = self._predict(model, self._covariates(unseen), unseen)
        return effects

    def _covariates(self, rows: Array) -> Table:
        return self._X.iloc[rows] if isinstance(self._X, pd.DataFrame) else self._X[rows]

    def _predict(self, model: Any, X: Table, rows: Array) -> Array:
        known = (
            {"w_hat": self._w_hat[rows]} if self._w_hat is not None and getattr(model, "_needs_w_hat", False) else {}
        )
        return check_numbers(model.predict(X, **known), "The prediction", len(rows))

    def _find(self, X: Table, y: Vector | None) -> Array:
        """scikit-learn hands a scorer the held-out X and y, and not their positions."""
        sample, matrix = self._sample, self._sample.schema.encode(X)[0]
        outcome = None if y is None else check_numbers(y, "y", len(matrix))
        known, asked = (sample.X, matrix) if outcome is None else (np.c_[sample.X, self._y], np.c_[matrix, outcome])
        guesses = [unseen for _, unseen in self.folds]
        if labels_of(X) is not None and sample.index.is_unique:
            guesses.insert(0, sample.index.get_indexer(labels_of(X)))
        for rows in guesses:
            if (rows >= 0).all() and np.array_equal(known[rows], asked, equal_nan=True):
                return rows
        keys, wanted = (
            pd.Index(pd.util.hash_pandas_object(pd.DataFrame(each), index=False)) for each in (known, asked)
        )
        if not wanted.isin(keys).all():
            raise ValueError("The scorer was given rows that are not among those of this RLoss.")
        if wanted.isin(keys[keys.duplicated()]).any():
            raise ValueError("Some rows are alike, so the scorer cannot find their w. Pass cv=loss.folds, or a frame.")
        unique = np.flatnonzero(~keys.duplicated())
        return unique[keys[unique].get_indexer(wanted)]
