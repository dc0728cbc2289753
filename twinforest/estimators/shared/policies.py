"""The methods that lead from a fit to a policy: each arm's scores, and a tree with its held-out value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.cross_fitting import own_seed
from twinforest.core.covariates import Schema
from twinforest.core.data import Sample, check_fitted_matrix
from twinforest.core.decisions.values import policy_values
from twinforest.core.folds import hold_out
from twinforest.core.messages import counted
from twinforest.core.results import Estimates
from twinforest.core.subsets import select_rows
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.policy_tree import PolicyTree
from twinforest.estimators.shared.docstrings import documented

_SMALLEST_LEAF_SHARE = 0.02


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LearnedPolicy(Estimates):
    """A policy tree and its value on rows that did not choose it, as `learn_policy` returns it.

    Attributes
    ----------
    title : str
        What was estimated.
    table : DataFrame
        The policy's mean gain over giving each arm to all rows, after costs and in the outcome's units, with
        `std_error`, `lower` and `upper`. The first row is its gain over treating nobody.
    departures : tuple of Departure
        Those of the fit and of the tree.
    tree : PolicyTree
        Fitted on the other rows.
    shares : Series
        The share of the held-out rows that gets each arm.
    held_out : array of bool
        Which of the fit's rows gave the value.
    filled : dict
        For each of the tree's covariates that had gaps, the median or commonest value, which stands in for them.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=400).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> list(forest.learn_policy(cost=3).table.index)
    ['policy - all control', 'policy - all treated']
    """

    tree: PolicyTree
    shares: pd.Series
    held_out: Array
    filled: dict[str, Any]

    @documented
    def predict(self, X: Table, type: str = "name") -> Array:
        """Give the policy's arm for each row, with any gaps filled as in the fit.

        Parameters
        ----------
        X : table of rows × covariates
            A frame that has the tree's covariates, or an array of just those.
        type : {"name", "action", "node"}
            As in `PolicyTree.predict`.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $forest
        >>> forest.learn_policy(cost=3).predict(X[:2]).tolist()
        ['treated', 'control']
        """
        schema = self.tree._sample.schema
        return self.tree.predict(schema.decode(_with_gaps_filled(schema.encode(X)[0], schema, self.filled)), type)

    def __repr__(self) -> str:
        return f"{self.tree}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return self.tree._repr_html_() + super()._repr_html_()


@documented
def learn_policy(
    self: Any,
    cost: Table = 0.0,
    *,
    depth: int = 2,
    covariates: Any = None,
    minimize: bool = False,
    holdout: float = 0.5,
    min_node_size: int | None = None,
    search_depth: int | None = None,
    subset: Vector | None = None,
    seed: int | None = None,
    level: float = 0.95,
) -> LearnedPolicy:
    """Grow a policy tree on part of the rows, and estimate its value on the rest.

    Parameters
    ----------
    cost : number, vector or table
        What treating a row costs, in the outcome's units: one number, one for each arm but the control, or a row of
        them for each row.
    depth : int
        As in `PolicyTree`.
    covariates : list of names or positions
        Those that the policy may use, by default all.
    holdout : float
        The share of the rows, or of the clusters, that gives the value.
    min_node_size : int
        The fewest rows in a leaf, by default 2% of those that the tree is grown on.
    search_depth : int
        As in `PolicyTree`.
    seed : int
        For the choice of the held-out rows. By default it follows from the fit's.

    Returns
    -------
    LearnedPolicy
        The `tree`, and in `table` its gain over treating nobody and everybody.

    Examples
    --------
    $forest
    >>> forest.learn_policy(cost=3, depth=1).estimate.round(2).to_dict()
    {'policy - all control': 0.08, 'policy - all treated': 0.23}
    """
    fit, level = self._fitted, settings.confidence_level(level)
    sample, actions = fit.sample, list(getattr(self, "arms_", ["control", "treated"]))
    if fit.treated is None and not hasattr(self, "arms_"):
        raise ValueError("A policy chooses among arms, but this fit's treatment is a dose.")
    scored = self._scored(select_rows(sample, subset))
    if len(scored.contrasts) >= len(actions):
        raise ValueError("A policy serves one outcome. Pass double_robust_scores(outcome=) to a PolicyTree.")
    costs = check_fitted_matrix(pd.Series(cost) if isinstance(cost, dict) else cost, "cost", sample, actions[1:], True)
    if costs is None:
        raise ValueError("cost must be a number. For a treatment that is free, it is 0.")
    gains = (-1 if settings.flag("minimize", minimize) else 1) * scored.scores - costs[scored.rows]
    rewards = np.column_stack([np.zeros(len(gains)), gains])

    seed = own_seed(fit.seed if seed is None else settings.r_seed(seed))
    is_held = hold_out(fit.w[scored.rows], scored.units.clusters, settings.number_in("holdout", holdout, 0, 1), seed)
    if (fewest := min(scored.units.take(part).num_units if part.any() else 0 for part in (is_held, ~is_held))) < 2:
        unit = "row" if sample.clusters is None else "cluster"
        raise ValueError(f"holdout={holdout} leaves {counted(fewest, unit)} on one side, but each needs two or more.")
    X, schema, filled = _usable_covariates(sample, covariates)
    rows, weights = scored.rows[~is_held], scored.units.weights[~is_held]
    if min_node_size is None:
        min_node_size = int(np.ceil(_SMALLEST_LEAF_SHARE * len(rows)))
    tree = PolicyTree(depth=depth, min_node_size=min_node_size, search_depth=search_depth, num_threads=self._threads)
    training = Sample(X[rows], schema, sample.index[rows], weights / weights.mean() if np.ptp(weights) else None)
    nodes = tree._grow(training, rewards[~is_held], actions).set_params(num_threads=None)._fitted.nodes

    judges, chosen = scored.units.take(is_held), nodes.action[nodes.reached_by(X[scored.rows[is_held]])]
    value = policy_values(rewards[is_held], chosen, actions, judges, level, (*scored.departures, *tree.departures_))
    return LearnedPolicy(
        f"Mean gain after costs, on {counted(len(chosen), 'held-out row')}",
        value.table.iloc[1:],
        tuple(dict.fromkeys(value.departures)),
        tree=tree,
        shares=pd.Series(np.bincount(chosen, judges.weights, len(actions)) / judges.weights.sum(), actions),
        held_out=np.isin(np.arange(sample.num_rows), scored.rows[is_held]),
        filled=filled,
    )


def _usable_covariates(sample: Sample, covariates: Any) -> tuple[Array, Schema, dict[str, Any]]:
    """The chosen columns without gaps, their schema, and what filled the gaps."""
    wanted: Any = sample.schema.names if covariates is None else [covariates] if np.isscalar(covariates) else covariates
    blocks = {column: sample.X[:, block] for column, block in map(sample.schema.find, wanted)}
    blocks = {column: block for column, block in blocks.items() if covariates is not None or np.isfinite(block).any()}
    if not any(np.isfinite(block).any() for block in blocks.values()):
        raise ValueError("covariates must name at least one covariate that has values.")
    schema = Schema(tuple(blocks), sample.schema.named)
    filled = {column.name: column.typical(block) for column, block in blocks.items() if np.isnan(block).any()}
    X = _with_gaps_filled(np.hstack(list(blocks.values())), schema, filled)
    schema.refuse_incomplete(X, "A policy tree")
    return X, schema, filled


def _with_gaps_filled(X: Array, schema: Schema, filled: dict[str, Any]) -> Array:
    for name, value in filled.items():
        column, block = schema.find(name)
        X[:, block] = np.where(np.isnan(X[:, block]), column.encode(pd.Series([value])), X[:, block])
    return X
