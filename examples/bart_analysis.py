"""bart_analysis.R, line by line, with no R."""

import numpy as np

from twinforest import Bart, CausalBart, RRandom


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values, order="F")))


stream = RRandom(1)

n = 400
X = stream.runif((n, 4))
w = stream.rbinom(n, 1, 0.25 + X[:, 0] / 2)
y = 3 * X[:, 0] + (1 + 2 * (X[:, 1] > 0.5)) * w + stream.rnorm(n)

propensity = Bart.classic(n_trees=50, seed=stream).fit(X, w).predict()
show("propensities:", propensity[:3])

fit = CausalBart(n_chains=2, seed=stream).fit(X, y, w, w_hat=propensity)
table = fit.estimate()
show("sigma:", fit.sigma_.mean(axis=1))
show("first effects:", table["estimate"][:3])
show("first interval:", table.loc[0, ["lower", "upper"]])
average = fit.average_treatment_effect("treated", method="posterior")
show("effect on the treated:", [average.estimate, average.lower, average.upper])
show("splits:", fit.split_counts().mean(axis=(0, 1)))
