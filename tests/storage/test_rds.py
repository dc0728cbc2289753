import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import assert_close, changed, experiment
from tests.processes import run_python
from twinforest import bridge, read_rds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=200)
VARIABLES = {"X": changed(D.X, (slice(0, None, 7), 2), np.nan), "full": D.X, "y": D.y, "w": D.w, "new": D.X[:8] + 0.1}
SETUP = """library(grf); set.seed(1); t <- exp(y / 3); d <- rbinom(200, 1, 0.8)
arm <- factor(rep(c('p', 'a', 'b'), length = 200), c('p', 'a', 'b'))"""
ASK = """
saveRDS(fit, path)
flat <- function(values) if (length(dim(values)) > 2) matrix(values, nrow(values)) else values
try_to <- function(answer) tryCatch(answer, error = function(condition) NULL)
list(oob = flat(predict(fit)$predictions), new = flat(predict(fit, new)$predictions),
     variances = try_to(predict(fit, new, estimate.variance = TRUE)$variance.estimates),
     average = try_to(unlist(average_treatment_effect(fit)[c("estimate", "std.err")])))
"""


def saved(tmp_path, call, r=None):
    path = tmp_path / "fit.rds"
    return path, bridge.run_r(f"{SETUP}\nfit <- {call}\n{ASK}", r=r, path=str(path), **VARIABLES)


def assert_answers_as_r_did(fit, expected):
    assert_close(fit.predict(), expected["oob"], 1e-12)
    assert_close(fit.predict(VARIABLES["new"]), expected["new"], 1e-12)
    if expected["variances"] is not None:
        assert_close(fit.estimate(VARIABLES["new"])["std_error"] ** 2, expected["variances"])
    if expected["average"] is not None:
        assert_close(
            np.r_[fit.average_treatment_effect().estimate, fit.average_treatment_effect().std_error],
            expected["average"],
        )


@pytest.mark.parametrize("side", [twinforest, bridge], ids=["native", "bridge"])
@pytest.mark.parametrize(
    "call",
    [
        "causal_forest(X, y, w, num.trees = 60, clusters = rep(1:40, 5), sample.weights = runif(200))",
        "causal_forest(data.frame(X), y, w + rnorm(200), num.trees = 80, honesty.prune.leaves = FALSE)",
        "merge_forests(lapply(1:2, function(part) causal_forest(X, y, w, num.trees = 40)))",
        "regression_forest(X, y, num.trees = 60, clusters = gl(30, 7, 200), equalize.cluster.weights = TRUE)",
        "instrumental_forest(X, y, w + rnorm(200) / 3, w, num.trees = 60)",
        "probability_forest(X, arm, num.trees = 60)",
        "quantile_forest(X, y, quantiles = c(0.2, 0.7), num.trees = 60)",
        "survival_forest(X, t, d, num.trees = 60, prediction.type = 'Nelson-Aalen')",
        "causal_survival_forest(X, t, w, d, horizon = 2, num.trees = 60)",
        "multi_arm_causal_forest(X, y, arm, num.trees = 60)",
        "multi_regression_forest(X, cbind(y, t), num.trees = 60)",
        "lm_forest(X, y, cbind(w, t), num.trees = 60)",
        "ll_regression_forest(full, y, enable.ll.split = TRUE, num.trees = 60)",
        "boosted_regression_forest(X, y, boost.steps = 2, num.trees = 60)",
    ],
    ids=lambda call: call.partition("(")[0],
)
def test_a_saved_forest_gives_rs_answers(tmp_path, side, call):
    path, expected = saved(tmp_path, call)
    assert_answers_as_r_did(side.read_rds(path), expected)


def test_a_forest_whose_rows_cannot_be_drawn_again_is_read_without_r_and_saved(tmp_path):
    call = """{options(grf.legacy.seed = TRUE); f <- causal_forest(data.frame(X), y, w, num.trees = 60)
        options(grf.legacy.seed = FALSE); f}"""
    older = bridge.R(grf_version="2.4.0")
    path, expected = saved(tmp_path, call, older)
    code = f"import twinforest; twinforest.read_rds({str(path)!r}).save({str(tmp_path / 'model')!r})"
    assert run_python(code, {"TWINFOREST_R_HOME": "/nowhere"}).stderr.count("Error") == 0
    fit = twinforest.load(tmp_path / "model")
    assert_answers_as_r_did(fit, expected)
    assert_close(fit.get_forest_weights().toarray(), bridge.read_rds(path, older).get_forest_weights().toarray())
    by_name = pd.DataFrame(VARIABLES["new"], columns=["X1", "X2", "X3", "X4"]).iloc[:, ::-1]
    np.testing.assert_array_equal(fit.predict(by_name), expected["new"])


@pytest.mark.parametrize(
    "call",
    [
        "bart(full, y, ntree = 9, ndpost = 20, nchain = 2, keeptrees = TRUE",
        "bart2(full, y > 0, n.trees = 9, n.samples = 20, keepTrees = TRUE",
    ],
)
def test_a_saved_dbarts_fit_opens_in_the_bridge(tmp_path, call):
    code = f"""
        fit <- dbarts::{call.replace("y > 0", "as.double(y > 0)")}, verbose = FALSE)
        saveRDS(fit, paste0(path, "-stateless")); invisible(fit$fit$state); saveRDS(fit, path)
        list(new = colMeans(predict(fit, new)), training = fitted(fit),
             sigma = if (is.null(fit$sigma)) 1 else mean(fit$sigma))
    """
    expected = bridge.run_r(code, path=str(tmp_path / "fit.rds"), **VARIABLES)
    fit, stateless = (bridge.read_rds(tmp_path / name) for name in ("fit.rds", "fit.rds-stateless"))
    assert_close(fit.predict(VARIABLES["new"]), expected["new"])
    assert_close([fit.sigma_.mean()], expected["sigma"])
    assert_close(fit.draws(), fit.draws(D.X))
    assert_close(stateless.predict(), expected["training"])
    with pytest.raises(bridge.RError, match="without its trees"):
        stateless.predict(VARIABLES["new"])
    with pytest.raises(ValueError, match=r"bridge\.read_rds"):
        read_rds(tmp_path / "fit.rds")


def test_a_dbarts_fit_without_trees_still_gives_its_training_draws(tmp_path):
    code = "fit <- dbarts::bart(full, y, ntree = 9, ndpost = 20, verbose = FALSE); saveRDS(fit, path); fit$yhat.train"
    expected = bridge.run_r(code, path=str(tmp_path / "fit.rds"), **VARIABLES)
    np.testing.assert_array_equal(bridge.read_rds(tmp_path / "fit.rds").draws()[0], expected)


@pytest.mark.parametrize("side", [twinforest, bridge], ids=["native", "bridge"])
def test_any_other_file_gets_a_clear_error(tmp_path, side):
    path, _ = saved(tmp_path, "regression_forest(X, y, num.trees = 60)")
    bridge.run_r(
        "saveRDS(lm(y ~ w), file.path(folder, 'lm')); save(y, file = file.path(folder, 'rda'))",
        folder=str(tmp_path),
        **VARIABLES,
    )
    (tmp_path / "cut").write_bytes(path.read_bytes()[:2000])
    (tmp_path / "text").write_text("y,w\n1,0\n")
    (tmp_path / "empty").touch()
    for name in ("lm", "rda", "cut", "text", "empty"):
        with pytest.raises(ValueError, match="not a grf"):
            side.read_rds(tmp_path / name)
