import json
from pathlib import Path

import pytest

from support.commands import wf
from support.logs import LOG, query
from support.old_runs import saved

pytestmark = pytest.mark.slow

CHECKS = [
    "world_persistence",
    "benchmark_fixture_loading",
    "provider_catalog_diagnostics",
    "evidence_bundle_creation",
    "report_rendering",
]
AMPLE = dict.fromkeys(CHECKS, 1e6)


def test_core_performance_runs_five_paths_and_keeps_their_files():
    flags = ("--budget-file", saved("ample.json", AMPLE), "--workspace-dir", "kept")
    for _ in range(2):
        report = wf("core-performance", *flags).json
    assert [each["name"] for each in report["results"]] == CHECKS
    assert all(Path(each["artifact_path"]).stat().st_size for each in report["results"])
    assert json.loads(Path("kept/core-performance.json").read_text()) == report
    wf("verify", "--bundle", "kept/evidence-bundle")


def test_a_missed_budget_fails_and_a_misspelt_one_is_refused():
    tight = saved("tight.json", AMPLE | {"report_rendering": 0})
    wf("core-performance", "--budget-file", tight, "--output", "out.json", expect=1)
    report = json.loads(Path("out.json").read_text())
    assert [each["passed"] for each in report["results"]] == [True] * 4 + [False]
    assert (report["preserved_workspace"], LOG.exists()) == (None, False)
    misspelt = saved("misspelt.json", {"report_renderng": 1})
    errors = wf("core-performance", "--budget-file", misspelt, expect=2).errors
    assert "did you mean 'report_rendering'" in errors


def test_the_demo_fails_one_scenario_on_purpose_and_keeps_its_log():
    demo = ("demo", "custom-evaluation-suite")
    summary = wf(*demo, "--format", "json").json
    assert (summary["status"], summary["passed_count"], summary["result_count"]) == ("passed", 1, 2)
    folder = LOG.parent / "demo-showcases/custom-evaluation-suite"
    files = sorted((folder / "custom-eval-artifacts").iterdir())
    assert [each.name for each in files] == sorted(
        [*summary["artifacts"], "walkthrough-summary.json"]
    )
    assert all(each.suffix for each in files)
    assert "--overwrite" in wf(*demo, expect=2).errors
    printed = wf(*demo, "--overwrite")
    assert wf("replay", "latest", "--workspace", folder).raw == printed.raw
    assert query("SELECT count(*) FROM runs", log=folder / LOG.name) == [(4,)]
