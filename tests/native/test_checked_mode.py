import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
DAMAGED = "storage/test_damaged_models.py::test_an_index_that_is_a_little_wrong_is_refused_or_does_no_harm"


def test_no_kernel_reaches_outside_its_arrays():
    """The mode is chosen on import, so these tests need a process of their own."""
    command = [sys.executable, "-m", "pytest", "--quiet", TESTS / "native" / "checked_properties.py", TESTS / DAMAGED]
    environment = {**os.environ, "TWINFOREST_CHECKED": "1"}
    result = subprocess.run(command, cwd=TESTS.parent, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
