import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import assert_close
from tests.decisions.fits import ARMS, CLUSTERS, EFFECTS, FOREST, WITH_SCORES, N, W, X, Y, fitted
from twinforest import CausalForest, InstrumentalForest, PolicyTree, RRandom, bridge

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning")


def test_rs_reference_scores():
    stream = RRandom(1)
    data = stream.runif((200, 3))
    rewards, _, w = stream.rnorm((200, 3)) + data, stream.runif(600), stream.rbinom(200, 1, 0.5)
    forest = CausalForest(num_trees=200, seed=42).fit(data, rewards[:, 0] * w + rewards[:, 1], w)
    assert_close(forest.double_robust_scores().mean(axis=0), [0.3838193343, 0.7693644683], 1e-10)


@pytest.mark.parametrize("name", [name for name in WITH_SCORES if name != "clustered"])
def test_the_arms_scores_differ_by_the_average_effect(name):
    scores, average = fitted(name).double_robust_scores(), fitted(name).average_treatment_effect().to_frame()
    assert_close((scores[:, 1:] - scores[:, :1]).mean(axis=0), average["estimate"])


@pytest.mark.parametrize("name", ["forest", "instrumental", "survival", "multi-arm", "grf"])
def test_conditional_means_differ_by_the_effects_and_average_to_the_outcomes_mean(name):
    fit = fitted(name)
    means, chances = fit.conditional_means(), fit.w_hat_ if name == "multi-arm" else np.c_[1 - fit.w_hat_, fit.w_hat_]
    assert_close(means[:, 1:] - means[:, :1], fit.predict().reshape(N, -1))
    assert_close((means * chances).sum(axis=1), fit.y_hat_.ravel())


def test_an_outcome_is_chosen_by_name_or_position():
    forest = twinforest.MultiArmCausalForest(**FOREST).fit(X, pd.DataFrame({"pay": Y, "days": -Y}, X.index), ARMS)
    scores = forest.double_robust_scores(outcome="days")
    assert_close(scores[:, 1:] - scores[:, :1], forest.get_scores()[:, 2:])
    assert_close(forest.double_robust_scores(), -scores)


def test_new_rows_do_not_borrow_the_training_rows_nuisances():
    ours, rs, new = fitted("forest"), CausalForest(**FOREST, match_r=True).fit(X, Y, W), X[::-1]
    assert_close(rs.conditional_means(new)[:, 0], rs.y_hat_ - rs.w_hat_ * rs.predict(new))
    with pytest.raises(ValueError, match="New rows need their own"):
        ours.conditional_means(new)
    assert_close(ours.conditional_means(new, y_hat=2, w_hat=0.5)[:, 1], 2 + ours.predict(new) / 2)


@pytest.mark.parametrize("name", ["instrumental", "survival"])
def test_a_cost_is_not_halved(name):
    ours = fitted(name)
    rs = ours.set_params(match_r=True)._refit(np.arange(N), 1, is_quick=False)
    ours.set_params(match_r=False)
    shares = [PolicyTree(depth=1).fit(X, fit.double_robust_scores() - [0, 2]).predict().mean() for fit in (ours, rs)]
    assert shares == pytest.approx([np.mean(EFFECTS > 2), np.mean(EFFECTS > 1)], abs=0.12)
    assert np.array_equal(ours.double_robust_scores(), ours.double_robust_scores())


@pytest.mark.parametrize("side", [twinforest, bridge])
def test_under_match_r_the_compliance_comes_from_a_default_forest_and_rs_stream(side):
    data = {"X": X.iloc[:200, :3].to_numpy(), "y": Y[:200], "w": (W * (np.arange(N) % 9 > 0))[:200], "z": W[:200]}
    code = """forest <- grf::instrumental_forest(X, y, w, z, num.trees = 200, seed = 1); set.seed(3)
        first <- grf::causal_forest(X, w, z, Y.hat = forest$W.hat, W.hat = forest$Z.hat)
        grf::get_scores(forest, compliance.score = predict(first)$predictions)"""
    forest = side.InstrumentalForest(**FOREST, match_r=True).fit(**data)
    assert_close(forest.double_robust_scores(seed=RRandom(3)), np.outer(bridge.run_r(code, **data), [-1, 1]))


@pytest.mark.parametrize("name", [name for name in WITH_SCORES if name != "binary bart"])
def test_a_learned_policy_treats_those_who_gain_more_than_it_costs(name):
    policy = fitted(name).learn_policy(1, depth=1)
    treated = policy.predict(X, "action") > 0
    assert np.mean(treated == (EFFECTS > 1)) > 0.75
    truth = np.mean(((EFFECTS - 1) * treated)[policy.held_out])
    assert abs(policy.estimate.iloc[0] - truth) < 3 * policy.std_error.iloc[0]
    assert policy.shares.iloc[0] == pytest.approx(1 - treated[policy.held_out].mean(), abs=0.05)


def test_the_value_comes_from_whole_clusters_that_did_not_choose_the_tree():
    policy = fitted("clustered").learn_policy(1, holdout=0.25)
    assert pd.Series(policy.held_out).groupby(CLUSTERS).mean().value_counts().to_dict() == {0: 45, 1: 15}
    assert policy.tree.nodes_["size"][0] == 450
    forest = fitted("forest")
    policy, rewards = forest.learn_policy(1), forest.double_robust_scores() - [0, 1]
    again = policy.tree.evaluate(X[policy.held_out], rewards[policy.held_out])
    assert_close(again.table.iloc[1:], policy.table)


def test_a_lower_outcome_can_be_the_better_one():
    higher = fitted("forest").learn_policy(1, covariates=["x1", "city"])
    lower = CausalForest(**FOREST).fit(X, -Y, W).learn_policy(1, covariates=["x1", "city"], minimize=True)
    assert np.mean(higher.predict(X[["city", "x1"]]) == lower.predict(X)) > 0.95


def test_each_arm_has_its_own_cost():
    assert set(fitted("multi-arm").learn_policy({"low": 1, "high": 100}).predict(X)) == {"none", "low"}


def test_gaps_are_filled_alike_in_the_fit_and_for_new_rows():
    gappy = X.mask(np.arange(N)[:, None] % 10 == np.arange(4))
    policy = CausalForest(**FOREST).fit(gappy, Y, W).learn_policy(1)
    assert policy.filled["x1"] == pytest.approx(gappy["x1"].median(), abs=0.02)
    assert np.array_equal(policy.predict(gappy), policy.tree.predict(gappy.fillna(policy.filled), "name"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("dose").learn_policy(), "is a dose"),
        (lambda: fitted("dose").double_robust_scores(), "is a dose"),
        (lambda: InstrumentalForest(**FOREST).fit(X, Y, W + X["x3"] / 9, W).double_robust_scores(), "is a dose"),
        (lambda: fitted("forest").learn_policy(holdout=0.001), "each needs two"),
        (lambda: fitted("forest").learn_policy([1, 2, 3]), "cost has 3 values"),
        (lambda: fitted("forest").learn_policy(covariates=["age"]), "'age' is not a column"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
