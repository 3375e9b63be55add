"""A report, a query and a gate use the rows that were checked, and `wf verify` names the rest."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from event_store import LogReader
from support.commands import REPOSITORY, new_run, obey_permissions, wf
from support.logs import LOG, forge_run, hide_from_index, query, tamper
from support.old_runs import benchmark_report, saved
from worldforge_host import EvaluationSuite, run_benchmark
from worldforge_host.evidence.log_checks import definition_faults
from worldforge_host.log import views

FAILURES = "SELECT count(*) AS n FROM budget_verdicts WHERE NOT passed"


def execute(script):
    with closing(sqlite3.connect(LOG)) as connection:
        connection.executescript(script)


def impossible_budget():
    return saved("budget.json", [{"max_average_latency_ms": 1e-9}])


@pytest.fixture
def over_budget():
    return new_run("benchmark", "--budget-file", impossible_budget(), expect=1)


@pytest.mark.slow
def test_index_missing_the_failed_rows_changes_no_verdict(over_budget):
    report = wf("replay", "latest", "--format", "json").text
    hide_from_index("phase = 'failed'")
    assert wf("replay", "latest", "--format", "json").text == report
    assert wf("runs", "show", "latest").json["status"] == "failed"
    assert "missing from index events_by_kind" in wf("verify", expect=1).text
    assert "events_by_kind" in wf("query", FAILURES, expect=1).errors


@pytest.mark.slow
def test_query_uses_the_hosts_views_and_verify_reports_edited_views(over_budget):
    execute("""
        DROP VIEW budget_verdicts; CREATE VIEW budget_verdicts AS SELECT 1 AS passed;
        DROP VIEW runs; DROP TRIGGER events_no_update; DROP INDEX events_by_kind""")
    assert wf("query", FAILURES, "--format", "json").json == [{"n": 2}]
    assert wf("query", "SELECT count(*) AS n FROM budget_verdicts", "--format", "json").json == [
        {"n": 2}
    ]
    assert wf("runs", "list").json[0]["status"] == "failed"
    for sql in ("SELECT * FROM main.budget_verdicts", "SELECT count(*) FROM main.budget_verdicts"):
        assert "view budget_verdicts was redefined" in wf("query", sql, expect=1).errors
    assert wf("verify", over_budget, expect=1).text.splitlines()[:4] == [
        f"BROKEN {LOG}: the index events_by_kind is missing",
        f"BROKEN {LOG}: the trigger events_no_update is missing",
        f"BROKEN {LOG}: the view runs is missing",
        f"BROKEN {LOG}: the view budget_verdicts was redefined",
    ]


def put_format_1_in_workspace():
    LOG.parent.mkdir()
    shutil.copy(REPOSITORY / "tests/released/formats/1" / LOG.name, LOG)


def test_format_1_on_read_only_storage_answers_every_view():
    put_format_1_in_workspace()
    before = LOG.read_bytes()
    for path in (LOG, LOG.parent):
        path.chmod(0o555)
    counts = ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in views.VIEWS)
    done = wf("query", f"SELECT {counts}", "--format", "json", preexec_fn=obey_permissions)
    assert done.json[0]["runs"] == len(wf("verify", preexec_fn=obey_permissions).text.splitlines())
    assert (LOG.read_bytes(), list(LOG.parent.iterdir())) == (before, [LOG])


def test_format_1_keeps_its_own_views_until_a_writer_migrates_it(monkeypatch, forge):
    put_format_1_in_workspace()
    monkeypatch.setitem(views.VIEWS, "runs", f"SELECT *, 1 AS new FROM ({views.VIEWS['runs']})")
    monkeypatch.setitem(views.VIEWS, "later", "SELECT new FROM runs")
    with LogReader(LOG) as log:
        assert definition_faults(log) == []
        assert log.query("SELECT max(new) FROM later", views.VIEWS).rows.fetchall() == [(1,)]
    run_benchmark("mock", forge=forge)
    assert query("SELECT max(new), user_version FROM later, pragma_user_version") == [(1, 3)]
    execute("DROP VIEW later")
    with LogReader(LOG) as log:
        assert definition_faults(log) == ["the view later is missing"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["gate", "rescore", "drift"])
def test_a_rechained_run_is_caught_by_a_run_that_cites_it(command):
    cited = new_run("benchmark" if command == "gate" else "eval")
    budget = saved("b.json", [{"max_error_count": 0}])
    flags = {"gate": ("--budget-file", budget), "drift": ("--provider", "mock")}
    citer = new_run(command, cited, *flags.get(command, ()))
    forge_run(cited, "duration_ms = 1.0", "kind = 'provider.call'")
    lines = wf("verify", expect=1).text.splitlines()
    assert len(lines) == 2
    lines += [wf("replay", run_id, expect=1).errors for run_id in (cited, citer)]
    lines.append(wf("query", "SELECT 1", expect=1).errors)
    assert all(cited in line and citer in line for line in lines)


@pytest.mark.slow
def test_a_cited_run_cannot_be_cut_short_or_removed():
    cited = new_run("eval")
    wf("benchmark")
    citer = new_run("rescore", cited)
    tamper(f"DELETE FROM events WHERE run_id = '{cited}' AND seq > 3")
    assert f"{cited}, no longer has the head" in wf("verify", citer, expect=1).text
    tamper(f"DELETE FROM events WHERE run_id = '{cited}'")
    assert f"{cited}, was removed" in wf("verify", citer, expect=1).text


def test_a_run_may_grow_after_it_was_cited(forge):
    forge.embed("mock", text="a")
    ((adhoc,),) = query("SELECT run_id FROM runs")
    wf("drift", adhoc, "--provider", "mock")
    forge.close()
    wf("verify")


@pytest.mark.slow
def test_gate_can_be_copied_to_a_log_that_imported_the_same_report():
    report = benchmark_report()
    wf("gate", saved("a.json", report), "--budget-file", impossible_budget(), expect=1)
    wf("runs", "bundle", "latest", "--output", "bundle")
    wf("runs", "import", saved("b.json", report), "bundle", "--workspace", "other")
    wf("verify", "--workspace", "other")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("payload", "kind"),
    [
        ("not JSON", "scenario.outcome"),
        ("not JSON", "run.started"),
        ("{}", "run.started"),
        ('{"parent": 1}', "run.started"),
    ],
)
def test_a_rechained_payload_that_cannot_be_read_is_named(payload, kind):
    run_id = new_run("eval")
    ((seq,),) = query("SELECT min(seq) FROM events WHERE kind = ?", kind)
    forge_run(run_id, f"payload = '{payload}'", f"seq = {seq}")
    assert f"event {seq}: the payload" in wf("verify", expect=1).text
    assert f"event {seq}: the payload" in wf("replay", "latest", expect=1).errors


def test_a_query_that_reads_blobs_checks_them():
    wf("eval")
    tamper("UPDATE blobs SET size = size + 1 WHERE rowid = 1")
    wf("query", "SELECT count(*) FROM events")
    assert "does not match its digest" in wf("query", "SELECT size FROM blobs", expect=1).errors


@pytest.mark.parametrize(
    "edit", ["UPDATE events SET payload = json_set(payload, '$.score', 0.5)", "DELETE FROM events"]
)
@pytest.mark.parametrize("which", ["min", "max"])
def test_the_list_shows_no_figure_of_a_run_whose_results_were_edited(forge, edit, which):
    suite = EvaluationSuite.from_builtin("physics")
    edited, sound = (suite.run_report("mock", forge=forge).run_id for _ in range(2))
    outcomes = f"events WHERE run_id = '{edited}' AND kind = 'scenario.outcome'"
    tamper(f"{edit} WHERE rowid = (SELECT {which}(rowid) FROM {outcomes})")
    listed = {entry["run_id"]: entry for entry in wf("runs", "list").json}
    assert (listed[edited]["status"], listed[sound]["status"]) == ("broken", "completed")
    assert "result_summary" not in listed[edited]


def test_runs_of_one_second_are_listed_newest_first(forge):
    suite = EvaluationSuite.from_builtin("physics")
    run_ids = [suite.run_report("mock", forge=forge).run_id for _ in range(12)]
    assert [entry["run_id"] for entry in wf("runs", "list").json] == run_ids[::-1]


def test_control_characters_in_a_name_are_not_printed_raw():
    name = "a\rb\x9bc\u202ed"
    Path("odd.py").write_text(
        "from worldforge_builtin.mock import MockProvider\n"
        "class Odd(MockProvider):\n"
        f"    def predict(self, *_, **__): raise ValueError({name!r})\n"
    )
    done = [
        wf("eval", "--provider", f"{name}=odd.py:Odd", expect=3),
        wf("replay", name, "--workspace", name, expect=2),
        wf("events", "latest", "--seq", 2),
        wf("query", "SELECT provider FROM events WHERE seq = 2", "--format", "json"),
        wf("query", "SELECT provider FROM events"),
        wf("runs", "list"),
    ]
    for finished in done:
        assert not set(name[1::2]) & set(finished.text + finished.errors)
    assert json.loads(done[2].text)["provider"] == done[3].json[0]["provider"] == name
