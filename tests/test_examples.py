"""Each analysis prints the same numbers in R and in Python."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from twinforest import bridge

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["school_experiment", "simulation", "bart_analysis"])
def test_the_python_twin_prints_rs_numbers(name, capsys):
    printed_by_r = bridge.run_r("capture.output(source(path, local = new.env()))", path=str(EXAMPLES / f"{name}.R"))
    runpy.run_path(EXAMPLES / f"{name}.py")
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == len(printed_by_r) >= 6
    for ours, theirs in zip(printed, printed_by_r, strict=True):
        (label, numbers), (r_label, r_numbers) = ours.split(":"), theirs.split(":")
        assert label == r_label
        np.testing.assert_allclose(
            *(np.array(text.split(), float) for text in (numbers, r_numbers)), rtol=0, atol=1e-8, err_msg=label
        )
