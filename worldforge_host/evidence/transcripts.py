"""Logs a saved report as a run that has results and no calls."""

import itertools
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from event_store import RunWriter
from worldforge_host.benchmark.files import MAX_INPUT_MEGABYTES
from worldforge_host.core import checks
from worldforge_host.core.converter import structure
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import file_inside, shareable_path
from worldforge_host.core.ids import RUN_ID
from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, digest_bytes, digest_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence import report_schema as schema
from worldforge_host.evidence.saved_runs import MANIFEST, SavedRun
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import (
    PHASE_OF_PASSED,
    DemoSummarised,
    Event,
    ScenarioOutcome,
    StatedResult,
)
from worldforge_host.log.headers import (
    BenchmarkHeader,
    DemoHeader,
    EvaluationHeader,
    Imported,
    RunHeader,
    UnreportedHeader,
)
from worldforge_host.log.journal import Journal
from worldforge_host.log.origins import MetricRecord, ProviderRecord, ScenarioRecord, SuiteRecord
from worldforge_host.log.views import VIEWS
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.suites.manifests import load_dataset_manifest

_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
_UNFINISHED = ("running", "skipped", "cancelled")


class Transcript(NamedTuple):
    """A converted report. Its `provenance` and `manifest` override the host's own values."""

    header: RunHeader
    blobs: dict[str, Any]
    events: Sequence[Event]
    provenance: JSONDict
    manifest: JSONDict


def transcribe(saved: SavedRun, place_for: Callable[[str], Workspace]) -> tuple[Workspace, str]:
    """Log a saved report as a run with the report's date. Return its workspace and id.

    `place_for` returns a workspace in which a given id is unused.
    """
    saved.check_result_digest()
    with prefix_errors(saved.directory and saved.directory / MANIFEST):
        manifest = structure(saved.manifest, schema.Manifest)
    with prefix_errors(saved.file):
        envelope = structure(saved.report, schema.Report).provenance or schema.Envelope()
        transcript = _transcript(saved, manifest, envelope)
        moment = _parse_time(manifest.created_at or envelope.created_at)
    original_id = saved.logged_as or manifest.run_id or None
    run_id = manifest.run_id
    # Leave a logged run's id unused, because the run itself may arrive later in a bundle.
    if saved.logged_as or not RUN_ID.fullmatch(run_id):
        run_id = f"{moment:%Y%m%dT%H%M%SZ}-{digest_json([saved.report, original_id])[-8:]}"
    stated = {"result_summary": {}, **transcript.manifest}
    if manifest.status in _UNFINISHED:
        reason = manifest.result_summary.get("skip_reason") or manifest.result_summary.get("reason")
        stated["status"], stated["result_summary"]["skip_reason"] = manifest.status, reason
    imported = Imported(
        source=shareable_path(saved.file),
        original_run_id=original_id,
        # Both are of the report as it was, before any redaction.
        report_digest=digest_json(saved.report),
        result_digest=digest_json(saved.report.get("results")),
        provenance=transcript.provenance,
        manifest=stated,
        artifacts=saved.artifacts()._asdict(),
    )
    header = attrs.evolve(
        transcript.header,
        worldforge_version=envelope.worldforge_version,
        command=envelope.command or _words(manifest.command),
        host=envelope.host,
        imported=imported,
    )
    workspace = place_for(run_id)
    redactor = Journal(workspace, OPERATIONS).redactor
    with closing(RunWriter(workspace.log, redactor, views=VIEWS, as_of=(run_id, moment))) as writer:
        writer.start(header.kind, to_stored(header), writer.put_inputs(transcript.blobs))
        for event in transcript.events:
            event.append_to(writer)
        writer.finish("completed")
    return workspace, run_id


def _parse_time(text: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text) if text else _UNKNOWN_TIME
        if moment.year < _UNKNOWN_TIME.year:
            raise ValueError
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise WorldForgeError(f"created_at must be a date and time, not {text!r}") from None


def _transcript(
    saved: SavedRun, manifest: schema.Manifest, envelope: schema.Envelope
) -> Transcript:
    report = saved.report
    if report.get("complete") is False:
        raise WorldForgeError("the report is of an incomplete run; import the run's bundle instead")
    if saved.document is None:
        return _unreported(manifest)
    if manifest.kind == DemoHeader.kind:
        return _demo(report, manifest)
    if not report.get("results"):
        raise WorldForgeError(
            "this is not a report of an evaluation or a benchmark: it has no results"
        )
    if "suite_id" in report:
        return _evaluation(saved, envelope)
    return _benchmark(saved, manifest, envelope)


def _unreported(manifest: schema.Manifest) -> Transcript:
    """Convert a manifest that has no report, as a skipped or cancelled run may leave."""
    stated: JSONDict = {
        name: getattr(manifest, name) or "" for name in ("kind", "status", "provider", "operation")
    }
    stated["result_summary"] = manifest.result_summary
    return Transcript(UnreportedHeader(), {}, [], {}, stated)


def _demo(summary: JSONDict, manifest: schema.Manifest) -> Transcript:
    structure(summary, schema.DemoSummary)
    names = [manifest.provider] if manifest.provider else []
    header = DemoHeader(
        workflow=manifest.operation or "", providers=_providers(names, schema.Envelope())
    )
    return Transcript(header, {}, [DemoSummarised(summary=summary)], {}, {})


def _evaluation(saved: SavedRun, envelope: schema.Envelope) -> Transcript:
    report = structure(saved.report, schema.SavedEvaluationReport)
    cells = [(result.provider, result.scenario, result.episode) for result in report.results]
    providers, scenarios, episodes = (
        list(dict.fromkeys(names)) for names in zip(*cells, strict=True)
    )
    if sorted(cells) != sorted(itertools.product(providers, scenarios, range(len(episodes)))):
        raise WorldForgeError("there must be one result for each provider in each scenario")
    suite = SuiteRecord(
        **_plugin("suite", report.suite_id, envelope),
        id=report.suite_id,
        name=report.suite,
        suite_version=envelope.suite_version,
        claim_boundary=report.claim_boundary,
        metric_semantics=report.metric_semantics,
        metrics=[MetricRecord(**attrs.asdict(metric)) for metric in report.metrics],
        scenarios=[ScenarioRecord(name, "", envelope.capabilities) for name in scenarios],
    )
    header = EvaluationHeader(
        suite=suite,
        episodes=len(episodes),
        rescored_from=envelope.rescored_from,
        providers=_providers(providers, envelope),
        dataset_manifests=(saved.report.get("provenance") or {}).get("dataset_manifests", []),
    )
    index = {name: number for number, name in enumerate(scenarios)}
    events = [_outcome_event(result, index[result.scenario]) for result in report.results]
    counted = {"event_count": envelope.event_count}
    provenance = {"input_digest": envelope.input_digest, **counted}
    blobs = dict(_dataset_manifests(saved, envelope.dataset_manifests))
    return Transcript(header, blobs, events, provenance, counted)


def _outcome_event(outcome: schema.SavedOutcome, index: int) -> ScenarioOutcome:
    fields = attrs.asdict(outcome, recurse=False, filter=attrs.filters.exclude("error"))
    if outcome.error is None:
        return ScenarioOutcome(**fields, index=index, phase=PHASE_OF_PASSED[outcome.passed])
    error_type, _, message = outcome.error.partition(": ")
    return ScenarioOutcome(
        **fields, index=index, phase="error", error_type=error_type, message=message
    )


def _benchmark(saved: SavedRun, manifest: schema.Manifest, envelope: schema.Envelope) -> Transcript:
    report = structure(saved.report, schema.SavedBenchmarkReport)
    results, settings = report.results, report.run_metadata
    for number, result in enumerate(results):
        structure(result.operation_metrics, schema.Events, f"$.results[{number}].operation_metrics")
    checks.unique([f"{result.provider} {result.operation}" for result in results], "the result of")
    operations = list(dict.fromkeys(result.operation for result in results))
    as_written = saved.report.get("run_metadata", {})
    provenance = {"input_digest": envelope.input_digest}
    if envelope.input_digest is None and settings.inputs:
        provenance["input_digest"] = digest_json(settings.inputs)
    header = BenchmarkHeader(
        suite_version=envelope.suite_version,
        claim_boundary=report.claim_boundary,
        metric_semantics=report.metric_semantics,
        input_digest=provenance["input_digest"],
        preset=as_written.get("preset"),
        input_file=as_written.get("input_file"),
        budget_file=as_written.get("budget_file"),
        providers=_providers(list(dict.fromkeys(result.provider for result in results)), envelope),
        named_operations=manifest.input_summary.get("operations", operations),
        requested_operations=settings.requested_operations or operations,
        workloads=[[result.provider, result.operation] for result in results],
        iterations=min(result.iterations for result in results),
        concurrency=results[0].concurrency,
        warmup=settings.warmup,
        budgets=[],
    )
    events = [
        StatedResult(provider=result["provider"], operation=result["operation"], result=result)
        for result in saved.report["results"]
    ]
    summary = {
        "result_count": len(results),
        "error_count": sum(result.error_count for result in results),
        "retry_count": sum(result.retry_count for result in results),
        "budget_passed": _budget_passed(saved, manifest),
    }
    stated = {
        "result_summary": summary,
        "event_count": sum(result.event_count for result in results),
    }
    if summary["budget_passed"] is False:
        stated["status"] = "failed"
    blobs = {"inputs": settings.inputs, **dict(_cited_files(saved, settings))}
    return Transcript(header, blobs, events, provenance, stated)


def _budget_passed(saved: SavedRun, manifest: schema.Manifest) -> bool | None:
    if saved.document and "gate" in saved.document:
        return structure(saved.document["gate"], schema.SavedGate, "$.gate").passed
    passed = manifest.result_summary.get("budget_passed")
    return checks.optional(checks.flag)(passed, "the manifest's budget_passed")


def _providers(names: list[str], envelope: schema.Envelope) -> list[ProviderRecord]:
    described: list[ProviderRecord] = []
    for name in names:
        runtime = envelope.runtime_manifests.get(name)
        if runtime and not isinstance(runtime, dict):  # 0.5 has a label here.
            runtime = {"label": runtime}
        described.append(
            ProviderRecord(**_plugin("provider", name, envelope), name=name, runtime=runtime)
        )
    return described


def _plugin(kind: str, name: str, envelope: schema.Envelope) -> JSONDict:
    known = (plugin for plugin in envelope.plugins if (plugin.kind, plugin.name) == (kind, name))
    return attrs.asdict(
        next(known, schema.Plugin(kind, name)), filter=attrs.filters.exclude("kind", "name")
    )


def _words(command: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(command)
    return command.split()


def _cited_files(saved: SavedRun, settings: schema.SavedRunMetadata) -> Iterator[tuple[str, bytes]]:
    """Yield the cited files that still exist unchanged. Release 0.5 kept no copy of them."""
    cited = {"input_file": settings.input_file, "budget_file": settings.budget_file}
    for name, citation in cited.items():
        for _, file in _places_of(saved, citation.path if citation else None):
            with suppress(WorldForgeError):
                content = read_json_file(file, max_megabytes=MAX_INPUT_MEGABYTES).text.encode()
                if citation and digest_bytes(content) == f"sha256:{citation.sha256}":
                    yield name, content


def _dataset_manifests(
    saved: SavedRun, cited: list[schema.CitedDataset]
) -> Iterator[tuple[str, JSONDict]]:
    for number, reference in enumerate(cited):
        for root, file in _places_of(saved, reference.path):
            with suppress(WorldForgeError):
                manifest = load_dataset_manifest(file, root=root)
                if manifest.to_reference()["sha256"] == reference.sha256:
                    yield f"dataset_manifest_{number}", manifest.to_dict()


def _places_of(saved: SavedRun, reference: str | None) -> Iterator[tuple[Path, Path]]:
    """Yield (root, file) for a cited path: in the working directory, workspace or its parent."""
    around = saved.directory.absolute().parents[1:3] if saved.directory else ()
    for root in (Path.cwd(), *around):
        if (file := file_inside(root, reference)) and file.is_file():
            yield root, file
