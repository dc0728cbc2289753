"""The `baseline` fixture. pytest loads this in every run, so it imports the rest of the package only when used."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

_FLAG = "--update-baselines"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("twinforest").addoption(_FLAG, action="store_true", help="record twinforest baselines anew")


class BaselineFixture:
    def __init__(self, folder: Path, test_name: str, updating: bool) -> None:
        self._folder, self._test_name, self._updating = folder, test_name, updating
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
        """Fail if a fitted estimator, a study's results or a dict of arrays has drifted from its record.

        `record_from` makes the results to record in their place, such as R's. It is called only when updating.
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
            pytest.fail(f"There is no baseline {path}. Record it with `pytest {_FLAG}`.", pytrace=False)
        recorded = Baseline.load(path)
        if lines := recorded.differences(current, tolerance):
            heading = [f"Results have drifted from {path}", f"recorded: {recorded.source}", f"now: {current.source}"]
            pytest.fail("\n".join([*heading, *lines, f"If this is intended, run `pytest {_FLAG}`."]), pytrace=False)


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> BaselineFixture:
    """Checks results against `baselines/<test file>/<test>.json` beside the test."""
    test_name = request.node.nodeid.partition("::")[2].replace("::", ".")
    return BaselineFixture(
        request.path.parent / "baselines" / request.path.stem, test_name, request.config.getoption(_FLAG)
    )


def _file_name(name: str) -> str:
    """A digest keeps apart the names that would otherwise become the same."""
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:120]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
