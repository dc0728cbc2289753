"""A study's file: an SQLite database that takes each replication in one transaction, so a kill loses none."""

import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from twinforest.validation.studies.replication import Outcome

FORMAT_VERSION = 1
_FIELDS = [field.name for field in dataclasses.fields(Outcome)]
_COLUMNS = ", ".join(f'"{name}"' for name in _FIELDS)
_ARRAYS = ("rows", "average")


class Store:
    def __init__(self, database: sqlite3.Connection, path: Any) -> None:
        self._database, self._path = database, path

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a new study, or check that the stored one has these settings."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if not self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._database.execute("CREATE TABLE study (format INTEGER, settings TEXT)")
                self._database.execute(f"CREATE TABLE fits ({_COLUMNS}, PRIMARY KEY (design, estimator, replication))")
                self._database.execute("INSERT INTO study VALUES (?, ?)", (FORMAT_VERSION, json.dumps(settings)))
        if changes := list(_differences(self.settings(), json.loads(json.dumps(settings)), "")):
            raise ValueError(
                f"{self._path} holds a study with other settings, and mixing the two would mislead: "
                f"{'; '.join(changes[:5])}. Restore the settings, or store this study elsewhere."
            )

    def settings(self) -> dict[str, Any]:
        version, settings = self._database.execute("SELECT format, settings FROM study").fetchone()
        if version > FORMAT_VERSION:
            raise ValueError(f"{self._path} was written by a newer twinforest (study format {version}). Upgrade.")
        return json.loads(settings)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        rows = [[_to_cell(getattr(outcome, name)) for name in _FIELDS] for outcome in outcomes]
        with self._database:
            self._database.executemany(f"INSERT OR REPLACE INTO fits VALUES ({', '.join('?' * len(_FIELDS))})", rows)

    def outcomes(self) -> list[Outcome]:
        stored = [
            dict(zip(_FIELDS, row, strict=True)) for row in self._database.execute(f"SELECT {_COLUMNS} FROM fits")
        ]
        for fields in stored:
            fields.update({name: np.frombuffer(fields[name], "<f8").reshape(-1, 5) for name in _ARRAYS if fields[name]})
        return [Outcome(**fields) for fields in stored]


@contextmanager
def open_store(path: str | os.PathLike[str] | None) -> Iterator[Store]:
    """Without a path, the store lives in memory."""
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(":memory:" if path is None else path, timeout=60)) as database:
            yield Store(database, path)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} cannot be used as a twinforest study file: {error}.") from None


def _to_cell(value: Any) -> Any:
    return value.astype("<f8").tobytes() if isinstance(value, np.ndarray) else value


def _differences(stored: Any, given: Any, where: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(given, dict):
        for name in {**stored, **given}:
            yield from _differences(stored.get(name, "absent"), given.get(name, "absent"), f"{where} {name}")
    elif json.dumps(stored) != json.dumps(given):
        before, now = ("present" if isinstance(value, dict) else repr(value) for value in (stored, given))
        yield f"{where.strip()} was {before} and is now {now}"
