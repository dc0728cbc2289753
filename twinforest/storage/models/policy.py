"""How a model file holds a policy tree."""

import numpy as np

from twinforest.core.decisions.rules import LEAF, PolicyFit, PolicyNodes
from twinforest.storage.models.fits import fit_record
from twinforest.storage.models.schema import ANY, ArrayOf, Context, Each, Field, Record, require, require_within


def _check_policy(fit: PolicyFit, context: Context) -> None:
    nodes, splits = fit.nodes, np.flatnonzero(fit.nodes.left != LEAF)
    is_breadth_first = np.array_equal(nodes.left[splits], 1 + 2 * np.arange(len(splits)))
    is_tree = is_breadth_first and len(nodes.left) == 2 * len(splits) + 1 and (nodes.left[splits] > splits).all()
    require(is_tree, "the nodes do not form a tree")
    require(len(fit.actions) == fit.rewards.shape[1], "the names do not fit the actions")
    require_within(nodes.column, 0, context.sizes["columns"] - 1, "the split variables")
    require((nodes.action[splits] == -1).all(), "a split has an action")
    require_within(np.delete(nodes.action, splits), 0, len(fit.actions) - 1, "the actions")


_NUMBERS = ArrayOf(np.int64, "nodes")
_NODES = Record(
    PolicyNodes, column=_NUMBERS, threshold=ArrayOf(np.float64, "nodes", finite=True), left=_NUMBERS, action=_NUMBERS
)
POLICY_FITS: dict[str, Field] = {
    "policy_tree": fit_record(
        PolicyFit, check=_check_policy, rewards=ArrayOf(np.float64, "rows", None), actions=Each(ANY, list), nodes=_NODES
    )
}
