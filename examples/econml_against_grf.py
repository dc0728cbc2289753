"""Is EconML's causal forest equivalent to grf's? Needs `pip install econml`, and takes a few minutes."""

import pandas as pd
from econml.dml import CausalForestDML

from twinforest import AverageEffect, bridge, validation


class EconMLForest:
    def __init__(self, seed):
        self.forest = CausalForestDML(discrete_treatment=True, n_estimators=400, n_jobs=1, random_state=seed)

    def fit(self, X, y, w):
        self.forest.fit(y, w, X=X)

    def predict(self, X):
        return self.forest.effect(X)

    def estimate(self, X, level=0.95):
        found = self.forest.effect_inference(X)
        lower, upper = found.conf_int(alpha=1 - level)
        return pd.DataFrame(
            {"estimate": found.point_estimate, "std_error": found.stderr, "lower": lower, "upper": upper}
        )

    def average_treatment_effect(self, level=0.95):
        return AverageEffect.normal(self.forest.ate_.item(), self.forest.ate_stderr_.item(), level)


if __name__ == "__main__":
    estimators = {"EconML": EconMLForest, "grf": bridge.CausalForest(num_trees=400)}
    results = validation.Study(["confounding", "smooth"], estimators, replications=50, store="econml.sqlite").run()
    agreement = results.agreement("EconML", "grf")
    print(results, agreement, sep="\n\n")
    results.to_html("econml.html", [agreement], "EconML against grf")
