"""Growing a policy tree, with the departures from policytree."""

from typing import NamedTuple

import numpy as np

from twinforest.core.decisions.rules import LEAF, PolicyNodes
from twinforest.core.departures import Departure
from twinforest.core.messages import counted
from twinforest.core.typing import Array
from twinforest.native.policy.nodes import Node, Problem, root_of
from twinforest.native.policy.search import Search, Subtree

# Beside a reward so far below the others, a sum keeps too few of their digits.
_OVERWHELMING = 1e12


class PolicyOptions(NamedTuple):
    depth: int
    search_depth: int
    split_step: int
    min_node_size: int
    match_r: bool


def grow_policy_tree(
    X: Array, rewards: Array, weights: Array | None, options: PolicyOptions, num_threads: int
) -> tuple[PolicyNodes, tuple[Departure, ...]]:
    is_forbidden = np.zeros(rewards.shape, bool) if options.match_r else _find_forbidden(rewards)
    departures = [Departure.FORBIDDEN_ACTIONS] * bool(is_forbidden.any())
    rewards = np.ascontiguousarray(np.where(is_forbidden, 0, rewards) * (1 if weights is None else weights[:, None]))
    if departures:
        # One forbidden action then costs more than all the allowed ones can win.
        rewards[is_forbidden] = -4 * np.abs(rewards).max(axis=1).sum() or -1
    # Infinite rewards bound nothing. With equal regrets, every cut is tried.
    regrets = rewards.max(axis=1, keepdims=True) - rewards if np.isfinite(rewards).all() else np.zeros(rewards.shape)
    columns, split_steps = np.ascontiguousarray(X.T), np.full(X.shape[1], options.split_step)
    problem = Problem(columns, rewards, regrets, split_steps, options.min_node_size)
    root, search = root_of(columns), Search(problem, num_threads, takes_shortcuts=not options.match_r)
    search.warn_if_long(root, min(options.depth, options.search_depth))
    tree = search.hybrid(root, options.depth, options.search_depth)
    if options.match_r:
        return _flattened(search, root, tree), ()

    if options.split_step > 1 and (is_coarse := _are_coarse(root, options.split_step)).any():
        thorough = Search(problem._replace(split_steps=np.where(is_coarse, 1, split_steps)), num_threads, True)
        rival = thorough.hybrid(root, options.depth, options.search_depth)
        if search.is_better(root, rival, tree):
            search, tree, departures = thorough, rival, [*departures, Departure.SKIPPED_CUTS]
    nodes = _flattened(search, root, simplest := search.simplified(root, tree, options.search_depth))
    if search.took_shortcut or _shape(simplest) != _shape(tree):
        departures.append(Departure.USELESS_SPLITS)
    if broken := np.count_nonzero(is_forbidden[np.arange(len(X)), nodes.action[nodes.reached_by(X)]]):
        raise ValueError(
            f"The best tree of depth {options.depth} still gives a forbidden action to {counted(broken)}. Add a "
            "covariate that tells those rows apart, raise depth, or give those actions a finite penalty."
        )
    return nodes, tuple(departures)


def _find_forbidden(rewards: Array) -> Array:
    typical = np.median(np.abs(rewards.max(axis=1)))
    return rewards < -_OVERWHELMING * max(1.0, typical)


def _are_coarse(root: Node, split_step: int) -> Array:
    """Whether each covariate has so few values, or one so common, that the step was not meant to thin its cuts."""
    runs = [np.unique(values, return_counts=True)[1] for values in root.values]
    return np.array([len(each) <= root.size / split_step or each.max() >= split_step for each in runs])


def _shape(tree: Subtree) -> tuple[object, ...]:
    return tree.action, tree.covariate, tree.cut, *map(_shape, tree.children)


def _flattened(search: Search, root: Node, tree: Subtree) -> PolicyNodes:
    waiting, found = [(root, tree)], []
    for node, subtree in waiting:
        if subtree.children:
            found.append(
                (subtree.covariate, node.values[subtree.covariate, node.start + subtree.cut - 1], len(waiting), -1)
            )
            waiting += zip(search.children(node, subtree), subtree.children, strict=True)
        else:
            found.append((0, 0.0, LEAF, subtree.action))
    return PolicyNodes(*map(np.array, zip(*found, strict=True)))
