"""Writing files that hold the user's text, so that it stays text and no earlier file is half replaced."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: there is no folder {target.parent}.")
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield temporary
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Give an empty folder, whose files take the place of their namesakes in `folder` only if the block succeeds.

    All the old files leave before any new one arrives, so even a power cut leaves no mixture of the two.
    """
    work = Path(tempfile.mkdtemp(prefix=".twinforest-", dir=folder))
    new, old = work / "new", work / "old"
    moved: list[tuple[Path, Path]] = []
    try:
        new.mkdir()
        old.mkdir()
        yield new
        names = sorted(path.name for path in new.iterdir())
        for name in (name for name in names if (folder / name).is_dir()):
            raise ValueError(f"Cannot write {folder / name}: there is a folder of that name.")
        leaving = [(folder / name, old / name) for name in names if os.path.lexists(folder / name)]
        for source, target in [*leaving, *((new / name, folder / name) for name in names)]:
            moved.append((source, target))
            os.replace(source, target)
    except BaseException:
        # If this fails too, the old files stay in `work`.
        for source, target in reversed(moved):
            if os.path.lexists(target):
                os.rename(target, source)
        shutil.rmtree(work)
        raise
    shutil.rmtree(work)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        spreadsheet_safe(table).to_csv(temporary, index=False)


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return table.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(_inert)).rename(
        columns=_inert
    )


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and value != "-" else value
