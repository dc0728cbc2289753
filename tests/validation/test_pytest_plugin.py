"""Our flag in projects that have one of the same name, and in those that do not."""

import pytest

from tests.validation.test_baselines import run_pytest

THEIR_OPTION = """
def pytest_addoption(parser):
    parser.addoption("--update-baselines", {})
"""
THEIR_TEST = """
def test_theirs(request):
    print("their option is", request.config.getoption("--update-baselines"))
"""
OUR_TEST = """
def test_ours(baseline):
    baseline.check([1.0, 2.0])
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("home", "arguments"),
    [
        ("conftest.py", []),
        ("deep/down/conftest.py", ["deep/down"]),
        ("theirs.py", ["-p", "theirs"]),
    ],
)
@pytest.mark.parametrize(
    ("definition", "given", "expected"),
    [('action="store_true"', [], "True"), ('choices=["none", "all"], default="none"', ["all"], "all")],
)
def test_a_projects_own_option_behaves_as_it_was_defined(tmp_path, home, arguments, definition, given, expected):
    write(tmp_path, {home: THEIR_OPTION.format(definition), "deep/down/test_it.py": THEIR_TEST})
    finished = run_pytest(tmp_path, "-s", *arguments, "--update-baselines", *given)
    assert f"their option is {expected}" in finished.stdout, finished.stderr


def test_a_conftest_that_is_found_only_during_collection_may_define_the_option(tmp_path):
    write(tmp_path, {"deep/down/conftest.py": THEIR_OPTION.format('default="no"'), "deep/down/test_it.py": THEIR_TEST})
    assert "their option is no" in run_pytest(tmp_path, "-s").stdout


def test_beside_a_projects_own_option_only_the_long_flag_records(tmp_path):
    write(tmp_path, {"conftest.py": THEIR_OPTION.format('action="store_true"'), "test_it.py": OUR_TEST})
    assert "Record it with `pytest --twinforest-update-baselines`" in run_pytest(tmp_path, "--update-baselines").stdout
    assert run_pytest(tmp_path, "--twinforest-update-baselines").returncode == 0
    assert (tmp_path / "baselines" / "test_it" / "test_ours.json").exists()


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        (["--update-baselines", "test_it.py"], {}),
        (["--update-baselines", "--numprocesses", "1"], {}),
        ([], {"PYTEST_ADDOPTS": "--update-baselines"}),
    ],
)
def test_elsewhere_the_short_flag_records(tmp_path, arguments, environment):
    write(tmp_path, {"test_it.py": OUR_TEST})
    assert run_pytest(tmp_path, *arguments, **environment).returncode == 0
    assert (tmp_path / "baselines" / "test_it" / "test_ours.json").exists()
