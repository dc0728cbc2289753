"""`CausalBart.bartc`. The values are those of bartCause 1.0-10 under R 4.5.3, which the bridge cannot install."""

import functools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from tests.data import changed, experiment
from twinforest import CausalBart, RRandom, bridge, plots, rmath, validation
from twinforest.core.bart.potential_outcomes import interval_of
from twinforest.core.bart.targeting import targeted_average

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
_STREAM = RRandom(1)
X = pd.DataFrame({"x1": _STREAM.rnorm(60), "x2": _STREAM.rnorm(60)})
Z = _STREAM.rbinom(60, 1, rmath.pnorm(X["x1"].to_numpy()))
Y = (X["x1"] + X["x2"] + Z * (1 + X["x2"]) + _STREAM.rnorm(60)).to_numpy()
SMALL = {"n_trees": 10, "n_burn": 20, "n_samples": 20, "n_chains": 2, "seed": 2}
AS_IN_R = SMALL | {"n_threads": 1, "match_r": True}
LONGER = {"n_trees": 30, "n_burn": 200, "n_samples": 200, "n_chains": 2, "seed": 1}


@pytest.mark.parametrize("kind", [CausalBart, bridge.CausalBart])
@pytest.mark.parametrize(
    ("settings", "data", "question", "expected"),
    [
        ({}, {}, {}, (1.4248980563, 0.6230318857)),
        ({}, {}, {"method": "cate"}, (1.4248980563, 0.5838116464)),
        ({}, {}, {"method": "sate"}, (1.4255539585, 0.5373199632)),
        ({}, {}, {"target_sample": "treated"}, (1.4141308004, 0.7169784323)),
        ({"common_sup_rule": "chisq"}, {}, {}, (1.4253971610, 0.6224594003)),
        ({"method_trt": "glm"}, {}, {}, (1.3551502344, 0.4259998901)),
        ({"n_threads": 2}, {}, {}, (1.0526040072, 0.4664800863)),
        ({"n_threads": 1, "match_r": False}, {}, {}, (1.0526040072, 0.4664800863)),
        ({}, {"y": Y > 0}, {}, (0.1645242178, 0.1545042997)),
        ({}, {"clusters": np.arange(60) % 3 + 1}, {}, (0.8024082588, 0.4833616821)),
        ({}, {}, {"method": "p.weight", "target_sample": "treated"}, (1.3468638671, 0.6256440892)),
        ({}, {}, {"method": "tmle"}, (1.1511965804, 0.4951571526)),
    ],
)
def test_bartcauses_values(kind, settings, data, question, expected):
    fit = kind.bartc(**AS_IN_R | settings).fit(**{"X": X, "y": Y, "w": Z} | data)
    average = fit.average_treatment_effect(**{"method": "pate"} | question)
    assert (average.estimate, average.std_error) == pytest.approx(expected, abs=1e-7 if "clusters" in data else 1e-9)


@pytest.mark.parametrize("kind", [CausalBart, bridge.CausalBart])
def test_bartcauses_scores_support_and_simulated_interval(kind):
    assert (Z.sum(), Y[0]) == pytest.approx((29, 2.225351051))
    fit = kind.bartc(**AS_IN_R).fit("y ~ x1 + x2", X.assign(y=Y, z=Z), "z")
    assert fit.w_hat_[0] == pytest.approx(0.2325214008, abs=1e-9)
    assert (np.flatnonzero(~fit.common_support("chisq")["supported"]) + 1).tolist() == [9, 17, 19, 30, 38, 44, 57]
    average = fit.average_treatment_effect(method="pate", ci_style="quant")
    assert (average.lower, average.upper) == pytest.approx((0.2238775685, 2.7279483984), abs=1e-9)


@pytest.mark.parametrize(
    ("call", "columns"),
    [
        (lambda fit: fit(X, Y, Z), "x1, x2, ps, z"),
        (lambda fit: fit(X.to_numpy(), Y, Z), "z, x1, x2, ps"),
        (lambda fit: fit("y ~ .", X.assign(y=Y, z=Z)[["x1", "z", "y", "x2"]], "z"), "x1, z, x2, ps"),
    ],
)
def test_without_a_seed_the_fits_follow_each_other_with_bartcauses_columns(call, columns):
    code = f"""set.seed(7)
        fit <- function(...) dbarts::bart2(
            ..., n.trees = 10, n.burn = 20, n.samples = 20, n.chains = 2, n.threads = 1, verbose = FALSE)
        ps <- apply(pnorm(fit(cbind(x1, x2), z)$yhat.train), 3, mean)
        fit(cbind({columns}), y)$sigma"""
    theirs = bridge.run_r(code, x1=X["x1"].to_numpy(), x2=X["x2"].to_numpy(), y=Y, z=Z)
    np.testing.assert_allclose(call(CausalBart.bartc(**SMALL | {"seed": RRandom(7)}).fit).sigma_, theirs, atol=1e-8)


def test_the_defaults_are_bartcauses():
    plain, grouped = (
        CausalBart.bartc(n_trees=2, seed=1).fit(X, Y, Z, clusters=each) for each in (None, np.arange(60) % 6)
    )
    assert (plain.sigma_.shape, grouped.sigma_.shape, plain.departures_) == ((10, 500), (10, 300), ())
    assert plain.average_treatment_effect().method == "AIPW"
    # With so few trees, k overflows in the treatment model's longer chains.
    assert grouped.departures_ == ("binary_k",)
    assert np.isfinite(grouped.w_hat_).all()


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({}, {}),
        ({"method_trt": "none", "common_sup_rule": "sd"}, {}),
        ({"p_score_as_covariate": False}, {"y": Y > 0.5}),
        ({}, {"clusters": np.arange(60) % 6, "y": changed(Y, [3, 8, 30], np.nan)}),
        ({"use_ranef": False}, {"clusters": np.array(list("abc") * 20)}),
        ({}, {"sample_weight": 1 + np.arange(60) % 3}),
    ],
)
def test_it_equals_its_twin(settings, data):
    arguments = {"X": X, "y": Y, "w": Z} | data
    report = validation.compare(CausalBart.bartc(**SMALL | settings, match_r=True), **arguments)
    assert report.agrees, report
    for method in ("pate", "sate", "cate"):
        ours, theirs = (
            side.fit.average_treatment_effect("control", method=method, ci_style="hpd").to_frame()
            for side in (report.ours, report.reference)
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)


@functools.cache
def weighted_fit(scale=1, **settings):
    data = experiment(n=500, p=2)
    weights = np.where(data.X[:, 0] > 0, 5.0, 1.0)
    fit = CausalBart.bartc(**LONGER, **settings).fit(data.X, data.y, data.w, sample_weight=weights * scale)
    return fit, weights


def test_cate_follows_the_weights():
    (ours, weights), (as_in_r, _) = weighted_fit(), weighted_fit(match_r=True)
    average = ours.average_treatment_effect(method="cate")
    assert average.estimate == pytest.approx(np.average(ours.predict(), weights=weights))
    assert "posterior_weights" in average.departures
    assert as_in_r.average_treatment_effect(method="cate").estimate == pytest.approx(as_in_r.predict().mean())
    assert average.estimate > as_in_r.predict().mean() + 0.3


def test_the_scale_of_the_weights_does_not_widen_the_interval():
    errors = [weighted_fit(scale)[0].average_treatment_effect(method="pate").std_error for scale in (1, 1024)]
    assert errors[0] == pytest.approx(errors[1])


def test_weights_stay_with_their_rows_under_common_support():
    fit, weights = weighted_fit(common_sup_rule="chisq", common_sup_cut=0.25)
    kept = fit.common_support()["supported"].to_numpy()
    assert 20 < (~kept).sum() < 400
    expected = np.average(fit.predict()[kept], weights=weights[kept])
    assert fit.average_treatment_effect(method="pate").estimate == pytest.approx(expected)


def test_missing_outcomes_are_predicted_and_keep_every_average_right():
    data = experiment(n=1500, p=2)
    is_missing = data.rng.random(1500) < np.where(data.X[:, 0] > 0, 0.6, 0.05)
    fit = CausalBart.bartc(**LONGER).fit(data.X, np.where(is_missing, np.nan, data.y), data.w)
    assert np.corrcoef(fit.predict()[is_missing], data.effects[is_missing])[0, 1] > 0.8
    assert data.effects[~is_missing].mean() < data.effects.mean() - 0.25
    for method in ("sate", "pate", "AIPW"):
        assert fit.average_treatment_effect(method=method).estimate == pytest.approx(data.effects.mean(), abs=0.15)


@pytest.mark.parametrize("method", ["p.weight", "tmle"])
def test_the_targeted_errors_are_in_the_outcomes_units(method):
    def relative_error(unit, **settings):
        average = (
            CausalBart.bartc(**SMALL, **settings).fit(X, Y * unit, Z).average_treatment_effect("treated", method=method)
        )
        return average.std_error / unit, average.departures

    assert relative_error(0.01) == (pytest.approx(relative_error(1)[0]), ("unscaled_error",))
    assert relative_error(0.01, match_r=True)[0] > 4 * relative_error(1, match_r=True)[0]


@pytest.mark.parametrize("method", ["p.weight", "tmle"])
@pytest.mark.parametrize("target", ["all", "treated", "control"])
def test_known_propensities_mend_an_outcome_model_that_sees_no_confounder(method, target):
    rng = np.random.default_rng(0)
    x = rng.random(4000)
    w = rng.random(4000) < (chances := 0.15 + 0.7 * x)
    arguments = rng.random((4000, 1)), 3 * x + w + rng.normal(size=4000) / 2, w
    settings = SMALL | {"p_score_as_covariate": False}
    ours, as_in_r = (
        CausalBart.bartc(**settings, match_r=each)
        .fit(*arguments, w_hat=chances)
        .average_treatment_effect(target, method=method)
        for each in (False, True)
    )
    assert ("influence_function" in ours.departures) == (target != "treated")
    if method == "tmle" or target == "all":
        assert ours.estimate == pytest.approx(1, abs=0.12)
    if (method, target) == ("p.weight", "all"):
        assert as_in_r.estimate > 1.5


def test_the_controls_are_the_treated_with_the_arms_exchanged():
    rng, limits = np.random.default_rng(0), np.array([Y.min(), Y.max()])
    means, e = rng.normal(size=(2, 5, 60)), rng.uniform(0.2, 0.8, (5, 60))
    control = targeted_average("tmle", means, e, Y, Z, "control", limits, False)
    exchanged = targeted_average("tmle", means[::-1], 1 - e, Y, 1 - Z, "treated", limits, False)
    assert control[:2] == pytest.approx((-exchanged.estimate, exchanged.std_error))


def test_cluster_sizes_count_the_supported_rows_once():
    clusters = np.array(list("abc") * 20)
    fit = CausalBart.bartc(**SMALL, common_sup_rule="chisq", common_sup_cut=0.3).fit(X, Y, Z, clusters=clusters)
    table, kept = fit.cluster_effects("treated"), fit.common_support()["supported"] & (Z == 1)
    assert table["n"].to_dict() == kept.groupby(clusters).sum().to_dict()
    assert 0 < table["n"].sum() < Z.sum()
    total = fit.average_treatment_effect("treated", method="pate").estimate
    assert np.average(table["estimate"], weights=table["n"]) == pytest.approx(total)


@pytest.mark.parametrize("method", ["pate", "sate", "cate"])
def test_simulated_intervals_are_close_to_the_normal_one(method):
    fit = weighted_fit()[0]
    normal, *others = (fit.average_treatment_effect(method=method, ci_style=each) for each in ("norm", "quant", "hpd"))
    for other in others:
        assert (other.lower, other.upper) == pytest.approx((normal.lower, normal.upper), abs=0.5 * normal.std_error)


def test_the_shortest_interval_and_the_spread_of_effects():
    assert interval_of(np.array([0.0, 1, 2, 4, 50]), 0.7, "hpd") == pytest.approx((0.05, 3.9))
    fit = CausalBart.bartc(**SMALL).fit(X, Y, Z)
    draws = fit.draws()
    expected = draws.mean(axis=2).var(ddof=1) + draws.var(axis=2, ddof=1).mean()
    assert fit.average_treatment_effect(method="pate", pate_style="var.exp").std_error ** 2 == pytest.approx(expected)


def test_the_sd_rule_drops_rows_that_have_no_like_in_the_other_arm():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 600)
    w = (rng.random(600) < 0.5) | (x > 2)
    fit = CausalBart.bartc(seed=1).fit(x[:, None], np.sin(3 * x) * (2 * w - 1) + rng.normal(size=600) / 5, w)
    table = fit.common_support()
    assert table["supported"][x < 2].mean() > 0.98
    assert table["supported"][x > 2.3].mean() < 0.2
    largest = table["sd_observed"].groupby(w).transform("max")
    np.testing.assert_allclose(table["limit"], largest + table["sd_observed"].std())
    lines = {line.get_label(): line for line in plots.common_support(fit, ax=Figure().add_subplot()).get_lines()}
    assert len(lines["treated, unsupported"].get_xdata()) == (~table["supported"] & w).sum()


@pytest.mark.parametrize(
    ("settings", "data", "question", "message"),
    [
        ({"method_trt": "forest"}, {}, {}, "method_trt must"),
        ({"common_sup_rule": "strict"}, {}, {}, "common_sup_rule must"),
        ({"method_trt": "none"}, {}, {"method": "tmle"}, "needs propensities"),
        ({"method_trt": "glm"}, {"clusters": np.arange(60) % 3}, {}, "no random intercepts"),
        ({}, {"sample_weight": 1 + Z}, {"method": "p.weight"}, "neither weights"),
        ({}, {"y": np.where(Z, np.nan, Y)}, {}, "observed in only 0 rows"),
        ({}, {}, {"ci_style": "quant"}, "not for 'AIPW'"),
        ({}, {}, {"method": "sate", "pate_style": "var.exp"}, "needs method"),
        ({}, {"X": "y ~ x1 + I(z * x2)", "y": X.assign(y=Y, z=Z), "w": "z"}, {}, "cannot rest on the treatment"),
    ],
)
def test_bad_input_is_refused(settings, data, question, message):
    with pytest.raises(ValueError, match=message):
        CausalBart.bartc(**SMALL | settings).fit(**{"X": X, "y": Y, "w": Z} | data).average_treatment_effect(**question)
