"""A run's summary and manifest. Both come from its few milestones, so a list reads no calls."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import EvaluationHeader, RunHeader
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.outcome import Outcome, Verdict

FOLDERS = ("inputs", "results", "reports", "artifacts", "logs")
REPORT_PATHS = {
    "json": "reports/report.json",
    "markdown": "reports/report.md",
    "csv": "reports/report.csv",
    "html": "reports/report.html",
}
# The statuses of a run that did all of its work.
WHOLE_STATUSES = ("completed", "passed", "failed")
# The name that 0.5 gave a kind in its manifests.
LISTED_AS = {EvaluationHeader.kind: "eval"}
FINISHED = Outcome("completed", Verdict("neutral", "Finished", ""))


class Summary(NamedTuple):
    """A run's outcome, and the fields of its manifest."""

    run: RunInfo[RunHeader]
    outcome: Outcome = FINISHED

    operation: str = ""
    inputs: Mapping[str, Any] = {}
    results: Mapping[str, Any] = {}
    artifact_paths: Mapping[str, str] = {}
    event_count: int | None = None

    def _status(self) -> str:
        """A run whose command exits with an error is never listed as completed."""
        status = self.outcome.status
        return "failed" if status == "completed" and self.outcome.code else status

    def manifest(self) -> JSONDict:
        """Return the content of `run_manifest.json`, which is also the run's line in a list."""
        run = self.run
        manifest: JSONDict = {
            "schema_version": 1,
            "run_id": run.run_id,
            "created_at": f"{run.started_at[:19]}Z",
            "kind": LISTED_AS.get(run.kind, run.kind),
            "status": self._status(),
            "command": shlex.join(run.header.command),
            "provider": ", ".join(run.header.provider_names),
            "operation": self.operation,
            "input_summary": dict(self.inputs),
            "result_summary": dict(self.results),
            "artifact_paths": dict(self.artifact_paths),
            "event_count": run.event_count if self.event_count is None else self.event_count,
            "log_head": run.head,
            "per_call_evidence": run.imported is None,
            **{key: run_id for key, run_id in run.lineage.items() if run_id},
            **({"name": run.header.name} if run.header.name else {}),
            **({"tags": run.header.tags} if run.header.tags else {}),
            **_sharding(run.header),
            "layout": {folder: f"{folder}/" for folder in FOLDERS},
        }
        if run.imported:
            stated = run.imported.manifest
            manifest |= stated | {
                "result_summary": {**self.results, **stated.get("result_summary", {})}
            }
        return manifest if run.is_complete else manifest | {"status": "incomplete"}


def _sharding(header: RunHeader) -> JSONDict:
    if isinstance(header, EvaluationHeader) and header.shard:
        return {"shard": "{}/{}".format(*header.shard)}
    return {"merged_from": [one.run_id for one in header.merged_from]} if header.merged_from else {}
