"""A small fit of every kind, and everything that it can be asked."""

import numpy as np
import pandas as pd

import twinforest
from tests.data import experiment
from twinforest import bridge

D = experiment(n=90, p=2)
X = D.frame.round(2).assign(city=D.rng.choice(["Oslo", "Köln", "Lyon"], 90)).set_axis([f"r{row}" for row in range(90)])
TIMES, EVENTS, ARMS = np.exp(D.y / 3).round(1), D.rng.random(90) < 0.85, np.array(list("abc") * 30)
FOREST = {"num_trees": 40, "min_node_size": 2, "seed": 1}
SAMPLER = {"n_trees": 4, "n_burn": 10, "n_samples": 10, "n_chains": 2, "seed": 1}
KINDS = {
    "RegressionForest": (FOREST, (D.y,)),
    "CausalForest": (FOREST, (D.y, D.w)),
    "InstrumentalForest": (FOREST, (D.y, D.w + D.X[:, 1] / 4, D.w)),
    "ProbabilityForest": (FOREST, (ARMS,)),
    "QuantileForest": (FOREST, (D.y,)),
    "SurvivalForest": (FOREST, (TIMES, EVENTS)),
    "CausalSurvivalForest": ({**FOREST, "horizon": 2}, (TIMES, D.w, EVENTS)),
    "MultiArmCausalForest": (FOREST, (D.y, ARMS)),
    "MultiRegressionForest": (FOREST, (np.c_[D.y, D.effects],)),
    "LMForest": (FOREST, (D.y, np.c_[D.w, D.X[:, 1]])),
    "LocalLinearForest": (FOREST, (D.y,)),
    "BoostedRegressionForest": ({**FOREST, "boost_steps": 2}, (D.y,)),
    "Bart": ({**SAMPLER, "k": twinforest.Chi(3, 2)}, (D.y,)),
    "CausalBart": ({**SAMPLER, "propensity": True, "k": 2}, (D.y > 0, D.w)),
    "DoubleSampleForest": ({"num_trees": 40, "seed": 1}, (D.y, D.w)),
    "PropensityForest": ({"num_trees": 40, "seed": 1}, (D.y, D.w)),
    "CausalKNN": ({}, (D.y, D.w)),
    "PartiallyLinear": ({"num_trees": 40, "seed": 1}, (D.y, D.w)),
}
NAMES = [*KINDS, *(f"bridge.{name}" for name in KINDS if hasattr(bridge, name))]


def fitted(name):
    side, kind = (bridge, name.removeprefix("bridge.")) if "." in name else (twinforest, name)
    settings, columns = KINDS[kind]
    return getattr(side, kind)(**settings).fit(X, *columns)


def answers(fit, new_rows=X.iloc[:6, ::-1]):
    if hasattr(fit, "run"):
        return {"predict": fit.predict(new_rows), **fit.copy().run(2, 2)._asdict()}
    questions = {
        "predict": lambda: [*fit.predict(), *fit.predict(new_rows)],
        "estimate": lambda: pd.concat([fit.estimate(), fit.estimate(new_rows)]),
        "average_treatment_effect": lambda: fit.average_treatment_effect().to_frame(),
        "variable_importance": lambda: fit.variable_importance(),
        "get_forest_weights": lambda: fit.get_forest_weights(new_rows).toarray(),
        "draws": lambda: fit.draws(),
    }
    return {name: np.asarray(ask(), dtype=float) for name, ask in questions.items() if hasattr(fit, name)}
