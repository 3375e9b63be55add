"""A bundle that a release wrote verifies and imports in every later version.

`0.6.0/evidence.zip` is what that version's `wf evidence` made of the runs `rescored`, `gate` and
`pictures` in the fixture of format 1.
"""

import hashlib
import json
import shlex
import shutil
from pathlib import Path

import pytest

from released.fixtures import COMPUTED, FORMAT_1, RUNS, recorded_values, without_new_keys
from support.commands import wf
from support.logs import LOG, query
from worldforge_host import replay

BUNDLE = Path("bundle")
BUNDLED = ("rescored", "gate", "pictures", "evaluation", "benchmark")
EVENTS = f"events/{RUNS['evaluation']}.jsonl"
REPORT = f"runs/{RUNS['evaluation']}/reports/report.json"


@pytest.fixture(autouse=True)
def bundle(in_a_new_folder):
    shutil.unpack_archive(Path(__file__).with_name("0.6.0") / "evidence.zip", BUNDLE)


def edit(path, old, new, *, update_digest):
    file, manifest = BUNDLE / path, BUNDLE / "evidence_manifest.json"
    before = file.read_bytes()
    assert old in before
    file.write_bytes(after := before.replace(old, new))
    if update_digest:
        digests = (hashlib.sha256(content).hexdigest().encode() for content in (before, after))
        manifest.write_bytes(manifest.read_bytes().replace(*digests))


def test_its_events_verify_and_its_pages_can_be_rebuilt():
    lines = wf("verify", "--bundle", BUNDLE, expect=3).text.splitlines()
    runs = json.loads((BUNDLE / "evidence_manifest.json").read_text("utf-8"))["runs"]
    assert [run["run_id"] for run in runs] == [RUNS[name] for name in BUNDLED]
    for line, run in zip(lines, runs, strict=False):
        assert line.split()[:2] == ["ok", f"{run['run_id']}:"]
        assert line.endswith(run["log_head"])
    # Pages may be laid out anew, but no recorded value may go unchecked.
    unchecked = [line for line in lines if ".json" in line]
    assert all(any(key in line for key in (*COMPUTED, ".operation")) for line in unchecked)
    for command in lines[-1].partition(": ")[2].split(" && "):
        wf(*shlex.split(command)[1:])
    wf("verify", "--bundle", "rebuilt")


def test_the_bundle_imports_with_its_events_and_reports():
    wf("runs", "import", BUNDLE)
    original = shutil.copy(FORMAT_1 / LOG.name, "original.sqlite3")
    sql = "SELECT * FROM events WHERE run_id = ? ORDER BY seq"
    for name in BUNDLED:
        assert query(sql, RUNS[name]) == query(sql, RUNS[name], log=original)
        then = json.loads((BUNDLE / f"runs/{RUNS[name]}/reports/report.json").read_text("utf-8"))
        now = json.loads(replay(RUNS[name]).to_json())
        then = recorded_values(then, now)
        assert without_new_keys(now, then) == then


def test_an_edited_page_is_found_by_its_digest():
    page = REPORT.replace(".json", ".md")
    edit(page, b"0.20", b"0.90", update_digest=False)
    assert f"{page} does not match its digest" in wf("verify", "--bundle", BUNDLE, expect=1).text


def test_an_edited_report_is_found_though_its_digest_was_updated():
    edit(REPORT, b'"passed":false', b'"passed":true', update_digest=True)
    assert f"{REPORT} is not what" in wf("verify", "--bundle", BUNDLE, expect=1).text


def test_an_edited_event_neither_verifies_nor_imports():
    edit(EVENTS, b'"phase":"failed"', b'"phase":"passed"', update_digest=True)
    assert RUNS["evaluation"] in wf("verify", "--bundle", BUNDLE, expect=1).text
    wf("runs", "import", BUNDLE, expect=1)
    assert not LOG.exists()
