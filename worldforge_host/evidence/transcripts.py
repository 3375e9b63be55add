"""What a saved report says, as the header, blobs and events of a run without calls."""

import itertools
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from worldforge_host.inputs import report_schema as schema
from worldforge_host.inputs.benchmark_files import MAX_INPUT_MEGABYTES
from worldforge_host.inputs.datasets import load_dataset_manifest
from worldforge_host.inputs.json_files import read_json_file
from worldforge_host.inputs.saved_runs import SavedRun
from worldforge_host.model import checks, kinds
from worldforge_host.model.converter import structure
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import file_inside
from worldforge_host.model.json_values import JSONDict, digest_bytes, digest_json
from worldforge_host.projections.runs import DEMO


class Transcript(NamedTuple):
    """An event is its kind, payload and labels. `provenance` and `manifest` override the host's."""

    kind: str
    header: JSONDict
    blobs: dict[str, Any]
    events: list[tuple[str, JSONDict, JSONDict]]
    provenance: JSONDict
    manifest: JSONDict


def transcript_of(
    saved: SavedRun, manifest: schema.Manifest, envelope: schema.Envelope
) -> Transcript:
    report = saved.report
    if report.get("complete") is False:
        raise WorldForgeError("the report is of an incomplete run; import the run's bundle instead")
    if saved.document is None:
        transcript = _unreported(manifest)
    elif manifest.kind == DEMO:
        transcript = _demo(report, manifest)
    elif not report.get("results"):
        raise WorldForgeError(
            "this is no report of an evaluation or a benchmark: it has no results"
        )
    elif "suite_id" in report:
        transcript = _evaluation(saved, envelope)
    else:
        transcript = _benchmark(saved, manifest, envelope)
    shared = {
        "worldforge_version": envelope.worldforge_version,
        "command": envelope.command or _words(manifest.command),
        "host": envelope.host and attrs.asdict(envelope.host),
    }
    return transcript._replace(header=shared | transcript.header)


def _unreported(manifest: schema.Manifest) -> Transcript:
    """A run that was skipped or cancelled may have left nothing but its manifest."""
    stated: JSONDict = {
        name: getattr(manifest, name) or "" for name in ("kind", "status", "provider", "operation")
    }
    stated["result_summary"] = manifest.result_summary
    return Transcript("unreported", {}, {}, [], {}, stated)


def _demo(summary: JSONDict, manifest: schema.Manifest) -> Transcript:
    structure(summary, schema.DemoSummary)
    names = [manifest.provider] if manifest.provider else []
    header = {
        "workflow": manifest.operation or "",
        "providers": _providers(names, schema.Envelope()),
    }
    return Transcript(DEMO, header, {}, [(kinds.DEMO_SUMMARY, {"summary": summary}, {})], {}, {})


def _evaluation(saved: SavedRun, envelope: schema.Envelope) -> Transcript:
    report = structure(saved.report, schema.EvaluationReport)
    cells = [(each.provider, each.scenario, each.episode) for each in report.results]
    providers, scenarios, episodes = (
        list(dict.fromkeys(names)) for names in zip(*cells, strict=True)
    )
    if sorted(cells) != sorted(itertools.product(providers, scenarios, range(len(episodes)))):
        raise WorldForgeError("there must be one result for each provider in each scenario")
    needs = {"description": "", "required_capabilities": envelope.capabilities}
    suite = {
        **_plugin("suite", report.suite_id, envelope),
        "id": report.suite_id,
        "name": report.suite,
        **_claims(report, envelope),
        "scenarios": [{"name": name, **needs} for name in scenarios],
    }
    header = {
        "suite": suite,
        "episodes": len(episodes),
        "rescored_from": envelope.rescored_from,
        "providers": _providers(providers, envelope),
        "dataset_manifests": (saved.report.get("provenance") or {}).get("dataset_manifests", []),
    }
    index = {name: number for number, name in enumerate(scenarios)}
    events = [_outcome_event(each, index[each.scenario]) for each in report.results]
    counted = {"event_count": envelope.event_count}
    provenance = {"input_digest": envelope.input_digest, **counted}
    blobs = dict(_dataset_manifests(saved, envelope.dataset_manifests))
    return Transcript("evaluation", header, blobs, events, provenance, counted)


def _outcome_event(outcome: schema.Outcome, index: int) -> tuple[str, JSONDict, JSONDict]:
    payload: JSONDict = {"index": index, "score": outcome.score, "passed": outcome.passed}
    phase = "passed" if outcome.passed else "failed"
    if outcome.error is not None:
        payload["error_type"], _, payload["message"] = outcome.error.partition(": ")
        phase = "error"
    labels = {
        "provider": outcome.provider,
        "scenario": outcome.scenario,
        "episode": outcome.episode,
    }
    return kinds.SCENARIO_OUTCOME, payload | {"metrics": outcome.metrics}, labels | {"phase": phase}


def _benchmark(saved: SavedRun, manifest: schema.Manifest, envelope: schema.Envelope) -> Transcript:
    report = structure(saved.report, schema.BenchmarkReport)
    results, settings = report.results, report.run_metadata
    for number, result in enumerate(results):
        structure(result.operation_metrics, schema.Events, f"$.results[{number}].operation_metrics")
    checks.unique([f"{each.provider} {each.operation}" for each in results], "the result of")
    operations = list(dict.fromkeys(each.operation for each in results))
    as_written = saved.report.get("run_metadata", {})
    provenance = {"input_digest": envelope.input_digest}
    if envelope.input_digest is None and settings.inputs:
        provenance["input_digest"] = digest_json(settings.inputs)
    header = {
        **_claims(report, envelope),
        **provenance,
        **{name: as_written.get(name) for name in ("preset", "input_file", "budget_file")},
        "providers": _providers(list(dict.fromkeys(each.provider for each in results)), envelope),
        "named_operations": manifest.input_summary.get("operations", operations),
        "requested_operations": settings.requested_operations or operations,
        "workloads": [[each.provider, each.operation] for each in results],
        "iterations": min(each.iterations for each in results),
        "concurrency": results[0].concurrency,
        "warmup": settings.warmup,
        "budgets": [],
    }
    events = [
        (kinds.BENCHMARK_RESULT, {"result": each}, {k: each[k] for k in ("provider", "operation")})
        for each in saved.report["results"]
    ]
    summary = {
        "result_count": len(results),
        "error_count": sum(each.error_count for each in results),
        "retry_count": sum(each.retry_count for each in results),
        "budget_passed": _budget_passed(saved, manifest),
    }
    stated = {"result_summary": summary, "event_count": sum(each.event_count for each in results)}
    if summary["budget_passed"] is False:
        stated["status"] = "failed"
    blobs = {"inputs": settings.inputs, **dict(_cited_files(saved, settings))}
    return Transcript("benchmark", header, blobs, events, provenance, stated)


def _budget_passed(saved: SavedRun, manifest: schema.Manifest) -> bool | None:
    if saved.document and "gate" in saved.document:
        return structure(saved.document["gate"], schema.Gate, "$.gate").passed
    passed = manifest.result_summary.get("budget_passed")
    return checks.optional(checks.flag)(passed, "the manifest's budget_passed")


def _claims(report: schema.Report, envelope: schema.Envelope) -> JSONDict:
    return {
        "suite_version": envelope.suite_version,
        "claim_boundary": report.claim_boundary,
        "metric_semantics": report.metric_semantics,
    }


def _providers(names: list[str], envelope: schema.Envelope) -> list[JSONDict]:
    described = []
    for name in names:
        runtime = envelope.runtime_manifests.get(name)
        if runtime and not isinstance(runtime, dict):  # 0.5 has a label here.
            runtime = {"label": runtime}
        described.append({**_plugin("provider", name, envelope), "runtime": runtime})
    return described


def _plugin(kind: str, name: str, envelope: schema.Envelope) -> JSONDict:
    known = (each for each in envelope.plugins if (each.kind, each.name) == (kind, name))
    return attrs.asdict(next(known, schema.Plugin(kind, name)))


def _words(command: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(command)
    return command.split()


def _cited_files(saved: SavedRun, settings: schema.Settings) -> Iterator[tuple[str, bytes]]:
    """0.5 kept no copy of a file that it cites. Keep one, if it can still be found unchanged."""
    cited = {"input_file": settings.input_file, "budget_file": settings.budget_file}
    for name, citation in cited.items():
        for _, file in _places_of(saved, citation.path if citation else None):
            with suppress(WorldForgeError):
                content = read_json_file(file, max_megabytes=MAX_INPUT_MEGABYTES).text.encode()
                if citation and digest_bytes(content) == f"sha256:{citation.sha256}":
                    yield name, content


def _dataset_manifests(
    saved: SavedRun, cited: list[schema.Dataset]
) -> Iterator[tuple[str, JSONDict]]:
    for number, reference in enumerate(cited):
        for root, file in _places_of(saved, reference.path):
            with suppress(WorldForgeError):
                manifest = load_dataset_manifest(file, root=root)
                if manifest.to_reference()["sha256"] == reference.sha256:
                    yield f"dataset_manifest_{number}", manifest.to_dict()


def _places_of(saved: SavedRun, reference: str | None) -> Iterator[tuple[Path, Path]]:
    """A cited path is relative to where the run was started: here, or in or above its workspace."""
    around = saved.directory.absolute().parents[1:3] if saved.directory else ()
    for root in (Path.cwd(), *around):
        if (file := file_inside(root, reference)) and file.is_file():
            yield root, file
