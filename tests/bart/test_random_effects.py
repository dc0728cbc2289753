"""BART with random intercepts."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data import experiment, rmse
from twinforest import Chi, RandomEffectsBart, RRandom, bridge, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=200, p=3)
GROUPS = np.arange(200) % 10
INTERCEPTS = np.random.default_rng(1).normal(size=10) * 2
Y = D.y + INTERCEPTS[GROUPS]
SMALL = {"n_trees": 10, "n_burn": 50, "n_samples": 50, "n_chains": 2}
IN_R = """fit <- dbarts::rbart_vi(X, y, group.by = g, n.trees = 10, n.burn = 50, n.samples = 50, n.chains = 2,
    verbose = FALSE, {})
"""


def in_r(code, arguments="n.threads = 1, seed = 1", **values):
    found = bridge.run_r(IN_R.format(arguments) + code, **{"X": D.X, "y": Y, "g": GROUPS, **values})
    return {name: np.asarray(each) for name, each in found.items()} if isinstance(found, dict) else np.asarray(found)


def assert_close(ours, theirs, scale=1):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6 * scale, strict=True)


@pytest.mark.parametrize(("threads", "seed"), [(1, RRandom(1)), (2, 1)])
def test_both_of_rbart_vis_ways_to_seed_are_followed(threads, seed):
    theirs = in_r('fit[c("yhat.train", "ranef", "tau", "sigma")]', f"n.threads = {threads}, seed = 1")
    for kind in (RandomEffectsBart, bridge.RandomEffectsBart):
        fit = kind(**SMALL, seed=copy.deepcopy(seed)).fit(D.X, Y, clusters=GROUPS)
        for ours, name in zip((fit.draws(), fit.ranef_, fit.tau_, fit.sigma_), theirs, strict=True):
            assert_close(ours, theirs[name])
        assert fit.departures_ == ()


@pytest.mark.parametrize("binary", [False, True])
def test_a_run_with_the_defaults_equals_rbart_vi(binary):
    estimator = RandomEffectsBart(seed=5, n_chains=2, k=2 if binary else None)
    report = validation.compare(estimator, D.X, Y > 0 if binary else Y, clusters=GROUPS)
    assert report.agrees, report
    assert {"intercepts", "split counts", "intervals", "new points"} < set(report.table.index)


@settings(max_examples=40)
@given(st.data())
def test_any_options_equal_rbart_vi(data):
    draw = data.draw
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32 - 1))), draw(st.integers(30, 120))
    X, clusters = rng.normal(size=(n, 3)), rng.integers(draw(st.integers(2, 12)), size=n)
    y = X[:, 0] + rng.normal(size=12)[clusters] + rng.normal(size=n)
    y = y > np.median(y) if draw(st.booleans()) else y * draw(st.sampled_from([1, 0.3, 5]))
    scale, seed = max(1, np.std(y)), draw(st.integers(1, 2**31 - 1))
    options = {
        "prior": draw(st.sampled_from(["cauchy", "gamma"])),
        "n_trees": draw(st.integers(1, 10)),
        "n_burn": draw(st.integers(0, 30)),
        "n_samples": draw(st.integers(10, 40)),
        "n_chains": draw(st.integers(1, 3)),
        "n_thin": draw(st.integers(1, 5)),
        "n_cuts": draw(st.sampled_from([100, 5])),
        "use_quantiles": draw(st.booleans()),
        "k": draw(st.sampled_from([None, 1.0, Chi(3, 1.5)])),
        "sigest": draw(st.sampled_from([None, scale])),
        "seed": draw(st.sampled_from([seed, RRandom(seed)])),
        "match_r": True,
    }
    arguments = {"offset": draw(st.sampled_from([None, 0.3, rng.normal(size=n)]))}
    arguments["sample_weight"] = draw(st.sampled_from([None, rng.uniform(0.3, 3, n)]))
    ours, theirs = (
        kind(**copy.deepcopy(options)).fit(X, y, clusters=clusters, **arguments)
        for kind in (RandomEffectsBart, bridge.RandomEffectsBart)
    )
    new = {"X": X[:4] + 0.1, "clusters": [clusters[0], 99, 50, 99], "offset": 0.1}
    for read in (lambda f: f.tau_, lambda f: f.ranef_, lambda f: f.draws(), lambda f: f.predictive_draws(**new)):
        assert_close(read(ours), read(theirs), scale)
    assert_close(ours.predict(**new), theirs.predict(**new), scale)
    np.testing.assert_array_equal(ours.split_counts(), theirs.split_counts())
    pd.testing.assert_frame_equal(ours.get_trees(), theirs.get_trees(), atol=1e-6)


def test_seen_and_unseen_clusters_are_predicted_as_in_r():
    code = "predict(fit, X[1:4, ], group.by = factor(c(3, 77, 50, 77)), combineChains = FALSE)"
    fit = RandomEffectsBart(**SMALL, seed=RRandom(1)).fit(D.X, Y, clusters=GROUPS)
    assert_close(fit.draws(D.X[:4], clusters=[3, 77, 50, 77]), in_r(code))
    assert_close(fit.predict(), in_r("fitted(fit)"))


def test_unseen_clusters_may_be_text_where_r_stops():
    labels = np.array(list("aBcDeFgHiJ"))[GROUPS]
    with pytest.raises(bridge.RError):
        in_r('predict(fit, X[1:2, ], group.by = c("a", "new"))', g=list(labels))
    fit = RandomEffectsBart(**SMALL, seed=1).fit(D.X, Y, clusters=labels)
    assert "".join(fit.clusters_) == "aBcDeFgHiJ"
    seen, unseen = fit.estimate(D.X[[0, 0]], clusters=["a", "new"])["std_error"]
    assert unseen > 2 * seen
    assert fit.predict(D.X[:1], clusters=["new"]) == pytest.approx(fit.draws(D.X[:1]).mean())


def test_an_unseen_clusters_probability_is_the_mean_over_intercepts():
    fit = RandomEffectsBart(**SMALL, k=2, seed=1).fit(D.X, Y > 0, clusters=GROUPS)
    simulated = fit.estimate(D.X[[0] * 500], clusters=np.arange(500) + 100)["estimate"].mean()
    assert fit.predict(D.X[:1]) == pytest.approx(simulated, abs=0.005)


def test_intervals_cover_new_outcomes_in_new_clusters():
    rng = np.random.default_rng(0)
    X, clusters = rng.random((3000, 2)), np.arange(3000) // 10
    y = 3 * X[:, 0] + 2 * rng.normal(size=300)[clusters] + rng.normal(size=3000)
    fit = RandomEffectsBart(n_chains=2, seed=1).fit(X[:1000], y[:1000], clusters=clusters[:1000])
    table = fit.estimate(X[1000:], interval="predictive", clusters=clusters[1000:])
    assert np.mean((table["lower"] < y[1000:]) & (y[1000:] < table["upper"])) == pytest.approx(0.95, abs=0.03)


def test_intercepts_follow_the_weights():
    def spread(kind):
        fit = kind(**SMALL | {"n_burn": 300, "n_samples": 3000}, seed=1).fit(
            D.X, Y, clusters=GROUPS, sample_weight=np.full(200, 100)
        )
        return fit.ranef_.mean(axis=(0, 1)).std(), fit.departures_

    assert spread(RandomEffectsBart) == (pytest.approx(INTERCEPTS.std(), rel=0.2), ("intercept_weights",))
    assert spread(bridge.RandomEffectsBart)[0] < INTERCEPTS.std() / 2


@pytest.mark.parametrize("unit", [1e-4, 1e-100, 1e6])
def test_tau_does_not_depend_on_the_outcomes_units(unit):
    plain, scaled = (RandomEffectsBart(n_trees=10, seed=1).fit(D.X, Y * each, clusters=GROUPS) for each in (1, unit))
    assert scaled.tau_.mean() / unit == pytest.approx(plain.tau_.mean(), rel=0.1)
    assert (plain.departures_, scaled.departures_) == ((), ("tau_update",))


def test_rbart_vi_loses_tau_for_a_tiny_outcome():
    assert in_r("mean(fit$tau)", y=Y * 1e-4) / 1e-4 > 10 * INTERCEPTS.std()


def test_few_clusters_get_the_exact_update():
    fits = [RandomEffectsBart(**SMALL, seed=1, match_r=each).fit(D.X, Y, clusters=GROUPS % 3) for each in (False, True)]
    assert [fit.departures_ for fit in fits] == [("tau_update",), ()]


def test_new_rows_get_their_offset_and_one_intercept():
    fit = RandomEffectsBart(**SMALL, seed=RRandom(1)).fit(D.X, Y + D.w, clusters=GROUPS, offset=D.w)
    assert_close(fit.predict(D.X, clusters=GROUPS, offset=D.w), fit.predict())
    arguments = "test = X, offset = o, group.by.test = g, n.threads = 1, seed = 1"
    theirs = in_r("apply(fit$yhat.test - fit$yhat.train, 3, mean)", arguments, y=Y + D.w, o=D.w)
    assert np.abs(theirs).max() > 1
    with pytest.raises(ValueError, match="new rows need theirs"):
        fit.predict(D.X[:3], clusters=GROUPS[:3])


def test_a_name_that_is_no_column_is_refused_where_r_takes_the_first():
    table = pd.DataFrame({"first": GROUPS % 2, "x": D.X[:, 0], "y": Y})
    code = """fit <- dbarts::rbart_vi(y ~ x, d, group.by = g, n.trees = 2, n.burn = 5, n.samples = 10, n.chains = 1,
        verbose = FALSE); ncol(fit$ranef)"""
    assert bridge.run_r(code, d=table, g=GROUPS) == 2
    with pytest.raises(ValueError, match="clusters='g' is not a column"):
        RandomEffectsBart().fit("y ~ x", table, clusters="g")


def test_a_cluster_without_weight_is_as_if_absent():
    counted = GROUPS != 4
    weighted = RandomEffectsBart(**SMALL, seed=1).fit(D.X, Y, clusters=GROUPS, sample_weight=counted * 1.0)
    absent = RandomEffectsBart(**SMALL, seed=1).fit(D.X[counted], Y[counted], clusters=GROUPS[counted])
    assert weighted.clusters_.equals(absent.clusters_)
    assert_close(weighted.predict(), absent.predict(D.X, clusters=GROUPS))


def test_the_intercepts_are_found():
    fit = RandomEffectsBart(seed=1).fit(D.X, Y, clusters=GROUPS)
    found = fit.ranef_.mean(axis=(0, 1))
    assert rmse(found - found.mean(), INTERCEPTS - INTERCEPTS.mean()) < 0.4
    assert "tau" in fit.diagnostics().index


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: RandomEffectsBart().fit(D.X, Y, clusters=None), "needs clusters"),
        (lambda _: RandomEffectsBart().fit(D.X, Y, clusters=np.ones(200)), "in every row"),
        (lambda _: RandomEffectsBart().fit(D.X, Y, clusters=np.where(D.w, GROUPS, np.nan)), "clusters is missing"),
        (lambda _: RandomEffectsBart(prior="flat").fit(D.X, Y, clusters=GROUPS), "prior must"),
        (lambda fit: fit.predict(D.X[:2], clusters=["1", "2"]), "the type that they had"),
        (lambda fit: fit.predict(D.frame, clusters="school"), "neither a column"),
        (lambda fit: fit.predict(D.X[:2], clusters=[1, 2, 3]), "3 values"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(RandomEffectsBart(**SMALL).fit(D.X, Y, clusters=GROUPS))


def test_on_a_large_scale_r_does_not_follow_itself_and_compare_says_so():
    estimator, y = RandomEffectsBart(n_trees=10, n_chains=1, seed=1), 100 * Y
    plain, nudged = (
        bridge.RandomEffectsBart(**estimator.get_params()).fit(D.X, each, clusters=GROUPS).tau_
        for each in (y, np.nextafter(y, np.inf))
    )
    assert np.abs(plain / nudged - 1).max() > 1e-6
    report = validation.compare(estimator, D.X, y, clusters=GROUPS)
    assert not report.agrees
    assert "Compare on y over its standard deviation" in report.verdict
    assert validation.compare(estimator, D.X, y / y.std(), clusters=GROUPS).agrees
