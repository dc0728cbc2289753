"""Tuned regression forests, ours and grf's, on 20 data sets: their true errors, and how often they pick alike."""

import numpy as np
from common import experiment

from twinforest import RegressionForest, bridge

if __name__ == "__main__":
    errors, alike, tuned = [], 0, 0
    for seed in range(20):
        (X, y, _), new = experiment(400, 5, seed), experiment(2000, 5, 1000 + seed)[0]
        truth = np.maximum(new[:, 0], 0) / 2 + new[:, 1] + np.minimum(new[:, 2], 0)
        settings = {"num_trees": 500, "tune_parameters": "all", "seed": seed * 10**6}
        fits = [kind(**settings).fit(X, y) for kind in (RegressionForest, bridge.RegressionForest)]
        errors.append([np.mean((fit.predict(new) - truth) ** 2) for fit in fits])
        alike += fits[0].tuning_output_.params == fits[1].tuning_output_.params
        tuned += fits[0].tuning_output_.status == "tuned"
    ours, theirs = np.transpose(errors)
    print(f"Mean squared error: ours {ours.mean():.4f}, grf's {theirs.mean():.4f}")
    print(f"Difference {np.mean(ours - theirs):+.4f}, standard error {np.std(ours - theirs, ddof=1) / np.sqrt(20):.4f}")
    print(f"The same parameters in {alike} of 20; ours beat the defaults, and so were kept, in {tuned}")
