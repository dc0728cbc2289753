import json
import textwrap

import pytest

from tests.processes import run_python
from twinforest import bridge, validation
from twinforest.cli.main import main

IMPORTS = "import numpy as np, pandas as pd; from twinforest import *; "
DATA = (
    "library(grf); set.seed(1); X <- matrix(runif(400), 200); w <- rbinom(200, 1, 0.5); y <- X[, 1] * w + rnorm(200)\n",
    "s = RRandom(1); X = s.runif((200, 2)); w = s.rbinom(200, 1, 0.5); y = X[:, 0] * w + s.rnorm(200)\n",
)


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def compare(in_r, in_python, **options):
        (tmp_path / "old.R").write_text(textwrap.dedent(in_r).lstrip(), encoding="utf-8")
        (tmp_path / "new.py").write_text(f"{IMPORTS}pass\n{textwrap.dedent(in_python).lstrip()}", encoding="utf-8")
        return validation.compare_scripts("old.R", "new.py", **options)

    return compare


def where(comparison):
    """Python's lines count from the one after the imports."""
    first = comparison.first_difference
    return first and (first.variable, first.line, first.python_line - 1, first.cause)


KINDS = {
    "n": ("5L", "5.0", "6"),
    "raw.x": ("c(1.5, NA)", "np.array([1.5, np.nan])", "np.array([1.5, 0])"),
    "Y.hat": ("matrix(1:3)", "pd.Series([1, 2, 3], [7, 8, 9])", "[1, 2]"),
    "flags": ("c(TRUE, NA)", "pd.array([True, None])", "[True, False]"),
    "group": ("factor(c(10, 2))", "np.array([10, 2])", "np.array([2, 1])"),
    "id": ("c('01', 'größe', NA)", "['01', 'größe', None]", "[1, 'größe', None]"),
    "day": ("as.Date('2020-02-29')", "pd.Timestamp('2020-02-29')", "pd.Timestamp('2020-02-29 01:00')"),
    "counts": ("table(c('b', 'a', 'b'))", "pd.Series(list('bab')).value_counts()", "pd.Series({'b': 1, 'a': 2})"),
    "frame": (
        "data.frame(`a b` = 1:2, `2020` = c('x', ''))",
        "pd.DataFrame({'2020': ['x', None], 'a b': [1, 2]})",
        "pd.DataFrame({'2020': ['y', None], 'a b': [1, 2]})",
    ),
    "M": ("cbind(u = 1:2, v = 3:4)", "np.array([[1, 3], [2, 4]])", "pd.DataFrame({'v': [1, 2], 'u': [3, 4]})"),
    "nested": (
        "list(a = list(1:2, 'x'), b = NULL)",
        "{'a': [[1, 2], 'x'], 'b': None}",
        "{'a': [[1, 3], 'x'], 'b': None}",
    ),
    "pair": ("c(estimate = 1, std.err = 2)", "AverageEffect(1, 2, 0, 0)", "AverageEffect(1, 3, 0, 0)"),
    "line": (
        "lm(c(1, 3, 4) ~ c(0, 1, 2))",
        "OLS().fit([[0], [1], [2]], [1, 3, 4])",
        "OLS().fit([[0], [1], [2]], [1, 3, 5])",
    ),
    "band": ("cut(3, c(0, 2, 5))", "pd.cut([3], [0, 2, 5])", "pd.cut([3], [0, 3, 5])"),
    "centre": ("0.1 + 0.2 - 0.3", "0", "1e-9"),
}


@pytest.mark.parametrize("is_right", [True, False])
def test_each_kind_of_value_is_compared(port, is_right):
    in_python = [f"{name.replace('.', '_').lower()} = {each[1 if is_right else 2]}" for name, each in KINDS.items()]
    found = port(
        "\n".join(f"{name} <- {each[0]}" for name, each in KINDS.items()),
        "\n".join(["from sklearn.linear_model import LinearRegression as OLS", *in_python]),
    )
    assert found.table["agrees"].to_dict() == dict.fromkeys(KINDS, is_right)
    assert found.agrees == is_right


FITS = {
    "a": ("causal_forest(X, y, w, num.trees = 50)", "CausalForest(num_trees=50, seed=s).fit(X, y, w)"),
    "found": ("predict(a, X, estimate.variance = TRUE)", "a.estimate(X)"),
    "oob": ("predict(a)", "a.predict()"),
    "test": ("test_calibration(a)", "a.test_calibration()"),
    "line": ("best_linear_projection(a, X)", "a.best_linear_projection(X)"),
    "rate": ("rank_average_treatment_effect(a, X[, 1])", "a.rank_average_treatment_effect(X[:, 0])"),
    "b": ("probability_forest(X, factor(w), num.trees = 50)", "ProbabilityForest(num_trees=50, seed=s).fit(X, w)"),
    "d": (
        "instrumental_forest(X, y, w, w, num.trees = 50)",
        "InstrumentalForest(num_trees=50, seed=s).fit(X, y, w, w)",
    ),
    "e": ("quantile_forest(X, y, num.trees = 50)", "QuantileForest(num_trees=50, seed=s).fit(X, y)"),
    "f": ("survival_forest(X, abs(y), w, num.trees = 50)", "SurvivalForest(num_trees=50, seed=s).fit(X, abs(y), w)"),
    "g": (
        "multi_arm_causal_forest(X, y, factor(w), num.trees = 50)",
        "MultiArmCausalForest(num_trees=50, seed=s).fit(X, y, w)",
    ),
    "h": ("lm_forest(X, y, X, num.trees = 50)", "LMForest(num_trees=50, seed=s, match_r=True).fit(X, y, X)"),
    "i": ("ll_regression_forest(X, y, num.trees = 50)", "LocalLinearForest(num_trees=50, seed=s).fit(X, y)"),
    "j": ("boosted_regression_forest(X, y, num.trees = 50)", "BoostedRegressionForest(num_trees=50, seed=s).fit(X, y)"),
    "k": ("dbarts::bart2(X, w, k = 2, n.threads = 1, verbose = FALSE)", "Bart(seed=s).fit(X, w)"),
    "c": ("dbarts::bart(X, y, ntree = 9, verbose = FALSE)", "Bart.classic(n_trees=9, seed=s).fit(X, y)"),
}


@pytest.mark.parametrize("is_right", [True, False])
def test_fits_and_their_analyses_are_compared(port, is_right):
    scripts = [DATA[side] + "\n".join(f"{name} = {each[side]}" for name, each in FITS.items()) for side in (0, 1)]
    found = port(scripts[0], scripts[1] if is_right else scripts[1].replace("\n", "; s = RRandom(2)\n", 1))
    assert found.table["agrees"].to_dict() == dict.fromkeys("Xwy", True) | dict.fromkeys(FITS, is_right)
    assert where(found) == (None if is_right else ("a$y_hat", 2, 2, "random stream"))


@pytest.mark.parametrize(
    ("in_r", "in_python", "expected"),
    [
        (
            "x <- c(3, 9, 4)\nrows <- which(x > 3)",
            "x = np.array([3, 9, 4])\nrows = np.flatnonzero(x > 3)",
            ("rows", 2, 2, "positions"),
        ),
        ("M <- matrix(1:6, 2)", "M = np.arange(1, 7).reshape(3, 2)", ("M", 1, 1, "transposed")),
        ("x <- sort(c(2, 3, 1))", "x = [3, 2, 1]", ("x", 1, 1, "order")),
        ("noise <- runif(3)\nx <- noise + 1", "x = RRandom(1).runif(3) + 1", ("x", 1, 1, "unseeded")),
        (
            "set.seed(1)\nunused <- runif(3)\nx <- runif(3)",
            "s = RRandom(1)\nx = s.runif(3)",
            ("x", 2, 2, "random stream"),
        ),
        ("set.seed(1)\nx <- rnorm(3, sd = 2)", "s = RRandom(1)\nx = s.rnorm(3, 2)", ("x", 2, 2, None)),
        # The order is the R script's, and a value that is built up is traced to the step at fault.
        ("a <- 1\nb <- 2\nb <- b + 1\nb <- b * 2\na <- a + 1", "a = 3\nb = 2\nb += 2\nb *= 2", ("b", 3, 3, None)),
        ("x <- 4\nx <- x + 1\nx <- sqrt(x)", "x = np.sqrt(4 + 2)", ("x", 3, 1, None)),
        ("x <- c(1, -2)\nx[x < 0] <- 0", "x = np.array([1, -2])", ("x", 2, 1, None)),
        ("x <- 1.5\nprint(x)\nx <- 2", "x = 7\nprint(x)\nx = 2", ("x", 1, 1, None)),
        ("a <- 1:2\nb <- a\nb[1] <- 5", "a = np.array([1, 2])\nb = a\nb[0] = 5", ("a", 1, 3, None)),
        ("x <- 1.5\nrm(x)\nquit()\nx <- 3", "x = 3\ndel x\nraise SystemExit", ("x", 1, 1, None)),
        (
            "total <- 0\nfor (i in 1:50) {\n  step <- i\n  if (i > 0) {\n    total <- total + step\n  }\n}",
            "total = 0\nfor i in range(50):\n    step = i + 1\n    total += step * (i != 40)",
            ("total", 5, 4, None),
        ),
        (
            "for (i in 1:3) {\n  a <- i * 1.5\n  b <- a\n}",
            "if __name__ == '__main__':\n    for i in (1, 2, 3):\n        a = i * 1.5\n        b = a * (i != 2)",
            ("b", 3, 4, None),
        ),
        (
            DATA[0] + "f <- causal_forest(X, y, 2 * w - 1, num.trees = 50, seed = 1)",
            DATA[1] + "f = CausalForest(num_trees=50, seed=1).fit(X, y, 2 * w - 1)",
            ("f$w_hat", 2, 2, "departure"),
        ),
        (
            DATA[0] + "options(grf.legacy.seed = TRUE)\nf <- regression_forest(X, y, num.trees = 50, seed = 1)",
            DATA[1] + "f = RegressionForest(num_trees=50, seed=1).fit(X, y)",
            ("f$estimate", 3, 2, "old seeds"),
        ),
        (
            DATA[0] + "d <- data.frame(a = X[, 1], b = X[, 2])\nf <- regression_forest(d, y, num.trees = 50, seed = 1)",
            DATA[1]
            + "d = pd.DataFrame({'b': X[:, 1], 'a': X[:, 0]})\nf = RegressionForest(num_trees=50, seed=1).fit(d, y)",
            ("d", 2, 2, "order"),
        ),
        (
            DATA[0]
            + "z <- y / 3\nfit <- function() causal_forest(X, z, w, num.trees = 50, seed = 1)\np <- predict(fit())",
            DATA[1] + "z = y * (1 / 3)\np = CausalForest(num_trees=50, seed=1).fit(X, z, w).predict()",
            ("z", 2, 2, "last bit"),
        ),
        (
            DATA[0]
            + "X <- X / 3\nk <- X[, 1] > 0\nz <- y / 3\nf <- regression_forest(X, z * k, num.trees = 50, seed = 1)",
            DATA[1]
            + "X = X * (1 / 3)\nk = X[:, 0] > 0\nz = y * (1 / 3)\nf = RegressionForest(num_trees=50, seed=1).fit(X, z)",
            ("z", 4, 4, "last bit"),
        ),
    ],
    ids=lambda value: "-".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_the_first_difference_has_its_lines_and_cause(port, in_r, in_python, expected):
    found = port(in_r, in_python)
    assert where(found) == expected, found.verdict


def test_a_table_that_r_changes_in_place_is_followed(port):
    found = port("d <- data.table::data.table(a = 1:2)\nd[1, a := 5L]", "d = pd.DataFrame({'a': [1, 2]})")
    assert where(found) == ("d$a", 2, 1, None)


def test_looking_at_a_fit_does_not_move_rs_stream(port):
    in_r = """
    registerS3method("vcov", "resampled", function(object) matrix(runif(1)), asNamespace("stats"))
    set.seed(1)
    fit <- structure(list(coefficients = 1), class = "resampled")
    x <- runif(1)
    """
    assert port(in_r, "x = RRandom(1).runif(1)")


def test_a_port_may_take_other_steps_to_the_same_values(port):
    found = port(
        """
        x <- numeric(30)
        for (i in 1:30) x[i] <- i^2
        y <- x / 3
        rows <- which(x > 800)
        seconds <- as.numeric(Sys.time())
        f <- function() 1
        model <- y ~ x
        lonely <- 1
        """,
        "x = np.arange(1, 31) ** 2\ny = x * (1 / 3)\nkept = np.flatnonzero(x > 800)\nseconds = 0\nmodel = 1\nextra = 2",
        names={"rows": "kept + 1"},
        skip=["seconds"],
    )
    assert found.verdict.splitlines() == [
        "Agree on 3 of 6 variables: x, y, rows.",
        "Equal up to rounding, and not in every bit: y.",
        "Not compared, a loop's counter: i.",
        "Not compared, skipped: seconds.",
        "Not compared, code in R: model.",
        "Not compared, no partner in Python: lonely.",
        "Only in Python: extra.",
    ]
    assert port("best <- NA\nbest <- 2", "best = None\nbest = 2")
    tables = port("d <- data.frame(a = 1, b = 2)", "d = pd.DataFrame({'a': [1], 'c': [2]})\nhuge = range(10**12)")
    assert (tables.not_compared, tables.only_in_python) == ({"d$b": "no partner in Python"}, ["huge", "d['c']"])
    assert where(port("y <- 5 / 3", "y = 5 * (1 / 3)", tolerance=0)) == ("y", 1, 1, "last bit")


@pytest.mark.parametrize(
    "scripts", [("a <- 1", "b = 1"), ("print(1)", "print(1)"), ("a <- NULL", "a = None"), ("", "")]
)
def test_nothing_compared_is_not_agreement(port, scripts):
    found = port(*scripts)
    assert not found
    assert found.verdict.startswith("Nothing was compared")


def test_a_script_that_fails_is_an_error_with_its_line(port):
    with pytest.raises(bridge.RError, match=r"old\.R failed in line 3: object 'z' not found"):
        port("x <- 1\nfor (i in 1:2) {\n  z\n}", "x = 1")
    with pytest.raises(bridge.RError, match=r"old\.R failed: line:2:\d+: unexpected"):
        port("x <- 1\ny y", "x = 1")
    with pytest.raises(ValueError, match=r"(?s)new\.py failed.*line 3.*ZeroDivisionError"):
        port("x <- 1", "x = 1\nx / 0")
    with pytest.raises(ValueError, match=r"new\.py gives no value to 'y \+ 1'"):
        port("x <- 1", "x = 1", names={"x": "y + 1"})
    with pytest.raises(ValueError, match="not valid Python"):
        port("x <- 1", "x = (", r=bridge.R(home="nowhere"))


def test_a_recording_stands_in_for_r_until_the_script_changes(port, tmp_path):
    script = "d <- data.frame(x = c(0.5, NA), g = c('a', 'b'), row.names = c('u', 'v'))\nd$x <- d$x * 2"
    live = port(script, "d = pd.DataFrame({'x': [1.5, None], 'g': ['a', 'b']})", record="old.recording")
    code = (
        "from twinforest.cli.main import main; raise SystemExit(main('port old.R new.py --recorded "
        "old.recording'.split()))"
    )
    without_r = run_python(code, {"TWINFOREST_R_HOME": "nowhere"})
    assert (without_r.returncode, without_r.stdout.endswith(live.verdict + "\n")) == (1, True)
    (tmp_path / "old.R").write_bytes(b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode())
    assert validation.compare_scripts("old.R", "new.py", recorded="old.recording").verdict == live.verdict
    with pytest.raises(ValueError, match="has changed since"):
        port(script + " * 2", "", recorded="old.recording")
    with pytest.raises(ValueError, match=r"new\.py is damaged, or is no recording"):
        port(script, "", record="new.py")
    whole = (tmp_path / "old.recording").read_bytes()
    (tmp_path / "old.recording").write_bytes(whole[:100] + bytes(20) + whole[120:])
    with pytest.raises(ValueError, match="is damaged"):
        port(script, "", recorded="old.recording")


def test_the_command_exits_as_compare_does_and_writes_a_page(port, tmp_path, capsys):
    port("library(sandwich)\nrows <- 2 # <script>\ncat('<b>')", "rows = 1")
    assert main(["port", "old.R", "new.py", "--out", "proof"]) == 1
    assert "old.R, line 2: rows <- 2" in capsys.readouterr().out
    page = (tmp_path / "proof" / "port.html").read_text(encoding="utf-8")
    assert "<li class=marked>rows &lt;- 2 # &lt;script&gt;</li>" in page
    assert "<li>&lt;b&gt;</li>" in page
    assert main(["port", "old.R", "new.py", "--pair", "rows=rows+1", "--json"]) == 0
    assert {"R", "sandwich"} <= json.loads(capsys.readouterr().out)["versions"].keys()
    assert main(["port", "new.py", "old.R"]) == main(["port", "missing.R", "new.py"]) == 2
