import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import experiment
from tests.native.forest_cases import forest_options, samples
from tests.native.twins import assert_same, assert_same_forest, average
from twinforest import CausalForest, RegressionForest, bridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@given(st.data())
def test_regression_forests_equal_grf(data):
    sample = data.draw(samples())
    options = data.draw(forest_options(sample))
    y = sample.signal + sample.rng.normal(size=sample.n)
    y = data.draw(st.sampled_from([y, y.round(), y > np.median(y), y + 1000]))
    fits = [kind(**options).fit(sample.X, y, **sample.fit) for kind in (RegressionForest, bridge.RegressionForest)]
    assert_same_forest(fits, sample.X_new)


@given(st.data())
def test_causal_forests_equal_grf(data):
    sample = data.draw(samples())
    rng, n = sample.rng, sample.n
    options = {**data.draw(forest_options(sample)), "stabilize_splits": data.draw(st.booleans())}
    binary = data.draw(st.sampled_from([True, True, False]))
    w = rng.random(n) < 0.5 + sample.signal / 8 if binary else sample.signal + rng.normal(size=n)
    y = (1 + sample.signal) * w + sample.signal + rng.normal(size=n)
    y = data.draw(st.sampled_from([y, y > np.median(y)]))
    supplied = {
        "y_hat": data.draw(st.sampled_from([None, 0.0, sample.signal])),
        "w_hat": data.draw(st.sampled_from([None, 0.5, rng.uniform(0.3, 0.7, n)])),
    }
    fits = [k(**options).fit(sample.X, y, w, **sample.fit, **supplied) for k in (CausalForest, bridge.CausalForest)]

    assert assert_same(fits, lambda fit: [fit.y_hat_, fit.w_hat_])
    assert_same_forest(fits, sample.X_new)
    scoring = {
        "subset": data.draw(st.sampled_from([None, rng.random(n) < 0.7, rng.permutation(n)[: n // 2 + 10]])),
        "debiasing_weights": data.draw(st.sampled_from([None, None, rng.normal(size=n)])),
        "num_trees_for_weights": 60,
    }
    assert_same(fits, lambda fit: fit.get_scores(**scoring), 1e-9)
    for target_sample in ("all", "treated", "control", "overlap"):
        for method in ("AIPW", "TMLE"):
            assert_same(fits, average(target_sample=target_sample, method=method, **scoring), 1e-9)


@pytest.mark.parametrize("name", ["attentionrct", "schoolrct"])
def test_the_defaults_equal_grf_on_real_experiments(name):
    example = bridge.load_example(name)
    table = example.table
    columns = table[example.covariates], table[example.outcome], table[example.treatment]
    fits = [k(seed=42).fit(*columns, clusters=table.get(example.cluster)) for k in (CausalForest, bridge.CausalForest)]
    assert fits[0].departures_ == ()
    assert assert_same(fits, lambda fit: [fit.y_hat_, fit.w_hat_, fit.predict()])
    assert assert_same(fits, lambda fit: fit.estimate()["std_error"] ** 2, 1e-9)
    assert assert_same(fits, lambda fit: fit.oob_errors(), 1e-9)
    assert assert_same(fits, average(), 1e-9)


@pytest.mark.parametrize("method", ["AIPW", "TMLE"])
@pytest.mark.parametrize("target_sample", ["all", "treated", "control", "overlap"])
def test_every_average_is_given_and_equals_grf(data, target_sample, method):
    fits = [
        kind(num_trees=100, seed=1, match_r=True).fit(data.X, data.y, data.w)
        for kind in (CausalForest, bridge.CausalForest)
    ]
    assert assert_same(fits, average(target_sample=target_sample, method=method), 1e-9)


def test_nodes_too_large_for_the_surveys_packed_counts_equal_grf():
    big = experiment(n=80_000, p=2)
    options = {"num_trees": 2, "honesty": False, "min_node_size": 300, "seed": 3}
    fits = [k(**options).fit(big.X, big.y, big.w, y_hat=0, w_hat=0.5) for k in (CausalForest, bridge.CausalForest)]
    assert assert_same(fits, lambda fit: fit.predict(big.X[:2000]))


def test_three_clusters_leave_the_growing_rows_to_estimate_as_in_grf(data):
    clusters = np.arange(400) % 3
    fits = [
        kind(num_trees=60, seed=1).fit(data.X, data.y, clusters=clusters)
        for kind in (RegressionForest, bridge.RegressionForest)
    ]
    assert assert_same(fits, lambda fit: fit.predict())
