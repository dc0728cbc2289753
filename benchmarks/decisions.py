"""Policy trees against policytree's plain search, compiled by numba, and the time of Qini curves. One thread.

Run it from the project's folder, as `python -m benchmarks.decisions`.
"""

import functools

import numpy as np

from benchmarks.common import print_machine, row, seconds
from tests.decisions.plain_search import nodes_of, plain_tree
from twinforest import PolicyTree, maq

# rows, covariates, depth, and whether the plain search ends within minutes
TREES = [(5000, 10, 2, True), (300, 5, 3, True), (50_000, 10, 2, False), (100_000, 10, 2, False), (3000, 5, 3, False)]


def rewards_for(n, p, num_actions):
    rng = np.random.default_rng(n)
    X, rewards = rng.random((n, p)), rng.normal(size=(n, num_actions))
    rewards[:, 0] += 2 * X[:, 0] - 1
    return X, rewards


if __name__ == "__main__":
    print_machine()
    plain_tree(*rewards_for(20, 2, 2), 3)
    PolicyTree(depth=3).fit(*rewards_for(200, 5, 2))
    row("rows × covariates", "depth", "actions", "ours, s", "plain, s", "ratio", header=True)
    for (n, p, depth, has_rival), num_actions in ((each, count) for each in TREES for count in (2, 3)):
        data, tree, found = rewards_for(n, p, num_actions), PolicyTree(depth=depth, num_threads=1), []
        ours = seconds(functools.partial(tree.fit, *data), 1)
        theirs = has_rival and seconds(lambda: found.append(plain_tree(*data, depth)), 1e-9)  # noqa: B023
        assert found in ([], [nodes_of(tree)])
        row(f"{n:,} × {p}", depth, num_actions, ours, *((theirs, round(theirs / ours)) if has_rival else "--"))

    print()
    row("rows × arms", "half-samples", "ours, s", header=True)
    for n, replicates in ((100_000, 0), (100_000, 200), (1_000_000, 200)):
        rng = np.random.default_rng(n)
        reward, cost = rng.normal(0.5, 1, (n, 5)), 0.25 + rng.random((n, 5))
        scores = reward + rng.normal(size=(n, 5))
        row(
            f"{n:,} × 5", replicates, seconds(functools.partial(maq, reward, cost, scores, R=replicates, num_threads=1))
        )
