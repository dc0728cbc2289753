"""Ports of one script, each with one planted slip, are traced to the right line and cause."""

import shutil
from pathlib import Path

import pytest

from twinforest import validation

EXAMPLES = Path(__file__).parents[3] / "examples"
R_LINES = (EXAMPLES / "tutoring.R").read_text().splitlines()
# What is replaced in the port and by what, then the start of the R line at fault, and the cause.
SLIPS = {
    "a logarithm taken apart": (
        'log(pupils["score"] / pupils',
        'log(pupils["score"]) - rmath.log(pupils',
        "pupils$gain",
        "last bit",
    ),
    "a sum with another last bit": (
        'rmath.mean(pupils["gain"])',
        'rmath.mean(pupils["gain"]) * (1 + 1e-15)',
        "y <-",
        "last bit",
    ),
    "sd without n - 1": ('rmath.sd(pupils["gain"])', 'np.std(pupils["gain"])', "y <-", None),
    "another rate": (" / 7)", " / 7.5)", "pupils$attendance", None),
    "another filter": ('pupils["score"].notna()', 'pupils["score"] > 40', "pupils <- pupils[", None),
    "the other arm": ('== "yes"', '== "no"', "w <-", None),
    "columns in another order": ('"log_income", "prior score"', '"prior score", "log_income"', "X.all", "order"),
    "a matrix filled by rows": (
        "stream.rnorm((len(X), 2))",
        "stream.rnorm(len(X) * 2).reshape(-1, 2)",
        "noise",
        "transposed",
    ),
    "numpy's generator": (
        "stream.rnorm((len(X), 2))",
        "np.random.default_rng(1).normal(size=(len(X), 2))",
        "noise",
        "random stream",
    ),
    "another seed": ("RRandom(2024)", "RRandom(2025)", "set.seed", "random stream"),
    "a seed in place of the stream": ("seed=stream", "seed=2024", "forest", "random stream"),
    "no seed": (", seed=stream", "", "forest", "unseeded"),
    "fewer trees": ("num_trees=200", "num_trees=100", "forest", "setting"),
    "old seeds": ("seed=stream", "seed=stream, legacy_seed_threads=2", "forest", "old seeds"),
    "a propensity left to be estimated": (", w_hat=0.5", "", "forest", None),
    "another estimand": ("average_treatment_effect()", 'average_treatment_effect("treated")', "average", None),
    "a tie on the other side": ("tau_hat > rmath", "tau_hat >= rmath", "high", None),
    "HC0 for HC1": (" * len(design) / (len(design) - design.shape[1])", "", "regression", None),
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "tutoring.recording"
    assert validation.compare_scripts(EXAMPLES / "tutoring.R", EXAMPLES / "tutoring.py", record=path)
    return path


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_traced_to_its_line(slip, recording, tmp_path):
    (right, wrong, culprit, cause), port = SLIPS[slip], (EXAMPLES / "tutoring.py").read_text()
    assert port.count(right) == 1
    # Each port also has a harmless last bit in an earlier covariate, which must not take the blame.
    (tmp_path / "port.py").write_text(port.replace(right, wrong).replace('income"])', 'income"]) * (1 + 1e-15)'))
    shutil.copy(EXAMPLES / "tutoring.csv", tmp_path)
    found = validation.compare_scripts(EXAMPLES / "tutoring.R", tmp_path / "port.py", recorded=recording)
    assert not found.agrees
    first = found.first_difference
    assert not found.table.loc[first.variable.partition("$")[0], "agrees"]
    assert (R_LINES[first.line - 1][: len(culprit)], first.cause) == (culprit, cause), found.verdict
