"""job_training.R, with no R."""

import numpy as np
import pandas as pd

from twinforest import CausalBart, RRandom, rmath


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values)))


stream = RRandom(1)

n = 300
people = pd.DataFrame({"age": stream.runif(n, 20, 60), "region": stream.sample(["north", "south", "west"], n, True)})
people["z"] = stream.rbinom(n, 1, rmath.pnorm((40 - people["age"]) / 15))
people["y"] = people["age"] / 10 + people["z"] * (1 + (people["region"] == "south")) + stream.rnorm(n)

bartc = CausalBart.bartc(common_sup_rule="chisq", n_trees=30, n_burn=200, n_samples=200, n_chains=2, seed=stream)
fit = bartc.fit("y ~ age + region", people, "z")
scores = fit.w_hat_
show("propensities:", scores[:3])

supported = fit.common_support()["supported"]
show("rows with support:", supported.sum())

effects = fit.predict()
show("first effects:", effects[:3])


def summary(target):
    average = fit.average_treatment_effect("treated", method=target)
    return [average.estimate, average.std_error]


cate = summary("cate")
sate = summary("sate")
pate = summary("pate")
show("cate:", cate)
show("sate:", sate)
show("pate:", pate)
