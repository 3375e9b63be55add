"""What a run leaves behind when something goes wrong, with real processes and real files."""

import resource
import signal
from pathlib import Path

import pytest

from support.commands import fake, obey_permissions, start_wf, wait_until, wf
from support.logs import LOG, query

PLANNING = ("eval", "--suite", "planning")


def test_provider_error_fails_only_its_scenario():
    providers = ("--provider", fake("FailsToSpawn"), "--provider", "mock")
    done = wf(*PLANNING, *providers, "--format", "json", expect=3)
    summaries = [
        (each["scenario_count"], each["pass_rate"]) for each in done.json["provider_summaries"]
    ]
    assert summaries == [(4, 0.75), (4, 1.0)]
    (case,) = done.json["failure_gallery"]["cases"]
    assert "RuntimeError: out of cubes" in case["observed_result"]
    assert "out of cubes" in done.errors
    assert "in distort" in wf(*PLANNING, *providers, "--debug", expect=3).errors


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--workers", 1)])
def test_an_exception_in_a_policy_names_the_users_own_line_once(flags):
    Path("net.py").write_text("import json\n\ndef forward():\n    return json.loads('')\n")
    Path("my.py").write_text("import net\n\ndef act(observation):\n    return net.forward()\n")
    done = wf("eval", "--env", "Pendulum-v1", "--policy", "my.py:act", *flags, expect=3)
    assert done.errors.count("'act' failed at net.py:4") == 1


@pytest.mark.parametrize(
    ("code", "line"), [("gain = 1\n{}['key']", 2), ("class P:\n def __init__(_):\n  {}['key']", 3)]
)
def test_an_exception_while_loading_names_the_users_own_line(code, line):
    Path("my.py").write_text(code)
    done = wf("eval", "--provider", "my.py:P", expect=2)
    assert f"is broken: KeyError: 'key', at my.py:{line}\n" in done.errors


def test_policy_without_an_environment_names_the_missing_flags():
    assert "needs --env" in wf("eval", "--policy", "random", expect=2).errors


def test_view_command_says_what_to_install(monkeypatch):
    monkeypatch.setenv("WORLDFORGE_DISABLE_ENTRY_POINTS", "1")
    assert "pip install ./contrib/viewer" in wf("view", expect=2).errors


@pytest.mark.slow
def test_a_hung_call_times_out_and_the_process_still_exits():
    providers = ("--provider", fake("HangsOnSpawn"), "--provider", "mock")
    done = wf(*PLANNING, *providers, "--timeout", "2", "--format", "json", expect=3)
    errors = [each.get("error") for each in done.json["results"]]
    assert errors == [None] * 3 + ["ProviderTimeoutError: no answer within 2 s"] + [None] * 4
    assert query("SELECT duration_ms >= 2000 FROM events WHERE phase = 'failure'") == [(1,)]


def stopped_by(signal_number, *flags):
    with start_wf(*PLANNING, "--provider", fake("SleepsOnSpawn"), *flags) as process:
        wait_until(Path("hanging").exists)
        process.send_signal(signal_number)
        printed, _ = process.communicate(timeout=60)
    return process.returncode, printed


@pytest.mark.slow
def test_after_a_kill_every_finished_scenario_replays_as_an_incomplete_run():
    stopped_by(signal.SIGKILL)
    assert query("SELECT kind, scenario FROM events")[-1] == ("scenario.started", "object-spawn")
    replayed = wf("replay", "latest", "--format", "json", expect=3)
    assert [each["passed"] for each in replayed.json["results"]] == [True] * 3
    assert replayed.json["incomplete"]["unfinished"][0]["scenario"] == "object-spawn"
    assert "is incomplete" in replayed.errors
    for form in ("markdown", "csv", "html", "junit"):
        assert "incomplete" in wf("replay", "latest", "--format", form, expect=3).text
    assert wf("runs", "list").json[0]["status"] == "incomplete"
    assert "(incomplete)" in wf("verify").text


def test_a_killed_runs_wal_file_is_read_even_on_read_only_storage():
    stopped_by(signal.SIGKILL)
    Path(f"{LOG}-shm").unlink()
    for path in (*LOG.parent.iterdir(), LOG.parent):
        path.chmod(0o555)
    assert "3 of 4" in wf("replay", "latest", expect=3, preexec_fn=obey_permissions).text


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--timeout", "600")])
def test_ctrl_c_exits_130_and_prints_what_finished(flags):
    code, printed = stopped_by(signal.SIGINT, *flags)
    assert code == 130
    assert "it was interrupted. 3 of 4 scenario runs finished" in printed
    assert wf("replay", "latest", expect=3).text == printed


def test_a_live_log_can_be_backed_up():
    with start_wf(*PLANNING, "--provider", fake("SleepsOnSpawn")) as process:
        wait_until(Path("hanging").exists)
        wf("backup", "copy/events.sqlite3")
        process.kill()
    assert "3 of 4" in wf("replay", "latest", "--workspace", "copy", expect=3).text


@pytest.mark.slow
@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_eight_processes_on_one_new_workspace_lose_nothing(monkeypatch, journal_mode):
    monkeypatch.setenv("WORLDFORGE_JOURNAL_MODE", journal_mode)
    processes = [start_wf("eval", "--suite", fake("long_suite")) for _ in range(8)]
    errors = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8, errors
    assert query("SELECT count(*) FROM events GROUP BY run_id") == [(152,)] * 8
    cited = "SELECT count(DISTINCT json_extract(payload, '$.previous_run.run_id')) FROM events"
    assert query(cited) == [(7,)]
    wf("verify")


def test_a_log_that_cannot_grow_stops_the_run_and_blames_no_provider():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    suite = ("--suite", fake("long_suite"), "--option", "long_suite.padding=20000")
    done = wf("eval", *suite, "--format", "json", expect=3, preexec_fn=limit_file_size)
    assert "cannot write the event log" in done.errors
    assert not done.json["complete"]
    assert {each["passed"] for each in done.json["results"]} == {True}
    assert query("SELECT * FROM events WHERE phase IN ('failure', 'error')") == []
    wf("verify")


def test_an_unwritable_workspace_gives_a_clear_error():
    Path("locked").mkdir(0o555)
    done = wf("eval", "--workspace", "locked", expect=3, preexec_fn=obey_permissions)
    assert done.errors.startswith("error: cannot write the event log")
    assert "permissions" in done.errors


def test_a_file_that_is_not_a_log_is_left_alone():
    LOG.parent.mkdir()
    LOG.write_text("my notes" * 100)
    assert "not a database" in wf("eval", expect=3).errors
    assert LOG.read_text() == "my notes" * 100
