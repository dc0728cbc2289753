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
    assert written == {"study.sqlite", "measures.csv", "fits.csv", "report.html"}
    assert study(STUDY).out == first.out  # Even the times, so nothing ran again.

    wider = STUDY.replace("scale = 1.0", "scale = 2.0")
    assert "scale was 1.0 and is now 2.0" in study(wider).err
    elsewhere = study(wider, "--out", tmp_path / "wider", "--workers", 1, "--json")
    assert (elsewhere.status, elsewhere.json["agreements"][0]["verdict"]) == (1, "disagree")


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
