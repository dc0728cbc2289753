"""Balance, the spread over seeds, and the R-loss."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.model_selection import GridSearchCV, cross_val_score

import twinforest
from tests.data import assert_close
from tests.decisions.fits import CHANCES, CLUSTERS, EFFECTS, FOREST, SAMPLER, WITH_SCORES, N, W, X, Y, fitted
from twinforest import CausalForest, RLoss

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning", "ignore::twinforest.OverlapWarning")


@pytest.mark.parametrize("target_sample", ["all", "treated", "control", "overlap"])
def test_weighting_by_the_true_propensity_removes_the_imbalance(target_sample):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": rng.normal(size=20_000), "pay": np.where(rng.random(20_000) < 0.2, np.nan, 1.0), "one": 1}
    )
    chances = special.expit(0.5 * data["age"] + data["pay"].isna())
    w = rng.random(20_000) < chances
    forest = CausalForest(num_trees=50, seed=1).fit(data, rng.normal(size=20_000), w, y_hat=0, w_hat=chances)
    table, arms = forest.covariate_balance(target_sample), data["age"].groupby(w)
    assert list(table.index) == ["age", "pay is missing"]
    assert table["before"]["age"] == pytest.approx(arms.mean().diff().iloc[1] / np.sqrt(arms.var(ddof=0).mean()))
    assert table["after"].abs().max() < 0.04 < 0.3 < table["before"].min()
    if target_sample in ("treated", "control"):
        assert table[f"weighted_{target_sample}"]["age"] == pytest.approx(table[target_sample]["age"])


def test_a_dose_is_judged_by_correlations():
    dose = X["x3"] + np.random.default_rng(0).normal(size=N)
    table = CausalForest(**FOREST).fit(X, Y, dose).covariate_balance()
    assert table["before"]["x3"] == pytest.approx(dose.corr(X["x3"]))
    assert abs(table["after"]["x3"]) < 0.15


@pytest.mark.parametrize("name", [name for name in WITH_SCORES if name != "multi-arm"])
def test_a_refit_with_the_same_seed_is_the_same_fit(name):
    fit = fitted(name)
    again = fit._refit(np.arange(N), fit.seed_, is_quick=False)
    assert_close(again.predict(), fit.predict())
    assert again.treated_ == fit.treated_


def test_distant_seeds_show_the_spread_that_neighbouring_ones_hide():
    def first_effect(seed):
        return CausalForest(num_trees=200, seed=seed).fit(X, Y, W).predict(X[:20])

    forest = fitted("forest")
    before, spread = forest.predict(), forest.seed_spread(lambda fit: fit.predict(X[:20]))
    assert spread.sd.mean() > 3 * np.std([first_effect(seed) for seed in (1, 2, 3)], axis=0, ddof=1).mean()
    assert spread.runs.equals(twinforest.seed_spread(first_effect).runs)
    assert np.diff(spread.runs.index).min() > 10**8
    assert (forest.seed, forest.predict().tolist()) == (1, before.tolist())


def test_any_result_can_be_followed_over_seeds():
    def figures(fit):
        return {"average": fit.average_treatment_effect(), "city": fit.group_effects("city"), "first": fit.predict()[0]}

    names = set(fitted("multi-arm").seed_spread(num_seeds=2).table.index)
    assert "high - none: estimate" in names
    names = set(fitted("forest").seed_spread(figures, num_seeds=2).table.index)
    assert {"average: std_error", "city: joint_p_value", "city: Oslo: estimate", "first"} <= names
    with pytest.raises(ValueError, match="made of numbers"):
        twinforest.seed_spread(str)


def test_the_r_loss_orders_candidates_by_their_true_error():
    loss = RLoss(X, Y, W, y_hat=2 * X["x2"] + EFFECTS / 2, w_hat=0.5, seed=1)
    table = loss.compare({"flipped": 2 - EFFECTS, "forest": CausalForest(num_trees=100), "truth": EFFECTS})
    assert list(table.index) == ["truth", "forest", "(constant effect)", "flipped"]
    assert table["r_loss"]["truth"] == pytest.approx(np.mean((Y - 2 * X["x2"] - W * EFFECTS) ** 2))
    assert table["lower"]["truth"] < EFFECTS.var() / 4 < table["upper"]["truth"]
    assert table.equals(loss.compare({"flipped": 2 - EFFECTS, "forest": CausalForest(num_trees=100), "truth": EFFECTS}))


def test_a_candidate_that_memorises_its_rows_gains_nothing():
    loss = RLoss(X, 2 * X["x2"] + np.random.default_rng(1).normal(size=N), W, clusters=CLUSTERS, w_hat=CHANCES, seed=1)
    table = loss.compare({"knn": twinforest.CausalKNN(k=2), "bart": twinforest.CausalBart(**SAMPLER, n_trees=10)})
    assert table["upper"]["knn"] < 0
    assert all(set(CLUSTERS[seen]).isdisjoint(CLUSTERS[unseen]) for seen, unseen in loss.folds)


@pytest.mark.parametrize("data", [X, X.iloc[:, :3].to_numpy()], ids=type)
def test_it_is_a_scorer_for_any_folds(data):
    loss, forest = RLoss(data, Y, W, seed=1), CausalForest(num_trees=100, seed=1)
    scores = cross_val_score(forest, data, Y, params={"w": W}, scoring=loss, cv=loss.folds, error_score="raise")
    assert -scores.mean() == pytest.approx(loss.compare({"forest": forest})["r_loss"]["forest"])
    search = GridSearchCV(forest, {"min_node_size": [60, 5]}, scoring=loss, cv=3, error_score="raise")
    assert search.fit(data, Y, w=W).best_params_ == {"min_node_size": 5}


def test_a_scorer_refuses_rows_that_it_cannot_find():
    data, y = (X.iloc[:, :2] > 0).to_numpy(), Y > 0
    loss, forest = RLoss(data, y, W, seed=1), CausalForest(**FOREST).fit(data, y, W)
    with pytest.raises(ValueError, match="cv=loss"):
        loss(forest, data[:50], y[:50])
    with pytest.raises(ValueError, match="not among"):
        loss(forest, data[:50] + 5, y[:50])
