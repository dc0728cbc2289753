"""The examples run, and each analysis prints the same numbers in R and in Python."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from twinforest import validation

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.R")))
def test_the_python_twin_is_proved_and_prints_rs_numbers(name):
    proof = validation.compare_scripts(EXAMPLES / f"{name}.R", EXAMPLES / f"{name}.py")
    assert proof.agrees, proof.verdict
    assert len(proof.table) >= 6
    printed_by_r, printed = (re.findall(r"^[\w ]+: [-\d. ]+$", side.output, re.MULTILINE) for side in proof.scripts)
    assert len(printed) == len(printed_by_r) >= 6
    for ours, theirs in zip(printed, printed_by_r, strict=True):
        (label, numbers), (r_label, r_numbers) = ours.split(":"), theirs.split(":")
        assert label == r_label
        np.testing.assert_allclose(
            *(np.array(text.split(), float) for text in (numbers, r_numbers)), rtol=0, atol=1e-8, err_msg=label
        )


def test_the_study_of_size_and_power_finds_that_only_welchs_test_keeps_its_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results = runpy.run_path(EXAMPLES / "size_and_power.py", run_name="__main__")["results"]
    rates = results.measure("rejection_rate").set_index(["estimator", "shift", "spread"])["value"]
    assert [rates["Student", 0, 1], rates["Welch", 0, 1], rates["Welch", 0, 3]] == pytest.approx([0.05] * 3, abs=0.021)
    assert rates["Student", 0, 3] > 0.15
    # The power of Student's test with equal spreads, from the noncentral t distribution.
    assert rates["Student", 1, 1] == pytest.approx(stats.nct.sf(stats.t.ppf(0.975, 38), 38, 7.5**0.5), abs=0.04)
    assert "| two\\_groups shift=2 spread=3 | Welch | 1000 | 0 |" in capsys.readouterr().out
    assert (tmp_path / "power.png").stat().st_size > 10_000
