"""A study's file: an SQLite database in which every result, and the settings, carry a checksum.

Each batch of results is one transaction, so a kill leaves a whole file.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twinforest.core.export import replacing
from twinforest.core.messages import counted, warn
from twinforest.validation.designs import CAUSAL_TARGETS
from twinforest.validation.studies.outcomes import FIELDS, Outcome

FORMAT_VERSION = 2
_PLAIN_FIELDS = ("design", "estimator", "replication", "seed", "status", "message", "seconds", "points")
_APPLICATION_ID = b"twfs"
_SCHEMA = f"""
    PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)};
    CREATE TABLE study (format INTEGER, settings TEXT, checksum INTEGER);
    CREATE TABLE fits (
        {", ".join(_PLAIN_FIELDS)}, targets, numbers, checksum, PRIMARY KEY (design, estimator, replication)
    );
"""
_FIRST_PAGE_BYTES = 4096
# What reading a damaged row can raise.
_UNREADABLE = (sqlite3.DatabaseError, ValueError, TypeError, KeyError, MemoryError)


@dataclass
class Contents:
    settings: dict[str, Any] | None
    """None if there is no study yet, or its settings were lost."""
    outcomes: list[Outcome]
    damage: str | None = None
    is_current: bool = False
    """The file is whole and in today's format, so results can be added to it as it is."""


def read_store(path: str | os.PathLike[str]) -> Contents:
    """All that is whole in the file. One that is not a study's is refused."""
    if not (Path(path).exists() and Path(path).stat().st_size):
        return Contents(None, [])
    with Path(path).open("rb") as file:
        start = file.read(_FIRST_PAGE_BYTES)
    # The two marks lie at opposite ends of the first page, so one lost block cannot take both.
    if start[68:72] != _APPLICATION_ID and b"CREATE TABLE study (format INTEGER, settings TEXT" not in start:
        raise ValueError(f"{path} cannot be used as a twinforest study file: it is of another kind, or damaged.")

    with _connect(path) as database:
        try:
            database.execute("PRAGMA writable_schema = ON")  # SQLite then reads what is left of a file cut short.
            version, text, *checksum = database.execute("SELECT * FROM study").fetchone()
            if checksum != ([] if version == 1 else [_checksum([version, text])]) and version <= FORMAT_VERSION:
                raise ValueError("wrong checksum")
            settings = json.loads(text)
        except _UNREADABLE as error:
            _raise_if_not_damage(error)
            return Contents(None, [], "its settings cannot be read")
        if version > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a newer twinforest (study format {version}). Upgrade.")
        rows, is_sound = _rows(database, Path(path).stat().st_size)

    outcomes = []
    for row in rows:
        with suppress(*_UNREADABLE):
            outcomes.append(_from_format1(row) if version == 1 else _from_row(row))
    damage = None if is_sound else "part of it cannot be read"
    if len(outcomes) < len(rows):
        damage = f"it has {counted(len(rows) - len(outcomes), 'damaged result')}"
    settings = _settings_from_format1(settings) if version == 1 else settings
    return Contents(settings, outcomes, damage, damage is None and version == FORMAT_VERSION)


class Store:
    """Adds to a study's file."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, outcomes: Iterable[Outcome], settings: dict[str, Any] | None = None) -> None:
        with self._database:
            if settings is not None:
                row = [FORMAT_VERSION, json.dumps(settings)]
                self._database.execute("DELETE FROM study")
                self._database.execute("INSERT INTO study VALUES (?, ?, ?)", [*row, _checksum(row)])
            places = ", ".join("?" * (len(_PLAIN_FIELDS) + 3))
            self._database.executemany(f"INSERT OR REPLACE INTO fits VALUES ({places})", map(_to_row, outcomes))


@contextmanager
def open_store(
    path: str | os.PathLike[str], found: Contents, settings: dict[str, Any], kept: list[Outcome]
) -> Iterator[Store]:
    """Make the file hold these settings and these outcomes, and open it for more.

    A file that is old or damaged, or that loses results, is written anew beside itself and then replaced.
    """
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not found.is_current or len(kept) < len(found.outcomes):
        with replacing(path) as temporary:
            with _connect(temporary) as database:
                database.executescript(_SCHEMA)
                Store(database).add(kept, settings)
            if found.damage:
                damaged = path.replace(path.with_name(f"{path.name}.damaged"))
                saved = f"{counted(len(found.outcomes), 'fit')} could be saved, and the rest are run again"
                warn(f"{path} is damaged: {found.damage}. {saved}. The old file is now {damaged.name}.", UserWarning)
    with _connect(path) as database:
        store = Store(database)
        if settings != found.settings:
            store.add([], settings)
        yield store


@contextmanager
def _connect(path: str | os.PathLike[str]) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} cannot be used as a twinforest study file: {error}.") from None


def _raise_if_not_damage(error: Exception) -> None:
    """A file that is locked, or a disk that does not answer, may hold a whole study."""
    if str(getattr(error, "sqlite_errorname", "")).startswith(("SQLITE_BUSY", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
        raise error


def _rows(database: sqlite3.Connection, file_size: int) -> tuple[list[tuple[Any, ...]], bool]:
    """The rows that can be read, and whether the database's own structure is sound."""
    try:
        if database.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",):
            return database.execute("SELECT * FROM fits").fetchall(), True
    except _UNREADABLE as error:
        _raise_if_not_damage(error)
    # Each row is asked for by its number, so that a damaged page costs only its own. A row takes over 50 bytes.
    rows, last = [], file_size // 50
    with suppress(*_UNREADABLE):
        last = min(last, database.execute("SELECT max(rowid) FROM fits").fetchone()[0] or last)
    for number in range(1, last + 1):
        with suppress(*_UNREADABLE):
            rows += database.execute("SELECT * FROM fits WHERE rowid = ?", (number,)).fetchall()
    return rows, False


def _checksum(plain: list[Any], numbers: bytes = b"") -> int:
    return zlib.crc32(numbers, zlib.crc32(json.dumps(plain).encode()))


def _to_row(outcome: Outcome) -> list[Any]:
    targets = json.dumps({target: len(values) for target, values in outcome.results.items()})
    plain = [*(getattr(outcome, name) for name in _PLAIN_FIELDS), targets]
    numbers = b"".join(values.astype("<f8").tobytes() for values in outcome.results.values())
    return [*plain, numbers, _checksum(plain, numbers)]


def _from_row(row: tuple[Any, ...]) -> Outcome:
    *plain, targets, numbers, checksum = row
    if checksum != _checksum([*plain, targets], numbers):
        raise ValueError("wrong checksum")
    values, results = np.frombuffer(numbers, "<f8").reshape(-1, len(FIELDS)), {}
    for target, count in json.loads(targets).items():
        results[target], values = values[:count], values[count:]
    return Outcome(**dict(zip(_PLAIN_FIELDS, plain, strict=True)), results=results)


def _from_format1(row: tuple[Any, ...]) -> Outcome:
    """It had a column for each of two targets, and neither p-values nor checksums."""
    *plain, rows, average = row
    results = {
        target: np.pad(np.frombuffer(numbers, "<f8").reshape(-1, 5), [(0, 0), (0, 1)], constant_values=np.nan)
        for target, numbers in zip(CAUSAL_TARGETS, (rows, average), strict=True)
        if numbers is not None
    }
    return Outcome(**dict(zip(_PLAIN_FIELDS, plain, strict=True)), results=results)


def _settings_from_format1(settings: dict[str, Any]) -> dict[str, Any]:
    """It kept a design's digest among its parameters, and no versions."""
    designs = {name: {"data": given.pop("data"), "parameters": given} for name, given in settings["designs"].items()}
    return {**settings, "designs": designs, "versions": {}}
