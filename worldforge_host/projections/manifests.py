"""A run's manifest. It is read off the run's few milestones, so listing never reads the calls."""

import shlex
from collections import Counter

from event_store import RUN_COPIED, BrokenChainError, StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.blocks import blocks_of, tally
from worldforge_host.projections.demo import project_demo
from worldforge_host.projections.runs import DEMO, IMPORT, RunInfo, attempts_of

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
_GATE_PATHS = {f"gate.{suffix}": f"reports/gate.{suffix}" for suffix in ("json", "md", "csv")}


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
        "per_call_evidence": True,
        **{key: run_id for key, run_id in info.lineage.items() if run_id},
        "layout": {folder: f"{folder}/" for folder in FOLDERS},
    }
    if fields_of := _FIELDS_OF_KIND.get(info.kind):
        manifest |= fields_of(run, info, providers)
    if info.imported:
        stated = info.imported["manifest"]
        summary = manifest["result_summary"] | stated["result_summary"]
        manifest |= stated | {"result_summary": summary, "per_call_evidence": False}
    return manifest if info.is_complete else manifest | {"status": "incomplete"}


def _evaluation_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    header = info.header
    suite = header["suite"]
    phases = Counter(
        phase
        for each in attempts_of(run)
        for (phase,) in each.select_of(kinds.SCENARIO_OUTCOME, "phase")
    )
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
            **({"rescored_from": header["rescored_from"]} if "rescored_from" in header else {}),
        },
        "artifact_paths": dict(_EVALUATION_PATHS),
    }


def _benchmark_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    header, blocks = info.header, blocks_of(run)
    counts = tally(blocks)
    has_gate = header["budgets"] and header["workloads"]
    passed = _passes_gate(run, info) if has_gate else None
    fields: JSONDict = {
        "status": "failed" if passed is False else "completed",
        "operation": ", ".join(header["requested_operations"]),
        "input_summary": {"providers": providers, "operations": header["named_operations"]},
        "result_summary": {
            "result_count": len({block.workload for block in blocks}),
            "error_count": counts["errors"],
            "retry_count": counts["retries"],
            "budget_passed": passed,
        },
        "artifact_paths": _REPORT_PATHS | (_GATE_PATHS if has_gate else {}),
        "event_count": counts["events"],
    }
    if "pairing" in header:
        statuses = {event.operation: event.phase for event in run.events_of(kinds.PAIRED_VERDICT)}
        fields["result_summary"]["paired"] = statuses
        if "regressed" in statuses.values():
            fields["status"] = "failed"
    if not header["workloads"]:
        reasons = [event.data()["reason"] for event in run.events_of(kinds.BENCHMARK_SKIPPED)]
        fields["status"], fields["result_summary"]["skip_reason"] = "skipped", "; ".join(reasons)
    return fields


def _gate_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    passed = _passes_gate(run, info)
    return {
        "status": "completed" if passed else "failed",
        "operation": ", ".join(info.header["subject"]["capabilities"]),
        "input_summary": {"providers": providers, "parent": info.header["parent"]},
        "result_summary": {"budget_passed": passed},
        "artifact_paths": dict(_REPORT_PATHS),
    }


def _demo_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    demo = project_demo(run)
    return {
        "status": demo.summary["status"],
        "operation": demo.workflow,
        "input_summary": {"workflow": demo.workflow},
        "result_summary": demo.summary,
        "artifact_paths": {"json": "results/summary.json", "markdown": "reports/report.md"},
    }


def _drift_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    phases = Counter(phase for (phase,) in run.select_of(kinds.DRIFT_COMPARED, "phase"))
    return {
        "status": "failed" if phases["differs"] else "completed",
        "operation": ", ".join(info.header["operations"]),
        "input_summary": {"providers": providers, "parent": info.header["parent"]},
        "result_summary": {"call_count": phases.total(), "differing_count": phases["differs"]},
        "artifact_paths": {key: _REPORT_PATHS[key] for key in ("json", "markdown", "html")},
    }


def _import_fields(run: StoredRun, info: RunInfo, providers: list[str]) -> JSONDict:
    copied = [event.data()["run_id"] for event in run.events_of(RUN_COPIED)]
    return {"result_summary": {"copied_runs": copied}}


def _passes_gate(run: StoredRun, info: RunInfo) -> bool:
    verdicts = run.events_of(kinds.BUDGET_VERDICT)
    return info.is_complete and all(event.phase == "passed" for event in verdicts)


_FIELDS_OF_KIND = {
    "evaluation": _evaluation_fields,
    "benchmark": _benchmark_fields,
    "gate": _gate_fields,
    "drift": _drift_fields,
    DEMO: _demo_fields,
    IMPORT: _import_fields,
}
