"""What is read is what was checked, whatever the file's indexes, views and triggers say."""

import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from event_store import (
    BrokenChainError,
    DamagedLogError,
    LogError,
    LogReader,
    Redactor,
    RunWriter,
    blob_faults,
    verify_run,
)
from support.commands import REPOSITORY, obey_permissions
from support.logs import forge_run, hide_from_index, query, tamper

LOG = Path("workspace/log.sqlite3")
VIEWS = {"failures": "SELECT seq FROM events WHERE phase = 'failed'"}


def started(views=VIEWS):
    writer = RunWriter(LOG, Redactor(), views=views)
    writer.start("test", {})
    return writer


def write_run(verdicts=4):
    writer = started()
    for number in range(verdicts):
        writer.append("provider.call", blobs={"request": writer.put({"n": number})})
        writer.append("verdict", phase="failed" if number % 2 else "passed")
    writer.finish("completed")
    return writer.run_id


def execute(script):
    with closing(sqlite3.connect(LOG)) as connection:
        connection.executescript(script)


def hide_from_key(condition):
    """Put in place of the primary key an index that lacks some rows."""
    execute(f"""
        CREATE UNIQUE INDEX forged ON events (run_id, seq) WHERE NOT ({condition});
        PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET rootpage = (
            SELECT rootpage FROM sqlite_master WHERE name = 'forged')
        WHERE name = 'sqlite_autoindex_events_1';
        DELETE FROM sqlite_master WHERE name = 'forged'""")


def schema_faults():
    with LogReader(LOG) as log:
        schema = log.schema
        faults = (*schema.index_faults(), *schema.trigger_faults(), *schema.view_faults(VIEWS))
        return list(map(str, faults))


@pytest.mark.parametrize("verdicts", [4, 1200])
def test_index_missing_the_failed_rows_hides_no_failure(verdicts):
    run_id = write_run(verdicts)
    hide_from_index("phase = 'failed'", LOG)
    with LogReader(LOG) as log:
        phases = [event.phase for event in log.run(run_id).events_of("verdict")]
        assert phases == ["passed", "failed"] * (verdicts // 2)
        assert len([*log.unchecked_run(run_id).events_of("verdict")]) == verdicts // 2
        assert "missing from index events_by_kind" in log.storage_faults()[0]


def test_a_run_cannot_be_read_without_its_check():
    run_id = write_run()
    tamper("UPDATE events SET phase = 'passed' WHERE seq = 5", LOG)
    with LogReader(LOG) as log, pytest.raises(BrokenChainError, match="event 5"):
        log.run(run_id).events_of("verdict")


def test_events_that_come_after_the_check_are_not_read():
    writer = started()
    with LogReader(LOG) as log:
        run = log.run(writer.run_id)
        log.release()
        writer.finish("completed")
        assert [event.kind for event in run.events()] == ["run.started"]


@pytest.mark.parametrize(("hidden", "seq"), [("seq = 1", 1), ("seq = 5", 5), ("seq > 4", 5)])
def test_event_missing_from_the_primary_key_is_reported(hidden, seq):
    run_id = write_run()
    hide_from_key(hidden)
    with LogReader(LOG) as log, pytest.raises(BrokenChainError, match=f"event {seq}: .* missing"):
        log.run(run_id).check_chain()


def test_run_missing_from_the_primary_key_is_not_treated_as_absent():
    first, second = write_run(), write_run()
    hide_from_key(f"run_id = '{second}'")
    with LogReader(LOG) as log:
        for ask in (lambda: log.has_run(second), lambda: log.check_run_ids(since=first)):
            with pytest.raises(DamagedLogError, match=f"lacks run {second}"):
                ask()


@pytest.mark.parametrize(
    ("change", "seq", "reason"),
    [
        ("payload = '{'", 3, "not a JSON object"),
        ("payload = '[]'", 1, "not a JSON object"),
        ("payload = '{\"a\": NaN}'", 10, "not a JSON object"),
        ("payload = '{\"blobs\": [1]}'", 2, "not a mapping"),
        ("payload = '{\"previous_run\": 1}'", 1, "cites no run"),
        ("kind = 'verdict'", 1, "run.started"),
    ],
)
def test_a_rechained_event_that_no_writer_could_make_is_named(change, seq, reason):
    run_id = write_run()
    forge_run(run_id, change, f"seq = {seq}", LOG)
    with LogReader(LOG) as log, pytest.raises(BrokenChainError, match=f"event {seq}: .*{reason}"):
        verify_run(log, run_id)


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("DROP VIEW failures", "the view failures is missing"),
        ("DROP VIEW failures; CREATE VIEW failures AS SELECT 0", "the view failures was redefined"),
        ("DROP VIEW failures; CREATE TABLE failures (seq)", "the view failures is missing"),
        ("DROP INDEX events_by_kind", "the index events_by_kind is missing"),
        ("DROP TRIGGER blobs_no_delete", "the trigger blobs_no_delete is missing"),
    ],
)
def test_a_changed_definition_is_named_and_changes_no_answer(script, fault):
    run_id = write_run()
    assert schema_faults() == []
    execute(script)
    assert schema_faults() == [fault]
    with LogReader(LOG) as log:
        answer = log.query("SELECT * FROM failures", VIEWS)
        assert (answer.rows.fetchall(), answer.sources) == ([(5,), (9,)], {"events"})
        assert len([*log.unchecked_run(run_id).events_of("verdict")]) == 4


def test_user_indexes_views_and_tables_are_allowed():
    write_run()
    execute("""
        CREATE INDEX mine ON events (phase); CREATE VIEW ours AS SELECT * FROM failures;
        CREATE TABLE notes (text); ANALYZE; VACUUM""")
    assert schema_faults() == []
    with LogReader(LOG) as log:
        assert log.storage_faults() == []
        assert log.query("SELECT count(*) FROM ours", VIEWS).sources >= {"events", "failures"}


def test_a_trigger_that_could_swallow_events_stops_writers():
    write_run()
    execute("CREATE TRIGGER quiet BEFORE INSERT ON Events BEGIN SELECT RAISE(IGNORE); END")
    assert schema_faults() == ["the trigger quiet is not part of the log's format"]
    with pytest.raises(DamagedLogError, match="trigger quiet"):
        started()


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("ALTER TABLE events RENAME TO e; CREATE VIEW events AS SELECT * FROM e", "table events"),
        ("ALTER TABLE blobs ADD COLUMN more", "table blobs was redefined"),
        ("PRAGMA user_version = 0", "its format is 0"),
    ],
)
def test_a_file_with_other_tables_is_neither_read_nor_written(script, fault):
    write_run()
    execute(script)
    for opening in (started, lambda: LogReader(LOG)):
        with pytest.raises(DamagedLogError, match=fault):
            opening()


def test_writer_whose_run_was_finished_externally_does_not_blame_the_disk():
    writer = started()
    tamper("UPDATE events SET kind = 'run.finished'", LOG)
    with pytest.raises(DamagedLogError, match="is damaged: the log is append-only"):
        writer.finish("completed")


def test_blobs_are_counted_once_and_unreferenced_blobs_are_checked():
    writer = started()
    for number in [*range(5000), *range(5000)]:
        writer.append("provider.call", blobs={"request": writer.put({"n": number})})
    writer.finish("completed")
    execute("INSERT INTO blobs VALUES ('sha256:00', 1, 'none', 'x')")
    with LogReader(LOG) as log:
        assert verify_run(log, writer.run_id).blob_count == 5000
        assert list(blob_faults(log)) == ["blob sha256:00 does not match its digest"]


def test_a_writer_migrates_format_1_and_changes_no_row():
    LOG.parent.mkdir()
    shutil.copy(REPOSITORY / "tests/released/formats/1/events.sqlite3", LOG)
    before = [query(f"SELECT rowid, * FROM {table}", log=LOG) for table in ("events", "blobs")]
    with LogReader(LOG) as log:
        assert log.format == 1
        assert log.query("SELECT count(*) FROM failures", VIEWS).rows.fetchone()[0] > 0
    RunWriter(LOG, Redactor(), views=VIEWS).close()
    assert query("PRAGMA user_version", log=LOG) == [(3,)]
    assert [query(f"SELECT rowid, * FROM {t}", log=LOG) for t in ("events", "blobs")] == before
    assert schema_faults() == []


def test_a_migration_that_fails_leaves_format_1():
    LOG.parent.mkdir()
    shutil.copy(REPOSITORY / "tests/released/formats/1/events.sqlite3", LOG)
    before = query("SELECT * FROM sqlite_master", log=LOG)
    with pytest.raises(LogError, match="syntax"):
        started(views={"runs": "SELEKT"})
    assert query("PRAGMA user_version", log=LOG) == [(1,)]
    assert query("SELECT * FROM sqlite_master", log=LOG) == before


def start_reader(body, **options):
    """Open the log in another process, which runs `body` once it gets a line."""
    program = f"""if True:
        import resource
        from pathlib import Path
        from event_store import *
        with LogReader(Path({str(LOG)!r})) as log:
            print(flush=True)
            input()
            {body}"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    reader = subprocess.Popen([sys.executable, "-c", program], text=True, **pipes, **options)
    reader.stdout.readline()
    return reader


def start_reader_without_write_access(body):
    LOG.chmod(0o444)
    LOG.parent.chmod(0o555)
    reader = start_reader(body, preexec_fn=obey_permissions)
    LOG.parent.chmod(0o755)
    LOG.chmod(0o644)
    return reader


COUNT = "print(sum(verify_run(log, run_id).event_count for run_id in log.run_ids()))"


def test_a_reader_without_write_access_holds_a_lock_in_journal_mode_delete(monkeypatch):
    monkeypatch.setenv("WORLDFORGE_JOURNAL_MODE", "delete")
    write_run()
    with start_reader_without_write_access(COUNT) as reader:
        writer = closing(sqlite3.connect(LOG, timeout=0))
        with writer as connection, pytest.raises(sqlite3.OperationalError, match="locked"):
            connection.execute("BEGIN EXCLUSIVE")
        assert reader.communicate("\n") == ("10\n", "")


def test_a_reader_that_can_hold_no_lock_notices_a_writer():
    write_run()
    with start_reader_without_write_access(COUNT) as reader:
        write_run()
        assert "LogChangedError" in reader.communicate("\n")[1]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_log_on_a_full_disk_is_verified_and_backed_up(is_killed):
    writer = started()
    writer.append("verdict")
    writer.flush()
    if is_killed:  # A copy of the live files, with events that only the -wal file has.
        subprocess.run(["cp", "-r", LOG.parent, "killed"], check=True)
    writer.close()
    if is_killed:
        shutil.rmtree(LOG.parent)
        Path("killed").rename(LOG.parent)
        Path(f"{LOG}-shm").unlink()

    def let_no_file_grow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    elsewhere = "resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1)); log.backup(Path('copy'))"
    with start_reader(f"{COUNT}; {elsewhere}", preexec_fn=let_no_file_grow) as reader:
        assert reader.communicate("\n") == ("2\n", "")
    for log in (LOG, Path("copy")):
        assert query("SELECT count(*) FROM events", log=log) == [(2,)]


def test_out_of_order_primary_key_entry_is_reported():
    run_id = write_run()
    ((page,),) = query("SELECT rootpage FROM sqlite_master WHERE name LIKE '%events_1'", log=LOG)
    sound = LOG.read_bytes()
    for seq in range(2, 11):
        entry = sound.index(run_id.encode() + bytes([seq, seq]), (page - 1) * 4096)
        LOG.write_bytes(sound[:entry] + b"0" + sound[entry + 1 :])
        with LogReader(LOG) as log, pytest.raises(BrokenChainError, match="missing"):
            log.run(run_id).check_chain()
