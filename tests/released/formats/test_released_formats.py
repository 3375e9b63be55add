"""The log of each released format opens whole, and gives the reports that it gave then."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from released.fixtures import recorded_values, without_new_keys
from support.commands import REPOSITORY, wf
from support.logs import LOG, query
from worldforge_host import WorldForge, replay

pytestmark = pytest.mark.slow

FORMATS = sorted(Path(__file__).parent.glob("[0-9]*"), key=lambda folder: int(folder.name))
REPORTS = [
    pytest.param(folder, name, run_id, id=f"{folder.name}-{name}")
    for folder in FORMATS
    for name, run_id in json.loads((folder / "index.json").read_text())["runs"].items()
]


def put_in_workspace(folder):
    LOG.parent.mkdir()
    shutil.copy(folder / LOG.name, LOG)


def replayed(name, run_id, report_format):
    """A process takes time, so the command prints only the reports that it treats specially."""
    if name in ("benchmark", "skipped", "killed"):
        expect = 3 if name == "killed" else 0
        return wf("replay", run_id, "--format", report_format, expect=expect).text
    return getattr(replay(run_id), f"to_{report_format}")()


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize(("folder", "name", "run_id"), REPORTS)
def test_a_report_keeps_its_values(folder, name, run_id):
    put_in_workspace(folder)
    for file in folder.glob(f"{name}.*"):
        parse = {".json": json.loads, ".csv": rows_of}[file.suffix]
        now = parse(replayed(name, run_id, file.suffix[1:]))
        then = recorded_values(parse(file.read_text("utf-8")), now)
        assert without_new_keys(now, then) == then
    assert LOG.read_bytes() == (folder / LOG.name).read_bytes()


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_the_log_verifies_keeps_its_views_and_can_grow(folder):
    put_in_workspace(folder)
    views = json.loads((folder / "index.json").read_text())["views"]
    for view, then in views.items():
        now = wf("query", f"SELECT * FROM {view}", "--format", "json").json
        assert without_new_keys(now, then) == then
    events = query("SELECT * FROM events ORDER BY rowid")
    wf("eval")
    assert query("SELECT * FROM events ORDER BY rowid")[: len(events)] == events
    assert wf("verify").text.count("ok     ") == len(views["runs"]) + 1
    listed = {run["run_id"]: run["status"] for run in wf("runs", "list").json}
    assert dict(query("SELECT run_id, status FROM runs")) == listed
    wf("evidence", "--output", "bundle")  # This renders every run in every format.
    wf("verify", "--bundle", "bundle")


def test_the_current_format_has_a_fixture_with_every_specified_kind_of_event():
    with WorldForge() as forge:
        forge.embed("mock", text="a")
    current = query("PRAGMA user_version")
    shutil.copy(FORMATS[-1] / LOG.name, LOG)
    assert query("PRAGMA user_version") == current
    specification = (REPOSITORY / "docs/reference/log-format.md").read_text("utf-8")
    expected = set(re.findall(r"^\| `(\w+\.\w+)` \|", specification, re.MULTILINE))
    assert {kind for (kind,) in query("SELECT DISTINCT kind FROM events")} == expected
