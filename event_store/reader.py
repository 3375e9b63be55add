"""Reading the log. A reader never writes, and sees the log as it was when it was opened."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

from event_store.database import is_damage, log_exists, open_for_reading, translate_errors
from event_store.errors import BrokenChainError, DamagedLogError, LogError, UnknownRunError
from event_store.rows import RUN_COPIED, RUN_DELETED
from event_store.run_list import RunList
from event_store.schema import StoredSchema
from event_store.stored_run import BY_KEY, IS_NO_CALL, StoredRun, UncheckedRun

_MOST_FAULTS_NAMED = 10


class QueryResult(NamedTuple):
    """The rows of a query, and the names of the file's tables and views that it reads."""

    rows: sqlite3.Cursor
    sources: set[str]


class LogReader:
    """A context manager over one consistent snapshot of a log."""

    def __init__(self, path: Path) -> None:
        self._snapshot = open_for_reading(path)
        self.path = path
        self.absolute_path = path.absolute()
        self.format = self._snapshot.format
        self.connection = self._snapshot.connection
        self.schema = StoredSchema(self.connection)
        self.passed_integrity_check = False
        self._runs: dict[str, StoredRun] = {}
        self._run_list = RunList(self.connection)
        self._notes: dict[str, dict[str, dict[str, Any]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.connection.close()
        if isinstance(error, sqlite3.Error) and error.args == ("interrupted",):
            raise KeyboardInterrupt from None
        with translate_errors("read", self.path):
            self._snapshot.check_unchanged()
            if isinstance(error, sqlite3.Error):
                raise error

    def release(self) -> None:
        """Give up the snapshot before writing to the same log: without WAL, it blocks writers."""
        self.connection.commit()
        self._run_list, self._notes = RunList(self.connection), {}

    @property
    def blocks_writers(self) -> bool:
        """Whether no run can write while this snapshot is open, as is so without WAL."""
        return bool(self.connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal")

    def run_ids(self) -> list[str]:
        """Return the run ids from the primary key index, in the order in which runs started."""
        with translate_errors("read", self.path):
            return list(self._run_list.start_rows)

    def runs(self) -> list[StoredRun]:
        """Return all runs in the order in which they started, or raise if the index hides one."""
        self.check_run_ids()
        return list(map(self.run, self.run_ids()))

    def check_run_ids(self, since: str | None = None) -> None:
        """Raise if the index omits or misplaces a run. `since` limits this to later runs."""
        if not self.passed_integrity_check and (run_id := self._run_list.hidden_run(since)):
            raise DamagedLogError(
                f"the event log {self.path} is damaged: its primary key lacks run {run_id}"
            )

    def has_run(self, run_id: str) -> bool:
        """Tell whether the log holds a run. A miss in the index is checked against the table."""
        query = f"SELECT 1 FROM events {BY_KEY} WHERE run_id = ? LIMIT 1"
        if self.connection.execute(query, (run_id,)).fetchone():
            return True
        self.check_run_ids()
        return run_id in self._run_list.start_rows

    def run(self, run_id: str) -> StoredRun:
        """Return a run, whose chain is checked at most once for this reader."""
        if run_id not in self._runs:
            self._runs[run_id] = StoredRun(self, self._known(run_id))
        return self._runs[run_id]

    def unchecked_run(self, run_id: str) -> UncheckedRun:
        """Return a run without checking its chain. Use it for listings, never for reports."""
        return UncheckedRun(self, self._known(run_id))

    def runs_with(self, json_path: str, value: str) -> list[str]:
        """Return the ids of the runs whose first payload has a value at a path such as `$.a.b`."""
        with translate_errors("read", self.path):
            return self._run_list.runs_with(json_path, value)

    def copy_note(self, run_id: str, head: str) -> dict[str, Any] | None:
        """Return the payload of the `run.copied` event that brought a run here, if there is one."""
        if RUN_COPIED not in self._notes:
            notes = (note for _, note in self.payloads_of(RUN_COPIED))
            self._notes[RUN_COPIED] = {f"{n.get('run_id')} {n.get('log_head')}": n for n in notes}
        return self._notes[RUN_COPIED].get(f"{run_id} {head}")

    def deletion_notes(self) -> dict[str, dict[str, Any]]:
        """Return each run's last `run.deleted` payload. One from another log says nothing here."""
        if RUN_DELETED not in self._notes:
            own = (note for run, note in self.payloads_of(RUN_DELETED) if run.copy_note is None)
            self._notes[RUN_DELETED] = {str(note.get("run_id")): note for note in own}
        return self._notes[RUN_DELETED]

    def payloads_of(self, kind: str) -> Iterator[tuple[StoredRun, dict[str, Any]]]:
        """Yield each payload of a rare kind of event with its run. Broken runs are skipped."""
        # The index only locates the notes. If it hides one, the run is checked more strictly.
        query = f"""
            SELECT run_id FROM events WHERE {IS_NO_CALL} AND kind = ?
            GROUP BY run_id ORDER BY min(rowid)"""
        for (run_id,) in self.connection.execute(query, (kind,)).fetchall():
            with suppress(BrokenChainError):
                run = self.run(run_id)
                yield from ((run, event.data()) for event in run.events_of(kind))

    def storage_faults(self) -> list[str]:
        """Run SQLite's integrity check, and return the malformed pages and wrong indexes."""
        self._allow_interrupts()
        try:
            found = self.connection.execute(f"PRAGMA main.integrity_check({_MOST_FAULTS_NAMED})")
            lines = [line for (text,) in found for line in text.splitlines()]
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            lines = [str(error)]
        self.passed_integrity_check = lines == ["ok"]
        return [line for line in lines if line != "ok" and not line.startswith("***")]

    def query(self, sql: str, views: Mapping[str, str] | None = None) -> QueryResult:
        """Run a user's SQL statement, which cannot write to the log or to any other file.

        `views` override the file's own views, which may be missing, older or edited.
        """
        self.connection.execute("PRAGMA query_only = OFF")
        for name, query in (views or {}).items():
            self.connection.execute(f"CREATE TEMP VIEW IF NOT EXISTS {name} AS {query}")
        self.connection.execute("PRAGMA query_only = ON")
        # A read-only connection would still let ATTACH and VACUUM INTO create files.
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self._allow_interrupts()
        sources: set[str] = set()

        def note_source(action: int, table: str | None, *about: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table and about[1] != "temp":
                sources.add(table.lower())
            return sqlite3.SQLITE_OK

        self.connection.set_authorizer(note_source)
        try:
            return QueryResult(self.connection.execute(sql), sources)
        finally:
            self.connection.set_authorizer(None)

    def backup(self, target: Path) -> None:
        """Write this snapshot as one self-contained file. An existing file is never replaced."""
        if target.exists():
            raise FileExistsError(target)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            partial.touch(self.absolute_path.stat().st_mode & 0o666 | 0o600)
            with closing(sqlite3.connect(partial)) as copy:
                self.connection.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            partial.replace(target)
        except (sqlite3.Error, OSError) as error:
            raise LogError(f"cannot write the backup {target}: {error}") from error
        finally:
            if partial.exists():
                partial.unlink()

    def _known(self, run_id: str) -> str:
        if not self.has_run(run_id):
            raise UnknownRunError(f"the log has no run {run_id}")
        return run_id

    def _allow_interrupts(self) -> None:
        # Python handles Ctrl-C only while Python code runs, so make SQLite call back.
        self.connection.set_progress_handler(lambda: None, 100_000)


def reader_if_exists(path: Path) -> AbstractContextManager[LogReader | None]:
    return LogReader(path) if log_exists(path) else nullcontext()
