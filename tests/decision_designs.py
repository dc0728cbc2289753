"""Designs and a method for studies of the tests of heterogeneity, the groups' intervals and a policy's value."""

import numpy as np
from scipy import special
from sklearn.base import clone

from twinforest.validation.subjects import fit_on

COST = 1.0


def effect_at(X, slope):
    return 1 + slope * X[:, 0]


def trial(rng, n=600, slope=0.0, sizes=None, by_cluster=False, is_confounded=False, is_skewed=False, is_weighted=False):
    """The effect rises with x0. With `sizes`, x0 belongs to the cluster, and each cluster has a level and an effect of
    its own that no covariate explains.
    """
    clusters = None if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    n = n if sizes is None else len(clusters)
    X, own_level, own_effect = rng.normal(size=(n, 5)), 0, 0
    chances = special.expit(0.7 * X[:, 1]) if is_confounded else 0.2 if is_skewed else 0.5
    w = 1.0 * (rng.random(n) < chances)
    if sizes is not None:
        X[:, 0], own_level, own_effect = rng.normal(0, [[1], [0.5], [0.5]], (3, len(sizes)))[:, clusters]
        w = 1.0 * rng.permutation(np.arange(len(sizes)) % 2)[clusters] if by_cluster else w
    noise = (rng.exponential(size=n) - 1) * np.exp(X[:, 0] / 2) if is_skewed else rng.normal(size=n)
    y = X[:, 1] + own_level + w * (effect_at(X, slope) + own_effect) + noise
    given = {"clusters": clusters, "sample_weight": rng.uniform(0.2, 3, n) if is_weighted else None}
    # The last three targets depend on the fit, so the method gives its errors in them.
    truth = {"covariate's groups": 1 + slope * np.sqrt(2 / np.pi) * np.array([-1, 1])}
    truth |= {"difference": 2 * slope * np.sqrt(2 / np.pi), "ranked groups": np.zeros(4), "policy": np.zeros(2)}
    return {"X": X, "y": y, "w": w, "given": given, "slope": slope, "truth": truth}


def analyses(data, seed, estimator):
    X, slope = data["X"], data["slope"]
    given = {name: values for name, values in data["given"].items() if values is not None}
    fit = clone(estimator).set_params(seed=seed)
    fit_on(fit, X, data["y"], data["w"], **given)
    ranked, signs, policy = fit.group_effects(), fit.group_effects(X[:, 0] > 0), fit.learn_policy(COST)
    ranked_truths = np.bincount(codes := ranked.groups.cat.codes, effect_at(X, slope)) / np.bincount(codes)
    population = np.random.default_rng(seed).normal(size=(50_000, 5))
    gains = effect_at(population, slope) - COST
    value = np.mean(gains * policy.tree.predict(population))
    limits = ["estimate", "lower", "upper"]
    return {
        "heterogeneity": {"p_value": fit.test_heterogeneity().p_value},
        "joint, ranked": {"p_value": ranked.joint_p_value},
        "joint, covariate": {"p_value": fit.group_effects(0).joint_p_value},
        "covariate's groups": signs.table[limits].reset_index(drop=True),
        "difference": signs.differences[limits].iloc[0],
        "ranked groups": ranked.table[limits].sub(ranked_truths, axis=0),
        "policy": policy.table[limits].sub([value, value - gains.mean()], axis=0),
    }
