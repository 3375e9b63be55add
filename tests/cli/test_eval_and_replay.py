import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import FAKES, REPOSITORY, fake, obey_permissions, wf
from support.fakes import ODD_NAMES
from support.logs import LOG, every_byte, payloads, query, tamper

PLANNING = ("eval", "--suite", "planning")


def files_of(folder):
    return {
        p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")
    }


@pytest.mark.slow
@pytest.mark.parametrize("form", ["markdown", "json", "csv", "html", "junit"])
def test_replay_needs_neither_the_run_directory_nor_the_plugins(site, form):
    site.install(
        "doomed", FAKES.read_text(), providers={"frozen": "Frozen"}, suites={"odd": "odd_suite"}
    )
    suite = "odd" if form == "csv" else "planning"
    original = wf(
        *("eval", "--suite", suite, "--provider", "frozen", "--provider", "mock"),
        *("--format", form, "--run-workspace", "ws"),
    )
    (directory,) = Path("ws/runs").iterdir()
    written = files_of(directory)
    shutil.rmtree("ws/runs")
    site.uninstall_all()
    elsewhere = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONHASHSEED": "7"}
    replayed = wf("replay", directory, "--format", form, "--output", "again", env=elsewhere)
    assert replayed.raw == original.raw
    assert files_of(Path("again")) == written


def test_replay_loads_no_plugin_machinery():
    wf("eval")
    errors = wf("replay", "latest", env={"PYTHONPROFILEIMPORTTIME": "1"}).errors
    assert "worldforge_host.results.projection" in errors
    assert "worldforge_host.plugins" not in errors
    assert "worldforge_builtin" not in errors


def test_the_run_directory_has_the_layout_of_0_5():
    shutil.copytree(REPOSITORY / "examples", "examples")
    manifest_file = "examples/dataset-manifests/mock-evaluation-fixtures.json"
    printed = wf(
        *PLANNING, "--dataset-manifest", manifest_file, "--workspace", "ws", "--format", "json"
    )
    (directory,) = Path("ws/runs").iterdir()
    files = files_of(directory)
    manifest = json.loads(files["run_manifest.json"])
    assert set(files) == {
        *("inputs", "results", "reports", "artifacts", "logs"),
        *("run_manifest.json", "results/summary.json", *manifest["artifact_paths"].values()),
    }
    assert len(manifest["artifact_paths"]) == 6
    assert files["reports/report.json"] == printed.raw
    assert json.loads(files["results/summary.json"]) == manifest["result_summary"]
    assert (manifest["kind"], manifest["status"], manifest["event_count"]) == (
        "eval",
        "completed",
        20,
    )
    assert manifest["input_summary"]["dataset_manifests"] == ["mock-evaluation-fixtures"]
    assert printed.json["provenance"]["dataset_manifests"][0]["path"] == manifest_file
    listed = wf("runs", "list", "--workspace-dir", "ws").json
    assert listed[0].pop("chain") == "unchecked"
    assert listed == [manifest | {"path": str(directory)}]
    assert [wf("runs", "show", "latest", env={"WORLDFORGE_WORKSPACE": "ws"}).json] == listed


@pytest.mark.slow
def test_every_run_is_logged_but_only_the_flag_writes_a_directory():
    assert wf("runs", "list").json == []
    run_id = wf("eval").errors.split()[1]
    assert not Path(".worldforge/runs").exists()
    assert run_id in wf("runs", "list", "--format", "markdown").text
    assert run_id in wf("runs", "show", run_id[:-2], "--format", "markdown").text


@pytest.mark.slow
def test_a_run_must_be_named_unambiguously():
    assert "no event log" in wf("replay", "latest", expect=2).errors
    wf("eval")
    wf("eval")
    assert "ids of 2 runs" in wf("replay", "2", expect=2).errors
    assert "no run '%'" in wf("replay", "%", expect=2).errors


@pytest.mark.slow
def test_failed_scenarios_exit_0_unless_checked():
    wf("eval", "--check")
    wf("eval", "--provider", fake("Frozen"))
    wf("eval", "--provider", fake("Frozen"), "--check", expect=1)
    wf(*PLANNING, "--provider", fake("FailsToSpawn"), "--check", expect=1)
    assert wf("runs", "show", "latest").json["status"] == "failed"
    wf("replay", "latest")


def test_suite_options_are_part_of_the_input_digest():
    suite = ("eval", "--format", "json", "--suite", fake("leaky_suite"), "--option")
    digests = [
        wf(*suite, f"leaky_suite.text={text}").json["provenance"]["input_digest"] for text in "aab"
    ]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_a_broken_chain_is_refused_and_its_first_bad_event_named():
    good, bad = (wf("eval").errors.split()[1] for _ in range(2))
    assert wf("verify").text.count("ok ") == 2
    tamper(
        "UPDATE events SET payload = replace(payload, '1.0', '0.9') "
        f"WHERE run_id = '{bad}' AND kind = 'scenario.outcome'"
    )
    assert f"BROKEN {bad}: event 4: the scenario.outcome event" in wf("verify", expect=1).text
    refused = wf("replay", bad, expect=1)
    assert (refused.text, "broken at event 4" in refused.errors) == ("", True)
    wf("runs", "show", bad, expect=1)
    wf("verify", good)


def test_backup_is_a_complete_log_and_never_overwrites():
    original = wf("eval").raw
    wf("backup", "copy/events.sqlite3")
    assert wf("replay", "latest", "--workspace", "copy").raw == original
    assert "already exists" in wf("backup", LOG, expect=2).errors


def test_readers_work_on_read_only_storage():
    original = wf("eval").raw
    for leftover in LOG.parent.glob("*-*"):
        leftover.unlink()
    LOG.chmod(0o444)
    LOG.parent.chmod(0o555)
    before = files_of(LOG.parent)
    assert wf("replay", "latest", preexec_fn=obey_permissions).raw == original
    wf("verify", preexec_fn=obey_permissions)
    assert files_of(LOG.parent) == before


def test_what_a_provider_prints_stays_out_of_the_report():
    done = wf("eval", "--provider", fake("Noisy"), "--format", "json")
    assert done.json["results"][0]["passed"]
    assert "from Python" in done.errors
    assert "from native code" in done.errors


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-16"])
def test_console_encoding_does_not_change_the_output(encoding):
    arguments = ("eval", "--suite", fake("odd_suite"), "--provider", "=抓|<b>=mock")
    printed = wf(*arguments, env={"PYTHONIOENCODING": encoding})
    assert ODD_NAMES[3] in printed.text
    assert printed.raw == wf("replay", "latest").raw
    assert query("SELECT DISTINCT provider FROM events WHERE episode = 0") == [("=抓|<b>",)]


def test_no_secret_is_in_any_byte_of_the_workspace_and_paths_are_only_in_its_local_blobs():
    key, password, home = "made up words", "hunter2pass", "/home/someone"
    url = f"https://me:{password}@example.org/v1?sig=s1gnature"
    workspace = Path("ws").absolute()
    printed = wf(
        *(*PLANNING, "--workspace", workspace, "--provider", fake("Leaky")),
        *("--option", f"Leaky.api_key={key}", "--option", f"Leaky.url={url}"),
        *("--option", f"Leaky.weights={home}/w.pt"),
        expect=3,
    )
    bare_key = "sk-" + "Madeup0123456789abcdef"
    text = f"leaky_suite.text={bare_key} {url}"
    wf("eval", "--workspace", workspace, "--suite", fake("leaky_suite"), "--option", text)
    stored = every_byte(workspace).decode(errors="replace") + printed.text + printed.errors
    for secret in (key, "up words", password, "s1gnature", bare_key):
        assert secret not in stored
    wf("evidence", "--workspace", workspace, "--output", "bundle")
    files = [*Path("bundle").rglob("*"), *workspace.glob("runs/**/*")]
    shared = "".join(file.read_text() for file in files if file.is_file())
    for path in ("someone", workspace, REPOSITORY):
        assert str(path) not in shared + printed.text + printed.errors
    assert "[redacted] was refused by https://example.org/v1 for [host-local-path]" in stored
    (leaky,) = payloads("run.started", workspace / LOG.name)[0]["providers"]
    assert leaky["redacted_options"] == ["api_key", "url", "weights"]


def test_the_example_suite_runs_both_ways_with_one_failure():
    example = REPOSITORY / "examples/custom_evaluation_suite.py"
    script = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert "1 of 2 scenario runs passed" in script.stdout
    assert "1 of 2 scenario runs passed" in wf("eval", "--suite", f"{example}:tabletop").text


@pytest.mark.slow
@pytest.mark.parametrize("password", ["sha256", "error", "pass", "predict", "mock"])
def test_password_equal_to_a_log_keyword_changes_no_result(password):
    options = [f"Leaky.{each}" for each in (f"api_key={password}", "url=u", "weights=w")]
    flags = [word for option in options for word in ("--option", option)]
    providers = ("--provider", fake("Leaky"), "--provider", "mock")
    report = wf(*PLANNING, *providers, *flags, "--format", "json", expect=3).json
    assert [each["pass_rate"] for each in report["provider_summaries"]] == [0.75, 1.0]
    assert query("SELECT DISTINCT operation FROM events WHERE phase = 'success'") == [("predict",)]
    wf("verify")


def test_names_that_redaction_makes_equal_are_refused():
    done = wf("eval", "--provider", "/data/1=mock", "--provider", "/data/2=mock", expect=2)
    assert "once redacted" in done.errors


def test_options_that_differ_only_in_a_hidden_path_give_other_input_digests():
    def digest(path):
        suite = ("--suite", fake("leaky_suite"), "--option", f"leaky_suite.text={path}")
        return wf("eval", *suite, "--format", "json").json["provenance"]["input_digest"]

    assert digest("/data/a.obj") == digest("/data/a.obj") != digest("/data/b.obj")


@pytest.mark.slow
@pytest.mark.parametrize("change", ["operation = 'adhoc'", "payload = '{'"])
def test_run_with_a_damaged_start_is_not_skipped_and_listing_still_works(change):
    wf("eval")
    wf("eval")
    tamper(
        f"UPDATE events SET {change} WHERE rowid = (SELECT max(rowid) FROM events WHERE seq = 1)"
    )
    assert "is broken at event 1" in wf("replay", "latest", expect=1).errors
    assert sorted(each["status"] for each in wf("runs", "list").json) == ["broken", "completed"]


def test_an_empty_workspace_name_is_refused():
    assert "empty" in wf("eval", "--workspace", "", expect=2).errors
    assert list(Path().iterdir()) == []
