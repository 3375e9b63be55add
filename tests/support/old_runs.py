"""Reports and run directories in the shape that WorldForge 0.5 gives them."""

import hashlib
import json
from pathlib import Path


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def timing(ms=1.0, *, provider="arm", operation="embed", calls=20, errors=(), **others):
    successes = calls - len(errors)
    figures = ("average", "min", "max", "p50", "p95")
    return {
        "provider": provider,
        "operation": operation,
        "iterations": calls,
        "concurrency": 1,
        "success_count": successes,
        "error_count": len(errors),
        "retry_count": 0,
        "total_time_ms": ms * calls,
        **{f"{name}_latency_ms": ms if successes else None for name in figures},
        "throughput_per_second": 1000 / ms * successes / calls,
        "operation_metrics": {"events": [{"operation": operation, "request_count": calls}]},
        "errors": list(errors),
        **others,
    }


def benchmark_report(*results, **settings):
    results = list(results or [timing()])
    metadata = {"inputs": {"embedding_text": "a", "reason_query": "why?"}, **settings}
    operations = sorted({each["operation"] for each in results})
    envelope = _envelope(results, "benchmark:1", operations, digest(metadata["inputs"]))
    return {"results": results, "run_metadata": metadata, **envelope}


def evaluation_report(provider="arm", **scores):
    names = {"suite_id": "reach", "suite": "Reach", "provider": provider}
    results = [
        {**names, "scenario": name, "score": score, "passed": score > 0.5, "metrics": {"n": 1}}
        for name, score in scores.items()
    ]
    envelope = _envelope(results, "reach:1", ["predict"], digest("reach"))
    return {"suite_id": "reach", "suite": "Reach", "results": results, **envelope}


def _envelope(results, version, capabilities, input_digest):
    provenance = {
        "schema_version": 2,
        "suite_version": version,
        "worldforge_version": "0.5.0",
        "created_at": "2026-05-04T03:02:01+00:00",
        "command": ["worldforge", "old"],
        "capabilities": capabilities,
        "runtime_manifests": {"arm": "arm:schema-1"},
        "input_digest": input_digest,
        "result_digest": digest(results),
    }
    return {"claim_boundary": "Little.", "metric_semantics": "Plain.", "provenance": provenance}


def saved(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
    return Path(path)


def run_directory(report, number=1, workspace="old", **manifest):
    run_id = f"20260504T030201Z-{number:08x}"
    folder = Path(workspace, "runs", run_id)
    saved(folder / "reports/report.json", report)
    usual = {
        "schema_version": 1,
        "run_id": run_id,
        "kind": "eval" if "suite_id" in report else "benchmark",
        "status": "completed",
        "created_at": "2026-05-04T03:02:01Z",
        "artifact_paths": {"json": "reports/report.json", "html": "reports/report.html"},
    }
    saved(folder / "run_manifest.json", usual | manifest)
    return folder
