"""The events between `run.started` and `run.finished`, with one class for each kind."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NotRequired, Self, TypedDict, cast

from event_store import RUN_COPIED, RUN_DELETED, BlobRef, EventBuffer, Row, StoredRun
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import Record, from_event, record, sparse, to_stored
from worldforge_host.log.origins import FileDigest

PHASES = (
    *("success", "failure", "retry"),
    *("passed", "failed", "error", "measured", "skipped"),
    *("completed", "interrupted", "aborted"),
    *("regressed", "improved", "unchanged", "inconclusive"),
    *("same", "differs", "not_comparable"),
)

PHASE_OF_PASSED = {True: "passed", False: "failed", None: "measured"}
_COLUMNS = ("provider", "operation", "scenario", "episode", "phase", "duration_ms")

# Its payload is a `CallPayload`, as a run can have millions of these.
PROVIDER_CALL = "provider.call"
# Its payload is the `details()` of the `ProviderEvent` that the provider emitted.
PROVIDER_NOTE = "provider.note"


class CallPayload(TypedDict, total=False):
    """`raised_as` names the common classes of an error that reached the caller as it was.

    `episodes` gives the episode of each row of a batch.
    """

    reported_ms: float
    error_type: str
    message: str
    raised_as: list[str]
    warmup: bool
    episodes: list[int]


class Event(Record):
    """A field that is named like a column of the log is stored there; the rest are the payload."""

    kind: ClassVar[str]

    def append_to(self, events: EventBuffer, blobs: Mapping[str, BlobRef] | None = None) -> int:
        """Add this event to a run, with its documents by name, and return its position."""
        payload = to_stored(self)
        labels = {name: payload.pop(name) for name in _COLUMNS if name in payload}
        return events.append(self.kind, payload, blobs=blobs, **labels)

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """Read a stored event of this kind."""
        return from_event(row, row.data() | {name: getattr(row, name) for name in _COLUMNS}, cls)

    @classmethod
    def all_in(cls, run: StoredRun) -> Iterator[Self]:
        """Yield a run's events of this kind, in order."""
        return map(cls.from_row, run.events_of(cls.kind))


@record(kw_only=True)
class ScenarioStarted(Event):
    """An episode begins. `index` is the scenario's position in the suite."""

    kind = "scenario.started"

    provider: str
    scenario: str
    episode: int
    index: int


@record(kw_only=True)
class ScenarioOutcome(Event):
    """An episode has passed, failed, been measured, or ended in an error of `error_source`.

    `start`, `unit` and `conditions` are what the suite gave to `EvaluationContext.mark_start`.
    """

    kind = "scenario.outcome"

    provider: str
    scenario: str
    episode: int
    phase: str
    duration_ms: float | None = None
    index: int
    score: float | None
    passed: bool | None
    metrics: JSONDict
    error_type: str | None = sparse()
    message: str | None = sparse()
    error_source: str | None = sparse()
    positions: list[JSONDict] | None = sparse()
    seed: int | None = sparse()
    start: str | None = sparse()
    unit: str | None = sparse()
    conditions: JSONDict = sparse({})


@record(kw_only=True)
class EpisodeSteps(Event):
    """A block of an episode's steps. `terminated` and `truncated` are those of its last step.

    The call that chose a step's action is `call_offsets` events before this one. A worker does not
    know which `seq` its events will get, but they stay together. The document `actions` has a row
    for each step, and `observations` one for each step of `observed_at`.
    """

    kind = "episode.steps"

    provider: str
    scenario: str | None
    episode: int | None
    first_step: int
    rewards: list[float]
    call_offsets: list[int | None]
    terminated: bool = sparse(False)
    truncated: bool = sparse(False)
    observed_at: list[int] = sparse([])
    action_space: JSONDict | None = sparse()


@record(kw_only=True)
class InputsMapped(Event):
    """What each input of a provider's model was made of, and the keys that went to none."""

    kind = "inputs.mapped"

    provider: str
    scenario: str | None
    episode: int | None
    # Pairs of input and source. As keys, names such as `token` would have their values redacted.
    inputs: list[list[str]]
    unused: list[str]
    chunk_steps: int | None


@record(kw_only=True)
class InputsObserved(Event):
    """Inputs that a provider, or else the suite, first opened after the run began.

    `packages` adds to those of the header. `Observed` has the other fields.
    """

    kind = "inputs.observed"

    provider: str | None
    files: list[FileDigest] = sparse([])
    modules: list[FileDigest] = sparse([])
    imports: list[str] = sparse([])
    outputs: list[str] = sparse([])
    packages: list[str] = sparse([])


@record(kw_only=True)
class RequirementVerdict(Event):
    """A requirement applied to one provider. `observed` is the mean that was judged, if any.

    `lacking` counts the episodes that have no value, of `episodes`.
    """

    kind = "requirement.verdict"

    provider: str
    phase: str
    metric: str
    operator: str
    threshold: float
    observed: float | None
    episodes: int
    lacking: int

    @property
    def passed(self) -> bool:
        return self.phase == "passed"


@record(kw_only=True)
class RaceVerdict(Event):
    """A race has ended, `decided` or `undecided`, after `episodes` of each scenario.

    `provider` is the winner, if there is one.
    """

    kind = "race.verdict"

    provider: str | None
    phase: str
    metric: str | None
    episodes: int


@record(kw_only=True)
class WorkerLost(Event):
    """One try of an episode did not come back from its worker."""

    kind = "worker.lost"

    provider: str
    scenario: str
    episode: int
    message: str


@record(kw_only=True)
class ProviderReplayed(Event):
    """A call was answered from the log, by the event `seq` of the run `run_id`."""

    kind = "provider.replayed"

    provider: str
    operation: str
    scenario: str | None
    episode: int | None
    phase: str | None
    run_id: str
    seq: int


@record(kw_only=True)
class BenchmarkStarted(Event):
    """A block of calls begins."""

    kind = "benchmark.started"

    provider: str
    operation: str
    iterations: int
    warmup: int


@record(kw_only=True)
class BenchmarkFinished(Event):
    """A block of calls has ended. `duration_ms` is the wall time of its counted calls."""

    kind = "benchmark.finished"

    provider: str
    operation: str
    duration_ms: float
    iterations: int
    errors: int
    first_call_ms: float | None


@record(kw_only=True)
class BenchmarkSkipped(Event):
    """A preset leaves a provider out. `phase` says why to programs, and `reason` to people."""

    kind = "benchmark.skipped"

    provider: str
    phase: str
    reason: str


@record(kw_only=True)
class StatedResult(Event):
    """A benchmark's result as an imported report states it."""

    kind = "benchmark.result"

    provider: str
    operation: str
    result: JSONDict


@record(kw_only=True)
class BudgetVerdict(Event):
    """One threshold applied to one result. `budget` is the entry's position in its list."""

    kind = "budget.verdict"

    provider: str
    operation: str
    phase: str
    budget: int | None
    metric: str
    observed: float | int | None
    threshold: float | int
    condition: str
    budget_selector: str
    too_few_samples: bool = False

    @property
    def passed(self) -> bool:
        """Whether the result is within the threshold."""
        return self.phase == "passed"


@record(kw_only=True)
class PairedVerdict(Event):
    """`ratio` is the provider's latency over the baseline's, so above 1 is slower."""

    kind = "paired.verdict"

    provider: str
    operation: str
    phase: str
    baseline: str
    reason: str
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    pairs: int
    slower_pairs: int
    faster_pairs: int

    @property
    def status(self) -> str:
        """One of regressed, improved, unchanged and inconclusive."""
        return self.phase


class Difference(TypedDict):
    """One field in which two responses differ. Only numbers have a `difference`."""

    field: str
    recorded: Any
    answered: Any
    difference: NotRequired[float]


class DriftFinding(TypedDict, total=False):
    """What came of sending one request again: the last four fields of `DriftCompared`."""

    largest: Difference
    first: Difference
    reason: str
    both_failed: bool


@record(kw_only=True)
class DriftCompared(Event):
    """The request of event `seq` in the run `run_id` was sent again, or has a `reason` not to be.

    `first` is the first difference beyond the tolerance, and `largest` the largest of numbers.
    """

    kind = "drift.compared"

    provider: str
    operation: str | None
    scenario: str | None
    episode: int | None
    phase: str
    run_id: str
    seq: int
    largest: Difference | None = sparse()
    first: Difference | None = sparse()
    reason: str | None = sparse()
    both_failed: bool = sparse(False)


@record(kw_only=True)
class DemoSummarised(Event):
    """A demo's whole report."""

    kind = "demo.summary"

    phase: str | None = None
    summary: JSONDict


@record(kw_only=True)
class ConformanceResult(Event):
    """One conformance check of one operation has passed, failed or been skipped."""

    kind = "check.result"

    provider: str
    operation: str
    phase: str
    check: str
    detail: str


@record(kw_only=True)
class RunCopied(Event):
    """A run came here from another log, without the blobs that its bundle had left out."""

    kind = RUN_COPIED

    run_id: str
    log_head: str
    omitted_blobs: list[str]


@record(kw_only=True)
class RunDeleted(Event):
    """A run was deleted, or with `frames_only` the images in its calls.

    `start_hash` and `previous_run` keep the runs before and after it tied together. `built_on`
    has the runs that it judged or repeated, so that their bundles can name it.
    """

    kind = RUN_DELETED

    run_id: str
    log_head: str
    name: str | None
    tags: dict[str, str]
    status: str
    headline: str | None
    start_hash: str
    previous_run: JSONDict | None
    built_on: list[str] = sparse([])
    frames_only: bool = sparse(False)


@record(kw_only=True)
class GateVerdict(Event):
    """A gate has `passed`, `failed`, or stayed `inconclusive`. `status` is what it found.

    `findings` has each thing that was compared, with its own status, margin and figures.
    """

    kind = "gate.verdict"

    phase: str
    status: str
    detail: str
    metric: str | None = None
    margin: float | None = None
    findings: list[JSONDict] = sparse([])


@record(kw_only=True)
class RunSigned(Event):
    """An armoured OpenSSH `signature` of the head that the run cites, and its key's fingerprint."""

    kind = "run.signed"

    namespace: str
    fingerprint: str
    signature: str


def call_payload(row: Row) -> CallPayload:
    """Read the payload of a stored `provider.call`."""
    return cast("CallPayload", row.data())
