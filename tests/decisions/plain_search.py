"""policytree's search with no shortcut: every candidate cut of every node. Compiled, it stands in for policytree."""

import numba
import numpy as np


@numba.njit(cache=False)
def search(X, rewards, order, depth, split_step, min_node_size):
    """`order` lists the node's rows by each covariate. The tree is a heap of (covariate, threshold, action)."""
    num_rows, num_actions = order.shape[1], rewards.shape[1]
    tree, best = np.full((2 ** (depth + 1), 3), -1.0), -np.inf
    sums = np.zeros((num_rows if depth == 1 else 0, num_actions))
    sides = np.empty((2, len(order), num_rows if depth > 1 else 0), np.int64)
    for covariate in range(len(order) if depth else 0):
        rows, previous = order[covariate], 0
        for place in range(len(sums)):
            for action in range(num_actions):
                sums[place, action] = (sums[place - 1, action] if place else 0.0) + rewards[rows[place], action]
        for cut in range(max(1, min_node_size), num_rows - min_node_size + 1):
            threshold = X[rows[cut - 1], covariate]
            if cut - previous < split_step or threshold == X[rows[cut], covariate]:
                continue
            previous = cut
            if depth == 1:
                left_value, right_value, left_action, right_action = -np.inf, -np.inf, 0, 0
                for action in range(num_actions):
                    if sums[cut - 1, action] > left_value:
                        left_value, left_action = sums[cut - 1, action], action
                    if sums[-1, action] - sums[cut - 1, action] > right_value:
                        right_value, right_action = sums[-1, action] - sums[cut - 1, action], action
                if left_value + right_value > best:
                    best = left_value + right_value
                    tree[1, 0], tree[1, 1], tree[2, 2], tree[3, 2] = covariate, threshold, left_action, right_action
                continue
            for other in range(len(order)):
                counts = [0, 0]
                for row in order[other]:
                    side = int(X[row, covariate] > threshold)
                    sides[side, other, counts[side]] = row
                    counts[side] += 1
            left_rows, right_rows = sides[0, :, :cut].copy(), sides[1, :, : num_rows - cut].copy()
            left_value, left = search(X, rewards, left_rows, depth - 1, split_step, min_node_size)
            right_value, right = search(X, rewards, right_rows, depth - 1, split_step, min_node_size)
            if left_value + right_value > best:
                best, tree[1, 0], tree[1, 1] = left_value + right_value, covariate, threshold
                for level in range(depth):
                    width = 2**level
                    tree[2 * width : 3 * width] = left[width : 2 * width]
                    tree[3 * width : 4 * width] = right[width : 2 * width]
    if tree[1, 0] < 0:
        totals = np.zeros(num_actions)
        for row in order[0]:
            totals += rewards[row]
        best, tree[1, 2] = totals.max(), totals.argmax()
    elif tree[2, 2] == tree[3, 2] >= 0:
        tree[1, 0], tree[1, 2] = -1, tree[2, 2]
    return best, tree


def plain_tree(X, rewards, depth, split_step=1, min_node_size=1, search_depth=None):
    """The nodes, breadth first: [covariate, threshold] for a split, or a leaf's action."""
    search_depth = depth if search_depth is None else search_depth

    def solve(rows, level):
        order = np.ascontiguousarray(rows[np.argsort(X[rows], axis=0, kind="stable")].T)
        return search(X, rewards, order, min(search_depth, depth - level), split_step, min_node_size)[1]

    nodes, waiting = [], [(np.arange(len(X)), 0, None, 1)]
    for rows, level, tree, place in waiting:
        tree, place = (solve(rows, level), 1) if tree is None or level + search_depth <= depth else (tree, place)
        covariate, threshold, action = tree[place]
        nodes.append(int(action) if covariate < 0 else [int(covariate), threshold])
        if covariate >= 0:
            goes_left = X[rows, int(covariate)] <= threshold
            waiting += [
                (rows[goes_left], level + 1, tree, 2 * place),
                (rows[~goes_left], level + 1, tree, 2 * place + 1),
            ]
    return nodes


def nodes_of(tree):
    """A fitted `PolicyTree` in the same form."""
    return [node.action if node.is_leaf else [int(node.variable[1:]), node.value] for node in tree.nodes_.itertuples()]
