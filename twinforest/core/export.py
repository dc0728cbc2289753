"""Writing files that hold the user's text, so that it stays text and no earlier file is half replaced.

Text is UTF-8 with a line feed after each line, so that a file has the same bytes on every system.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: there is no folder {target.parent}.")
    temporary = target.parent / _temporary_name()
    try:
        yield temporary
        _move(temporary, target, target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Give an empty folder, whose files take the place of their namesakes in `folder` only if the block succeeds.

    All the old files leave before any new one arrives, so even a power cut leaves no mixture of the two.
    """
    # On Windows, files that were made in a folder of `tempfile` stay private to their owner wherever they are moved.
    work = folder / _temporary_name()
    work.mkdir()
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
            _move(source, target, folder / source.name)
    except BaseException:
        # If this fails too, the old files stay in `work`.
        for source, target in reversed(moved):
            if os.path.lexists(target):
                os.rename(target, source)
        shutil.rmtree(work)
        raise
    shutil.rmtree(work)


def _temporary_name() -> str:
    """It leaves out the final name, which may be as long as the system allows already."""
    return f".{uuid.uuid4().hex[:12]}.part"


def _move(source: Path, target: Path, shown: Path) -> None:
    """Windows refuses to move or replace a file that is open, as a table of results often is in a spreadsheet."""
    try:
        os.replace(source, target)
    except PermissionError as error:
        raise PermissionError(f"Cannot replace {shown}. It is protected, or open in another program.") from error


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        print_csv(table, temporary)


def print_csv(table: pd.DataFrame, file: Path | TextIO) -> None:
    spreadsheet_safe(table).to_csv(file, index=False, lineterminator="\n")


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return table.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(_inert)).rename(
        columns=_inert
    )


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and value != "-" else value
