import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from tests.data import assert_close
from twinforest import OverlapWarning, RRandom, get_aipw_scores, get_ipw_scores, maq

CASES = json.loads(Path(__file__).with_name("from_r.json").read_text())["curves"]


def pair(result):
    return [result.estimate, result.std_error]


def arms(n=300, count=3, seed=0):
    rng = np.random.default_rng(seed)
    reward = rng.normal(0.5, 1, (n, count))
    return reward, 0.25 + rng.random((n, count)), reward + rng.normal(size=(n, count))


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["seed"]))
def test_the_curve_is_maqs(case):
    stream, shape = RRandom(case["seed"]), (case["n"], case["K"])
    reward = stream.rnorm(shape) + 0.5
    scores, cost = reward + stream.rnorm(shape), 0.25 + stream.runif(shape)
    weights, labels = 0.5 + stream.runif(case["n"]), np.floor(case["clusters"] * stream.runif(case["n"]))
    if case["rounded"]:
        reward, cost = reward.round(), np.ceil(2 * cost) / 2
    settings = {
        "sample_weight": weights if case["weighted"] else None,
        "clusters": labels if case["clusters"] else None,
        "budget": case["budget"] or None,
    }
    curve, baseline = (
        maq(reward, cost, scores, **settings, target_with_covariates=each, R=50, seed=case["seed"], match_r=True)
        for each in (True, False)
    )
    assert_close(pair(curve.average_gain(0.3)), case["gain"], 1e-13)
    assert_close(pair(baseline.average_gain(0.3)), case["gain_without"], 1e-13)
    assert_close(pair(curve.difference_gain(baseline, 0.3)), case["difference"], 1e-13)
    assert_close(pair(curve.integrated_difference(baseline, 0.3)), case["integrated"], 1e-13)
    assert_close(curve.predict(0.3).sum(axis=0), np.ravel(case["allocated"]), 1e-12)


@pytest.mark.parametrize("match_r", [False, True])
def test_rs_reference_values(match_r):
    stream = RRandom(1)
    X = stream.runif((200, 3))
    scores, cost = stream.rnorm((200, 3)) + X, stream.runif((200, 3), 0.1, 1)
    curve, baseline = (
        maq(X, cost, scores, R=200, target_with_covariates=each, match_r=match_r) for each in (True, False)
    )
    assert (len(curve.path), curve.departures) == (291, ())
    assert_close(pair(curve.average_gain(0.2)), [0.5456302029, 0.0715871997], 1e-10)
    assert_close(curve.predict(0.2).sum(axis=0), [48, 46, 49.0056155703], 1e-10)
    assert_close(pair(curve.difference_gain(baseline, 0.2)), [0.3497804732, 0.0664531919], 1e-10)
    if match_r:
        assert_close(pair(curve.integrated_difference(baseline, 0.2)), [0.1822221471, 0.0404241509], 1e-10)


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("spend", [0.0005, 0.1, 0.4])
def test_the_allocation_solves_the_linear_programme_and_earns_the_gain(spend, is_rounded):
    reward, cost, scores = arms(60)
    reward, cost = (reward.round(), np.ceil(cost * 2)) if is_rounded else (reward, cost)
    weights = np.random.default_rng(0).dirichlet(np.ones(60))[:, None]
    curve = maq(reward, cost, scores, sample_weight=weights)
    limits = np.vstack([(weights * cost).ravel(), np.kron(np.eye(60), np.ones(3))])
    best = -optimize.linprog(-(weights * reward).ravel(), limits, [spend, *np.ones(60)]).fun
    shares = weights * curve.predict(spend)
    found = [(shares * each).sum() for each in (reward, cost, scores)]
    assert_close(found, [best, spend, curve.average_gain(spend).estimate])
    whole = curve.predict(spend, "vector")
    assert (weights * cost)[whole[:, None] == [1, 2, 3]].sum() <= spend


def test_the_integrated_difference_is_an_area_and_scales_as_one():
    data, spends = arms(), np.linspace(0, 2, 2001)
    curve, baseline = (maq(*data, R=20, target_with_covariates=each) for each in (True, False))
    area = curve.integrated_difference(baseline, 2)
    heights = curve.average_gain(spends).estimate - baseline.average_gain(spends).estimate
    assert area.estimate == pytest.approx(np.trapezoid(heights, spends), rel=1e-5)
    assert area.departures == ("curve_area",)
    assert_close(
        pair(curve.scale(1000).integrated_difference(baseline.scale(1000), 2000)), np.multiply(pair(area), 1e6)
    )
    rs, its_baseline = (maq(*data, target_with_covariates=each, match_r=True) for each in (True, False))
    assert (
        rs.integrated_difference(its_baseline, 0.2).estimate > 4 * curve.integrated_difference(baseline, 0.2).estimate
    )


@pytest.mark.parametrize("target_with_covariates", [True, False])
def test_errors_are_right_with_unequal_clusters(target_with_covariates):
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(40), [5, 45] * 20)
    data = 1 + rng.random(1000), 1, 1 + rng.normal(size=1000)
    ours, rs = (
        maq(*data, R=200, clusters=clusters, target_with_covariates=target_with_covariates, match_r=each)
        for each in (False, True)
    )
    assert ours.average_gain(1).std_error == pytest.approx(1000**-0.5, rel=0.25)
    assert rs.average_gain(1).std_error > 2 * 1000**-0.5
    assert ours.departures == ("unequal_halves",)


def test_tied_rows_share_the_budget_whatever_their_order():
    w = np.arange(400) < 200
    scores = get_ipw_scores(5 + w + np.random.default_rng(0).normal(size=400), w)
    ours, rs = (maq(np.ones(400), 1, scores, R=100, match_r=each) for each in (False, True))
    assert ours.average_gain(0.25).estimate == pytest.approx(scores.mean() / 4)
    assert ours.average_gain(0.25).std_error == pytest.approx(scores.std() / 20 / 4, rel=0.2)
    assert rs.average_gain(0.25).estimate > 2.5
    assert_close(ours.predict(0.25), np.full((400, 1), 0.25))
    assert 35 < ours.predict(0.25, "vector")[w].sum() < 65
    assert ours.departures == ("tied_rewards",)


def test_a_tie_breaker_counts_as_it_is_whatever_the_weights():
    rng = np.random.default_rng(0)
    given = {"tie_breaker": rng.random(100), "sample_weight": 1 + rng.random(100)}
    ours, rs = (maq(np.full(100, 0.3), 0.7, np.ones(100), **given, match_r=each) for each in (False, True))
    assert ours.path["row"].tolist() == np.argsort(given["tie_breaker"]).tolist() != rs.path["row"].tolist()
    assert "tied_rewards" in ours.departures


def test_a_spend_below_the_first_step_buys_part_of_it():
    ours, rs = (maq([2.0, 1.0], 1, [4.0, 1.0], match_r=each) for each in (False, True))
    assert (ours.average_gain(0.25).estimate, ours.predict(0.25).ravel().tolist()) == (1, [0.5, 0])
    assert ours.average_gain(0.25).departures == ("first_step",)
    assert (rs.average_gain(0.25).estimate, rs.predict(0.25).any()) == (0, False)


def test_curves_on_other_clusters_are_not_paired():
    def difference(match_r):
        first, second = (maq(*arms(), R=20, clusters=each, match_r=match_r) for each in (None, np.arange(300) % 30))
        return first.difference_gain(second, 0.2)

    assert difference(match_r=True).std_error > 0.01
    with pytest.raises(ValueError, match="differ in their clusters"):
        difference(match_r=False)


def test_threads_do_not_change_the_errors():
    first, second = (maq(*arms(3000), R=80, num_threads=count).path for count in (1, 3))
    assert first.equals(second)


def test_labelled_rows_and_arms_are_matched():
    reward, _, scores = (pd.DataFrame(each, np.arange(300) + 5, ["a", "b", "c"]) for each in arms())
    wanted = maq(reward.to_numpy(), [1, 2, 3], scores.to_numpy())
    found = maq(reward, {"c": 3, "a": 1, "b": 2}, scores.iloc[::-1, ::-1])
    assert found.average_gain(0.5).estimate == wanted.average_gain(0.5).estimate
    assert set(found.path["arm"]) == {"a", "b", "c"}


def test_nothing_worth_buying_gives_a_flat_curve():
    for each in (True, False):
        curve = maq(-np.ones(10), 1, np.ones(10), R=10, target_with_covariates=each)
        assert pair(curve.average_gain(1)) == pair(curve.integrated_difference(curve, 1)) == [0, 0]
        assert not curve.predict(1).any()


def test_without_half_samples_there_is_no_interval():
    assert np.isnan(maq(*arms()).average_gain(0.2).lower)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda reward, cost, scores: maq(reward, 0, scores), "cost must be above 0"),
        (lambda reward, cost, scores: maq(reward[:, 1:], 1, scores), "subtract the control's column"),
        (lambda reward, cost, scores: maq(reward, cost, scores * np.nan), "scores is missing"),
        (lambda *data: maq(*data, clusters=np.arange(300) % 3), "at least four"),
        (lambda *data: maq(*data, budget=0.1).average_gain(0.2), "stops at budget=0.1"),
        (lambda *data: maq(*data, R=9).difference_gain(maq(*data, R=9, seed=1), 0.2), "differ in their seed"),
        (lambda *data: get_ipw_scores([1, 2, 3], list("abc"), [0.5, 0.3, 0.3]), "sum to 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(*arms())


def test_scores_follow_their_formula():
    rng = np.random.default_rng(0)
    y, w, means, chances = rng.normal(size=50), rng.integers(3, size=50), rng.normal(size=(50, 3)), [0.2, 0.3, 0.5]
    each = means + (w[:, None] == range(3)) * (y[:, None] - means) / chances
    names = np.array(list("abc"))
    assert_close(get_aipw_scores(y, w, means, chances), each[:, 1:] - each[:, :1])
    shuffled = pd.DataFrame(means, columns=names).iloc[:, ::-1]
    assert_close(get_aipw_scores(y, names[w], shuffled, chances, reference="b"), each[:, [0, 2]] - each[:, [1]])
    with pytest.warns(OverlapWarning):
        assert_close(get_ipw_scores(y, w > 0, 0.99)[:, 0], np.where(w > 0, y / 0.99, -y / 0.01))
