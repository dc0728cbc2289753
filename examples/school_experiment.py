"""school_experiment.R, line by line. Only loading the data needs R."""

import numpy as np

from twinforest import CausalForest, RRandom, bridge


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values, order="F")))


stream = RRandom(1)

example = bridge.load_example("schoolrct")
y = example.table["outcome.test.score"]
w = example.table["treatment"]
school = example.table["school"]
X = example.table[example.covariates]

forest = CausalForest(num_trees=200, seed=stream).fit(X, y, w, w_hat=0.5, clusters=school)
show("average effect:", forest.average_treatment_effect().to_frame()[["estimate", "std_error"]])
show("calibration:", forest.test_calibration().table[["estimate", "std_error"]])
importance = forest.variable_importance()
show("importance:", importance)

important = X.loc[:, importance > importance.mean()]
refit = CausalForest(num_trees=200, seed=stream).fit(important, y, w, y_hat=forest.y_hat_, w_hat=0.5, clusters=school)
indices = X[["financial.autonomy.index", "intention.to.save.index"]]
high = (1 * (indices > 50)).where(indices.notna())  # In R, NA > 50 is NA.
show("projection:", refit.best_linear_projection(high, subset=X.notna().all(axis=1)).table[["estimate", "std_error"]])

# The rule is learnt in half of the schools and judged in the others.
schools = school.unique()
train = school.isin(stream.sample(schools, len(schools) / 2))
rule, judge = (
    CausalForest(num_trees=200, seed=stream).fit(X[rows], y[rows], w[rows], w_hat=0.5, clusters=school[rows])
    for rows in (train, ~train)
)
rate = judge.rank_average_treatment_effect(rule.predict(X[~train]))
show("AUTOC:", [rate.estimate, rate.std_error])
show("TOC:", rate.toc["estimate"])
