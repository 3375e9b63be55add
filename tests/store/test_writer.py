import hashlib
import os
import sqlite3
import struct
import threading
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from event_store import (
    BrokenChainError,
    LogError,
    LogReader,
    Redactor,
    RunWriter,
    UnreadableLogError,
    remove_runs,
    verify_run,
)
from support.logs import query, tamper

LOG = Path("log.sqlite3")


def started(log=LOG):
    writer = RunWriter(log, Redactor())
    writer.start("test", {})
    return writer


def write_run(notes=3):
    writer = started()
    for number in range(notes):
        blobs = {"request": writer.put({"n": number, "frame": bytes([255, number])})}
        writer.append("provider.note", {"n": number}, provider="p", duration_ms=1.5, blobs=blobs)
    writer.finish("completed")
    return writer.run_id


def verify(run_id, log=LOG):
    with LogReader(log) as reader:
        return verify_run(reader, run_id)


def test_the_chain_can_be_recomputed_from_the_documented_encoding():
    write_run()

    def encode(value):
        if value is None:
            return b"N"
        if isinstance(value, int):
            return b"I" + struct.pack(">q", value)
        if isinstance(value, float):
            return b"R" + struct.pack(">d", value)
        return b"T" + struct.pack(">q", len(value.encode())) + value.encode()

    columns = "run_id, kind, provider, operation, scenario, episode, phase, seq, created_at"
    rows = query(f"SELECT {columns}, duration_ms, payload, hash FROM events", log=LOG)
    previous = None
    for *values, stored in rows:
        previous = hashlib.sha256(b"".join(map(encode, [previous, *values]))).hexdigest()
        assert previous == stored
    assert len(rows) == 5


def test_the_file_is_format_2_in_wal_mode_with_dates_that_sqlite_reads():
    write_run()
    assert query("PRAGMA user_version", log=LOG) == [(3,)]
    assert query("PRAGMA journal_mode", log=LOG) == [("wal",)]
    age = "SELECT max(abs(julianday('now') - julianday(created_at))) * 86400 FROM events"
    assert query(age, log=LOG)[0][0] < 600


def test_the_journal_mode_can_suit_a_network_file_system(monkeypatch):
    monkeypatch.setenv("WORLDFORGE_JOURNAL_MODE", "delete")
    assert verify(write_run()).event_count == 5
    assert query("PRAGMA journal_mode", log=LOG) == [("delete",)]


@given(
    label=st.none() | st.text(),
    episode=st.none() | st.integers(0, 2**62),
    duration=st.none() | st.integers(0, 10**6) | st.floats(min_value=-0.0, max_value=1e300),
)
def test_whatever_is_appended_verifies(label, episode, duration):
    writer = started()
    writer.append("later.kind", {"x": label}, scenario=label, episode=episode, duration_ms=duration)
    writer.finish("completed")
    assert verify(writer.run_id).event_count == 3


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET phase = 'x'",
        "DELETE FROM events",
        "UPDATE blobs SET size = 0",
        "DELETE FROM blobs",
        "INSERT OR REPLACE INTO events SELECT * FROM events WHERE seq = 2",
        "INSERT INTO events (run_id, kind, seq, created_at, payload, hash)"
        " SELECT run_id, 'k', seq + 1, '', '', '' FROM events WHERE kind = 'run.finished'",
        "INSERT OR REPLACE INTO events (rowid, run_id, kind, seq, created_at, payload, hash)"
        " VALUES (2, 'other', 'k', 1, '', '', '')",
        "INSERT INTO events (run_id, kind, seq, created_at, payload, hash)"
        " VALUES ('other', 'k', 2, '', '', '')",
    ],
)
def test_sql_cannot_modify_events(statement):
    write_run()
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        query(statement, log=LOG)


def test_sql_cannot_replace_a_blob():
    run_id = write_run()
    connection = sqlite3.connect(LOG, isolation_level=None)
    connection.execute("INSERT OR REPLACE INTO blobs SELECT digest, 1, 'none', 'x' FROM blobs")
    connection.close()
    assert verify(run_id).blob_count == 6


@pytest.mark.parametrize(
    "change",
    [
        "kind = 'x'",
        "provider = 'q'",
        "provider = CAST(provider AS BLOB)",
        "provider = CAST(x'ff' AS TEXT)",
        "operation = ''",
        "scenario = 'x'",
        "episode = 0",
        "phase = 'x'",
        "created_at = '2020-01-01T00:00:00Z'",
        "duration_ms = 1.5000000001",
        "payload = payload || ' '",
        "hash = 'x'",
    ],
)
def test_a_change_to_any_column_is_found_at_its_event(change):
    run_id = write_run()
    tamper(f"UPDATE events SET {change} WHERE seq = 3", LOG)
    with pytest.raises(BrokenChainError) as broken:
        verify(run_id)
    assert broken.value.seq == 3


@pytest.mark.parametrize("seq", [1, 3])
def test_a_removed_event_is_named(seq):
    run_id = write_run()
    tamper(f"DELETE FROM events WHERE seq = {seq}", LOG)
    with pytest.raises(BrokenChainError, match=f"event {seq}: the event is missing"):
        verify(run_id)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("DELETE FROM blobs WHERE data = x'ff01'", "is missing"),
        ("UPDATE blobs SET data = x'ff09' WHERE data = x'ff01'", "does not match"),
        ("UPDATE blobs SET compression = 'zlib' WHERE data = x'ff01'", "does not match"),
    ],
)
def test_damage_to_a_blob_inside_a_blob_is_blamed_on_its_event(statement, reason):
    run_id = write_run()
    tamper(statement, LOG)
    with pytest.raises(BrokenChainError, match=f"event 3: blob sha256:.* {reason}"):
        verify(run_id)


def test_removed_run_is_detected_by_the_next_run():
    first, second, third = write_run(), write_run(), write_run()
    tamper(f"DELETE FROM events WHERE run_id = '{second}'", LOG)
    verify(first)
    with pytest.raises(BrokenChainError, match=f"{second}, was removed"):
        verify(third)


def test_nothing_follows_the_end_of_a_run():
    writer = started()
    writer.finish("completed")
    with pytest.raises(LogError, match="closed"):
        writer.append("provider.note")


def test_a_run_that_was_deleted_while_it_was_open_does_not_grow_again():
    writer = started()
    remove_runs(LOG, [writer.run_id], [])
    with pytest.raises(LogError, match="was deleted"):
        writer.finish("completed")
    assert query("SELECT count(*) FROM events", log=LOG) == [(0,)]


def test_threads_share_a_run():
    writer = started()

    def append_many():
        for _ in range(500):
            writer.append("provider.note")

    threads = [threading.Thread(target=append_many) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    writer.finish("completed")
    assert verify(writer.run_id).event_count == 2002


def test_a_writer_refuses_to_work_in_another_process(monkeypatch):
    writer = started()
    with monkeypatch.context() as forked:
        forked.setattr(os, "getpid", lambda: -1)
        with pytest.raises(LogError, match="forked"):
            writer.flush()
    writer.close()


def test_an_interrupt_just_after_a_commit_repeats_no_event(monkeypatch):
    writer = started()

    def interrupt(rows):
        raise KeyboardInterrupt

    def append_and_commit():
        writer.append("provider.note")
        writer.flush()

    with monkeypatch.context() as patched:
        patched.setattr(writer, "_committed", interrupt)
        with pytest.raises(KeyboardInterrupt):
            append_and_commit()
    writer.finish("interrupted")
    assert verify(writer.run_id).event_count == 3


def test_a_newer_format_is_refused_and_left_alone():
    write_run()
    query("PRAGMA user_version = 4", log=LOG)
    before = LOG.read_bytes()
    for opening in (started, lambda: LogReader(LOG)):
        with pytest.raises(UnreadableLogError, match=r"format 4.*Upgrade"):
            opening()
    assert LOG.read_bytes() == before


def test_a_backup_holds_what_only_the_wal_file_has():
    writer = started()
    writer.append("provider.note")
    writer.flush()
    with LogReader(LOG) as reader:
        reader.backup(Path("copies/copy.sqlite3"))
    writer.finish("completed")
    assert [path.name for path in Path("copies").iterdir()] == ["copy.sqlite3"]
    assert verify(writer.run_id, Path("copies/copy.sqlite3")).event_count == 2
