"""The SQLite file: its tables, transactions and audit trail."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyedge.errors import InputError

FORMAT_VERSION = 1
_APPLICATION = 0x50594544  # "PYED"
_NO_ROOM = ("SQLITE_IOERR_SHM", "SQLITE_FULL")
_TABLES = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE layouts (id INTEGER PRIMARY KEY, columns TEXT NOT NULL);
CREATE TABLE readings (
  id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, time REAL NOT NULL, status INTEGER NOT NULL,
  reason TEXT NOT NULL, numbers BLOB NOT NULL, layout INTEGER NOT NULL,
  calibration INTEGER NOT NULL, sample TEXT, batch TEXT, inputs BLOB);
CREATE INDEX readings_by_time ON readings (sensor, time);
CREATE INDEX readings_by_sample ON readings (sensor, sample COLLATE NOCASE)
  WHERE sample IS NOT NULL;
CREATE TABLE labs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, sensor TEXT NOT NULL, state TEXT NOT NULL,
  sampled_at REAL, sample TEXT, results TEXT NOT NULL, entered_at REAL NOT NULL,
  who TEXT NOT NULL, source TEXT NOT NULL, note TEXT NOT NULL, matched_at REAL, predicted TEXT,
  calibration INTEGER, batch TEXT, layout INTEGER, times BLOB, inputs BLOB);
CREATE INDEX labs_by_time ON labs (sensor, sampled_at);
CREATE INDEX labs_by_state ON labs (sensor, state, matched_at);
CREATE TABLE sensors (
  name TEXT PRIMARY KEY, calibration INTEGER NOT NULL, file_digest TEXT,
  changes INTEGER NOT NULL DEFAULT 0, tried INTEGER NOT NULL DEFAULT 0, attempt TEXT);
CREATE TABLE calibrations (
  id INTEGER PRIMARY KEY AUTOINCREMENT, sensor TEXT NOT NULL, time REAL NOT NULL,
  state TEXT NOT NULL, parent INTEGER, model INTEGER, labs TEXT NOT NULL, report TEXT,
  digest TEXT NOT NULL);
CREATE INDEX calibrations_by_sensor ON calibrations (sensor, state);
CREATE TABLE calibration_parts (
  calibration INTEGER NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL);
CREATE INDEX parts_by_calibration ON calibration_parts (calibration);
CREATE TABLE parts (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE audit (
  id INTEGER PRIMARY KEY, time REAL NOT NULL, sensor TEXT, who TEXT NOT NULL,
  action TEXT NOT NULL, why TEXT NOT NULL, details TEXT NOT NULL);
CREATE INDEX audit_by_sensor ON audit (sensor);
CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON audit
  BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;
CREATE TRIGGER audit_is_never_deleted BEFORE DELETE ON audit
  BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;
CREATE TABLE outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, payload TEXT NOT NULL);
CREATE TABLE files (
  folder TEXT NOT NULL, name BLOB NOT NULL, seen TEXT NOT NULL, PRIMARY KEY (folder, name))
  WITHOUT ROWID;
"""


class StoreError(InputError):
    """The store could not do it, and is as it was."""


class Database:
    """Threads may share it, and another process may open the same file."""

    def __init__(self, path: Path, now: Callable[[], float]) -> None:
        self.path, self.now = path, now
        self._lock = threading.RLock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o640))
        except OSError as error:
            raise StoreError(f"cannot open {path}: {error.strerror}. Check store.path.") from error
        self.is_shared = False
        self._connect()

    def share(self) -> None:
        """Let other processes in again, if there is room by now."""
        with self._lock:
            self._sql.close()
            self._connect()

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    def rows(self, query: str, *arguments: Any) -> list[sqlite3.Row]:
        with self.locked():
            return self._sql.execute(query, arguments).fetchall()

    def one(self, query: str, *arguments: Any) -> Any:
        """The first cell, or None."""
        return next((row[0] for row in self.rows(query, *arguments)), None)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk when the outermost block ends."""
        with self.locked():
            if self._sql.in_transaction:
                yield self._sql
                return
            self._sql.execute("BEGIN IMMEDIATE")
            try:
                yield self._sql
                self._sql.execute("COMMIT")
            finally:
                self._sql.rollback()

    def insert(self, table: str, **cells: Any) -> int:
        query = f"INSERT INTO {table} ({', '.join(cells)}) VALUES ({', '.join('?' * len(cells))})"
        with self.writing() as sql:
            return sql.execute(query, tuple(cells.values())).lastrowid or 0

    def audit(self, sensor: str | None, who: str, action: str, why: str, **details: Any) -> None:
        cells = {"sensor": sensor, "who": who, "action": action, "why": why}
        self.insert("audit", time=self.now(), details=json.dumps(details), **cells)

    def trail(self, sensor: str | None, most: int) -> list[dict[str, Any]]:
        """The latest entries, newest first. The gateway's own concern every sensor."""
        own = "WHERE sensor = ?1 UNION ALL SELECT * FROM audit WHERE sensor IS NULL" * bool(sensor)
        rows = self.rows(f"SELECT * FROM audit {own} ORDER BY id DESC LIMIT ?2", sensor, most)
        return [{**row, "details": json.loads(row["details"])} for row in map(dict, rows)]

    def fact(self, key: str) -> Any:
        return json.loads(self.one("SELECT value FROM facts WHERE key = ?", key) or "null")

    def set_fact(self, key: str, value: Any) -> None:
        with self.writing() as sql:
            sql.execute("REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    def _connect(self) -> None:
        """Sharing takes a second file. On a full disk it does without, so that sensors start."""
        with self.locked():
            for mode in ("NORMAL", "EXCLUSIVE"):
                sql = sqlite3.connect(self.path, 10, isolation_level=None, check_same_thread=False)
                self._sql, sql.row_factory = sql, sqlite3.Row
                sql.execute(f"PRAGMA locking_mode = {mode}")
                try:
                    self._prepare()
                except (StoreError, sqlite3.Error) as error:
                    sql.close()
                    cause = getattr(error.__cause__ or error, "sqlite_errorname", "")
                    if mode == "EXCLUSIVE" or not cause.startswith(_NO_ROOM):
                        raise
                else:
                    self.is_shared = mode == "NORMAL"
                    return

    def _prepare(self) -> None:
        version = self.one("PRAGMA user_version")
        is_new = not self.one("SELECT count(*) FROM sqlite_master")
        if not is_new and self.one("PRAGMA application_id") != _APPLICATION:
            raise StoreError(f"{self.path} is not a pyedge store. Set store.path to another file.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format version {version}, which is newer than this pyedge reads "
                f"({FORMAT_VERSION}). Upgrade pyedge."
            )
        self._sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
            "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -256;"
        )
        if is_new:
            marks = f"PRAGMA application_id={_APPLICATION}; PRAGMA user_version={FORMAT_VERSION};"
            self._sql.executescript(f"BEGIN IMMEDIATE; {_TABLES} {marks} COMMIT;")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
                    raise
                is_damaged = type(error) is sqlite3.DatabaseError
                mend = "Restore it from a copy" if is_damaged else "Check the disk, or make room"
                raise StoreError(f"cannot use {self.path}: {error}. {mend}.") from error
