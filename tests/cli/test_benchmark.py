import hashlib
import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.commands import REPOSITORY, WF, start_wf, wait_until, wf
from support.logs import LOG, blob, every_byte, payloads, query, tamper

TIMED = REPOSITORY / "tests/support/timed.py"
STRICT = [{"max_p99_latency_ms": 0}]


def budget(entries):
    Path("budget.json").write_text(json.dumps(entries))
    return ("--budget-file", "budget.json")


def test_the_examples_work_and_are_kept_as_they_were_used():
    shutil.copytree(REPOSITORY / "examples", "examples")
    files = ("--input-file", "examples/benchmark-inputs.json")
    files += ("--budget-file", "examples/benchmark-budget.json")
    printed = wf("benchmark", *files, "--format", "json", "--run-workspace", LOG.parent).json
    assert (set(printed), printed["gate"]["passed"]) == ({"benchmark", "gate"}, True)
    provenance = printed["benchmark"]["provenance"]
    assert provenance["command"][:6] == ["worldforge", "benchmark", *files]
    content = Path(files[3]).read_bytes()
    assert provenance["budget_file"]["sha256"] == f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert blob(provenance["budget_file"]["sha256"]) == content
    directory = LOG.parent / "runs" / provenance["run_id"]
    manifest = json.loads((directory / "run_manifest.json").read_text())
    summary = {"result_count": 2, "error_count": 0, "retry_count": 0, "budget_passed": True}
    assert (manifest["result_summary"], manifest["event_count"]) == (summary, 10)
    assert json.loads((directory / "reports/report.json").read_text()) == printed["benchmark"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["markdown", "json", "csv", "html", "junit"])
def test_a_failed_gate_exits_1_and_replays_byte_for_byte(form):
    providers = ("--provider", f"<u>|=1={TIMED}:Flaky", "--iterations", 12)
    original = wf("benchmark", *providers, *budget(STRICT), "--format", form, expect=1)
    Path("budget.json").unlink()
    assert wf("replay", "latest", "--format", form).raw == original.raw
    assert "p99_latency_ms" in original.text
    assert form in ("json", "csv") or "<u>" not in original.text
    if form == "junit":
        assert len(ElementTree.fromstring(original.raw).findall(".//failure")) == 2  # p99, errors


def test_a_bad_budget_is_refused_before_the_first_call():
    done = wf("benchmark", *budget([{"max_p95": 1}]), expect=2)
    assert "budget.json: $[0]: unknown key 'max_p95'" in done.errors
    assert not LOG.exists()


def test_some_failed_calls_exit_0_and_all_failed_calls_exit_3():
    wf("benchmark", "--provider", f"{TIMED}:Flaky")
    broken = ("benchmark", "--provider", f"{TIMED}:Broken", "--provider", "mock")
    assert "OSError: no device" in wf(*broken, expect=3).errors
    wf(*broken, *budget([{"max_error_count": 0}]), expect=1)
    summaries = [each["result_summary"] for each in wf("runs", "list").json]
    assert sorted(each["error_count"] for each in summaries) == [4, 5, 5]


@pytest.mark.slow
def test_a_stored_run_can_be_gated_again_and_again():
    run_id = wf("benchmark", "--format", "json").json["provenance"]["run_id"]
    failed = wf("gate", "latest", *budget(STRICT), "--format", "html", expect=1)
    assert wf("replay", "latest", "--format", "html").raw == failed.raw
    assert wf("gate", "latest", *budget([{"max_error_count": 0}]), "--format", "json").json[
        "passed"
    ]
    assert [each["parent"]["run_id"] for each in payloads("run.started")[1:]] == [run_id] * 2
    tamper("UPDATE events SET duration_ms = 0 WHERE kind = 'provider.call'")
    assert "is broken" in wf("gate", run_id, *budget(STRICT), expect=1).errors


def test_only_a_benchmark_can_be_gated():
    run_id = wf("eval", "--format", "json").json["provenance"]["run_id"]
    assert "is not of the kind 'benchmark'" in wf("gate", run_id, *budget(STRICT), expect=2).errors


def stopped_by(signal_number, *flags):
    providers = ("--provider", f"{TIMED}:Stalling", "--provider", "mock")
    with start_wf("benchmark", *providers, "--format", "json", *flags) as process:
        wait_until(Path("hanging").exists)
        process.send_signal(signal_number)
        printed, _ = process.communicate(timeout=60)
    return process.returncode, printed


@pytest.mark.slow
def test_a_killed_run_keeps_its_calls_and_passes_no_gate():
    stopped_by(signal.SIGKILL, *budget([{"max_error_count": 0}]))
    replayed = wf("replay", "latest", "--format", "json", expect=3).json
    (result,) = replayed["benchmark"]["results"]
    assert (result["success_count"], len(replayed["benchmark"]["incomplete"]["unfinished"])) == (
        3,
        3,
    )
    assert result["total_time_ms"] >= 180
    assert not replayed["gate"]["passed"]
    assert wf("runs", "show", "latest").json["event_count"] == 3
    for form in ("markdown", "csv", "html", "junit"):
        assert "complete" in wf("replay", "latest", "--format", form, expect=3).text
    assert "a complete run" in wf("gate", "latest", "--budget-file", "budget.json", expect=1).text


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_prints_what_a_replay_prints(threads):
    code, printed = stopped_by(signal.SIGINT, "--concurrency", threads, "--iterations", 500)
    assert code == 130
    assert wf("replay", "latest", "--format", "json", expect=3).text == printed
    assert json.loads(printed)["results"][0]["error_count"] == 0
    wf("verify")


def test_a_secret_in_a_large_input_file_reaches_no_byte_of_the_workspace():
    info = {"pixels": [[0.25, 1, 2]] * 20_000, "api_key": "made-up-1234", "more": [0.5] * 9_000}
    Path("inputs.json").write_text(json.dumps({"score_info": info}))
    wf("benchmark", "--provider", f"{TIMED}:Shaped", "--input-file", "inputs.json")
    assert b"made-up-1234" not in every_byte()
    assert payloads("run.started")[0]["redacted"] == ["inputs", "input_file"]
    assert query("SELECT count(*) FROM events WHERE phase = 'success'") == [(5,)]


@pytest.mark.slow
def test_a_long_run_shows_progress_on_a_terminal_only():
    slow = ("--provider", f"{TIMED}:Embedding", "--option", "Embedding.sleep_ms=200")
    assert "/5" not in wf("benchmark", *slow).errors
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([WF, "benchmark", *slow], stderr=theirs, stdout=subprocess.PIPE, env=environment)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            shown += part
    assert b"embedding embed" in shown
    assert b"/5" in shown


@pytest.mark.slow
def test_reloading_after_a_timeout_is_excluded_from_total_time():
    flags = ("--provider", f"{TIMED}:SlowToLoad", "--timeout", 0.1, "--format", "json")
    (result,) = wf("benchmark", *flags).json["results"]
    assert (result["error_count"], result["success_count"]) == (1, 4)
    (started, finished) = query(
        "SELECT julianday(created_at) * 864e5 FROM events WHERE kind LIKE 'benchmark.%'"
    )
    assert result["total_time_ms"] < finished[0] - started[0] - 1990


@pytest.mark.slow
def test_a_crash_in_the_last_call_of_one_operation_does_not_fail_the_next():
    Path("crashing.py").write_text(
        "import os\n"
        "from worldforge_host import ActionScoreResult\n"
        "class Crashing:\n"
        "    name = 'p'\n"
        "    def embed(self, *, text): os._exit(1)\n"
        "    def score_actions(self, **_): return ActionScoreResult('p', [0.0], 0)\n"
    )
    flags = ("--provider", "p=crashing.py:Crashing", "--timeout", 60, "--iterations", 1)
    report = wf("benchmark", *flags, "--format", "json", expect=3).json
    assert [result["success_count"] for result in report["results"]] == [0, 1]
    assert "warmup_failures" not in report["run_metadata"]


def test_a_check_of_too_few_pairs_to_show_a_slowdown_does_not_pass():
    both = ("--provider", "old=mock", "--provider", f"new={TIMED}:Embedding")
    flags = (*both, "--option", "new.sleep_ms=20", "--paired", "--iterations", 4)
    assert "4 pairs are too few" in wf("benchmark", *flags, "--check", expect=3).errors


def test_gate_does_not_exit_0_when_every_call_failed():
    wf("benchmark", "--provider", f"{TIMED}:Broken", expect=3)
    done = wf("gate", "latest", *budget([{"max_retry_count": 0}]), expect=3)
    assert "every embed call to 'broken' failed" in done.errors
