import itertools
import math

import numpy as np
import pytest
import shap
from matplotlib import pyplot

import twinforest
from tests.data import assert_close
from tests.decisions.fits import CHANCES, EVERY_KIND, FOREST, WEIGHTS, W, X, Y, contrast_of, fitted
from twinforest import CausalForest
from twinforest.core.decisions.shapley import sampled_values

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning")


def brute_force(effects_at, points, background):
    """From every coalition's mean prediction, with the other covariates taken from the background."""
    p, values = points.shape[1], np.zeros(points.shape)
    for known in itertools.product([False, True], repeat=p):
        mixed = np.where(known, points[:, None], background).reshape(-1, p)
        worth, size = effects_at(mixed).reshape(len(points), -1).mean(axis=1), sum(known)
        shares = [1 / (size * math.comb(p, size)) if each else -1 / ((p - size) * math.comb(p, size)) for each in known]
        values += np.outer(worth, shares)
    return values


@pytest.mark.parametrize("name", [name for name in EVERY_KIND if name != "partially linear"])
def test_values_add_up_to_the_prediction_and_rank_the_driver_first(name):
    fit, known = fitted(name), {"w_hat": CHANCES[:30]} if name == "binary bart" else {}
    found = fit.shap_values(X.iloc[:30, ::-1], **contrast_of(name), **known, background_size=8)
    assert_close(found.values.sum(axis=1) + found.base_values, fit.predict(X[:30], **known).reshape(30, -1)[:, 0])
    assert found.importance.index[0] == "x1"
    assert found.feature_names == [*X, *["(propensity)"] * len(known)]
    assert found.to_frame().index.equals(X.index[:30])


@pytest.mark.parametrize("kind", [CausalForest, twinforest.DoubleSampleForest])
def test_values_are_within_five_percent_of_brute_force(kind):
    rng = np.random.default_rng(0)
    data, w = rng.random((2000, 4)), rng.integers(2, size=2000)
    fit = kind(num_trees=300, seed=1).fit(data, 5 * data[:, 1] + 2 * data[:, 0] * w + rng.normal(size=2000) / 2, w)
    points = rng.random((12, 4))
    found, wanted = fit.shap_values(points), brute_force(fit.predict, points, data)
    assert np.linalg.norm(found.values - wanted) < 0.05 * np.linalg.norm(wanted)
    assert found.importance["x0"] > 3 * found.importance["x1"]


def test_sampled_values_are_exact_for_interactions_of_pairs():
    def effects_at(x):
        return x[:, 0] * x[:, 1] + np.sin(x[:, 2]) * x[:, 0] + x[:, 3]

    points, background = np.random.default_rng(0).normal(size=(2, 7, 4))
    assert_close(
        sampled_values(effects_at, points, background, np.arange(4))[0], brute_force(effects_at, points, background)
    )


def test_deep_trees_gaps_weights_other_units_and_threads():
    rng = np.random.default_rng(0)
    data, w = np.where(rng.random((3000, 30)) < 0.05, np.nan, rng.normal(size=(3000, 30))), rng.integers(2, size=3000)
    forest = CausalForest(num_trees=60, min_node_size=1, honesty_prune_leaves=False, num_threads=1, seed=1)
    forest.fit(data, 1e-8 * rng.normal(size=3000), w, sample_weight=np.arange(3000) % 4)
    found = forest.shap_values(data[:40])
    assert_close(1e8 * (found.values.sum(axis=1) + found.base_values), 1e8 * forest.predict(data[:40]))
    assert np.array_equal(forest.set_params(num_threads=3).shap_values(data[:40]).values, found.values)


def test_a_covariate_that_is_never_used_gets_nothing():
    found = (
        CausalForest(**FOREST).fit(X.assign(one=1.0, word="same"), Y, W).shap_values(X[:5].assign(one=2.0, word="same"))
    )
    assert (found.to_frame()[["one", "word"]] == 0).all(axis=None)


def test_each_coefficient_of_a_linear_model_forest_is_explained():
    forest = twinforest.LMForest(**FOREST).fit(X, np.c_[Y, -Y * WEIGHTS], np.c_[W, WEIGHTS])
    for place in range(4):
        found = forest.shap_values(X[:9], contrast=place)
        assert_close(found.values.sum(axis=1) + found.base_values, forest.predict(X[:9])[:, place])


@pytest.mark.filterwarnings("ignore")
def test_the_shap_package_draws_them():
    explanation = fitted("forest").shap_values(X[:50]).to_shap()
    assert shap.plots.beeswarm(explanation, show=False).get_yticklabels()[-1].get_text() == "x1"
    pyplot.close("all")
    labels = [
        each.get_text() for each in shap.plots.waterfall(explanation[0], show=False).figure.axes[0].get_yticklabels()
    ]
    pyplot.close("all")
    assert f"{X['city'].iloc[0]} = city" in labels


def test_rows_need_their_propensities_only_if_predictions_do():
    with pytest.raises(ValueError, match="Pass w_hat="):
        fitted("binary bart").shap_values(X[:2])
    with pytest.raises(ValueError, match="no use"):
        fitted("forest").shap_values(X[:2], w_hat=0.5)
