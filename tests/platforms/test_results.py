"""Every platform gets the results that were recorded on x86-64 Linux, and opens the models that were saved there."""

from pathlib import Path

import pytest

from tests.platforms.cases import CASES, recording
from tests.storage.record import RECORDED, recorded_answers
from tests.storage.variations import SINCE_FORMAT_1
from twinforest import load
from twinforest.validation import Baseline

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMAT_1 = Path(__file__).parents[1] / "storage" / "format1"
# The bridge's models need R. The weighted CausalBart was recorded with a fault, for which test_saving.py allows.
MODELS = [name for name in RECORDED if "bridge." not in name and name not in ("weighted-CausalBart", *SINCE_FORMAT_1)]


@pytest.mark.parametrize("name", CASES)
def test_results_equal_the_recorded_ones(name):
    compute, tolerance = CASES[name]
    assert Baseline.load(recording(name)).differences(Baseline.of(compute()), tolerance) == []


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_was_saved_on_linux_gives_its_recorded_answers(name):
    found = Baseline.of(recorded_answers(name, load(FORMAT_1 / f"{name}.twinforest")))
    assert Baseline.load(FORMAT_1 / f"{name}.json").differences(found, 1e-6) == []
