"""tutoring.R, line by line, with no R. `twinforest port tutoring.R tutoring.py` proves it."""

from pathlib import Path

import numpy as np

from twinforest import CausalForest, RRandom, read_table, rmath


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values, order="F")))


def robust_regression(design, outcome):
    """Least squares with HC1 standard errors."""
    influence = np.linalg.pinv(design)
    residuals = outcome - design @ (influence @ outcome)
    variances = influence**2 @ residuals**2 * len(design) / (len(design) - design.shape[1])
    return {"estimate": influence @ outcome, "std_error": np.sqrt(variances)}


stream = RRandom(2024)

pupils = read_table(Path(__file__).with_name("tutoring.csv"))
pupils = pupils[pupils["score"].notna()].copy()
pupils["log_income"] = rmath.log(pupils["family income"])
pupils["attendance"] = rmath.exp(-pupils["absences"] / 7)
pupils["gain"] = rmath.log(pupils["score"] / pupils["prior score"])

X = pupils[["log_income", "prior score", "attendance"]]
y = (pupils["gain"] - rmath.mean(pupils["gain"])) / rmath.sd(pupils["gain"])
w = 1.0 * (pupils["tutored"] == "yes")
noise = stream.rnorm((len(X), 2))
X_all = np.column_stack([X, noise])

forest = CausalForest(num_trees=200, tune_parameters=["min_node_size", "alpha"], tune_num_reps=30, seed=stream)
forest.fit(X_all, y, w, w_hat=0.5)
tau_hat = forest.predict()
average = forest.average_treatment_effect()
show("chosen:", list(forest.tuning_output_.params.values()))
show("first effects:", tau_hat[:3])
show("average effect:", [average.estimate, average.std_error])

high = tau_hat > rmath.quantile(tau_hat, 0.5)
by_region = pupils.assign(effect=tau_hat).groupby("region")["effect"].mean()
show("by region:", by_region)

regression = robust_regression(np.column_stack([np.ones(len(w)), w, high, w * high]), y.to_numpy())
show("coefficients:", regression["estimate"])
show("standard errors:", regression["std_error"])
