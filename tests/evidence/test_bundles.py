import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.commands import REPOSITORY, fake, new_run, wf
from support.logs import LOG, forge_run, query
from support.old_runs import benchmark_report, evaluation_report, run_directory, saved
from support.timed import Shaped
from worldforge_host import BenchmarkInputs, run_benchmark

pytestmark = pytest.mark.slow

MANIFEST = Path("bundle/evidence_manifest.json")


def bundle(run="latest", *flags, **options):
    wf("runs", "bundle", run, "--output", "bundle", *flags, **options)
    return json.loads(MANIFEST.read_text())


def verify(**options):
    return wf("verify", "--bundle", "bundle", "--workspace", "nowhere", **options)


def forge_file(path, change):
    """Change a file, and its digest in the manifest to match."""
    file, manifest = Path("bundle", path), json.loads(MANIFEST.read_text())
    before = file.read_text()
    file.write_text(change(before))
    assert file.read_text() != before
    (entry,) = (each for each in manifest["files"] if each["path"] == path)
    entry["sha256"] = f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    saved(MANIFEST, manifest)


def test_issue_bundle_names_the_failure_and_verifies_without_a_log():
    run_id = new_run("eval", "--provider", fake("Frozen"))
    printed = wf("runs", "bundle", run_id).text
    folder = LOG.parent / "issue-bundles" / run_id
    assert printed == (folder / "issue.md").read_text()
    assert "frozen failed action-response" in printed
    original = wf("replay", run_id, "--format", "html").raw
    shutil.move(folder, "bundle")
    shutil.rmtree(LOG.parent)
    assert run_id in verify().text
    wf("runs", "import", "bundle")
    assert wf("replay", run_id, "--format", "html").raw == original
    assert "present" in wf("runs", "import", "bundle").text


def test_files_are_bundled_as_they_were_used_with_the_parent_run():
    shutil.copytree(REPOSITORY / "examples", "examples")
    wf("eval", "--dataset-manifest", "examples/dataset-manifests/mock-evaluation-fixtures.json")
    budget = saved("limits/b.json", [{"max_error_count": 0}])
    first = budget.read_bytes()
    parent = new_run(
        "benchmark", "--budget-file", budget, "--input-file", "examples/benchmark-inputs.json"
    )
    gate = new_run("gate", parent, "--budget-file", saved(budget, [{"max_retry_count": 0}]))
    second = budget.read_bytes()
    budget.unlink()
    manifest = bundle(gate)
    assert [(run["run_id"], run["is_parent"]) for run in manifest["runs"]] == [
        (gate, False),
        (parent, True),
    ]
    assert {each.read_bytes() for each in Path("bundle/budgets").rglob("*.json")} == {first, second}
    assert (
        "another command's" in wf("evidence", "--output", "bundle", "--overwrite", expect=2).errors
    )
    shutil.rmtree("bundle")
    wf("evidence", "--output", "bundle")
    manifest = json.loads(MANIFEST.read_text())
    kinds = {"run-artifact", "events", "input_file", "budget_file", "dataset-manifest"}
    assert {each["kind"] for each in manifest["files"]} == kinds
    assert (manifest["run_count"], manifest["safe_to_attach"]) == (3, True)
    assert len(manifest["fixture_digests"]) == 4
    assert not Path("bundle/issue.md").exists()
    assert verify().errors == ""


def test_large_and_binary_blobs_are_listed_and_left_out(forge):
    forge.register(Shaped())
    inputs = BenchmarkInputs(
        score_info={"pixels": [0.123456] * 150_000}, score_action_candidates=np.zeros((2, 3))
    )
    report = run_benchmark("shaped", forge=forge, inputs=inputs)
    manifest = bundle()
    zeros = f"sha256:{hashlib.sha256(bytes(48)).hexdigest()}"
    reasons = {each["digest"]: each["reason"] for each in manifest["omitted_blobs"]}
    assert (reasons[zeros], len(reasons)) == ("binary", 4)
    left_out = [each["path"] for each in manifest["files"] if not each["included"]]
    assert (left_out, manifest["safe_to_attach"]) == (
        [f"runs/{report.run_id}/reports/report.json"],
        False,
    )
    verify()
    there = ("--workspace", "there")
    wf("runs", "import", "bundle", *there)
    assert "left out of its bundle" in wf("verify", *there).text
    assert wf("replay", "latest", *there).text == f"{report.to_markdown()}\n"
    assert "$omitted" in wf("events", "latest", "--blobs", *there).text


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("runs/{}/reports/report.md", lambda text: text.replace("Failed", "Passed"), "events give"),
        ("events/{}.jsonl", lambda text: text.replace('"failed"', '"passed"'), "match its hash"),
        ("events/{}.jsonl", lambda text: "".join(text.splitlines(True)[:-1]), "stated head"),
        ("events/{}.jsonl", lambda text: "", "stated head"),
        ("events/{}.jsonl", lambda text: f"[]\n{text}", "not an event"),
        ("events/{}.jsonl", lambda text: text[:-9], "is not JSON"),
        ("events/{}.blobs.jsonl", lambda text: text.replace("cube", "ball"), "is missing"),
    ],
)
def test_tampering_is_detected_even_with_recomputed_digests(name, change, complaint):
    run_id = new_run("eval", "--provider", fake("Frozen"))
    bundle()
    forge_file(name.format(run_id), change)
    assert complaint in verify(expect=1).text


def test_changed_missing_or_added_files_are_detected():
    run_id = new_run("eval", "--provider", fake("Frozen"))
    manifest = bundle()
    extra = saved("bundle/extra.json", 1)
    assert "extra.json" in verify(expect=1).text
    extra.unlink()
    Path("bundle/issue.md").write_text("All is well.")
    assert "issue.md is not what" in verify(expect=1).text
    saved(MANIFEST, manifest | {"runs": [manifest["runs"][0] | {"status": "completed"}]})
    assert "$.runs[0].status" in verify(expect=1).text
    report = saved(f"bundle/runs/{run_id}/reports/report.json", {})
    assert "does not match its digest" in verify(expect=1).text
    assert "does not match its digest" in wf("runs", "import", "bundle", expect=2).errors
    report.unlink()
    assert "lacks" in verify(expect=1).text


def test_another_versions_bundle_is_judged_by_its_json_values():
    run_id = new_run("eval")
    forge_run(run_id, "payload = json_set(payload, '$.worldforge_version', '0.5.9')", "seq = 1")
    saved(MANIFEST, bundle() | {"worldforge_version": "0.5.9"})
    forge_file(f"runs/{run_id}/reports/report.md", str.upper)
    forge_file(
        f"runs/{run_id}/reports/report.json", lambda text: text.replace('"complete":true,', "")
    )
    assert "report.md" in verify(expect=3).text
    forge_file(f"runs/{run_id}/reports/report.json", lambda text: text.replace("true", "false"))
    verify(expect=1)


def test_claiming_another_version_does_not_hide_a_forged_page():
    run_id, manifest = new_run("eval"), bundle()
    for version in ("0.6.0", "99.0.0"):
        saved(MANIFEST, manifest | {"worldforge_version": version})
        forge_file(f"runs/{run_id}/reports/report.md", str.swapcase)
        assert f"says that version {version} wrote it" in verify(expect=1).text


def test_overwrite_replaces_only_what_a_bundle_wrote():
    first, second = (new_run("eval", "--workspace", LOG.parent) for _ in range(2))
    bundle(first)
    notes = saved(f"bundle/runs/{first}/notes.json", "mine")
    bundle(second, expect=2)
    bundle(second, "--overwrite")
    assert list(notes.parent.iterdir()) == [notes]
    mine = saved("mine/summary.md", "mine")
    before = {each: each.read_bytes() for each in Path().rglob("*.md")}
    for output in (LOG.parent, LOG.parent / "runs", LOG.parent / "runs" / first, mine.parent, mine):
        wf("evidence", "--output", output, "--overwrite", expect=2)
    assert {each: each.read_bytes() for each in Path().rglob("*.md")} == before


def test_a_bundle_holds_no_secret_or_host_path(tmp_path_factory):
    away = tmp_path_factory.mktemp("away")
    inputs = {"embedding_text": "signature https://me:hunter22x@host.test/ token_count"}
    wf("benchmark", "--input-file", saved(away / "in.json", inputs), "--workspace", away)
    assert bundle("latest", "--workspace", away)["safe_to_attach"]
    text = "".join(each.read_text() for each in Path("bundle").rglob("*.*"))
    assert "signature" in text
    assert not any(each in text for each in ("hunter22x", str(away.parent)))


def test_bundle_of_a_0_5_workspace_omits_files_that_changed_since():
    kept, changed = saved("in.json", {"embedding_text": "a"}), saved("budget.json", [])
    cited = {
        "input_file": {"path": "in.json", "sha256": hashlib.sha256(kept.read_bytes()).hexdigest()},
        "budget_file": {"path": changed.name, "sha256": "0" * 64},
    }
    folder = run_directory(benchmark_report(**cited), artifact_paths={"clip": "/media/a.mp4"})
    run_directory(evaluation_report(a=0.0), 2)
    manifest = bundle(folder.name, "--workspace-dir", "old")
    left_out = [each["kind"] for each in manifest["files"] if not each["included"]]
    assert left_out == ["budget_file", "artifact-reference"]
    assert Path("bundle/inputs/in.json").read_bytes() == kept.read_bytes()
    assert "a.mp4" not in MANIFEST.read_text()
    assert "arm failed a" in wf("evidence", "--workspace-dir", "old").text
    verify()


def test_report_is_verified_against_the_log():
    file = Path("report.json")
    file.write_bytes(wf("benchmark", "--preset", "mock-smoke", "--format", "json").raw)
    (copy,) = (LOG.parent / "reports").iterdir()
    ((head,),) = query("SELECT log_head FROM runs")
    for each in (file, copy):
        assert head in wf("verify", "--report", each).text
    printed = json.loads(file.read_text())
    printed["gate"]["passed"] = 1
    assert "at $.gate.passed" in wf("verify", "--report", saved(file, printed), expect=1).text
    old = saved("old.json", benchmark_report())
    assert "nothing vouches" in wf("verify", "--report", old, expect=1).text
    wf("runs", "import", old)
    assert "no per-call evidence" in wf("verify", "--report", old).text


def test_a_report_with_figures_that_cannot_be_compared_does_not_pass():
    run_id = new_run("eval", "--provider", fake("Frozen"))
    forge_run(run_id, "payload = json_set(payload, '$.worldforge_version', '0.7.0')", "seq = 1")
    report = wf("replay", run_id, "--format", "json").json
    wf("verify", "--report", saved("report.json", report))
    report["failure_gallery"]["cases"] = []
    lines = wf("verify", "--report", saved("report.json", report), expect=3).text
    assert "UNCHECKED report.json at $.failure_gallery.cases" in lines


def test_a_run_that_left_only_its_manifest_is_bundled():
    folder = run_directory(
        benchmark_report(), status="skipped", result_summary={"reason": "no GPU"}
    )
    (folder / "reports/report.json").unlink()
    (run,) = bundle(folder)["runs"]
    assert (run["kind"], run["status"], run["skip_reason"]) == ("benchmark", "skipped", "no GPU")
    verify()
    assert (
        "is not a report" in wf("verify", "--report", folder / "run_manifest.json", expect=2).errors
    )
    assert wf("events", "bundle", "--seq", 1).json["run_id"] == folder.name
