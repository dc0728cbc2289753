"""The `baseline` fixture. pytest loads this in every run, so it imports the rest of the package only when used."""

import hashlib
import re
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

_FLAG, _OWN_FLAG = "--update-baselines", "--twinforest-update-baselines"
_UNDEFINED = object()


def pytest_addoption(parser: pytest.Parser) -> None:
    """pytest cannot start if two plugins define one option, so we never define the short flag."""
    meaning = f"record twinforest baselines anew; {_FLAG} does the same, unless something else defines it"
    parser.getgroup("twinforest").addoption(_OWN_FLAG, action="store_true", help=meaning)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None, Any, Any]:
    """Read the short flag as ours if no plugin or conftest has claimed it by the time that options are parsed."""
    result = yield
    if _FLAG in args and _FLAG in parser.parse_known_and_unknown_args(args)[1]:
        args[:] = [_OWN_FLAG if argument == _FLAG else argument for argument in args]
    return result


class BaselineFixture:
    """What a test gets as the pytest fixture `baseline`. pytest makes it, and the test calls `check`.

    Parameters
    ----------
    folder : Path
        Where the records of the test's file are kept.
    test_name : str
        The test's name, which its records take.
    config : pytest.Config
        It says whether this run records or checks.

    Examples
    --------
    >>> def test_my_numbers(baseline):
    ...     baseline.check({"slope": 2.0, "residuals": [0.5, -0.5]})
    """

    def __init__(self, folder: Path, test_name: str, config: pytest.Config) -> None:
        self._folder, self._test_name, self._updating = folder, test_name, config.getoption(_OWN_FLAG)
        self._flag = _FLAG if config.getoption(_FLAG, _UNDEFINED) is _UNDEFINED else _OWN_FLAG
        self._used: set[Path] = set()

    def check(
        self,
        results: Any,
        X: Any = None,
        *,
        name: str | None = None,
        tolerance: float = 1e-8,
        record_from: Callable[[], Any] | None = None,
    ) -> None:
        """Fail the test if results have drifted from their record, which `pytest --update-baselines` writes.

        Parameters
        ----------
        results : fitted estimator, StudyResults, or anything that `assert_same` takes
            What to check.
        X : table, optional
            The points at which to check an estimator. The default is its training rows.
        name : str, optional
            It tells apart several checks in one test.
        tolerance : float, default 1e-8
            As for `assert_same`.
        record_from : callable, optional
            It makes the results to record in place of `results`, such as R's. It is called only when recording.

        Examples
        --------
        >>> import subprocess, sys
        >>> from pathlib import Path
        >>> _ = Path("test_mine.py").write_text("def test_slope(baseline): baseline.check({'slope': 2.0})")
        >>> _ = subprocess.run([sys.executable, "-m", "pytest", "--update-baselines"], capture_output=True, check=True)
        >>> Path("baselines/test_mine/test_slope.json").exists()
        True
        """
        __tracebackhide__ = True
        from twinforest.validation.baselines import Baseline

        path = self._folder / f"{_file_name(self._test_name if name is None else f'{self._test_name}-{name}')}.json"
        if path in self._used:
            raise ValueError("This test has already checked that baseline. Give each check its own name=.")
        self._used.add(path)
        current = Baseline.of(results, X)
        if self._updating:
            (current if record_from is None else Baseline.of(record_from(), X)).save(path)
        if not path.exists():
            pytest.fail(f"There is no baseline {path}. Record it with `pytest {self._flag}`.", pytrace=False)
        recorded = Baseline.load(path)
        if lines := recorded.differences(current, tolerance):
            heading = [f"Results have drifted from {path}", f"recorded: {recorded.source}", f"now: {current.source}"]
            advice = f"If this is intended, run `pytest {self._flag}`."
            pytest.fail("\n".join([*heading, *lines, advice]), pytrace=False)


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> BaselineFixture:
    """Checks results against `baselines/<test file>/<test>.json` beside the test."""
    test_name = request.node.nodeid.partition("::")[2].replace("::", ".")
    return BaselineFixture(request.path.parent / "baselines" / request.path.stem, test_name, request.config)


def _file_name(name: str) -> str:
    """A digest keeps apart the names that would otherwise become the same."""
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:120]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
