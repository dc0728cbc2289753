"""The hand-stepped sampler."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twinforest
from tests.bart.steps import random_data, random_step
from tests.data import changed, experiment
from twinforest import Bart, BartSampler, Chi, RRandom, bridge, validation

pytestmark = pytest.mark.filterwarnings("ignore:changing cut points")
D = experiment(n=80, p=3)
SMALL = {"n_trees": 5, "n_chains": 1, "seed": 1}
IN_R = "s <- dbarts::dbarts(X, y, control = dbarts::dbartsControl(n.trees = 5L, n.chains = 1L, rngSeed = 1L, {}), {})\n"


def in_r(code, control="n.threads = 1L", arguments="verbose = FALSE", **values):
    return bridge.run_r(IN_R.format(control, arguments) + code, **{"X": D.X, "y": D.y, **values})


def assert_alike(ours, theirs):
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(ours, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-8)
    elif ours is None or isinstance(ours, bool):
        assert ours is theirs
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8, strict=True)


@given(st.data())
def test_random_sequences_of_operations_equal_dbarts(data):
    draw = data.draw
    rng, binary, n = np.random.default_rng(draw(st.integers(0, 2**32 - 1))), draw(st.booleans()), 60
    X, y = random_data(rng, n, binary)
    seed = draw(st.integers(1, 2**31 - 1))
    options = {
        "n_trees": draw(st.integers(1, 8)),
        "n_chains": draw(st.integers(1, 3)),
        "n_thin": draw(st.integers(1, 2)),
        "n_samples": 4,
        "n_cuts": draw(st.sampled_from([100, 7])),
        "use_quantiles": draw(st.booleans()),
        "k": draw(st.sampled_from([None, 1.0, Chi(3, 1.5)])),
        "power": draw(st.sampled_from([2, 1])),
        "resid_prior": draw(st.sampled_from(["chisq", "fixed"])),
        "sigma": draw(st.sampled_from([None, 0.7])),
        "keep_trees": draw(st.booleans()),
        "seed": draw(st.sampled_from([seed, RRandom(seed)])),
        "offset": draw(st.sampled_from([None, rng.normal(size=n)])),
        "match_r": True,
    }
    sides = [kind(X, y, **copy.deepcopy(options)) for kind in (BartSampler, bridge.BartSampler)]
    calls = [("run", 5, 2)]
    for _ in range(14):
        for name, *arguments in calls:
            assert_alike(*(getattr(side, name)(*arguments) for side in sides))
        calls, n = random_step(rng, sides[0], n, binary)
    assert_alike(*(side.run(1, 1) for side in sides))
    if isinstance(options["seed"], RRandom):
        np.testing.assert_array_equal(*(side.seed.state for side in sides))


def test_the_defaults_are_those_of_dbarts():
    code = "r <- dbarts::dbarts(X, y, X[1:2, ], control = dbarts::dbartsControl(n.threads = 2L, rngSeed = 3L))$run()"
    theirs, ours = bridge.run_r(f"{code}; r", X=D.X, y=D.y), BartSampler(D.X, D.y, test=D.X[:2], seed=3).run()
    for name, values in theirs.items():
        np.testing.assert_allclose(getattr(ours, name), np.asarray(values).T, atol=1e-8)


@pytest.mark.parametrize("num_test", [80, 3])
def test_test_rows_follow_the_offset_as_in_dbarts(num_test):
    code = (
        "a <- s$run(0L, 1L)$test; s$setOffset(2); b <- s$run(0L, 1L)$test; s$setOffset(o); c(a, b, s$run(0L, 1L)$test)"
    )
    theirs = in_r(code, arguments="test = test, offset = 1", test=D.X[:num_test], o=D.effects)
    sampler, ours = BartSampler(D.X, D.y, test=D.X[:num_test], offset=1, **SMALL), []
    for offset in (1, 2, D.effects):
        sampler.set_offset(offset)
        ours.extend(sampler.run(0, 1).test.ravel())
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_a_stream_is_shared_with_the_users_own_draws():
    theirs = in_r("set.seed(4); replicate(3, { s$setOffset(rnorm(80)); s$run(0L, 1L)$sigma })")
    sampler, ours = BartSampler(D.X, D.y, **SMALL | {"seed": (stream := RRandom(4))}), []
    for _ in range(3):
        sampler.set_offset(stream.rnorm(80))
        ours.append(sampler.run(0, 1).sigma.item())
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


def saved_and_loaded(sampler, path):
    sampler.save(path)
    return twinforest.load(path)


@pytest.mark.parametrize("kind", [BartSampler, bridge.BartSampler])
@pytest.mark.parametrize(("binary", "seed"), [(False, 1), (True, RRandom(1))])
@pytest.mark.parametrize("way", [lambda s, _: s.copy(), lambda s, _: pickle.loads(pickle.dumps(s)), saved_and_loaded])
def test_a_copy_made_in_the_middle_of_a_run_goes_on_with_the_same_bits(kind, binary, seed, way, tmp_path):
    y, settings = D.y > 0 if binary else D.y, {"n_trees": 6, "n_chains": 2, "n_samples": 3, "k": Chi(3, 2)}
    sampler = kind(D.frame, y, test=D.frame[:3], offset=0.2, keep_trees=True, seed=copy.deepcopy(seed), **settings)
    sampler.run(10, 2)
    sampler.set_weights(1 + D.w)
    sampler.set_offset(D.effects / 3)
    sampler.set_predictor(D.X[:, 0] * 2, "x1", True, True)
    sampler.run(3, 2)
    sampler.sample_trees_from_prior()
    other = way(sampler, tmp_path / "sampler.twinforest")
    for ask in (lambda s: [s.predict(D.frame)], lambda s: s.run(3, 2), lambda s: [s.get_trees()["value"]]):
        for ours, theirs in zip(ask(sampler), ask(other), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    assert (type(other), other.get_params().keys(), other.event_) == (kind, sampler.get_params().keys(), sampler.event_)


def test_dbarts_cannot_copy_its_sampler():
    with pytest.raises(bridge.RError):
        in_r("s$run(5L, 0L); s$copy(); NULL")


def test_threads_do_not_change_the_draws():
    one, two = (BartSampler(D.X, D.y, n_threads=threads, seed=1).run(100, 20).train for threads in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_every_chain_predicts_from_its_current_trees():
    sampler = BartSampler(D.X, D.y, n_trees=5, n_chains=3, seed=1)
    np.testing.assert_allclose(sampler.run(20, 1).train, sampler.predict(D.X), atol=1e-12)
    with pytest.raises(bridge.RError, match="can crash"):
        bridge.BartSampler(D.X, D.y, n_trees=5, n_chains=3, seed=1).predict(D.X)


def test_squared_residuals_are_in_the_outcomes_units():
    ours, theirs = (kind(D.X, 10 * D.y, **SMALL) for kind in (BartSampler, bridge.BartSampler))
    truth = np.sum((10 * D.y - ours.run(5, 1).train) ** 2)
    theirs.run(5, 1)
    assert ours.get_sums_of_squared_residuals() == pytest.approx([truth])
    assert theirs.get_sums_of_squared_residuals() == pytest.approx([truth / np.ptp(10 * D.y)])
    assert ours.departures_ == ("squared_residuals",)


def test_setting_a_probit_sigma_to_1_changes_nothing():
    def fits(kind, sets):
        sampler = kind(D.X, D.y > 0, k=2, **SMALL)
        if sets:
            sampler.set_sigma(1)
        return sampler.run(5, 1).train, sampler.departures_

    assert_alike(fits(BartSampler, True)[0], fits(BartSampler, False)[0])
    assert fits(BartSampler, True)[1] == ("probit_sigma",)
    assert not np.allclose(fits(bridge.BartSampler, True)[0], fits(bridge.BartSampler, False)[0], atol=0.01)


def test_an_unchanged_model_keeps_sigmas_prior():
    def sigma(kind, changes, **settings):
        sampler = kind(D.X, D.y, **SMALL, **settings)
        if changes is not None:
            sampler.set_model(**changes)
        return sampler.run(5, 20).sigma, sampler.departures_

    assert_alike(sigma(BartSampler, {})[0], sigma(BartSampler, None)[0])
    assert sigma(BartSampler, {})[1] == ("sigma_prior",)
    assert sigma(bridge.BartSampler, {})[0].mean() > 1.1 * sigma(bridge.BartSampler, None)[0].mean()
    new = {"k": 4, "power": 1, "base": 0.5, "sigdf": 8, "sigquant": 0.5}
    assert_alike(sigma(BartSampler, new)[0], sigma(BartSampler, None, **new)[0])
    assert_alike(sigma(BartSampler, new, match_r=True)[0], sigma(bridge.BartSampler, new)[0])


def test_rows_of_weight_0_do_not_shrink_sigma():
    data = experiment(n=600)
    y = data.X[:, 1] + data.rng.normal(size=600)
    for match_r, expected in ((True, 0.6), (False, 0.95)):
        sampler = BartSampler(data.X, y, n_chains=1, seed=1, match_r=match_r)
        sampler.set_weights(data.w)
        assert sampler.run(200, 200).sigma.mean() == pytest.approx(expected, abs=0.1)
    assert sampler.departures_ == ("zero_weights",)


def test_a_refused_change_leaves_the_sampler_as_it_was():
    sampler = BartSampler(D.frame, D.y, use_quantiles=True, **SMALL)
    sampler.run(30, 0)
    untouched = sampler.copy()
    assert not sampler.set_predictor(np.zeros(80), "x2", update_cut_points=False)
    assert not sampler.set_predictor(D.frame * 0 + D.w[:, None], force_update=False, update_cut_points=False)
    with pytest.raises(ValueError, match="offset_test"):
        sampler.set_data(D.frame[:50], D.y[:50], offset=D.y[:50], test=D.frame[:3])
    np.testing.assert_array_equal(sampler.run(3, 1).train, untouched.run(3, 1).train)


def test_quantile_cuts_may_change_in_number():
    sampler = BartSampler(D.frame, D.y, use_quantiles=True, **SMALL)
    sampler.run(30, 0)
    coarse = D.X[:, 1].round()
    assert sampler.set_predictor(coarse, "x2", True, True)
    np.testing.assert_allclose(sampler.run(5, 1).train, sampler.predict(D.frame.assign(x2=coarse)), atol=1e-12)
    assert (sampler.get_trees().query("column == 'x2'")["value"] % 0.5 == 0).all()


def test_labelled_input_is_matched_by_label():
    frame = D.frame.assign(arm=np.where(D.w, "a", "b")).set_axis([f"r{row}" for row in range(80)])
    y, draws = pd.Series(D.y, frame.index), []
    for order in (slice(None), slice(None, None, -1)):
        sampler = BartSampler(frame, y, **SMALL)
        sampler.set_offset(y[order] / 2)
        sampler.set_response(y[order] + 1)
        sampler.set_weights(y[order].abs())
        sampler.set_predictor(frame[["x3", "arm"]].iloc[order, order], ["x3", "arm"], True)
        draws.append(sampler.run(5, 1).train)
    np.testing.assert_array_equal(*draws)


def test_it_is_the_sampler_behind_bart():
    fit = Bart.classic(n_trees=5, n_burn=7, n_samples=4, seed=1).fit(D.X, D.y)
    sampler = BartSampler(D.X, D.y, n_samples=4, keep_trees=True, **SMALL)
    assert_alike(sampler.run(7).train, fit.draws())
    assert_alike(sampler.get_trees(), fit.get_trees())


def test_compare_runs_a_sampler_and_its_steps():
    def steps(sampler):
        sampler.set_offset(D.effects)
        sampler.run(5, 0)
        return sampler.get_sums_of_squared_residuals()

    sampler = BartSampler(D.X, D.y, n_trees=5, n_burn=10, n_samples=10, seed=1)
    assert validation.compare(sampler, D.X, D.y, test=D.X[:3]).table["agrees"].to_dict() == dict.fromkeys(
        ["split counts", "sigma draws", "predictions", "new points"], True
    )
    stepped = validation.compare(sampler, D.X, D.y, steps=steps)
    assert (stepped.first_difference, stepped.explained_by_departures) == ("own steps", True)
    other = bridge.BartSampler(D.X, D.y, n_trees=5, n_burn=10, n_samples=10, seed=1, k=3)
    assert not validation.compare(sampler, D.X, D.y, reference=other)
    assert validation.compare(sampler, D.X, D.y > 0).explained_by_departures


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.set_offset(np.zeros(79)), "offset has 79 values"),
        (lambda s: s.set_offset(changed(D.y, 2, np.nan)), "offset is missing"),
        (lambda s: s.set_response(changed(D.y, 2, np.inf)), "y is missing or infinite"),
        (lambda s: s.set_weights(-D.w), "negative"),
        (lambda s: s.set_sigma([1, 2]), "2 values, but there are 1 chain"),
        (lambda s: s.set_sigma(0), "sigma must"),
        (lambda s: s.set_predictor(D.X[:5]), "use set_data"),
        (lambda s: s.set_predictor(D.X, 0), "3 columns, but column names 1"),
        (lambda s: s.set_predictor(changed(D.y, 2, np.nan), 0), "has not learnt"),
        (lambda s: s.set_test_predictor(D.y, 0), "no test rows"),
        (lambda s: s.get_latents(), "Only a binary"),
        (lambda s: s.run(-1, 1), "n_burn must"),
        (lambda s: s.run(0, 2 * 10**9), "GB of memory"),
        (lambda _: BartSampler(D.X, D.w).set_response(D.y), "one other value"),
        (lambda _: BartSampler(D.X, D.w).set_weights(D.w), "zero weights"),
        (lambda _: BartSampler(D.X, D.w).get_sums_of_squared_residuals(), "binary outcome has no"),
        (lambda s: validation.r_twin(s), "holds its data"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(BartSampler(D.X, D.y, **SMALL))
