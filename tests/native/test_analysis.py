"""Projections, calibration, RATE, weights, trees and merging, against grf."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twinforest
from tests.data import assert_close, changed
from tests.native.forest_cases import forest_options, samples
from tests.native.twins import assert_same, fit_both
from twinforest import RRandom, bridge, merge_forests

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"num_trees": 100, "seed": 1}


def ranking_numbers(result):
    return np.r_[result.table.to_numpy(), result.toc[["estimate", "std_error", "lower", "upper"]]]


@settings(max_examples=settings().max_examples // 2)
@given(st.data())
def test_analyses_equal_grf(data):
    sample = data.draw(samples())
    rng, n = sample.rng, sample.n
    w = rng.integers(2, size=n)
    y = (1 + sample.signal) * w + rng.normal(size=n)
    options = {**data.draw(forest_options(sample)), "compute_oob_predictions": True}
    fits = fit_both("CausalForest", options, sample.X, y, w, **sample.fit)
    subset = data.draw(st.sampled_from([None, rng.random(n) < 0.8, rng.permutation(n), rng.permutation(n)[: n - 9]]))
    vcov_type = data.draw(st.sampled_from(["HC3", "HC0", "HC1", "HC2"]))
    terms = rng.normal(size=(n, 2))
    A = data.draw(st.sampled_from([None, terms, np.c_[terms[:, 0], 2 * terms[:, 0], terms[:, 1]]]))
    target_sample = data.draw(st.sampled_from(["all", "overlap"]))
    assert_same(
        fits,
        lambda fit: (
            fit.best_linear_projection(A, subset=subset, vcov_type=vcov_type, target_sample=target_sample).table
        ),
        1e-8,
    )
    assert_same(fits, lambda fit: fit.test_calibration(vcov_type).table, 1e-8)

    ranking = {
        "priorities": data.draw(
            st.sampled_from([terms[:, 0], terms.round(), (terms[:, 0] > 0) * (0.1 + 0.2 * (terms[:, 1] > 0))])
        ),
        "target": data.draw(st.sampled_from(["AUTOC", "QINI"])),
        "q": data.draw(st.sampled_from([None, [0.01, 0.37, 1]])),
    }
    assert_same(
        fits,
        lambda fit: ranking_numbers(fit.rank_average_treatment_effect(**ranking, R=8, subset=subset, seed=4)),
        1e-9,
    )

    for points in (None, sample.X_new):
        assert_same(fits, lambda fit, points=points: fit.get_forest_weights(points).toarray())
    index = data.draw(st.integers(0, 79))
    ours, theirs = (fit.get_tree(index) for fit in fits)
    pd.testing.assert_frame_equal(ours.nodes, theirs.nodes)
    assert {node: rows.tolist() for node, rows in ours.samples.items()} == {
        node: rows.tolist() for node, rows in theirs.samples.items()
    }
    assert assert_same(fits, lambda fit: fit.get_tree(index).drawn_samples)
    assert assert_same(fits, lambda fit: fit.get_leaf_node(index, sample.X_new))


def test_results_have_names_and_print_as_tables(data):
    fits = fit_both("CausalForest", SMALL, data.frame, data.y, data.w)
    A = data.frame[["x1"]].assign(city=data.rng.choice(["a", "b", "c"], 400))
    assert assert_same(fits, lambda fit: fit.best_linear_projection(A).table, 1e-9)
    projection = fits[0].best_linear_projection(A)
    assert list(projection.to_frame().index) == ["(Intercept)", "x1", "city.b", "city.c"]
    assert projection.estimate["x1"] == pytest.approx(1, abs=0.25)
    assert "p_value" in str(fits[0].test_calibration())
    assert str(fits[0].get_tree(0)).splitlines()[1].startswith("(0) x")
    with pytest.warns(UserWarning, match="'twice' of A is collinear"):
        fits[0].best_linear_projection(A.assign(twice=2 * A["x1"]))
    with pytest.raises(ValueError, match="A has missing"):
        fits[0].best_linear_projection(changed(data.X, 0, np.nan))
    assert assert_same(
        fit_both("RegressionForest", SMALL, data.X, data.y), lambda fit: fit.test_calibration().table, 1e-9
    )


def test_the_bootstrap_spends_rs_stream(data):
    streams = RRandom(3), RRandom(3)
    arguments = {"sample_weight": data.rng.uniform(1, 2, 400), "clusters": np.arange(400) % 37, "R": 20}
    ours, theirs = (
        side.rank_average_treatment_effect(data.y, data.frame[["x1", "x2"]], seed=stream, **arguments)
        for side, stream in zip((twinforest, bridge), streams, strict=True)
    )
    assert_close(ranking_numbers(ours), ranking_numbers(theirs))
    assert list(ours.table.index) == ["x1", "x2", "x1 - x2"]
    assert streams[0].runif(1) == streams[1].runif(1) != RRandom(3).runif(1)


@pytest.mark.parametrize("clusters", [None, np.arange(400) // 5])
def test_zero_weights_do_not_shrink_a_regressions_standard_errors(data, clusters):
    kept = np.arange(400) < 200
    ours, rs = fit_both("CausalForest", SMALL, data.X, data.y, data.w, sample_weight=kept, clusters=clusters)
    projection = ours.best_linear_projection(data.X[:, :1])
    assert_close(projection.table, rs.best_linear_projection(data.X[:, :1], subset=kept).table)
    for analyse in (lambda fit: fit.best_linear_projection(data.X[:, :1]), lambda fit: fit.test_calibration()):
        assert analyse(ours).departures == ("zero_weights",)
        np.testing.assert_allclose(analyse(rs).std_error, analyse(ours).std_error / 2, rtol=0.1)


@pytest.mark.parametrize("sample_fraction", [0.5, 0.3])
def test_merged_forests_equal_grfs(data, sample_fraction):
    first = fit_both("CausalForest", SMALL, data.X, data.y, data.w)
    second = fit_both(
        "CausalForest", {"num_trees": 60, "seed": 900, "sample_fraction": sample_fraction}, data.X, data.y, data.w
    )
    merged = [merge_forests(pair) for pair in zip(first, second, strict=True)]
    assert assert_same(merged, lambda fit: fit.predict())
    assert assert_same(merged, lambda fit: fit.estimate(data.X), 1e-9)
    assert assert_same(merged, lambda fit: fit.average_treatment_effect().to_frame(), 1e-9)
    assert assert_same(merged, lambda fit: fit.get_forest_weights().toarray())
    assert (merged[0].num_trees, first[0].num_trees) == (160, 100)
    assert merged[0].get_tree(159).nodes.equals(second[0].get_tree(59).nodes)


def test_adjacent_seeds_merge_into_the_larger_forest_and_overlapping_ones_are_refused(data):
    def forest(seed, y=data.y, num_trees=100, side=twinforest, **settings):
        return side.RegressionForest(num_trees=num_trees, seed=seed, **settings).fit(data.X, y)

    assert merge_forests([forest(1), forest(51)]).estimate().equals(forest(1, num_trees=200).estimate())
    for other, message in (({"seed": 50}, "share trees"), ({"seed": 99, "y": -data.y}, "another y")):
        with pytest.raises(ValueError, match=message):
            merge_forests([forest(1), forest(**other)])
        matched, rs = (
            merge_forests([forest(1, **side), forest(**other, **side)])
            for side in ({"match_r": True}, {"side": bridge})
        )
        np.testing.assert_array_equal(matched.predict(), rs.predict())
    assert np.abs(rs.predict()).max() < 0.6  # The forests on y and -y cancel.
