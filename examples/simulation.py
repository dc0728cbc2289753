"""simulation.R, line by line, with no R."""

import numpy as np

from twinforest import CausalForest, RRandom


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values, order="F")))


stream = RRandom(1)

n = 600
for _ in range(3):
    X = stream.rnorm((n, 5))
    w = stream.rbinom(n, 1, 0.3 + 0.4 * (X[:, 1] > 0))
    effect = np.maximum(X[:, 0], 0)
    y = effect * w + X[:, 1] + stream.runif(n, -1, 1) + stream.rexp(n, 2)
    held_out = stream.sample(n, 100)  # R's `test`, less 1.
    train = np.delete(np.arange(n), held_out)

    forest = CausalForest(num_trees=400, seed=stream).fit(X[train], y[train], w[train])
    found = forest.estimate(X[held_out])
    show("error:", np.sqrt(np.mean((found["estimate"] - effect[held_out]) ** 2)))
    show("standard error:", found["std_error"].mean())
    average = forest.average_treatment_effect("treated")
    show("effect on the treated:", [average.estimate, average.std_error])
    show("Qini:", forest.rank_average_treatment_effect(X[train, 0], target="QINI").std_error)
