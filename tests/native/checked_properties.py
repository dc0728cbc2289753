"""Every kernel on small and awkward inputs. test_checked_mode.py runs this file with bounds checks."""

import contextlib
import gc
import importlib
import pkgutil

import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twinforest
from tests.bart.steps import random_data, random_step
from tests.native.forest_cases import forest_options, samples
from tests.storage.kinds import KINDS
from twinforest import rmath
from twinforest.native.jit import memory
from twinforest.native.jit.cache import KernelCache
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.sorting import sort_columns
from twinforest.storage.data.numbers import read_numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
FEW = settings(max_examples=settings().max_examples // 4)
# The first two take none. With weights the others compile anew, for the very screening that the causal forest has.
WITHOUT_WEIGHTS = ("LocalLinearForest", "QuantileForest", "InstrumentalForest", "CausalSurvivalForest")
ACCESSES = {
    "an index": (1, lambda array, at, _: array[at]),
    "get": (1, lambda array, at, _: memory.get(array, at)),
    "put": (1, lambda array, at, _: memory.put(array, at, 1)),
    "load": (8, lambda array, at, _: memory.store(array, 0, memory.load(array, at))),
    "store": (8, lambda array, at, _: memory.store(array, at, 1)),
    "a slice": (8, lambda array, at, _: memory.store(array[at : at + 1], 0, 1)),
    "load_every": (15, lambda array, at, _: memory.store(array, 0, memory.load_every(array, at, 2))),
    "gather": (22, lambda array, at, lanes: memory.store(array, 0, memory.gather(array, at, 3, lanes, 0))),
    "load_records": (32, lambda array, at, _: memory.store(array, 0, memory.load_records(array, at)[0])),
    "gather_records": (
        32,
        lambda array, at, lanes: memory.store(array, 0, memory.gather_records(array[at:], memory.load(lanes, 0))[0]),
    ),
    "store_records": (32, lambda array, at, _: memory.store_records(array, at, memory.load_records(array, 0))),
    "add_record": (4, lambda array, at, _: memory.add_record(array, at, memory.load(array, 0))),
    "sort_columns": (64, lambda array, at, _: sort_columns(array[at:], 1)),
}


@pytest.mark.parametrize("name", ACCESSES)
def test_an_access_may_end_with_its_array_but_not_one_later(name):
    (reach, access), array, lanes = ACCESSES[name], np.zeros(100, np.int32), np.arange(8)
    access = inlined(access)
    run = numba.njit(lambda array, at, lanes: access(array, at, lanes))
    run(array, 100 - reach, lanes)
    with pytest.raises(IndexError):
        run(array, 101 - reach, lanes)
    if name in ("get", "load", "gather"):
        with pytest.raises(IndexError, match="reached outside an array of int32"):
            run(array, -1, lanes)


def responses(sample):
    rng, n = sample.rng, sample.n
    w, noise = rng.permutation(n) % 2, rng.normal(size=n)
    y, events = sample.signal * w + noise, rng.random(n) < 0.8
    times, arms = np.exp(noise).round(int(rng.integers(1, 4))), rng.permutation(n) % int(rng.integers(2, 7))
    several = rng.normal(size=(n, int(rng.integers(1, 4))))
    return {
        "RegressionForest": (y,),
        "CausalForest": (y, w + noise * rng.integers(2)),
        "InstrumentalForest": (y, w * events, w),
        "ProbabilityForest": (arms,),
        "QuantileForest": (y,),
        "SurvivalForest": (times, events),
        "CausalSurvivalForest": (times, w, events),
        "MultiArmCausalForest": (y, arms),
        "MultiRegressionForest": (several,),
        "LMForest": (y, several),
        "LocalLinearForest": (y,),
    }


def ask_everything(fit, points):
    """A small forest may refuse a question with a ValueError. An IndexError fails the test."""
    questions = [("predict",), ("predict", points), ("predict", points[:1]), ("estimate", points), ("oob_errors",)]
    for name, *arguments in [*questions, ("get_forest_weights", points), ("get_tree", 1), ("draws", points)]:
        with contextlib.suppress(ValueError):
            if hasattr(fit, name):
                getattr(fit, name)(*arguments)


@pytest.mark.parametrize(
    "name", [name for name, (given, _) in KINDS.items() if "min_node_size" in given and "Boost" not in name]
)
def test_grfs_forests(name):
    kind, fits = getattr(twinforest, name), []

    @FEW
    @given(st.data())
    def fit_and_ask(data):
        is_local = name == "LocalLinearForest"
        sample = data.draw(samples(missing=not is_local, weights=name not in WITHOUT_WEIGHTS))
        options = data.draw(forest_options(sample, kind)) | {"num_trees": 40}
        extras = {"horizon": 1.5, "fast_logrank": data.draw(st.booleans()), "enable_ll_split": sample.p < 12}
        forest = kind(**options)
        forest.set_params(**{key: value for key, value in extras.items() if hasattr(forest, key)})
        with contextlib.suppress(ValueError):
            fits.append(forest.fit(sample.X, *responses(sample)[name], **sample.fit))
            ask_everything(forest, sample.X_new)

    fit_and_ask()
    assert len(fits) > FEW.max_examples / 2


@pytest.mark.parametrize(
    "name", ["Regression", "Causal", "Probability", "MultiRegression", "DoubleSample", "Propensity"]
)
def test_nodes_that_are_large_enough_for_coarse_bins(name):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(12_001, 11)), rng.integers(2, size=12_001)
    X[:, 1], X[:, 2] = X[:, 1].round(), np.where(rng.random(len(X)) < 0.1, np.nan, X[:, 2])
    y = X[:, 0] * w + rng.normal(size=len(X))
    columns = {"Regression": [y], "Probability": [np.digitize(y, range(-3, 3))], "MultiRegression": [np.c_[y, w]]}.get(
        name, [y, w]
    )
    nuisances = {"y_hat": 0, "w_hat": 0.5, "sample_weight": 1 + rng.random(len(X))} if name == "Causal" else {}
    forest = getattr(twinforest, f"{name}Forest")(num_trees=4, seed=1).fit(X, *columns, **nuisances)
    assert np.isfinite(forest.predict(X)).all()


@pytest.mark.parametrize("kind", [twinforest.DoubleSampleForest, twinforest.PropensityForest])
@FEW
@given(samples(weights=False), st.one_of(st.none(), st.integers(1, 3)), st.integers(4, 140))
def test_wager_and_atheys_forests(kind, sample, min_arm_size, num_trees):
    y, w = sample.rng.normal(size=sample.n), sample.rng.permutation(sample.n) % 2
    forest = kind(num_trees=num_trees, min_arm_size=min_arm_size, seed=1, match_r=True).fit(sample.X, y, w)
    assert np.isfinite(forest.estimate(sample.X_new).to_numpy()).all()


@FEW
@given(
    samples(missing=False),
    st.booleans(),
    st.sampled_from([None, True]),
    st.sampled_from([0.7, 2]),
    st.sampled_from([1, 9]),
)
def test_bart(sample, is_binary, use_quantiles, power, copies):
    X, y = np.tile(sample.X, (copies, 1)), np.resize(sample.signal, copies * sample.n)
    y, weights = y + sample.rng.normal(size=len(y)), sample.fit.get("sample_weight")
    settings = {"n_trees": 5, "n_burn": 10, "n_samples": 20, "n_chains": 2, "k": twinforest.Chi(3, 2), "seed": 1}
    fit = twinforest.Bart(**settings, use_quantiles=use_quantiles, power=power, base=0.9)
    fit.fit(X, y > 0 if is_binary else y, sample_weight=None if weights is None else np.resize(weights, len(y)))
    assert np.isfinite(fit.draws()).all()
    ask_everything(fit, sample.X_new)
    assert fit.get_trees()["n"].min() > 0


@FEW
@given(st.integers(0, 2**31 - 1), st.booleans(), st.booleans())
def test_a_stepped_sampler(seed, is_binary, use_quantiles):
    rng, n = np.random.default_rng(seed), 40
    settings = {"n_trees": 3, "n_chains": 2, "n_samples": 3, "power": 0.7, "base": 0.8, "keep_trees": bool(seed % 2)}
    sampler = twinforest.BartSampler(
        *random_data(rng, n, is_binary), **settings, use_quantiles=use_quantiles, seed=seed
    )
    for _ in range(25):
        calls, n = random_step(rng, sampler, n, is_binary)
        for name, *arguments in calls:
            getattr(sampler, name)(*arguments)
    X, y = random_data(rng, 600, is_binary)
    sampler.set_data(X * [1, 0, 1], y)
    sampler.set_predictor(X.round(), force_update=False, update_cut_points=True)
    assert np.isfinite(sampler.copy().run(2, 2).train).all()


@FEW
@given(st.integers(0, 2**31 - 1), st.booleans(), st.integers(2, 30))
def test_random_intercepts_effects_and_cross_validation(seed, is_binary, num_clusters):
    rng, settings = np.random.default_rng(seed), {"n_trees": 3, "n_burn": 6, "n_samples": 6, "seed": seed}
    (X, y), w = random_data(rng, 70, is_binary), np.arange(70) % 2
    fit = twinforest.CausalBart(**settings, match_r=True).fit(X, y, w, clusters=rng.permutation(70) % num_clusters)
    assert np.isfinite(fit.predict()).all()
    assert len(twinforest.cross_validate_bart(X, y, **settings | {"n_trees": [3, 1, 5]}, n_reps=1)) == 3


@FEW
@given(st.integers(0, 2**31 - 1), st.booleans(), st.sampled_from([20, 64, 530]), st.sampled_from([None, 2, 9]))
def test_a_bayesian_causal_forest(seed, is_binary, n, num_clusters):
    rng, settings = np.random.default_rng(seed), {"n_burn": 30, "n_samples": 9, "n_chains": 1, "seed": seed}
    (X, y), clusters = random_data(rng, n, is_binary), num_clusters and rng.permutation(n) % num_clusters
    fit = twinforest.BayesianCausalForest(**settings).fit(X, y, np.arange(n) % 2, clusters=clusters)
    assert np.isfinite([*fit.predict(), *fit.predict(X[:1])]).all()


@FEW
@given(st.integers(0, 2**31 - 1), st.integers(0, 4), st.integers(1, 30))
def test_policies_and_curves(seed, depth, n):
    rng = np.random.default_rng(seed)
    X, rewards = np.floor(rng.random((n, 2)) * [3, 50]), rng.normal(size=(n, rng.integers(2, 5))).round(seed % 3)
    assert len(twinforest.PolicyTree(depth=depth, split_step=1 + seed % 2).fit(X, rewards).predict()) == n
    curve, baseline = (
        twinforest.maq(rewards, 1, rewards, R=3, budget=seed % 2 or None, target_with_covariates=each)
        for each in (True, False)
    )
    assert np.isfinite(curve.difference_gain(baseline, 0.5).estimate)


@FEW
@given(st.integers(0, 2**31 - 1), st.sampled_from([1, 3, 25]), st.sampled_from([1, 100]))
def test_shapley_values(seed, p, min_node_size):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((150, p)) < 0.1, np.nan, rng.normal(size=(150, p)))
    forest = twinforest.CausalForest(num_trees=30, min_node_size=min_node_size, seed=seed)
    forest.fit(X, rng.normal(size=150), np.arange(150) % 2, y_hat=0, w_hat=0.5)
    assert np.isfinite(forest.shap_values(X[:3]).values).all()


@FEW
@given(st.integers(0, 2**31 - 1), st.integers(1, 700))
def test_random_numbers(seed, count):
    stream = twinforest.RRandom(seed)
    draws = [stream.runif(count), stream.rnorm(count), stream.rexp(count), stream.rgamma(count, 0.4)]
    draws += [stream.rbinom(count, 5, 0.3), stream.sample(count), stream.sample(9, count, replace=True)]
    draws += [stream.sample(items, count, True, stream.runif(items)) for items in (1, 9, 300)]
    draws += [stream.sample(count, prob=stream.runif(count)), stream.rmultinom(count, 99, [1, 0, 2]).T]
    draws += [stream.rpois(count, [3, 30]), stream.rbeta(count, [0.5, 2], [1, 2, 3]), stream.rbinom(count, 900, 0.3)]
    assert [len(each) for each in draws] == [count] * len(draws)


@FEW
@given(st.integers(0, 2100))
def test_arithmetic(count):
    values = np.random.default_rng(count).normal(size=count)
    assert len(rmath.cumsum(values)) == len(rmath.exp(values)) == len(rmath.power(2, values)) == count
    assert np.isnan(rmath.var(values)) == (count < 2)


@given(st.lists(st.one_of(st.text("0123456789.,eE+- xInfNa", max_size=30), st.floats().map(repr)), min_size=1))
def test_reading_numbers(cells):
    assert len(read_numbers(pa.array(cells, pa.large_string())).values) == len(cells)


def test_the_tests_above_have_run_every_kernel():
    for module in pkgutil.walk_packages(twinforest.native.__path__, "twinforest.native."):
        importlib.import_module(module.name)
    compiled = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    kernels = [each for each in compiled if isinstance(each._cache, KernelCache)]
    assert len(kernels) > 20
    assert [each.__name__ for each in kernels if not each.signatures] == []
