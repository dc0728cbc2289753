"""The base of grf's forests, with the methods that look inside one, and further methods that only some have."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.departures import Departure
from twinforest.core.fits import ForestFit
from twinforest.core.forest.averages import VCOV_TYPES
from twinforest.core.forest.engine import ForestEngine, ForestQuery
from twinforest.core.forest.options import require_estimates
from twinforest.core.forest.tree import Tree, readable_tree
from twinforest.core.forest.tuning import TuningOutput
from twinforest.core.results import Estimates
from twinforest.core.typing import Array, Table
from twinforest.estimators.shared import seed_spread
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator
from twinforest.estimators.shared.growing import grow, intervals, out_of_bag_estimates, predictions, required
from twinforest.native.forest.engine import NativeForests

QUICK_TREES = 500
"""Enough for a fit that only ranks rows."""
_DEEPEST = 10_000
_CALIBRATION_TERMS = ["mean_forest_prediction", "differential_forest_prediction"]


class Forest(Estimator[ForestFit]):
    _accepts_missing = True
    seed: Any
    tuning_output_: TuningOutput | None

    @documented
    def split_frequencies(self, max_depth: int = 4) -> pd.DataFrame:
        """Count the splits on each covariate at each depth, as `grf::split_frequencies` does.

        Returns
        -------
        DataFrame
            A row for each depth, the root being 0, and a column for each encoded covariate.

        Examples
        --------
        $forest
        >>> forest.split_frequencies(max_depth=2).to_numpy().tolist()
        [[122, 63, 3, 9, 3], [96, 136, 31, 55, 48]]
        """
        counts = self._fitted.forest.split_frequencies(settings.whole_number("max_depth", max_depth, most=_DEEPEST))
        return pd.DataFrame(counts, columns=self._sample.schema.encoded_names).rename_axis("depth")

    @documented
    def variable_importance(self, decay_exponent: float = 2, max_depth: int = 4) -> pd.Series:
        """Give each covariate's share of the splits, as `grf::variable_importance` does.

        Parameters
        ----------
        decay_exponent : float
            The splits of the d-th level count in proportion to d to the power of minus this. grf's `decay.exponent`.

        Returns
        -------
        Series
            The share of each encoded covariate.

        Examples
        --------
        $forest
        >>> forest.variable_importance().round(2).to_dict()
        {'x0': 0.5, 'x1': 0.31, 'x2': 0.05, 'x3': 0.08, 'x4': 0.06}
        """
        importance = self._fitted.forest.variable_importance(
            settings.number_in("decay_exponent", decay_exponent, -50, 50, "[]"),
            settings.whole_number("max_depth", max_depth, most=_DEEPEST),
        )
        return pd.Series(importance, index=self._sample.schema.encoded_names, name="importance")

    @documented
    def get_forest_weights(self, X: Table | None = None) -> Any:
        """Give the training rows' weights in each estimate, as `grf::get_forest_weights` does; out of bag without X.

        Returns
        -------
        scipy.sparse.csr_array
            Points × training rows. Each point's weights add up to 1.

        Examples
        --------
        $forest
        >>> forest.get_forest_weights(X[:3]).shape
        (3, 400)
        """
        weights = self._fitted.forest.forest_weights(ForestQuery(self._encode(X)[0], self._threads))
        required(self._fitted, np.where(np.diff(weights.indptr), 1, np.nan), "set of weights", X is None)
        return weights

    @documented
    def get_tree(self, index: int) -> Tree:
        """Give one tree, as `grf::get_tree` does.

        Parameters
        ----------
        index : int
            Which tree, counting from 0.

        Returns
        -------
        Tree
            Its nodes, and the rows in its leaves.

        Examples
        --------
        $forest
        >>> forest.get_tree(0).describe(0)
        'x0 <= 0.519183'
        """
        fit = self._fitted
        index = settings.whole_number("index", index, least=0, most=fit.num_trees - 1)
        return readable_tree(index, fit.forest.tree(index, self._threads), fit.sample.schema.encoded_names)

    @documented
    def get_leaf_node(self, tree: Tree | int, X: Table) -> Array:
        """Find the leaf of one tree that each row reaches, as `grf::get_leaf_node` does.

        Parameters
        ----------
        tree : Tree or int
            A result of `get_tree`, or its index.
        X : table of rows × covariates
            Rows with the columns of the fit.

        Returns
        -------
        array of int
            Each row's node, as the tree's `nodes` number them.

        Examples
        --------
        $forest
        >>> forest.get_leaf_node(0, X[:3]).tolist()
        [9, 13, 12]
        """
        index = (tree if isinstance(tree, Tree) else self.get_tree(tree)).index
        return self._fitted.forest.leaf_nodes(index, self._points(X)[0], self._threads).astype(np.int64)

    seed_spread = seed_spread.of_a_fit

    def _refit(self, rows: Array, seed: int, is_quick: bool) -> Self:
        """To the rows at these positions. Nuisances that were estimated are estimated again."""
        fit, task = self._fitted, self._fitted.forest.spec.task
        quick = {
            "num_trees": min(fit.num_trees, QUICK_TREES),
            "tune_parameters": "none",
            "compute_oob_predictions": False,
        }
        model = self._stand_in(seed, is_quick, **quick)
        task = replace(task, **{name: values[rows] for name, values in task.columns.items() if values is not None})
        recodings = {Departure.TREATMENT_CODING, Departure.GRID_PAST_HORIZON}.intersection(fit.departures)
        names: dict[str, Any] = {"treated": fit.treated, "labels": fit.labels, "levels": fit.levels}
        return model._keep(grow(model, fit.sample.part(rows), task, None, recodings, **names))

    def _effects_at(self, inputs: Array) -> Array:
        found = self._fitted.forest.predict(ForestQuery(inputs, self._threads))
        return require_estimates(found, "estimate", self._fitted.num_trees, out_of_bag=False)

    def _assignment(self) -> tuple[Array, Array, Array]:
        """What was assigned to each row, its mean given X, and the row's weight."""
        forest = self._fitted.forest
        name = "z" if "z_hat" in forest.nuisances else "w"
        return getattr(forest.spec.task, name), forest.nuisances[f"{name}_hat"], forest.spec.weighted().weights

    def _engine(self) -> ForestEngine:
        return NativeForests()

    def _keep(self, fit: ForestFit) -> Self:
        self.tuning_output_ = fit.forest.tuning
        for name, means in fit.forest.nuisances.items():
            setattr(self, f"{name}_", means.copy())
        return super()._keep(fit)


@documented
def predict(self: Forest, X: Table | None = None) -> Array:
    """Give the estimates for the rows of X, or out of bag for the training rows.

    Returns
    -------
    array
        One value for each row, or a row of them if the forest estimates several classes, outcomes or coefficients.

    Examples
    --------
    $data
    >>> forest = twinforest.ProbabilityForest(num_trees=200, seed=1).fit(X, y > 0)
    >>> forest.predict(X[:2]).round(2).tolist()
    [[0.44, 0.56], [0.44, 0.56]]
    """
    return predictions(self, X)


@documented
def estimate(self: Forest, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
    """Give the estimates with standard errors and intervals; out of bag without X.

    This is grf's `predict` with `estimate.variance = TRUE`. Forests of several coefficients have it for one outcome.

    Returns
    -------
    DataFrame
        `estimate`, `std_error`, `lower` and `upper`, on the index of X. If predictions have columns, so does each.

    Examples
    --------
    $data
    >>> forest = twinforest.ProbabilityForest(num_trees=200, seed=1).fit(X, y > 0)
    >>> forest.estimate(X[:2])["std_error"].shape
    (2, 2)
    """
    return intervals(self, X, level)


@documented
def oob_errors(self: Forest) -> pd.DataFrame:
    """Give each training row's squared out-of-bag error, in two parts.

    Returns
    -------
    DataFrame
        `debiased_error`, which an endless forest would have, and `excess_error`, which comes from having finitely many
        trees. They are grf's `debiased.error` and `excess.error`.

    Examples
    --------
    $forest
    >>> forest.oob_errors().mean().round(2).to_dict()
    {'debiased_error': 1.02, 'excess_error': 0.0}
    """
    debiased, excess = self._fitted.forest.oob_errors(self._threads)
    required(self._fitted, debiased, "error estimate", out_of_bag=True)
    return pd.DataFrame({"debiased_error": debiased, "excess_error": excess}, index=self._sample.index)


@documented
def test_calibration(self: Forest, vcov_type: str = "HC3") -> Estimates:  # noqa: PT028
    """Regress the target on the mean and the variation of the out-of-bag estimates, as `grf::test_calibration` does.

    Returns
    -------
    Estimates
        The two coefficients, with one-sided p-values. Values near 1 show good calibration.

    Examples
    --------
    $forest
    >>> forest.test_calibration().estimate.round(1).tolist()
    [1.0, 1.4]
    """
    out_of_bag_estimates(self, slice(None))
    found = self._fitted.forest.calibration(settings.one_of("vcov_type", vcov_type, VCOV_TYPES), self._threads)
    title = f"Calibration test ({vcov_type} standard errors, one-sided p-values)"
    return Estimates.of_regression(title, found.table, _CALIBRATION_TERMS, (*self.departures_, *found.departures))
