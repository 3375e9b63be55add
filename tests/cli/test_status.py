"""A run is listed as its exit code says, and every report that `replay` gives can be held."""

from pathlib import Path

import pytest

import worldforge_host
from support.commands import new_run, wf
from support.old_runs import saved

pytestmark = pytest.mark.slow

BROKEN = """
from worldforge_host import ProviderProfileSpec

class Broken:
    name = "broken"
    profile = ProviderProfileSpec(is_local=True)
    def embed(self, *, text):
        raise RuntimeError("no")
"""


def newest():
    run = wf("runs", "list").json[0]
    return run["kind"], run["status"]


def test_a_run_that_exits_with_an_error_is_listed_as_failed():
    Path("b.py").write_text(BROKEN)
    wf("plugins", "check", "mock")
    assert newest() == ("check", "completed")
    wf("plugins", "check", "b.py:Broken", expect=1)
    assert newest() == ("check", "failed")
    wf("benchmark", "--provider", "b.py:Broken", expect=3)
    assert newest() == ("benchmark", "failed")
    wf("drift", "latest", "--provider", "b.py:Broken", expect=3)
    assert newest() == ("drift", "failed")
    wf("gate", "latest", "--budget-file", saved("b.json", [{"max_retry_count": 0}]), expect=3)
    assert newest() == ("gate", "failed")


def test_every_kind_of_report_is_exported_with_its_run_id_and_completeness():
    runs = [new_run("eval"), new_run("drift", "latest", "--provider", "mock"), new_run("benchmark")]
    runs.append(
        new_run("gate", "latest", "--budget-file", saved("b.json", [{"max_retry_count": 0}]))
    )
    reports = list(map(worldforge_host.replay, runs))
    assert [report.run_id for report in reports] == runs
    wf("demo", "custom-evaluation-suite", "--workspace", "demo")
    reports.append(worldforge_host.replay(workspace="demo/custom-evaluation-suite"))
    for report in reports:
        assert getattr(worldforge_host, type(report).__name__) is type(report)
        assert report.complete
