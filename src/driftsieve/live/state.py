"""The state folder: one SQLite database, so that a stop at any moment leaves it whole."""

import io
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct, field

from driftsieve.detector.policy.incidents import MOST_CLOSED, Incident, Progress
from driftsieve.errors import InputError
from driftsieve.extract.step import State
from driftsieve.io.source import Source
from driftsieve.live.follow import Offsets
from driftsieve.live.health import Health
from driftsieve.live.staleness import RecentCounts

_FORMAT = 1
_DATABASE = "state.sqlite"
_TABLES = f"""
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE parts (name TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE steps (name TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE outbox (content BLOB);
    CREATE TABLE incidents (id TEXT UNIQUE, is_open INTEGER, content BLOB);
    CREATE INDEX by_status ON incidents (is_open);
    CREATE TABLE samples (incident TEXT, content TEXT);
    CREATE INDEX by_incident ON samples (incident);
    CREATE TRIGGER with_samples AFTER DELETE ON incidents
        BEGIN DELETE FROM samples WHERE incident = old.id; END;
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""
_INCIDENT = msgspec.json.Decoder(Incident)


class Labels(Struct):
    """The latest model's label column and classes, so that verdicts can be read without it."""

    column: str = "label"
    classes: list[Any] = []
    benign: int = 0


class Saved(Struct):
    places: Offsets = field(default_factory=Offsets)
    progress: Progress = field(default_factory=Progress)
    health: Health = field(default_factory=Health)
    tally: RecentCounts = field(default_factory=RecentCounts)
    labels: Labels = field(default_factory=Labels)
    model: str | None = None


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def saved(self) -> Saved:
        return msgspec.json.decode(self.part("saved") or b"{}", type=Saved)

    def part(self, name: str) -> bytes | None:
        found = self._database.execute("SELECT content FROM parts WHERE name = ?", [name])
        return next((content for (content,) in found), None)

    def incidents(self, only_open: bool = False) -> list[Incident]:
        query = "SELECT content FROM incidents WHERE is_open >= ?"
        return [_INCIDENT.decode(each) for (each,) in self._database.execute(query, [only_open])]

    def closed_ids(self) -> list[str]:
        query = "SELECT id FROM incidents WHERE is_open = 0 ORDER BY rowid"
        return [name for (name,) in self._database.execute(query)]

    def samples(self, incident: str) -> list[dict[str, Any]]:
        query = "SELECT content FROM samples WHERE incident = ? ORDER BY rowid"
        return [msgspec.json.decode(each) for (each,) in self._database.execute(query, [incident])]

    def steps(self) -> State:
        found = self._database.execute("SELECT name, content FROM steps")
        return {name: pl.read_parquet(content) for name, content in found}

    def stage(
        self,
        incidents: Iterable[Incident],
        samples: Sequence[tuple[str, str]],
        events: list[dict[str, Any]],
    ) -> None:
        """Move these from memory to the database. They are kept only after the next `commit`."""
        database = self._database
        rows = [(each.id, each.status == "open", msgspec.json.encode(each)) for each in incidents]
        # A replaced row gets a new rowid, and does not set off the trigger.
        database.executemany("REPLACE INTO incidents VALUES (?, ?, ?)", rows)
        database.executemany("INSERT INTO samples VALUES (?, ?)", samples)
        if not all(is_open for _, is_open, _ in rows):
            database.execute(
                "DELETE FROM incidents WHERE is_open = 0 AND rowid <= (SELECT rowid"
                " FROM incidents WHERE is_open = 0 ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                [MOST_CLOSED],
            )
        if events:
            content = zlib.compress(msgspec.json.encode(events), 1)
            database.execute("INSERT INTO outbox VALUES (?)", [content])

    def commit(self, parts: Mapping[str, bytes], steps: State) -> None:
        with self._database as database:
            database.executemany("REPLACE INTO parts VALUES (?, ?)", parts.items())
            database.execute("DELETE FROM steps")
            database.executemany("INSERT INTO steps VALUES (?, ?)", map(_packed, steps.items()))

    def undelivered(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the saved batches of events. Each is deleted when the next is asked for."""
        oldest = "SELECT rowid, content FROM outbox ORDER BY rowid LIMIT 1"
        while found := self._database.execute(oldest).fetchone():
            yield msgspec.json.decode(zlib.decompress(found[1]))
            with self._database as database:
                database.execute("DELETE FROM outbox WHERE rowid = ?", found[:1])


def _packed(named: tuple[str, pl.DataFrame]) -> tuple[str, bytes]:
    named[1].write_parquet(content := io.BytesIO(), compression="lz4", statistics=False)
    return named[0], content.getvalue()


@contextmanager
def open_store(folder: Source, create: bool = False) -> Iterator[Store]:
    """Open the state. Any number of processes may read it while one `watch` writes."""
    path = Path(folder, _DATABASE)
    if not create and not path.is_file():
        raise InputError(f"{folder}: is not the --state folder of a watch")
    try:
        with closing(sqlite3.connect(path, check_same_thread=False)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise InputError(f"{folder}: written by a newer driftsieve; upgrade driftsieve")
            if not version:
                database.executescript(_TABLES)
            database.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # it shrinks after a burst
            yield Store(database)
    except (sqlite3.Error, msgspec.DecodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot use the state: {error}") from error


@contextmanager
def locked(folder: Source) -> Iterator[None]:
    """Hold the folder's lock. The system releases it when the process ends, even by a kill."""
    try:
        Path(folder).mkdir(0o700, parents=True, exist_ok=True)
        lock = sqlite3.connect(Path(folder, "lock"), timeout=0, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{folder}: cannot keep the state there: {cause}") from error
    with closing(lock):
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "another watch is using this state" if is_busy else f"cannot lock: {error}"
            raise InputError(f"{folder}: {cause}") from error
        yield
