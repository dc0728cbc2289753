import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import twinforest
from tests.decisions.plain_search import nodes_of, plain_tree
from twinforest import PolicyTree, RRandom

CASES = json.loads(Path(__file__).with_name("from_r.json").read_text())["trees"]


def reward_of(tree, X, rewards):
    return np.asarray(rewards)[np.arange(len(X)), tree.predict(X)].sum()


def noisy(n=200, p=3, actions=2, seed=0):
    rng = np.random.default_rng(seed)
    X, rewards = rng.random((n, p)), rng.normal(size=(n, actions))
    rewards[:, 1] += 2 * X[:, 0] - 1
    return X, rewards


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["seed"]))
def test_the_tree_is_policytrees(case):
    stream = RRandom(case["seed"])
    uniform, rewards = stream.runif((case["n"], case["p"])), stream.rnorm((case["n"], case["K"]))
    rewards[:, 0] += 2 * uniform[:, 0] - 1
    X = np.floor(case["levels"] * uniform) if case["levels"] else uniform
    rewards = rewards.round() if case["rounded"] else rewards
    settings = {name: case[name] for name in ("depth", "search_depth", "split_step", "min_node_size")}
    tree = PolicyTree(**settings, match_r=True).fit(X, rewards)
    assert nodes_of(tree) == case["nodes"]
    assert reward_of(tree, X, rewards) == pytest.approx(case["reward"], abs=1e-10)
    ours = PolicyTree(**settings).fit(X, rewards)
    assert nodes_of(ours) == case["nodes"] or ours.departures_
    assert reward_of(ours, X, rewards) >= case["reward"] - 1e-10


@pytest.mark.parametrize(
    ("settings", "is_coarse", "reward", "nodes"),
    [
        ({}, False, 152.5890085340, [[2, 0.379873], [0, 0.647060], [1, 0.308292], 1, 0, 0, 2]),
        ({"split_step": 5, "min_node_size": 20}, False, 147.4063206308, [[2, 0.388078], [0, 0.692732], [1, 0.240812]]),
        ({}, True, 144, [[0, 0], [2, 0], [1, 2], 1, 2, 0, 1]),
        ({"depth": 3}, False, 181.7027107153, [[0, 0.529720], [0, 0.258166], [0, 0.782851]]),
        ({"depth": 3, "search_depth": 2}, False, 174.4960898232, [[2, 0.379873], [0, 0.258166], [1, 0.620410]]),
    ],
)
def test_rs_reference_values_hold_by_default(settings, is_coarse, reward, nodes):
    stream = RRandom(1)
    X = stream.runif((200, 3))
    rewards = stream.rnorm((200, 3)) + X
    X, rewards = (np.floor(4 * X), rewards.round()) if is_coarse else (X, rewards)
    tree = PolicyTree(**settings).fit(X, rewards)
    assert tree.departures_ == ()
    assert reward_of(tree, X, rewards) == pytest.approx(reward, abs=1e-9)
    assert [np.round(node, 6).tolist() for node in nodes_of(tree)[: len(nodes)]] == nodes


@given(st.integers(0, 2**31), st.integers(0, 4), st.sampled_from(["noise", "whole", "tenths", "perfect", "forbidden"]))
def test_the_fast_search_returns_the_tree_of_the_plain_one(seed, depth, kind):
    rng = np.random.default_rng(seed)
    n, p, actions = rng.integers(1, [300, 300, 200, 45, 14][depth]), rng.integers(1, 4), rng.integers(2, 5)
    X = np.floor(rng.random((n, p)) * rng.choice([2, 5, 30, 1e9], p))
    noise = rng.normal(size=(n, actions))
    rewards = {
        "noise": noise * 10.0 ** rng.integers(-8, 8) + rng.choice([0, 1e3]),
        "whole": noise.round(),
        "tenths": noise.round() / 10,
        "perfect": np.abs(noise) * ((X[:, :1] > np.median(X[:, 0])) == np.arange(actions)),
        "forbidden": np.where((rng.random((n, actions)) < 0.05) & (np.arange(actions) > 0), -np.inf, noise),
    }[kind]
    settings = {"split_step": rng.choice([1, 1, 3, 10]), "min_node_size": rng.choice([1, 1, 2, 15])}
    settings["search_depth"] = rng.integers(1, depth) if depth > 1 and rng.random() < 0.3 else None
    tree = PolicyTree(depth=depth, **settings, match_r=True).fit(X, rewards)
    assert nodes_of(tree) == plain_tree(X, rewards, depth, **settings)


def test_threads_do_not_change_a_deep_tree():
    X, rewards = noisy(1100, 5)
    X = np.floor(X * 12)
    assert len({str(PolicyTree(depth=3, num_threads=count).fit(X, rewards).nodes_) for count in (1, 3)}) == 1


@pytest.mark.parametrize("penalty", [-np.inf, -1e300, -1e18])
def test_a_forbidden_action_is_ruled_out_and_spoils_nothing_else(penalty):
    X, rewards = noisy()
    is_forbidden = np.c_[np.zeros(200, bool), X[:, 1] < 0.1]
    wanted = PolicyTree().fit(X, np.where(is_forbidden, -1e6, rewards))
    ours, rs = (PolicyTree(match_r=each).fit(X, np.where(is_forbidden, penalty, rewards)) for each in (False, True))
    assert ours.departures_ == ("forbidden_actions",)
    assert np.array_equal(ours.predict(), wanted.predict())
    assert reward_of(rs, X, np.where(is_forbidden, -1e6, rewards)) < reward_of(ours, X, rewards)


def test_a_tree_that_cannot_avoid_a_forbidden_action_is_refused():
    X, rewards = noisy()
    rewards[::7, 0] = rewards[1::7, 1] = -np.inf
    with pytest.raises(ValueError, match="still gives a forbidden action"):
        PolicyTree().fit(X, rewards)


def test_a_step_does_not_skip_the_one_cut_of_a_binary_covariate():
    X = np.c_[np.arange(200) >= 40, np.random.default_rng(0).random(200)]
    rewards = np.c_[np.zeros(200), np.where(X[:, 0], -1, 2)]
    ours, rs = (PolicyTree(depth=1, split_step=50, match_r=each).fit(X, rewards) for each in (False, True))
    assert (reward_of(ours, X, rewards), ours.departures_) == (80, ("skipped_cuts",))
    assert reward_of(rs, X, rewards) < 10


@pytest.mark.parametrize("n", [100, 3000])
def test_a_perfect_split_stands_alone(n):
    X = noisy(n)[0]
    rewards = np.c_[np.zeros(n), X[:, 1] - 0.5]
    ours, rs = (PolicyTree(match_r=each).fit(X, rewards) for each in (False, True))
    assert (len(ours.nodes_), ours.departures_) == (3, ("useless_splits",))
    assert len(rs.nodes_) > 3
    assert np.array_equal(ours.predict(), rs.predict())


def test_weights_count_as_repeated_rows():
    X, rewards = noisy()
    counts = np.where(np.arange(200) % 5, 1, 9)
    weighted = PolicyTree().fit(X, rewards, sample_weight=counts)
    assert np.array_equal(
        weighted.predict(X), PolicyTree().fit(X.repeat(counts, 0), rewards.repeat(counts, 0)).predict(X)
    )
    assert not np.array_equal(weighted.predict(X), PolicyTree().fit(X, rewards).predict(X))


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"age": rng.integers(20, 60, 300), "city": rng.choice(["Oslo", "<b>$1$", "Lyon"], 300)})
    X = X.assign(joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 20, 300), "D")).set_axis(
        X.index + 9
    )
    is_right = np.where(X["city"] == "Oslo", X["age"] <= 40, X["joined"] <= "2020-01-05")
    return X, pd.DataFrame({"wait": 0.0, "call": np.where(is_right, 1.0, -1.0)}, X.index)


def test_rules_are_in_the_users_own_terms(people):
    tree = PolicyTree().fit(*people)
    assert tree.summary().tables["Rules"].iloc[:, :2].to_numpy().tolist() == [
        ["city is not Oslo and joined <= 2020-01-05", "call"],
        ["city is not Oslo and joined > 2020-01-05", "wait"],
        ["city is Oslo and age <= 40", "call"],
        ["city is Oslo and age > 40", "wait"],
    ]
    assert str(tree).splitlines()[1:3] == ["if city is not Oslo:", "    if joined <= 2020-01-05:"]
    assert "age\n≤ 40" in [text.get_text() for text in tree.plot(ax=Figure().add_subplot()).texts]


def test_rows_and_columns_are_matched_by_label_and_a_tree_is_saved_whole(people, tmp_path):
    X, rewards = people
    tree = PolicyTree().fit(X, rewards[::-1])
    tree.save(tmp_path / "tree")
    for each in (tree, twinforest.load(tmp_path / "tree")):
        assert each.predict(X.iloc[:, ::-1], "name").tolist() == rewards.idxmax(axis=1).tolist()
        assert str(each) == str(tree)
    assert tree.nodes_["is_leaf"][tree.predict(X, "node.id")].all()


def test_the_value_is_the_mean_reward_of_other_rows():
    X, rewards = noisy(400)
    rewards = pd.DataFrame(rewards, columns=["no", "yes"])
    tree = PolicyTree().fit(X[:200], rewards[:200])
    value = tree.evaluate(X[200:], rewards.iloc[200:, ::-1]).table
    earned = rewards.to_numpy()[np.arange(200, 400), tree.predict(X[200:])]
    for name, values in {"policy": earned, "policy - all yes": earned - rewards["yes"][200:]}.items():
        assert value.loc[name].iloc[:2].tolist() == pytest.approx([values.mean(), values.std(ddof=1) / 200**0.5])


@pytest.mark.parametrize("rows", [slice(200), slice(None), slice(50, 100)])
@pytest.mark.parametrize("levels", [2, 1e9])
def test_the_training_rows_cannot_value_their_own_tree(rows, levels):
    X, rewards = noisy(400)
    X = np.floor(X * levels)
    tree = PolicyTree().fit(X[:200], rewards[:200])
    with pytest.raises(ValueError, match="was fitted on"):
        tree.evaluate(X[rows], rewards[rows])


def test_rows_that_coincide_by_chance_are_not_taken_for_training_rows():
    X, rewards = noisy(400)
    X, rewards = np.floor(X * 3), rewards.round()
    assert PolicyTree().fit(X[:200], rewards[:200]).evaluate(X[200:], rewards[200:]).std_error["policy"] > 0


@pytest.mark.filterwarnings("error")
def test_a_search_of_hours_says_so_before_it_starts():
    with pytest.raises(UserWarning, match=r"hours\. Lower depth"):
        PolicyTree(depth=4).fit(*noisy(20_000, 10))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, rewards: (X, rewards[:, 0]), "a column for each action"),
        (lambda X, rewards: (X, rewards[1:]), "199 values, but X has 200"),
        (lambda X, rewards: (np.where(X < 0.01, np.nan, X), rewards), "missing"),
        (lambda X, rewards: (X, np.where(rewards > 2, np.inf, rewards)), "missing or infinite"),
        (lambda X, rewards: (X, np.where(X[:, :1] < 0.1, -np.inf, rewards)), "for every action"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        PolicyTree().fit(*change(*noisy()))
