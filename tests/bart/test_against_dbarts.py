import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import experiment
from twinforest import Bart, CausalBart, Chi, RRandom, bridge, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_draws(ours, theirs, X_new, scale, **new_rows):
    np.testing.assert_array_equal(ours.split_counts(), theirs.split_counts())
    np.testing.assert_allclose(ours.k_, theirs.k_, rtol=1e-8)
    for read in (lambda fit: fit.sigma_, lambda fit: fit.draws(), lambda fit: fit.draws(X_new, **new_rows)):
        np.testing.assert_allclose(read(ours), read(theirs), rtol=0, atol=1e-8 * scale, strict=True)


@pytest.mark.parametrize(("style", "binary"), [("bart2", False), ("classic", False), ("classic", True)])
def test_full_runs_with_the_defaults_equal_dbarts(data, style, binary):
    y = data.y > 0 if binary else data.y
    ours, theirs = (
        (kind.classic if style == "classic" else kind)(seed=7).fit(data.X, y) for kind in (Bart, bridge.Bart)
    )
    assert ours.departures_ == ()
    assert_same_draws(ours, theirs, data.rng.normal(size=(40, 4)), np.std(y))


def column(rng, n, kind):
    return {
        "normal": rng.normal(size=n),
        "grid": rng.integers(102, size=n) / 101,
        "few": rng.integers(4, size=n),
        "binary": rng.integers(2, size=n),
        "skewed": np.exp(2 * rng.normal(size=n)),
        "constant": np.ones(n),
    }[kind]


@given(st.data())
def test_any_options_equal_dbarts(data):
    draw = data.draw
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n = draw(st.one_of(st.integers(20, 150), st.sampled_from([64, 512, 530])))
    kinds = [
        "normal",
        *draw(st.lists(st.sampled_from(["normal", "grid", "few", "binary", "skewed", "constant"]), max_size=5)),
    ]
    X = np.column_stack([column(rng, n + 10, kind) for kind in rng.permutation(kinds)])
    y = np.tanh(X[:n]).sum(axis=1) + rng.normal(size=n) / 3
    y = y > np.median(y) if draw(st.booleans()) else y * draw(st.sampled_from([1, 1e-6, 1e4]))
    scale, p = max(np.std(y), y.dtype == bool), len(kinds)
    quantiles = draw(st.sampled_from([None, False, True]))
    shared_stream = draw(st.booleans()) or bool(quantiles and "constant" in kinds)
    seed = draw(st.integers(1 - 2**31, 2**31 - 1))
    options = {
        "n_trees": draw(st.integers(1, 12)),
        "n_burn": draw(st.integers(0, 30)),
        "n_samples": draw(st.integers(3, 40)),
        "n_chains": draw(st.integers(1, 3)),
        "n_thin": draw(st.integers(1, 3)),
        "n_cuts": draw(st.one_of(st.sampled_from([100, 1, 3, 400]), st.just(rng.integers(1, 9, p)))),
        "use_quantiles": quantiles,
        "k": draw(st.sampled_from([None, 1.0, 3.5, Chi(), Chi(3, 1.5)])),
        "power": draw(st.sampled_from([2, 1, 3.5])),
        "base": draw(st.sampled_from([0.95, 0.5, 0.99])),
        "sigest": draw(st.sampled_from([None, scale / 2])),
        "sigdf": draw(st.sampled_from([3, 1, 10])),
        "sigquant": draw(st.sampled_from([0.9, 0.5])),
        "split_probs": draw(st.sampled_from([None, rng.random(p), np.r_[1, rng.integers(3, size=p - 1)]])),
        "proposal_probs": draw(st.sampled_from([None, {"birth_death": 0.3, "swap": 0.4, "change": 0.3, "birth": 0.7}])),
        "start": draw(st.sampled_from(["prior", "leaves"])),
        "n_threads": draw(st.integers(1, 3)),
        "seed": RRandom(seed) if shared_stream else seed,
        "match_r": True,
    }
    offset = draw(st.sampled_from([None, 0.3 * scale, rng.normal(size=n) * scale / 4]))
    arguments = {"offset": offset, "sample_weight": draw(st.sampled_from([None, rng.uniform(0.3, 3, n)]))}
    ours, theirs = (kind(**copy.deepcopy(options)).fit(X[:n], y, **arguments) for kind in (Bart, bridge.Bart))
    assert_same_draws(ours, theirs, X[n:], scale, offset=rng.normal(size=10) if np.ndim(offset) else None)
    if shared_stream:
        np.testing.assert_array_equal(ours.seed.state, theirs.seed.state)


@pytest.mark.parametrize("seed", range(4))
def test_the_two_cases_that_amplify_rounding_equal_dbarts_over_short_runs(seed):
    data = experiment(n=300, p=6, seed=seed)
    almost_linear = data.X.sum(axis=1) + 3e-6 * data.rng.normal(size=300)
    for y in (data.y > 0, almost_linear):
        options = {"n_burn": 50, "n_samples": 50, "n_chains": 1, "seed": seed, "match_r": True}
        ours, theirs = (kind(**options).fit(data.X, y) for kind in (Bart, bridge.Bart))
        assert_same_draws(ours, theirs, data.X[:5] + 0.1, 1)


def test_more_than_255_cuts_and_nodes_equal_dbarts():
    data = experiment(n=3000, p=2)
    y = data.X[:, 0] * 3 + data.X[:, 1] ** 2 + data.rng.normal(size=3000) / 100
    options = {"n_trees": 1, "n_cuts": 1000, "power": 0.2, "n_burn": 6000, "n_samples": 5, "k": 0.5, "seed": 2}
    ours, theirs = (kind.classic(**options).fit(data.X, y) for kind in (Bart, bridge.Bart))
    assert ours.split_counts().sum(axis=2).min() > 128
    assert_same_draws(ours, theirs, data.X[:5] + 0.1, 1)


def test_a_data_frame_expands_as_in_dbarts(data):
    frame = data.frame[["x1"]].assign(
        three=data.rng.choice(list("cab"), 400), same=1.0, two=data.rng.choice(["v", "u"], 400)
    )
    code = """frame <- data.frame(x1, three, same = 1, two)
        dbarts::bart(frame, y, ntree = 10, ndpost = 20, seed = 1, verbose = FALSE)$yhat.train"""
    expected = bridge.run_r(code, x1=data.X[:, 0], three=list(frame["three"]), two=list(frame["two"]), y=data.y)
    ours = Bart.classic(n_trees=10, n_samples=20, seed=1).fit(frame, data.y)
    np.testing.assert_allclose(ours.draws(frame)[0], expected, atol=1e-8)
    assert ours.variable_importance()["same"] == 0


def test_summaries_equal_rs(data):
    fits = [kind(n_trees=20, n_burn=20, n_samples=60, seed=1).fit(data.frame, data.y) for kind in (Bart, bridge.Bart)]
    for read in (
        lambda fit: fit.predict(data.X[:3]),
        lambda fit: fit.estimate(level=0.8),
        lambda fit: fit.estimate(data.X[:9], interval="predictive"),
        lambda fit: fit.partial_dependence("x2").reset_index(),
        lambda fit: fit.diagnostics(),
    ):
        np.testing.assert_allclose(*map(read, fits), atol=1e-8)


def test_partial_dependence_equals_pdbart(data):
    code = """fit <- dbarts::pdbart(X, y, xind = 2, pl = FALSE, ntree = 10, ndpost = 30, seed = 1, verbose = FALSE)
        colMeans(fit$fd[[1]])"""
    ours = Bart.classic(n_trees=10, n_samples=30, seed=1).fit(data.X, data.y).partial_dependence(1)
    np.testing.assert_allclose(ours["estimate"], bridge.run_r(code, X=data.X, y=data.y), atol=1e-8)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("propensity", ["none", "estimated", "supplied"])
def test_causal_bart_equals_its_twin(data, binary, propensity):
    estimator = CausalBart(n_trees=20, n_burn=30, n_samples=40, k=2, seed=3, propensity=propensity == "estimated")
    supplied = {"w_hat": data.rng.uniform(0.4, 0.6, 400)} if propensity == "supplied" else {}
    report = validation.compare(estimator, data.X, data.y > 0 if binary else data.y, data.w, **supplied)
    assert report.agrees, report
    assert {"effects", "variances", "average effect"} < set(report.table.index)
    new = {"w_hat": 0.5} if supplied else {}
    for read in (
        lambda fit: fit.estimate(data.X[:7] + 0.1, **new),
        lambda fit: fit.average_treatment_effect("treated", subset=data.X[:, 0] > 0).to_frame(),
    ):
        np.testing.assert_allclose(read(report.ours.fit), read(report.reference.fit), atol=1e-8)


def test_compare_sees_a_changed_setting_and_explains_the_binary_prior(data):
    options = {"n_trees": 20, "n_chains": 1, "seed": 1}
    changed = validation.compare(
        CausalBart(**options), data.X, data.y, data.w, reference=bridge.CausalBart(**options, k=2.1)
    )
    assert changed.first_difference == "split counts"
    binary = validation.compare(CausalBart(**options), data.X, data.y > 0, data.w)
    assert (binary.agrees, binary.departures, binary.explained_by_departures) == (False, ("binary_k",), True)
