import os
import shutil
import time
from pathlib import Path

import pytest

import twinforest
from tests.processes import start_python

DRAW = "import twinforest; print(twinforest.RRandom(1).runif(1))"
FIRST_NUMBER = "[0.26550866]\n"


def run(code, cache, cwd=None):
    """What it prints, and how often it says that it is compiling."""
    process = start_python(code, {"TWINFOREST_CACHE_DIR": str(cache)}, cwd=cwd)
    output, messages = process.communicate(timeout=600)
    assert process.returncode == 0, messages
    return output, messages.count("compiling")


def test_the_first_compilation_is_announced_and_the_next_process_reuses_it(tmp_path):
    code = "import numpy as np, twinforest; twinforest.RegressionForest(num_trees=20).fit(np.eye(90), range(90))"
    assert [run(code, tmp_path)[1] for _ in range(2)] == [1, 0]


def middle_zeroed(contents):
    quarter = len(contents) // 4
    return contents[:quarter] + bytes(quarter) + contents[2 * quarter :]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data)), middle_zeroed, lambda _: b""]
)
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path, damage):
    run(DRAW, tmp_path)
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(DRAW, tmp_path) for _ in range(2)] == [(FIRST_NUMBER, 1), (FIRST_NUMBER, 0)]


def test_folders_that_are_long_unused_or_too_many_are_removed(tmp_path):
    for days in (1, 2, 3, 4, 5, 6, 40):
        (folder := tmp_path / "kernels" / f"aged-{days}").mkdir(parents=True)
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    run(DRAW, tmp_path)
    assert sorted(path.name for path in tmp_path.glob("kernels/aged-*")) == [f"aged-{days}" for days in (1, 2, 3, 4)]
    shutil.rmtree(tmp_path / "kernels")
    (folder := tmp_path / "kernels" / "aged").mkdir(parents=True)
    os.utime(folder, (time.time() - 40 * 86_400,) * 2)
    run(DRAW, tmp_path)
    assert not folder.exists()


def test_editing_a_helper_or_a_constant_in_any_folder_compiles_again(tmp_path):
    package = shutil.copytree(Path(twinforest.__file__).parent, tmp_path / "twinforest")
    (package / "native" / "bart" / "trial.py").write_text(
        "from twinforest.native.inference.trial import scaled\n"
        "from twinforest.native.jit.compiler import kernel\n"
        "@kernel\ndef answer(x):\n    return scaled(x)\n"
    )
    helper = "from twinforest.core import trial\nfrom twinforest.native.jit.compiler import helper\n"
    helper += "@helper\ndef scaled(x):\n    return x * trial.FACTOR + {}\n"

    def answer(factor, addend):
        (package / "core" / "trial.py").write_text(f"FACTOR = {factor}\n")
        (package / "native" / "inference" / "trial.py").write_text(helper.format(addend))
        return run("from twinforest.native.bart.trial import answer; print(answer(1))", tmp_path / "cache", tmp_path)

    assert [answer(2, 0), answer(2, 0), answer(2, 10), answer(300, 10)] == [
        ("2\n", 1),
        ("2\n", 0),
        ("12\n", 1),
        ("310\n", 1),
    ]


ALIKE = """
from collections import namedtuple
import numpy as np
from twinforest.native.jit.compiler import kernel

Rule = namedtuple("Rule", "labels and_a_name_that_makes_the_description_of_this_type_long")
first_label = kernel(lambda rule: rule.labels[0])
rules = [Rule(np.array([7], kind), 0) for kind in (np.int64, np.float64)]
print({first_label(rule) for _ in range(500) for rule in rules} == {7})
"""


def test_arguments_of_similar_types_each_get_their_own_machine_code(tmp_path):
    """numba 0.60 confuses these two, so this is a test for `./test-numba-versions` above all."""
    assert run(ALIKE, tmp_path)[0] == "True\n"
