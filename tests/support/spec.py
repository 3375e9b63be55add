"""Helpers for tests/spec, which uses only the `worldforge` command and import name."""

import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import worldforge

EXAMPLES = Path(__file__).parents[2] / "examples"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


class Checkout:
    """A folder with a copy of the examples, in which commands run."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / ".worldforge"
        shutil.copytree(EXAMPLES, folder / "examples")

    def run(self, arguments):
        # Module fixtures run before the fixture that clears the user's settings.
        settings = ("WORLDFORGE_", "LEW", "LEROBOT_", "GROOT_")
        return subprocess.run(
            [Path(sys.executable).with_name("worldforge"), *arguments.split()],
            cwd=self.folder,
            env={key: value for key, value in os.environ.items() if not key.startswith(settings)},
            capture_output=True,
            text=True,
            timeout=120,
        )

    def output(self, arguments, exit_code=0):
        done = self.run(arguments)
        assert done.returncode == exit_code, done.stderr
        return done.stdout

    def json(self, arguments):
        return json.loads(self.output(f"{arguments} --format json"))

    def save_run(self, arguments):
        """Run a command with `--run-workspace`, and return the new run directory."""
        before = set(self.workspace.glob("runs/*"))
        self.output(f"{arguments} --run-workspace .worldforge")
        (run,) = set(self.workspace.glob("runs/*")) - before
        return run


def read_json(path):
    return json.loads(path.read_text())


def csv_rows(text):
    return list(csv.DictReader(text.splitlines()))


def file_digest(path):
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def assert_has_keys(mapping, keys):
    assert set(keys.split()) - set(mapping) == set()


def assert_provenance(report, kind, suite_id):
    """Check the provenance fields that evaluations and benchmarks of the mock share."""
    provenance = report["provenance"]
    assert_has_keys(provenance, "command capabilities runtime_manifests event_count notes")
    assert provenance["schema_version"] == 2
    assert (provenance["kind"], provenance["suite_id"]) == (kind, suite_id)
    assert re.fullmatch(rf"{kind}:\d+", provenance["suite_version"])
    assert provenance["worldforge_version"] == worldforge.__version__
    assert datetime.fromisoformat(provenance["created_at"]).utcoffset() == timedelta(0)
    assert provenance["providers"] == ["mock"]
    assert DIGEST.fullmatch(provenance["input_digest"])
    assert DIGEST.fullmatch(provenance["result_digest"])
    for key in ("claim_boundary", "metric_semantics"):
        assert provenance[key] == report[key] != ""


def assert_run_directory(run):
    manifest = read_json(run / "run_manifest.json")
    assert manifest["run_id"] == run.name
    assert manifest["result_summary"] == read_json(run / "results/summary.json")
    assert manifest["event_count"] > 0
    for name in ("report.json", "report.md", "report.csv"):
        assert (run / "reports" / name).read_text()
