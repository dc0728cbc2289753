"""Default averages are right where grf's and BART's own are not. benchmarks/ has the coverage over many data sets."""

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import twinforest
from tests import average_designs as made
from tests.data import assert_close
from twinforest import CausalBart, CausalForest, PartiallyLinear, RRandom, bridge, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOREST, SAMPLER = {"num_trees": 400, "seed": 1}, {"n_burn": 20, "n_samples": 20, "n_chains": 1}
DIFFUSE = made.diffuse(np.random.default_rng(0), n=1000)


def estimate_of(fit):
    return fit.average_treatment_effect().to_frame()["estimate"].item()


def fitted(side, name, data, match_r=False, **more):
    y, own = data.y, {}
    if name == "InstrumentalForest":
        more["z"] = data.w
    if name == "CausalSurvivalForest":
        ends = np.random.default_rng(0).uniform(10, 100, len(y))
        y, own, more["d"] = np.minimum(y + 10, ends).round(1), {"horizon": 18}, y + 10 < ends
    return getattr(side, name)(**FOREST, **own, match_r=match_r).fit(data.X, y, data.w, **more)


@pytest.mark.parametrize(
    "name",
    [
        "CausalForest",
        "InstrumentalForest",
        "MultiArmCausalForest",
        "CausalSurvivalForest",
        "PartiallyLinear",
        "LMForest",
    ],
)
def test_confounding_by_a_sum_of_covariates_is_removed(name):
    ours, matched, rs = (
        fitted(twinforest, name, DIFFUSE),
        fitted(twinforest, name, DIFFUSE, True),
        fitted(bridge, name, DIFFUSE),
    )
    assert (ours.departures_, matched.departures_) == (("residual_confounding",), ())
    assert ours.predict().mean() == pytest.approx(1, abs=0.2)
    assert rs.predict().mean() > 1.6
    assert matched.predict().mean() == pytest.approx(rs.predict().mean(), abs=0.01)
    if name != "LMForest":
        assert estimate_of(ours) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("change", ["weights", "clusters", "gaps", "outlier", "wide", "y_hat", "huge"])
def test_the_correction_holds_on_awkward_data(change):
    rng = np.random.default_rng(1)
    X, y, more = DIFFUSE.X.copy(), DIFFUSE.y, {}
    if change == "weights":
        y, more = (
            np.where(np.arange(1000) < 50, 1e6, y),
            {"sample_weight": rng.uniform(1, 3, 1000) * (np.arange(1000) >= 50)},
        )
    X[::50, 0] = {"gaps": np.nan, "huge": np.inf}.get(change, X[::50, 0])
    X[0, :5] = 1e9 if change == "outlier" else X[0, :5]
    X = np.c_[X, np.repeat(X, 110, axis=1)] if change == "wide" else X
    more |= {"clusters": {"clusters": np.arange(1000) % 30}, "y_hat": {"y_hat": 0}}.get(change, {})
    unit = 1e120 if change == "huge" else 1
    fit = CausalForest(**FOREST).fit(X, y * unit, DIFFUSE.w, **more)
    assert "residual_confounding" in fit.departures_
    assert estimate_of(fit) / unit == pytest.approx(1, abs=0.35)
    assert change != "y_hat" or not fit.y_hat_.any()


def test_the_correction_depends_on_no_threads_and_draws_from_no_stream():
    def fit(threads, match_r=False):
        with threadpool_limits(threads):
            return CausalForest(num_trees=100, num_threads=threads, seed=RRandom(1), match_r=match_r).fit(
                DIFFUSE.X, DIFFUSE.y, DIFFUSE.w
            )

    np.testing.assert_array_equal(fit(1).predict(), fit(2).predict())
    assert fit(1).seed.runif(1) == fit(1, match_r=True).seed.runif(1)


@pytest.mark.parametrize("name", ["CausalForest", "MultiArmCausalForest"])
def test_clipped_propensities_leave_no_bias_that_many_rows_would_show(name):
    data = made.diffuse(np.random.default_rng(0), n=10_000)
    fit = getattr(twinforest, name)(num_trees=200, seed=1).fit(data.X, data.y + 9 * data.w, data.w)
    assert estimate_of(fit) == pytest.approx(10, abs=0.1)


def test_the_correction_does_not_hide_poor_overlap():
    w = np.where(DIFFUSE.X[:, 0] > 0.8, 1.0, DIFFUSE.w) * (DIFFUSE.X[:, 0] > -0.8)
    ours, rs = (
        CausalForest(**FOREST, match_r=match_r).fit(DIFFUSE.X, DIFFUSE.y + w - DIFFUSE.w, w)
        for match_r in (False, True)
    )
    assert ours.departures_ == ("residual_confounding",)
    assert ours.w_hat_.min() == rs.w_hat_.min() < 0.03


@pytest.mark.parametrize("name", ["CausalForest", "InstrumentalForest", "MultiArmCausalForest", "CausalSurvivalForest"])
def test_a_little_shared_confounding_changes_the_average_alone(name, tmp_path):
    data = validation.design("nie-wager-d", n=1000, p=6).generate(3)
    ours, matched = fitted(twinforest, name, data), fitted(twinforest, name, data, True)
    np.testing.assert_array_equal(ours.predict(), matched.predict())
    assert (ours.departures_, ours.average_treatment_effect().departures) == ((), ("corrected_average",))
    assert 0.01 < estimate_of(matched) - estimate_of(ours) < 0.15
    ours.save(tmp_path / "model")
    assert estimate_of(twinforest.load(tmp_path / "model")) == estimate_of(ours)


def test_an_experiment_with_a_strong_linear_outcome_keeps_grfs_numbers():
    for seed in range(20):
        data = made.randomised(np.random.default_rng(seed), 400, 10, "sum")
        assert (
            CausalForest(num_trees=200, seed=1).fit(data.X, data.y, data.w).average_treatment_effect().departures == ()
        )


@pytest.mark.parametrize("name", ["DoubleSampleForest", "PropensityForest"])
def test_the_wager_athey_forests_average_doubly_robust_scores(name):
    data = made.logistic(np.random.default_rng(0))
    forest = getattr(twinforest, name)(num_trees=500, seed=1).fit(
        data.X, data.y - data.w, np.where(data.w, "on", "off"), treated="on"
    )
    average = forest.average_treatment_effect()
    assert (average.method, average.treated, average.lower < 0 < average.upper) == ("AIPW", "on", True)
    assert forest.average_treatment_effect(method="jackknife").lower > 0
    assert average.estimate == estimate_of(CausalForest(num_trees=500, seed=1).fit(data.X, data.y - data.w, data.w))


@pytest.mark.parametrize("design", [made.varying_effect, made.unequal_noise])
def test_barts_default_interval_allows_for_sampling_and_for_each_arms_noise(design):
    data = design(np.random.default_rng(0))
    fit = CausalBart(n_chains=2, seed=1).fit(data.X, data.y, data.w)
    truth = np.sqrt({made.varying_effect: 9 + 4, made.unequal_noise: 9 / 0.15 + 1 / 0.85}[design] / 500)
    assert fit.average_treatment_effect().std_error == pytest.approx(truth, rel=0.25)
    assert fit.average_treatment_effect(method="posterior").std_error < 0.7 * truth


@pytest.mark.parametrize(("target", "truth"), [("all", 1), ("treated", 1.83), ("control", 0.17)])
def test_barts_cross_fitted_average_has_each_target_and_equals_that_of_dbarts_fits(target, truth):
    data = made.logistic(np.random.default_rng(1))
    y = data.y + 2 * data.X[:, 0] * data.w
    ours, rs = (
        side.CausalBart(**SAMPLER, n_trees=25, match_r=True, seed=1).fit(data.X, y, data.w)
        for side in (twinforest, bridge)
    )
    assert_close(ours.average_treatment_effect(target).to_frame(), rs.average_treatment_effect(target).to_frame(), 1e-8)
    assert ours.average_treatment_effect(target).method == "AIPW"
    assert ours.average_treatment_effect(target).estimate == pytest.approx(truth, abs=0.3)


def test_barts_cross_fits_depend_on_no_threads_and_draw_from_no_stream():
    data = made.diffuse(np.random.default_rng(0), n=250, strength=3)
    fits = [CausalBart(**SAMPLER, n_threads=threads, seed=RRandom(1)).fit(data.X, data.y, data.w) for threads in (1, 2)]
    state = fits[0].seed.state.copy()
    assert fits[0].average_treatment_effect() == fits[1].average_treatment_effect()
    np.testing.assert_array_equal(fits[0].seed.state, state)


@pytest.mark.parametrize(("sizes", "is_few"), [([100] * 4, True), ([195] + [5] * 39, True), ([20] * 20, False)])
def test_few_or_lopsided_clusters_get_the_jackknife_and_students_t(sizes, is_few):
    data = made.clustered(np.random.default_rng(0), sizes)
    ours, rs = (
        side.CausalForest(**FOREST).fit(data.X, data.y, data.w, clusters=data.clusters) for side in (twinforest, bridge)
    )
    average, theirs, scores = ours.average_treatment_effect(), rs.average_treatment_effect(), ours.get_scores()
    assert average.departures == ("few_clusters",) * is_few
    if not is_few:
        return assert_close(average.to_frame(), theirs.to_frame())
    moves = [scores[data.clusters != cluster].mean() - scores.mean() for cluster in range(len(sizes))]
    assert average.std_error == pytest.approx(np.linalg.norm(moves))
    assert average.upper - average.estimate == pytest.approx(stats.t.ppf(0.975, len(sizes) - 1) * average.std_error)
    assert average.estimate == pytest.approx(theirs.estimate)
    assert average.upper > theirs.upper + theirs.std_error


def test_every_analysis_allows_for_few_clusters():
    data = made.clustered(np.random.default_rng(0), [100] * 4)
    ours, rs = (
        side.CausalForest(**FOREST).fit(data.X, data.y, data.w, clusters=data.clusters) for side in (twinforest, bridge)
    )
    others = [
        fitted(twinforest, name, data, clusters=data.clusters)
        for name in ("MultiArmCausalForest", "InstrumentalForest", "PartiallyLinear")
    ]
    intervals = [
        *(ours.average_treatment_effect(target) for target in ("treated", "overlap")),
        *(fit.average_treatment_effect() for fit in others),
        ours.rank_average_treatment_effect(data.X[:, 0]),
    ]
    for result in intervals:
        row = result.to_frame().iloc[0]
        assert "few_clusters" in result.departures
        assert (row["upper"] - row["estimate"]) / row["std_error"] == pytest.approx(stats.t.ppf(0.975, 3))
    assert ours.average_treatment_effect("overlap").std_error == pytest.approx(
        ours.average_treatment_effect().std_error, rel=0.2
    )
    projection, theirs = (fit.best_linear_projection().table.iloc[0] for fit in (ours, rs))
    assert projection["p_value"] == pytest.approx(2 * stats.t.sf(abs(theirs["t_value"]), 3))


def test_partially_linear_names_the_effect_that_it_estimates():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=4000)
    w = rng.random(4000) < 0.5 + 0.4 * x
    fit = PartiallyLinear(**FOREST).fit(x, 4 * x * w + rng.normal(size=4000), w)
    average = fit.average_treatment_effect()
    assert (average.target_sample, "overlap-weighted" in str(average)) == ("overlap", True)
    assert average.estimate == pytest.approx(4 * 0.09 / (0.25 + 0.09), abs=0.2)
    with pytest.raises(ValueError, match="gives only the overlap-weighted effect"):
        fit.average_treatment_effect("all")
