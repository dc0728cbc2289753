import re

import pytest

STUDY = """
replications = 80

[[designs]]
kind = "smooth"
n = [100, 150]

[[designs]]
function = "own_design.py:constant"
effect = 2

[estimators.plain]
python = "tests.validation.estimators:Difference"

[estimators.other]
python = "tests.validation.estimators:Difference"
scale = 1.0

[[agreement]]
candidate = "other"
reference = "plain"
"""
DESIGN = """
def constant(rng, effect):
    X, w = rng.normal(size=(50, 1)), rng.permutation(50) % 2
    return dict(X=X, y=effect * w + rng.normal(size=50), w=w, X_test=X[:1] * 0, effects=[effect])
"""


@pytest.fixture
def study(run, tmp_path):
    (tmp_path / "own_design.py").write_text(DESIGN)

    def run_study(text, *options):
        (tmp_path / "mine.toml").write_text(text)
        return run("study", tmp_path / "mine.toml", *options)

    return run_study


def test_a_study_file_runs_resumes_and_refuses_changes(study, tmp_path):
    first = study(STUDY, "--workers", 2)
    assert first.status == 0
    for part in ("smooth n=150 p=5", "constant", "other against plain, equivalent in a study: agree"):
        assert part in first.out
    written = {path.name for path in (tmp_path / "mine-results").iterdir()}
    assert written == {"study.sqlite", "measures.csv", "fits.csv", "report.html", "tables.md", "tables.tex"}
    assert study(STUDY).out == first.out  # Even the times, so nothing ran again.

    wider = STUDY.replace("scale = 1.0", "scale = 2.0")
    refused = study(wider, "--workers", 1)
    assert refused.status == 2
    assert re.search("(?s)scale was 1.0 and is now 2.0.*pass --rerun", refused.err)
    elsewhere = study(wider, "--out", tmp_path / "wider", "--workers", 1, "--json")
    assert (elsewhere.status, elsewhere.json["agreements"][0]["verdict"]) == (1, "disagree")
    replaced = study(wider, "--rerun", "--workers", 1, "--json")
    assert replaced.json["agreements"] == elsewhere.json["agreements"]


def test_our_methods_and_r_functions_can_be_named(study, tmp_path):
    (tmp_path / "noise.R").write_text("function(X, y, w, X_new) list(estimate = rnorm(100), std_error = runif(100))")
    text = """
        replications = 2
        same_seeds = true
        designs = ["smooth"]
        estimators.ours = {method = "forest", num_trees = 50}
        estimators.grf = {method = "forest", num_trees = 50, engine = "r"}
        estimators.mine = {r_function = "noise.R"}
    """
    measures = study(text, "--workers", 1, "--json").json["measures"]
    errors = {m["estimator"]: m["value"] for m in measures if (m["target"], m["measure"]) == ("rows", "mse")}
    assert errors["ours"] == errors["grf"] < errors["mine"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replications", "repetitions", "'repetitions' is not a setting"),
        ('"smooth"', '"smoth"', "design must be one of"),
        ("n = [", "rows = [", "'rows'"),
        ("scale =", "scael =", "'scael'"),
        (":constant", ":absent", "must name Python code"),
        ('candidate = "other"', 'candidate = "third"', "candidate must be one of"),
        ("effect = 2", "effect = ", "line 10"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(study, tmp_path, old, new, message):
    result = study(STUDY.replace(old, new))
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "mine-results").exists()


GENERAL = """
replications = 30
measures.median_error = "{module}.py:median_error"

[[designs]]
function = "{module}.py:normal"
n = [10, 20]
shift = [0, 1]

[estimators.python]
function = "{module}.py:mean"
factor = 2

[estimators.r]
function = "mean.R"
factor = 2
"""
CODE = """
def normal(rng, n, shift):
    return {"x": rng.normal(shift, size=n), "truth": {"mean": shift}}

def mean(data, seed, factor):
    return factor * data["x"].mean()

def median_error(table):
    return (table["estimate"] - table["truth"]).median()
"""


@pytest.fixture
def general(study, tmp_path):
    def run_general(code=CODE):
        # A module is imported once in a process, so each test has its own.
        (tmp_path / f"{tmp_path.name}.py").write_text(code)
        (tmp_path / "mean.R").write_text("function(data, seed, factor) factor * mean(data$x)")
        return study(GENERAL.format(module=tmp_path.name), "--workers", 1, "--json")

    return run_general


def test_plain_functions_in_python_and_r_run_over_a_grid(general):
    result = general()
    assert result.status == 0
    assert "4.5.3" in result.json["versions"]["R"]
    found = {(m["estimator"], m["n"], m["shift"], m["measure"]): m["value"] for m in result.json["measures"]}
    assert found["r", 20, 1, "median_error"] == pytest.approx(found["python", 20, 1, "median_error"])
    assert (found["r", 20, 1, "bias"], found["r", 20, 0, "bias"]) == pytest.approx((1, 0), abs=0.3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def normal", "undefined\ndef normal", r"NameError: name 'undefined' is not defined \(\w+\.py, line 2\)"),
        ("def normal", "raise SystemExit(0)\ndef normal", "cannot be loaded. SystemExit"),
        ("def normal", "def normal(", "must name Python code.*line 2"),
        ("size=n", "size=1 // (n - 20)", "Every fit of 'python' on .* failed. The first: In the design: "),
        ('data["x"]', 'data["y"]', "Every fit of 'python' on 'normal n=10 shift=0' failed. The first: KeyError: 'y'"),
        ("seed, factor", "seed", r"must take \(data, seed, factor\)"),
        ('table["truth"]', 'table["true"]', "The measure 'median_error' raised KeyError"),
    ],
)
def test_an_error_in_the_users_code_is_bad_input(general, old, new, message):
    result = general(CODE.replace(old, new))
    assert result.status == 2
    assert re.search(message, result.err)


def test_an_invalid_setting_is_bad_input_although_only_a_fit_finds_it(study):
    text = 'replications = 3\ndesigns = ["smooth"]\nestimators.ours = {method = "forest", num_trees = -5}'
    result = study(text, "--workers", 1)
    assert result.status == 2
    assert "The first: ValueError: num_trees must be" in result.err


def test_some_failed_fits_are_quoted_and_leave_the_status_alone(study):
    text = 'replications = 12\ndesigns = ["smooth"]\nestimators.a.python = "tests.validation.estimators:Unreliable"'
    result = study(text, "--workers", 1)
    assert result.status == 0
    assert re.search(r"\d fits of a failed. The first, in replication \d", result.out)
