"""`CausalBart` with clusters."""

import numpy as np
import pytest

from tests.data import experiment, rmse
from twinforest import CausalBart, RandomEffectsBart, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"n_trees": 20, "n_burn": 100, "n_samples": 100, "n_chains": 1, "seed": 1}


def schools(seed, assigned, num_schools=40, size=20):
    """The effect is 1. The first covariate describes the school, and so lets trees recognise it."""
    rng, school = np.random.default_rng(seed), np.arange(num_schools * size) // size
    X = np.column_stack([rng.random(num_schools)[school], rng.random((len(school), 2))])
    hidden = rng.normal(size=num_schools)
    w = {
        "by school": rng.permutation(num_schools)[school] % 2,
        "by pupil": rng.random(len(school)) < 0.5,
        "confounded": rng.random(len(school)) < 0.5 + 0.3 * np.tanh(hidden)[school],
    }[assigned]
    return X, 2 * X[:, 1] + hidden[school] + w + rng.normal(size=len(school)), w, school


def test_the_outcome_model_is_random_effects_bart():
    X, y, w, school = schools(0, "by pupil")
    causal = CausalBart(**SMALL, propensity=False).fit(X, y, w, clusters=school)
    plain = RandomEffectsBart(**SMALL, n_thin=1).fit(np.c_[X, w], y, clusters=school)
    effects = plain.draws(np.c_[X, np.ones(800)]) - plain.draws(np.c_[X, np.zeros(800)])
    np.testing.assert_allclose(causal.draws(), effects, atol=1e-10)


@pytest.mark.parametrize(("assigned", "widest"), [("by school", 0.45), ("by pupil", 0.1), ("confounded", 0.12)])
def test_the_average_covers(assigned, widest):
    averages = []
    for seed in range(40):
        X, y, w, school = schools(seed, assigned)
        averages.append(CausalBart(**SMALL).fit(X, y, w, clusters=school).average_treatment_effect())
    assert sum(each.lower < 1 < each.upper for each in averages) >= 35
    assert np.mean([each.std_error for each in averages]) < widest


def test_schools_assigned_as_a_whole_keep_their_overlap_and_their_effect():
    errors = []
    for seed in range(8):
        X, y, w, school = schools(seed, "by school")
        fit = CausalBart(seed=1, n_chains=1).fit(X, y, w, clusters=school)
        assert 0.05 < fit.w_hat_.min() < fit.w_hat_.max() < 0.95
        errors.append(rmse(fit.predict(), 1))
    assert np.mean(errors) < 0.45


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("assigned", ["by school", "confounded"])
def test_it_equals_its_twin(binary, assigned):
    X, y, w, school = schools(0, assigned, num_schools=30, size=8)
    report = validation.compare(
        CausalBart(**SMALL | {"n_burn": 20, "n_samples": 20, "k": 2}), X, y > 1.5 if binary else y, w, clusters=school
    )
    assert report.agrees, report
    assert {"intercepts", "average effect"} < set(report.table.index)


def test_few_clusters_get_students_t():
    X, y, w, school = schools(0, "by pupil", num_schools=4)
    average = CausalBart(**SMALL).fit(X, y, w, clusters=school).average_treatment_effect()
    assert (average.degrees_of_freedom, "few_clusters" in average.departures) == (3, True)


def test_one_treated_cluster_is_refused():
    data = experiment()
    fit = CausalBart(**SMALL).fit(data.X, data.y, np.arange(400) < 40, clusters=np.arange(400) // 40)
    with pytest.raises(ValueError, match="two clusters or more"):
        fit.average_treatment_effect()


def test_the_clustered_design_hands_over_its_clusters():
    class Checked(CausalBart):
        def fit(self, X, y, w, *, clusters):
            assert super().fit(X, y, w, clusters=clusters).cluster_effects()["n"].tolist() == [10] * 40
            return self

    results = validation.Study(validation.design("clustered", n=400), {"bart": Checked(**SMALL)}, replications=2).run(
        workers=1
    )
    assert results.fits["status"].tolist() == ["ok", "ok"]
