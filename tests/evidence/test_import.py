import json
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from support.commands import new_run, wf
from support.logs import LOG, every_byte, payloads, query
from support.old_runs import benchmark_report, evaluation_report, run_directory, saved, timing
from worldforge_host import WorldForgeError
from worldforge_host.evidence.sources import RunSources
from worldforge_host.kinds import replay_of

IMPORTED = "SELECT run_id FROM runs WHERE NOT per_call_evidence ORDER BY 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "report",
    [benchmark_report(timing(operation="generate"), timing()), evaluation_report(a=1.0, b=0.25)],
)
def test_a_run_directory_keeps_its_id_results_and_digests(report):
    folder = run_directory(report)
    assert "no per-call evidence" in wf("runs", "import", folder).text
    shutil.rmtree("old")
    replayed = wf("replay", folder.name, "--format", "json").json
    assert replayed["results"] == report["results"]
    same = ("result_digest", "input_digest", "suite_version", "created_at", "command")
    assert [replayed["provenance"][k] for k in same] == [report["provenance"][k] for k in same]
    assert replayed["provenance"]["per_call_evidence"] is False
    assert "no per-call evidence" in wf("replay", "latest").text
    assert "no calls behind them" in wf("replay", "latest", "--format", "html").text
    assert "ok" in wf("verify").text


def test_a_run_is_imported_once_however_it_is_named():
    report = benchmark_report()
    folder = run_directory(report)
    printed = saved("printed.json", {"benchmark": report, "gate": {"passed": True}})
    wf("runs", "import", folder, folder / "run_manifest.json", printed)
    events = query("SELECT count(*) FROM events")
    assert "present" in wf("runs", "import", "old", folder / "reports/report.json", printed).text
    assert (query(IMPORTED), query("SELECT count(*) FROM events")) == ([(folder.name,)], events)


@pytest.mark.slow
def test_concurrent_imports_do_not_collide():
    folder = run_directory(benchmark_report())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: wf("runs", "import", folder), range(4)))
    assert query(IMPORTED) == [(folder.name,)]
    wf("verify")


def test_a_log_that_is_still_being_created_counts_as_missing():
    LOG.parent.mkdir()
    LOG.touch()
    assert wf("runs", "list").json == []
    folder = run_directory(benchmark_report())
    wf("runs", "import", folder)
    assert query(IMPORTED) == [(folder.name,)]


def test_two_directories_with_equal_reports_are_two_runs():
    for number in (1, 2):
        run_directory(evaluation_report(a=1.0), number)
    wf("runs", "import", "old/runs")
    assert len(query(IMPORTED)) == 2


def test_report_without_provenance_is_imported_without_provenance():
    report = evaluation_report(a=1.0)
    del report["provenance"]
    wf("runs", "import", saved("bare.json", report))
    provenance = wf("replay", "latest", "--format", "json").json["provenance"]
    assert [provenance[key] for key in ("suite_version", "input_digest", "host")] == [None] * 3
    assert "None" not in wf("replay", "latest", "--format", "html").text


def test_an_edited_report_is_refused_and_nothing_is_imported():
    edited = evaluation_report(a=0.25)
    edited["results"][0]["score"] = 0.5
    paths = saved("good.json", benchmark_report()), saved("edited.json", edited)
    assert "edited.json: the results were changed" in wf("runs", "import", *paths, expect=2).errors
    assert not LOG.exists()


def test_another_run_under_a_taken_id_is_refused():
    wf("runs", "import", run_directory(evaluation_report(a=1.0)))
    other = run_directory(evaluation_report(a=0.0), workspace="other")
    assert "under the id" in wf("runs", "import", other, expect=2).errors


def test_secrets_are_removed_and_the_original_digest_is_kept():
    report = benchmark_report(timing(errors=["https://me:hunter22x@host.test/?k=1 /home/me/x"]))
    wf("runs", "import", saved("leaky.json", report))
    assert b"hunter22x" not in every_byte()
    assert b"/home/me" not in every_byte()
    imported = payloads("run.started")[-1]["imported"]
    assert imported["result_digest"] == report["provenance"]["result_digest"]


def test_gate_imports_its_benchmark():
    folder = run_directory(benchmark_report(timing(3.0)))
    budget = saved("budget.json", [{"max_p95_latency_ms": 2}])
    gate = wf("gate", folder, "--budget-file", budget, "--format", "json", expect=1).json
    assert [each["observed"] for each in gate["violations"]] == [3.0]
    assert query("SELECT judged_run_id FROM budget_verdicts") == [(folder.name,)]
    assert not Path("old", LOG.name).exists()


@pytest.mark.slow
def test_logged_run_is_imported_with_calls_and_its_report_without_calls():
    run_id = new_run("eval", "--workspace", "there")
    shutil.copy(f"there/runs/{run_id}/reports/report.json", "alone.json")
    wf("runs", "import", "alone.json")
    wf("runs", "import", f"there/runs/{run_id}")
    assert len(query(IMPORTED)) == 1
    assert query("SELECT DISTINCT run_id FROM provider_calls") == [(run_id,)]
    assert wf("replay", run_id).raw == wf("replay", run_id, "--workspace", "there").raw


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ([], "expected an object"),
        ({"budgets": []}, "not a report of an evaluation or a benchmark"),
        (benchmark_report(timing(success_count=3)), "do not add up"),
        (benchmark_report(timing(), timing()), "more than once"),
        (benchmark_report(timing(p95_latency_ms="1")), "$.results[0].p95_latency_ms"),
        (evaluation_report(a=2.0), "between 0 and 1"),
        (evaluation_report(a=1.0) | {"complete": False}, "incomplete"),
    ],
)
def test_a_bad_report_names_its_fault(content, complaint):
    assert complaint in wf("runs", "import", saved("bad.json", content), expect=2).errors


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@given(st.data())
def test_a_damaged_report_is_refused_or_replays(data):
    cited = {"path": "b.json", "sha256": "0"}
    report = data.draw(
        st.sampled_from([benchmark_report(budget_file=cited), evaluation_report(a=1.0)])
    )
    report = json.loads(json.dumps(report))
    del report["provenance"]["result_digest"]
    *path, last = data.draw(st.sampled_from(list(places(report))[1:]))
    parent = report
    for key in path:
        parent = parent[key]
    parent[last] = data.draw(st.sampled_from([None, "", -1, 0.5, True, [], {}, [{}], "a"]))
    with RunSources(None) as sources:
        try:
            source = sources.find(saved("damaged.json", report))
        except WorldForgeError as error:
            refusal = str(error)
        else:
            refusal = None
            assert all(replay_of(source.run).files().values())
    assert refusal is None or refusal.startswith("damaged.json: ")


@pytest.mark.slow
def test_many_runs_are_imported_without_a_file_open_for_each():
    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    for number in range(40):
        run_directory(benchmark_report(), number)
    assert wf("runs", "import", "old", preexec_fn=allow_few_files).text.count("imported") == 40
    assert len(wf("verify").text.splitlines()) == 41
