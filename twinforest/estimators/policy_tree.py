"""`PolicyTree`."""

import html
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_columns, align_rows, shared_index
from twinforest.core.data import Sample, check_sample
from twinforest.core.decisions.rules import LEAF, PolicyFit
from twinforest.core.decisions.values import policy_values, refuse_training_rows
from twinforest.core.forest.averages import require_two_units
from twinforest.core.messages import counted, quoted
from twinforest.core.results import Estimates
from twinforest.core.tables import as_frame
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_clusters, check_numbers, check_weights, holds_numbers, to_floats
from twinforest.estimators.shared.coefficients import is_named
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator, estimator
from twinforest.native.policy.trees import PolicyOptions, grow_policy_tree
from twinforest.reporting.summary import Summary, overview

_DEEPEST = 30


@estimator
class PolicyTree(Estimator[PolicyFit]):
    """The shallow tree whose actions earn the greatest total reward, equal to `policytree::policy_tree`.

    Printing a fitted one shows its rules. A causal fit's `learn_policy` grows one and also gives its held-out value.

    Parameters
    ----------
    depth : int
        The most splits on the way to a leaf. Each level beyond 2 takes hundreds of times as long. policytree's `depth`.
    split_step : int
        Try only cuts that lie so many rows apart. policytree's `split.step`.
    min_node_size : int
        The fewest rows in a leaf. policytree's `min.node.size`.
    search_depth : int
        Look only so many levels ahead when choosing a split, as `hybrid_policy_tree` does. By default the search is
        exact. policytree's `search.depth`.
    num_threads : int
        How many threads a search beyond depth 2 uses, by default all cores. It never changes a result.

    Attributes
    ----------
    actions_ : list
        The names of the rewards' columns, or else their positions.
    nodes_ : DataFrame
        A row for each node, breadth first from 0. Rows go `left` if `variable` is at most `value`, and else `right`.
        A leaf has the position of its `action`. `size` counts the training rows.

    Examples
    --------
    $policy
    >>> print(tree)
    PolicyTree(depth=1)
    if x0 <= 0.453498:
        action 0 (96 rows)
    else:
        action 1 (104 rows)
    """

    _stored_as = "policy_tree"

    depth: int = 2
    split_step: int = 1
    min_node_size: int = 1
    search_depth: int | None = None
    num_threads: int | None = None
    match_r: bool = False

    actions_: list[Any] = field(init=False)
    nodes_: pd.DataFrame = field(init=False)

    @documented
    def fit(self, X: Table, rewards: Table, *, sample_weight: Vector | None = None) -> Self:
        """Search for the best tree.

        Parameters
        ----------
        rewards : table of rows × actions
            What each action earns in each row, such as `double_robust_scores` less any costs. Minus infinity forbids
            the action. policytree's `Gamma`.
        sample_weight : vector
            Each row's sampling weight, by which its rewards are multiplied.

        Returns
        -------
        self
            The fitted tree.

        Examples
        --------
        $forest
        >>> twinforest.PolicyTree().fit(X, forest.double_robust_scores()).actions_
        [0, 1]
        """
        sample = check_sample(X, sample_weight, rewards=rewards)
        self._check_complete(sample.X, sample)
        table = sample.align(rewards, "rewards")
        matrix = _check_rewards(table, sample.num_rows)
        actions = as_frame(table, "rewards").columns.tolist()
        if len(set(actions)) < len(actions):
            raise ValueError(f"rewards has two columns of one name among {quoted(actions)}.")
        return self._grow(sample, matrix, actions)

    @documented
    def predict(self, X: Table | None = None, type: str = "action") -> Array:
        """Give the tree's choice for the rows of X, or for the training rows.

        Parameters
        ----------
        type : {"action", "name", "node"}
            The position of the action's column, its name, or the leaf's number. Both numbers count from 0, and so are
            policytree's `"action.id"` and `"node.id"` less 1.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $policy
        >>> tree.predict(X[:4]).tolist()
        [1, 0, 1, 0]
        """
        fit, kind = self._fitted, settings.one_of("type", str(type).removesuffix(".id"), ("action", "name", "node"))
        leaves = fit.nodes.reached_by(self._points(X)[0])
        if kind == "node":
            return leaves
        chosen = fit.nodes.action[leaves]
        return chosen if kind == "action" else pd.Index(fit.actions).to_numpy()[chosen]

    @documented
    def evaluate(
        self,
        X: Table,
        rewards: Table,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        level: float = 0.95,
    ) -> Estimates:
        """Estimate the tree's mean reward, from rows that it was not fitted on.

        Parameters
        ----------
        X : table of rows × covariates
            Held-out rows. The training rows are refused, since they flatter the tree.
        rewards : table of rows × actions
            Those rows' rewards, such as their `double_robust_scores` less any costs.
        clusters : vector
            Each row's cluster, for the standard errors. Hold out whole clusters.

        Returns
        -------
        Estimates
            The mean reward of the "policy", and its lead over giving each action to all rows.

        Examples
        --------
        $policy
        >>> tree.evaluate(X[200:], rewards[200:]).estimate.round(2).to_dict()
        {'policy': -1.29, 'policy - all 0': -0.02, 'policy - all 1': 0.47}
        """
        fit, level = self._fitted, settings.confidence_level(level)
        index = shared_index(X=X, rewards=rewards, sample_weight=sample_weight, clusters=clusters)
        matrix, table = self._points(X)[0], align_rows(rewards, index, "rewards")
        if fit.actions != list(range(len(fit.actions))) and is_named(table):
            table = align_columns(table, fit.actions, "rewards")
        earned = _check_rewards(table, len(matrix))
        if earned.shape[1] != len(fit.actions):
            raise ValueError(f"rewards has {earned.shape[1]} columns, but the tree has {len(fit.actions)} actions.")
        refuse_training_rows(fit.sample.X, matrix)
        refuse_training_rows(np.hstack([fit.sample.X, fit.rewards]), np.hstack([matrix, earned]))
        held_out = replace(
            fit.sample,
            X=matrix,
            weights=check_weights(align_rows(sample_weight, index, "sample_weight"), len(matrix)),
            clusters=check_clusters(align_rows(clusters, index, "clusters"), len(matrix)),
        )
        require_two_units(held_out, np.arange(len(matrix)))
        chosen = fit.nodes.action[fit.nodes.reached_by(matrix)]
        return policy_values(earned, chosen, fit.actions, held_out.weighted, level, fit.departures)

    @documented
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the tree. Rows for which a test holds go left.

        Parameters
        ----------
        ax : matplotlib Axes
            The axes to draw on. The default is a new pyplot figure.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.

        Examples
        --------
        $policy
        >>> tree.plot().figure.savefig("policy.png")
        """
        from twinforest.reporting.fit_plots import draw_tree  # matplotlib is slow to import.

        _ = self._fitted
        return draw_tree(self.nodes_, self._describe, min(self.depth, len(self.nodes_) // 2), ax)

    @documented
    def summary(self) -> Summary:
        """Describe the fit and its rules.

        Returns
        -------
        Summary
            The data's size, any departures, and a table of each leaf's rule, action and number of training rows.

        Examples
        --------
        $policy
        >>> list(tree.summary().tables["Rules"])
        ['rule', 'action', 'rows']
        """
        fit, summary = self._fitted, overview(self)
        rows = [(rule, fit.action_name(leaf), self.nodes_["size"][leaf]) for leaf, rule in fit.rules().items()]
        return replace(summary, tables={"Rules": pd.DataFrame(rows, columns=["rule", "action", "rows"])})

    def __str__(self) -> str:
        return "\n".join([repr(self), *self._lines(0, "")]) if hasattr(self, "_fit") else repr(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _lines(self, node: int, indent: str) -> list[str]:
        fit = self._fitted
        if (left := fit.nodes.left[node]) == LEAF:
            return [f"{indent}{fit.action_name(node)} ({counted(self.nodes_['size'][node])})"]
        if_so, if_not = (self._lines(child, f"{indent}    ") for child in (left, left + 1))
        return [f"{indent}if {fit.condition(node)}:", *if_so, f"{indent}else:", *if_not]

    def _describe(self, node: int) -> str:
        fit = self._fitted
        return fit.action_name(node) if fit.nodes.left[node] == LEAF else fit.condition(node)

    def _grow(self, sample: Sample, rewards: Array, actions: list[Any]) -> Self:
        depth = settings.whole_number("depth", self.depth, least=0, most=_DEEPEST)
        search_depth = self.search_depth
        options = PolicyOptions(
            depth,
            depth if search_depth is None else settings.whole_number("search_depth", search_depth, most=depth),
            settings.whole_number("split_step", self.split_step),
            settings.whole_number("min_node_size", self.min_node_size),
            self._follows_r(),
        )
        nodes, departures = grow_policy_tree(sample.X, rewards, sample.weights, options, self._threads)
        shared: dict[str, Any] = {"sample": sample, "seed": None, "departures": departures, "match_r": options.match_r}
        return self._keep(PolicyFit(**shared, rewards=rewards, actions=actions, nodes=nodes))

    def _keep(self, fit: PolicyFit) -> Self:
        self.actions_, self.nodes_ = list(fit.actions), fit.table()
        return super()._keep(fit)


def _check_rewards(table: Table, num_rows: int) -> Array:
    frame = as_frame(table, "rewards")
    if frame.shape[1] < 2:
        raise ValueError(
            "rewards needs a column for each action, and at least two. From a causal fit, pass double_robust_scores()."
        )
    columns = []
    for _, column in frame.items():
        is_forbidden = np.isneginf(to_floats(column)) if holds_numbers(column) else np.zeros(len(column), bool)
        columns.append(
            np.where(is_forbidden, -np.inf, check_numbers(column.mask(is_forbidden, 0), "rewards", num_rows))
        )
    rewards = np.column_stack(columns)
    if hopeless := np.count_nonzero(np.isinf(rewards).all(axis=1)):
        raise ValueError(f"rewards is minus infinity for every action in {counted(hopeless)}. Allow one in each row.")
    return rewards
