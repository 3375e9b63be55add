"""The keys that an import reads from a report or a manifest. Other keys are ignored."""

from typing import Annotated

import attrs
from attrs import Factory

from worldforge_host.benchmark.budgets import BenchmarkResult
from worldforge_host.core import checks
from worldforge_host.core.checks import checked
from worldforge_host.core.converter import OpenRecord
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import Host
from worldforge_host.log.origins import FileDigest
from worldforge_host.suites.metrics import Metric, checked_metrics


@attrs.frozen
class Manifest(OpenRecord):
    run_id: str = ""
    kind: str = ""
    status: str = "completed"
    created_at: str | None = None
    command: str = ""
    provider: str | None = None
    operation: str | None = None
    input_summary: JSONDict = Factory(dict)
    result_summary: JSONDict = Factory(dict)


@attrs.frozen
class SavedCitation(OpenRecord):
    path: str
    sha256: str


@attrs.frozen
class CitedDataset(OpenRecord):
    id: str
    name: str
    license: str
    sha256: str
    path: str | None = None


@attrs.frozen
class Plugin(OpenRecord):
    kind: str
    name: str
    target: str | None = None
    distribution: str | None = None
    version: str | None = None
    model: str | None = None
    options: JSONDict = Factory(dict)
    files: list[FileDigest] = Factory(list)
    modules: list[FileDigest] = Factory(list)
    imports: list[str] = Factory(list)


@attrs.frozen
class Envelope(OpenRecord):
    suite_version: str | None = None
    worldforge_version: str = "unknown"
    created_at: str | None = None
    command: list[str] = Factory(list)
    capabilities: list[str] = Factory(list)
    runtime_manifests: JSONDict = Factory(dict)
    input_digest: str | None = None
    dataset_manifests: list[CitedDataset] = Factory(list)
    event_count: int = 0
    rescored_from: str | None = None
    host: Host | None = None
    plugins: list[Plugin] = Factory(list)


@attrs.frozen(kw_only=True)
class Report(OpenRecord):
    claim_boundary: str = ""
    metric_semantics: str = ""
    complete: bool = True
    provenance: Envelope | None = None


@attrs.frozen(field_transformer=checked)
class SavedOutcome(OpenRecord):
    provider: Annotated[str, checks.text]
    scenario: Annotated[str, checks.text]
    score: Annotated[float | None, checks.optional(checks.fraction)]
    passed: bool | None
    metrics: JSONDict = Factory(dict)
    error: str | None = None
    episode: int = 0
    seed: int | None = None


@attrs.frozen
class DeclaredMetric(Metric, OpenRecord):
    pass


@attrs.frozen(kw_only=True)
class SavedEvaluationReport(Report):
    suite_id: str
    suite: str
    results: list[SavedOutcome]
    metrics: list[DeclaredMetric] = Factory(list)

    def __attrs_post_init__(self) -> None:
        checks.text(self.suite_id, "suite_id")
        checks.text(self.suite, "suite")
        for result in self.results:
            if self.metrics and result.error is None:
                checked_metrics(result.metrics, self.metrics)
            elif not self.metrics and None in (result.score, result.passed):
                raise WorldForgeError(
                    "each result needs a score and passed, as no metrics are declared"
                )


@attrs.frozen
class _SavedEventGroup(OpenRecord):
    request_count: int


@attrs.frozen
class Events(OpenRecord):
    events: list[_SavedEventGroup] = Factory(list)


@attrs.frozen
class Timing(BenchmarkResult, OpenRecord):
    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self, recurse=False).items():
            if isinstance(value, int | float):
                checks.non_negative(value, name)
        if not 0 < self.iterations == self.success_count + self.error_count:
            raise WorldForgeError("the successes and errors do not add up to the iterations")


@attrs.frozen
class _Preset(OpenRecord):
    name: str


@attrs.frozen
class SavedRunMetadata(OpenRecord):
    requested_operations: list[str] = Factory(list)
    warmup: int = 0
    inputs: JSONDict = Factory(dict)
    input_file: SavedCitation | None = None
    budget_file: SavedCitation | None = None
    preset: _Preset | None = None


@attrs.frozen(kw_only=True)
class SavedBenchmarkReport(Report):
    results: list[Timing]
    run_metadata: SavedRunMetadata = Factory(SavedRunMetadata)


@attrs.frozen
class SavedGate(OpenRecord):
    passed: bool


@attrs.frozen
class DemoSummary(OpenRecord):
    status: str
    summary: str
    safe_to_attach: bool
