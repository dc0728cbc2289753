"""`cross_validate_bart` against `xbart`."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data import experiment
from twinforest import Chi, RRandom, bridge, cross_validate_bart, read_table, validation

D = experiment(n=100, p=3)
SMALL = {"n_trees": 10, "n_reps": 2, "n_samples": 30, "n_burn": (40, 30, 20), "seed": 1}


@settings(max_examples=60)
@given(st.data())
def test_any_options_equal_xbart(data):
    draw = data.draw
    rng, n, binary = (
        np.random.default_rng(draw(st.integers(0, 2**32 - 1))),
        draw(st.integers(30, 90)),
        draw(st.booleans()),
    )
    X, seed = np.column_stack([rng.normal(size=n), rng.random(n), rng.integers(3, size=n)]), draw(st.integers(1, 10**6))
    y = X[:, 0] + rng.normal(size=n)
    method, n_test = draw(
        st.sampled_from([("k-fold", None), ("k-fold", 3), ("random subsample", None), ("random subsample", 0.35)])
    )
    options = {
        "method": method,
        "n_test": n_test,
        "n_trees": draw(st.sampled_from([4, [2, 6], [5, 1]])),
        "k": draw(st.sampled_from([2, [1, 4, 2], Chi(3, 1.5)])),
        "power": draw(st.sampled_from([2, [3, 1]])),
        "base": draw(st.sampled_from([0.95, [0.5, 0.9]])),
        "loss": draw(st.sampled_from([None, "mcr", "rmse"] if binary else [None])),
        "n_reps": draw(st.integers(1, 3)),
        "n_burn": (7, 5, 3),
        "n_samples": 6,
        "n_cuts": draw(st.sampled_from([100, 6])),
        "use_quantiles": draw(st.booleans()),
        "sigma": draw(st.sampled_from([None, 0.5])),
        "sigdf": draw(st.sampled_from([3, 8])),
        "sample_weight": draw(st.sampled_from([None, rng.uniform(0.3, 3, n)])),
        "n_threads": draw(st.integers(1, 3)),
        "seed": draw(st.sampled_from([seed, RRandom(seed)])),
        "match_r": True,
    }
    copies = [copy.deepcopy(options) for _ in "ab"]
    ours = cross_validate_bart(X, y > 0 if binary else y, **copies[0])
    pd.testing.assert_frame_equal(
        ours, bridge.cross_validate_bart(X, y > 0 if binary else y, **copies[1]), rtol=0, atol=1e-8
    )
    if isinstance(options["seed"], RRandom):
        np.testing.assert_array_equal(*(each["seed"].state for each in copies))


def test_the_defaults_are_those_of_xbart():
    theirs = bridge.run_r("c(dbarts::xbart(X, y, n.threads = 1, seed = 3))", X=D.X, y=D.y)
    np.testing.assert_allclose(cross_validate_bart(D.X, D.y, seed=RRandom(3))["loss"], theirs, atol=1e-8)


def test_threads_do_not_change_the_table_and_r_gives_it_too():
    one, three = (cross_validate_bart(D.X, D.y, **SMALL | {"n_reps": 12}, n_threads=each) for each in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    assert one.attrs == {"loss": "rmse", "departures": (), "seed": 1}
    assert validation.compare(cross_validate_bart, D.X, D.y, **SMALL | {"n_reps": 12}).table.loc["losses", "agrees"]


def test_cells_are_labelled_rightly_where_xbart_mixes_them_up():
    y = 10 * np.sin(D.X[:, 0]) + 5 * D.X[:, 1] + np.random.default_rng(1).normal(size=100)
    table = cross_validate_bart(D.X, y, **SMALL | {"n_trees": [30, 1], "k": [2, 200]})
    assert table[["n_trees", "k", "replication"]].to_numpy().tolist() == [
        [trees, k, replication] for trees in (30, 1) for k in (2, 200) for replication in (0, 1)
    ]
    means = table.groupby(["n_trees", "k"])["loss"].mean()
    assert means[30, 2] < means[1, 2] < means[30, 200] == pytest.approx(y.std(), rel=0.1)
    code = """colMeans(dbarts::xbart(X, y, n.trees = c(30, 1), k = c(200, 2), n.reps = 2,
        n.threads = 1, seed = 1))["1", "200"]"""
    assert bridge.run_r(code, X=D.X, y=y) < y.std() / 2


def test_probit_has_its_own_sigma():
    data = experiment(n=300, p=3)
    report = validation.compare(cross_validate_bart, data.X, data.y > 0, **SMALL | {"n_trees": 50, "k": 2})
    assert (report.departures, report.explained_by_departures) == (("probit_sigma",), True)
    ours, theirs = (side.fit.found["losses"]["loss"].mean() for side in (report.ours, report.reference))
    assert ours < theirs - 0.03
    assert np.isfinite(cross_validate_bart(data.X, data.y > 0, n_reps=2, seed=1)["loss"]).all()


def test_equal_weights_do_not_change_the_rmse():
    plain = cross_validate_bart(D.X, D.y, **SMALL)["loss"]
    ours, theirs = (
        kind(D.X, D.y, sample_weight=np.ones(100), **SMALL)
        for kind in (cross_validate_bart, bridge.cross_validate_bart)
    )
    np.testing.assert_allclose(ours["loss"], plain)
    np.testing.assert_allclose(theirs["loss"], plain / np.sqrt(20))
    assert ours.attrs["departures"] == ("weighted_loss",)


def test_offsets_go_with_their_rows():
    offset = 20 * np.random.default_rng(1).normal(size=100)
    shifted = cross_validate_bart(D.X, D.y + offset, offset=offset, **SMALL)
    pd.testing.assert_frame_equal(shifted, cross_validate_bart(D.X, D.y, **SMALL), atol=1e-8)
    with pytest.raises(ValueError, match="does not divide an offset"):
        bridge.cross_validate_bart(D.X, D.y + offset, offset=offset)


def test_a_loss_of_ones_own():
    def rmse(y, draws, weights):
        return np.sqrt(np.mean((y - draws.mean(axis=0)) ** 2))

    pd.testing.assert_frame_equal(*(cross_validate_bart(D.X, D.y, loss=loss, **SMALL) for loss in (rmse, "rmse")))


def test_the_table_is_saved_and_read_again(tmp_path):
    table = cross_validate_bart("y ~ . - x3", D.frame.assign(y=D.y), **SMALL)
    table.to_parquet(tmp_path / "losses.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "losses.parquet"), table, check_dtype=False)
    pd.testing.assert_frame_equal(table, cross_validate_bart(D.X[:, :2], D.y, **SMALL))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_test": 2}, "n_test must"),
        ({"n_test": 101}, "n_test must"),
        ({"method": "random subsample", "n_test": 0.001}, "tests 0 of 100"),
        ({"k": [2, 2]}, "only once"),
        ({"k": [2, Chi()]}, "one Chi"),
        ({"n_trees": []}, "at least one"),
        ({"base": [0.5, 1]}, "base must"),
        ({"loss": "log"}, "needs an outcome with two values"),
        ({"n_burn": (1, 2)}, "one number or three"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        cross_validate_bart(D.X, D.y, **arguments)
