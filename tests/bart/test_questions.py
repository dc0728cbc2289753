"""What else dbarts tells of a fit: trees, predictive draws, two-way dependence; and formulas and its model matrix."""

import numpy as np
import pytest

import twinforest
from tests.data import experiment
from twinforest import Bart, BartSampler, CausalBart, RandomEffectsBart, RRandom, bridge, make_model_matrix, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=120, p=3)
TABLE = D.frame.assign(
    y=D.y, city=D.rng.choice(["oslo", "lyon", "bern"], 120), sex=D.rng.choice(["f", "m"], 120), wt=1 + D.w, same=1.0
)
SMALL = {"n_trees": 5, "n_burn": 10, "n_samples": 10, "n_chains": 2}
BART2 = """set.seed(1); fit <- dbarts::bart2({}, n.trees = 5, n.burn = 10, n.samples = 10, n.chains = 2, n.threads = 1,
    keepTrees = TRUE, verbose = FALSE)
"""


def in_r(arguments, code, **values):
    return bridge.run_r(BART2.format(arguments) + code, **{"X": D.X, "y": D.y, "d": TABLE, **values})


def ours(*data, settings=None, **arguments):
    return Bart(**SMALL, seed=RRandom(1), **settings or {}).fit(*data, **arguments)


def test_the_trees_are_those_that_dbarts_extracts():
    theirs, table = in_r("X, y", 'dbarts::extract(fit, "trees")'), ours(D.X, D.y).get_trees()
    positions = ["chain", "sample", "tree", "var"]
    np.testing.assert_array_equal(table[positions].where(table[positions] < 0, table[positions] + 1), theirs[positions])
    np.testing.assert_allclose(table[["n", "value"]], theirs[["n", "value"]], atol=1e-10)
    assert table["column"].cat.codes.tolist() == table["var"].tolist()


@pytest.mark.parametrize("kind", [Bart, bridge.Bart])
@pytest.mark.parametrize("binary", [False, True])
def test_predictive_draws_equal_dbarts(kind, binary):
    y, weights = (D.y > 0) * 1.0 if binary else D.y, "" if binary else ", weights = 1:4"
    code = f'list(a = predict(fit, X[1:4, ], type = "ppd", combineChains = FALSE{weights}), u = runif(1))'
    theirs, stream = in_r("X, y, k = 2", code, y=y), RRandom(1)
    fit, arguments = kind(**SMALL, k=2, seed=stream).fit(D.X, y), {} if binary else {"sample_weight": [1, 2, 3, 4]}
    for seed in (None, None, stream):
        np.testing.assert_allclose(fit.predictive_draws(D.X[:4], seed=seed, **arguments), theirs["a"], atol=1e-8)
    assert stream.runif(1) == theirs["u"]


def test_each_predictive_draw_has_its_own_sigma_and_its_rows_weight():
    weights = np.where(D.w, 100.0, 1.0)
    fit = Bart(**SMALL | {"n_burn": 0}, seed=RRandom(1), sigest=30).fit(D.X, D.y, sample_weight=weights)
    normals = (fit.predictive_draws(seed=5) - fit.draws()) / fit.sigma_[..., None] * np.sqrt(weights)
    np.testing.assert_allclose(normals, RRandom(5).rnorm((2, 10, 120)), atol=1e-10)
    code = 'noise <- dbarts::extract(fit, "ppd") - dbarts::extract(fit, "ev"); sd(noise[, w > 1]) / sd(noise[, w == 1])'
    assert in_r("X, y, weights = w", code, w=weights) > 0.8


@pytest.mark.parametrize("binary", [False, True])
def test_two_way_dependence_equals_pd2bart(binary):
    X, y = np.column_stack([D.X, np.arange(120) % 11]), (D.y > 0) * 1.0 if binary else D.y
    code = """fit <- dbarts::pd2bart(X, y, xind = c(4, 1), pl = FALSE, ntree = 10, ndpost = 30, seed = 1,
        verbose = FALSE); list(means = colMeans(fit$fd), grid = as.matrix(expand.grid(fit$levs)))"""
    theirs = bridge.run_r(code, X=X, y=y)
    table = Bart.classic(n_trees=10, n_samples=30, seed=1).fit(X, y).partial_dependence([3, 0], latent=True)
    np.testing.assert_allclose(table["estimate"], theirs["means"], atol=1e-8)
    np.testing.assert_allclose(table.index.to_frame(), theirs["grid"], atol=1e-12)


def test_two_covariates_alone_give_the_whole_grid_where_pd2bart_gives_its_mean():
    code = "ncol(dbarts::pd2bart(X, y, pl = FALSE, ntree = 5, ndpost = 10, verbose = FALSE)$fd)"
    assert bridge.run_r(code, X=D.X[:, :2], y=D.y) == 1
    fit = ours(TABLE[["x2", "city"]], D.y)
    table = fit.partial_dependence(("city", "x2"), (None, [0, 1]))
    np.testing.assert_allclose(table["estimate"], fit.predict(table.index.to_frame()))
    assert table.index[:2].tolist() == [("bern", 0), ("lyon", 0)]


def test_the_model_matrix_is_dbarts():
    table = TABLE.assign(flag=D.w > 0)
    for code, found in {
        "dbarts::makeModelMatrixFromDataFrame(d)": make_model_matrix(table),
        "dbarts::makeModelMatrixFromDataFrame(d, drop = FALSE)": make_model_matrix(table, drop=False),
        "dbarts::makeind(d)": make_model_matrix(table),
        "dbarts::dbartsData(y ~ city + log(wt), d)@x": make_model_matrix("y ~ city + log(wt)", table),
        "dbarts::makeTestModelMatrix(dbarts::dbartsData(y ~ ., d), d[2:3, ])": make_model_matrix(
            "y ~ .", table, test=table[1:3]
        ),
    }.items():
        theirs = bridge.run_r(f"d$city <- factor(d$city); d$sex <- factor(d$sex); as.data.frame({code})", d=table)
        assert list(found) == list(theirs), code
        np.testing.assert_allclose(found, theirs)


@pytest.mark.parametrize(
    ("formula", "in_call", "arguments"),
    [
        ("y ~ .", "", {}),
        ("y ~ sex + I(x1^2) + city + x2", ", weights = wt, offset = x3", {"sample_weight": "wt", "offset": "x3"}),
        ("y > 0 ~ . - wt - x1 - y", "", {}),
    ],
)
def test_a_formula_gives_dbarts_draws(formula, in_call, arguments):
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 5))
    theirs = in_r(f"{formula}, d, k = 2{in_call}", "fit$yhat.train", d=table)
    fit = ours(formula, table, **arguments)
    np.testing.assert_allclose(fit.draws(), theirs, atol=1e-8)
    new_rows = table.drop(index=5).drop(columns="y").iloc[:, ::-1]
    np.testing.assert_allclose(fit.draws(new_rows, offset=new_rows["x3"] if arguments else None), theirs, atol=1e-8)


def test_a_gap_in_a_removed_variable_drops_its_row_only_in_r():
    table = TABLE.assign(x1=TABLE["x1"].mask(TABLE.index < 7))
    assert in_r("y ~ . - x1, d", "length(fit$y)", d=table) == 113
    fits = [ours("y ~ . - x1", table, settings={"match_r": each}) for each in (False, True)]
    assert [(len(fit.predict()), fit.departures_) for fit in fits] == [(120, ("missing_covariates",)), (113, ())]


def test_offsets_and_scales_in_a_formula_hold_for_new_rows_and_after_saving(tmp_path):
    fit = ours("y ~ scale(x1) + poly(x2, 2) + offset(10 * x3)", TABLE)
    fit.save(tmp_path / "fit.twinforest")
    for model in (fit, twinforest.load(tmp_path / "fit.twinforest")):
        np.testing.assert_allclose(model.predict(TABLE[:3]), fit.predict()[:3], atol=1e-10)
    plain = ours("y ~ scale(x1) + poly(x2, 2)", TABLE, offset=10 * TABLE["x3"])
    np.testing.assert_array_equal(fit.draws(), plain.draws())
    with pytest.raises(ValueError, match="in one place"):
        ours("y ~ x1 + offset(x3)", TABLE, offset=1)


def test_every_model_takes_a_formula():
    table, clusters = TABLE.assign(z=D.w, school=np.arange(120) % 10), np.arange(120) % 10
    X, settings = table[["x2", "city"]], SMALL | {"seed": 1}
    for by_formula, by_columns in [
        (
            RandomEffectsBart(**settings)
            .fit("y ~ x2 + city", table, clusters="school")
            .draws(table, clusters="school"),
            RandomEffectsBart(**settings).fit(X, D.y, clusters=clusters).draws(clusters=clusters),
        ),
        (
            CausalBart(**settings).fit("y ~ x2 + z + city", table, "z").draws(table),
            CausalBart(**settings).fit(X, D.y, D.w).draws(),
        ),
        (
            BartSampler("y ~ x2 + city", table, test=table, **settings).run().test,
            BartSampler(X, D.y, **settings).run().train,
        ),
    ]:
        np.testing.assert_allclose(by_formula, by_columns, atol=1e-10)
    report = validation.compare(CausalBart.bartc(**settings), "y ~ log(x2 + 9) + city", table, "z")
    assert report.agrees, report
    assert "new points" in report.table.index
    assert len(twinforest.plots.effects(report.ours.fit, "log(x2 + 9)").get_lines()) == 1
