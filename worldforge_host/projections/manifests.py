"""A run's manifest. It is read off the run's few milestones, so listing never reads the calls."""

import shlex
from collections import Counter

from event_store import BrokenChainError, StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.runs import RunInfo

FOLDERS = ("inputs", "results", "reports", "artifacts", "logs")

_REPORT_PATHS = {
    "json": "reports/report.json",
    "markdown": "reports/report.md",
    "csv": "reports/report.csv",
    "html": "reports/report.html",
}
_EVALUATION_PATHS = _REPORT_PATHS | {
    f"{name}.{suffix}": f"reports/report.{name}.{suffix}"
    for name in ("failure_gallery", "workflow_trace")
    for suffix in ("json", "md")
}


def index_entry(run: StoredRun) -> JSONDict:
    """Return the manifest of a run whose chain is unchecked, or say that it is broken."""
    try:
        run.check_start()
        try:
            return project_manifest(run)
        except (LookupError, TypeError, ValueError):
            run.check_chain()
            raise
    except BrokenChainError as broken:
        return {"run_id": run.run_id, "status": "broken", "reason": str(broken)}


def project_manifest(run: StoredRun) -> JSONDict:
    info = RunInfo.of(run)
    providers = [provider["name"] for provider in info.header.get("providers", [])]
    manifest = {
        "schema_version": 1,
        "run_id": info.run_id,
        "created_at": f"{info.started_at[:19]}Z",
        "kind": info.kind,
        "status": "completed",
        "command": shlex.join(info.header.get("command", [])),
        "provider": ", ".join(providers),
        "operation": "",
        "input_summary": {},
        "result_summary": {},
        "artifact_paths": {},
        "event_count": info.event_count,
        "log_head": info.head,
        "layout": {folder: f"{folder}/" for folder in FOLDERS},
    }
    if info.kind == "evaluation":
        manifest |= _evaluation_fields(run, info.header, providers)
    return manifest if info.is_complete else manifest | {"status": "incomplete"}


def _evaluation_fields(run: StoredRun, header: JSONDict, providers: list[str]) -> JSONDict:
    suite = header["suite"]
    phases = Counter(event.phase for event in run.events_of(kinds.SCENARIO_OUTCOME))
    datasets = [reference["id"] for reference in header["dataset_manifests"]]
    return {
        "kind": "eval",
        "status": "completed" if phases["passed"] == phases.total() else "failed",
        "operation": suite["id"],
        "input_summary": {
            "suite_id": suite["id"],
            "providers": providers,
            **({"dataset_manifests": datasets} if datasets else {}),
        },
        "result_summary": {
            "suite_id": suite["id"],
            "suite": suite["name"],
            "result_count": phases.total(),
            "passed_count": phases["passed"],
        },
        "artifact_paths": dict(_EVALUATION_PATHS),
    }
