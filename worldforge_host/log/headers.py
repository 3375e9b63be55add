"""Run headers: the payload of `run.started`, with one class for each kind of run."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, NotRequired, TypedDict

import attrs

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import Record, record, sparse
from worldforge_host.log.origins import Origin, ProviderRecord, SuiteRecord
from worldforge_host.log.perturbations import Perturbation, perturbation_in


class Host(TypedDict):
    """The machine that a run took place on."""

    python: str
    platform: str
    processor: str
    cores: int | None


class GitState(TypedDict):
    """The commit of the working directory, and whether tracked files differed from it."""

    commit: str
    dirty: bool


class Citation(TypedDict):
    """A file that a run was given. An imported report's citation is kept as it was written."""

    path: str
    sha256: str
    metadata: NotRequired[JSONDict]


class CitedFile(NamedTuple):
    """A file that the header cites, and the name of the blob that holds its content."""

    kind: str
    blob: str
    path: str | None
    sha256: str


@record()
class Parent(Record):
    """An earlier run that this one builds on, and the hash that it ended with."""

    run_id: str
    log_head: str


@record(kw_only=True)
class Imported(Record):
    """What was noted of the report that a run was made from. Such a run has no calls.

    `provenance` and `manifest` hold what the report stated, which overrides what the host derives.
    """

    source: str
    original_run_id: str | None
    report_digest: str
    result_digest: str
    provenance: JSONDict
    manifest: JSONDict
    artifacts: JSONDict


@record()
class Requirement(Record):
    """A bound on every provider's mean of a metric."""

    metric: str
    operator: str
    threshold: float

    def __str__(self) -> str:
        return f"{self.metric} {self.operator} {repr(self.threshold).removesuffix('.0')}"


@record(kw_only=True)
class RunHeader(Record):
    """What any run may say of itself. The journal fills in the version, command and host.

    It also fills in `git`, and the imported `packages`, each as `name version`. A resumed run has
    `unconfirmed`: for each provider whose answers could not be checked, a sentence that says why.
    A merged run cites its shards in `merged_from`, and a verdict what it judged against.
    """

    kind: ClassVar[str]

    worldforge_version: str = ""
    command: list[str] = attrs.Factory(list)
    host: Host | None = None
    providers: list[ProviderRecord] = sparse([])
    parent: Parent | None = sparse()
    resumes: bool = sparse(False)
    merged_from: list[Parent] = sparse([])
    baselines: list[Parent] = sparse([])
    rescored_from: str | None = sparse()
    rerun_of: str | None = sparse()
    imported: Imported | None = sparse()
    name: str | None = sparse()
    tags: dict[str, str] = sparse({})
    git: GitState | None = sparse()
    packages: list[str] = sparse([])
    unconfirmed: list[str] = sparse([])

    @property
    def citations(self) -> list[Parent]:
        """The runs that this one rests on."""
        return [*filter(None, [self.parent]), *self.merged_from, *self.baselines]

    @property
    def built_on(self) -> list[str]:
        """The ids of the runs that this one cites or repeats."""
        return [*(cited.run_id for cited in self.citations), *filter(None, [self.rerun_of])]

    @property
    def suites(self) -> list[SuiteRecord]:
        return []

    @property
    def origins(self) -> list[Origin]:
        return [*self.suites, *self.built_providers]

    @property
    def built_providers(self) -> list[ProviderRecord]:
        """The providers that are judged, and then any that stands in for the environment."""
        return self.providers

    @property
    def provider_names(self) -> list[str]:
        """The providers' names, in the order in which they were given."""
        return [provider.name for provider in self.providers]

    @property
    def built_names(self) -> list[str]:
        return [provider.name for provider in self.built_providers]

    @property
    def keeps_arrays(self) -> bool:
        """False if the run stores only the digests of large arrays."""
        return True

    @property
    def how_to_keep_arrays(self) -> str:
        """The end of a message about an array that the log cannot give back."""
        if self.keeps_arrays:
            return ""
        return ". The run kept only digests of large arrays: evaluate with --record full"

    def cited_files(self) -> Iterator[CitedFile]:
        """Yield the user's files that the run keeps a copy of."""
        return iter(())


@record(kw_only=True)
class EvaluationHeader(RunHeader):
    """A suite run on providers. `hidden_paths` is a digest of the paths that were redacted.

    `seeds`, if the user gave them, are the episodes' own. Otherwise those derive from `seed`.
    With `until_decided`, `episodes` is the most that may run. With `unpaired`, the starts are
    independent draws that no seed repeats. `num_envs` episodes play side by side, as a wave.
    A rerun of one episode says which was its `first_episode` in the whole run, and a rerun of
    `only_scenario` gives that scenario's position in the suite. A `simulator` is the world model
    in which the episodes are imagined. A `shard` is its number, from 0, and the count of all.
    """

    kind = "evaluation"

    suite: SuiteRecord
    providers: list[ProviderRecord]
    seed: int = 0
    episodes: int
    record: str = "full"
    world_name: str = ""
    timeout_seconds: float | None = None
    dataset_manifests: list[JSONDict]
    hidden_paths: str | None = sparse()
    seeds: list[int] | None = sparse()
    video: str | None = sparse()
    requirements: list[Requirement] = sparse([])
    baseline: str | None = sparse()
    compared_metric: str | None = sparse()
    until_decided: bool = sparse(False)
    unpaired: bool = sparse(False)
    num_envs: int = sparse(1)
    first_episode: int = sparse(0)
    only_scenario: int | None = sparse()
    simulator: ProviderRecord | None = sparse()
    shard: list[int] | None = sparse()

    @property
    def suites(self) -> list[SuiteRecord]:
        return [self.suite]

    @property
    def built_providers(self) -> list[ProviderRecord]:
        return [*self.providers, self.simulator] if self.simulator else self.providers

    @property
    def perturbation(self) -> Perturbation | None:
        return perturbation_in(self.suite.options)

    @property
    def imagined_by(self) -> str | None:
        return self.simulator.name if self.simulator else None

    @property
    def keeps_arrays(self) -> bool:
        return self.record != "digests"

    @property
    def planned_episodes(self) -> int:
        """The number of episodes of all providers and scenarios together."""
        each = len(self.suite.scenarios) * self.episodes
        return len(self.providers) * (len(self.trials()) if self.shard else each)

    @property
    def waves_in_a_scenario(self) -> int:
        return -(-self.episodes // self.num_envs)

    def trials(self) -> list[tuple[int, int]]:
        """Return each scenario's position with each episode's number. Shards take turns by wave."""
        (shard, count), each = self.shard or (0, 1), self.waves_in_a_scenario
        waves = (
            divmod(wave, each) for wave in range(shard, each * len(self.suite.scenarios), count)
        )
        return [(place, n) for place, wave in waves for n in self.wave_of(wave * self.num_envs)]

    def wave_of(self, episode: int) -> range:
        """Return the numbers of the episodes that play side by side with this one."""
        first = episode - episode % self.num_envs
        return range(first, min(first + self.num_envs, self.episodes))

    def cut_to(self, episodes: int) -> "EvaluationHeader":
        """Return the header of a run of only the first so many episodes."""
        return attrs.evolve(self, episodes=episodes, seeds=self.seeds and self.seeds[:episodes])

    def cited_files(self) -> Iterator[CitedFile]:
        for number, cited in enumerate(self.dataset_manifests):
            blob = f"dataset_manifest_{number}"
            yield CitedFile("dataset-manifest", blob, cited.get("path"), cited["sha256"])


@record()
class Pairing(Record):
    """Each of two providers makes its calls in `pairs` blocks, in an order that `seed` sets."""

    pairs: int
    seed: int


@record(kw_only=True)
class BenchmarkHeader(RunHeader):
    """Timed calls. Each of the `workloads` is a provider's name and an operation.

    `input_suites` are those that inputs were drawn from.
    """

    kind = "benchmark"

    suite_version: str | None
    claim_boundary: str
    metric_semantics: str
    named_operations: list[str]
    requested_operations: list[str]
    workloads: list[list[str]]
    iterations: int
    concurrency: int
    warmup: int
    num_envs: int | None = sparse()
    preset: JSONDict | None
    pairing: Pairing | None = sparse()
    budgets: list[JSONDict]
    providers: list[ProviderRecord]
    timeout_seconds: float | None = None
    input_file: Citation | None = sparse()
    budget_file: Citation | None = sparse()
    input_digest: str | None
    input_suites: list[SuiteRecord] = sparse([])

    @property
    def suites(self) -> list[SuiteRecord]:
        return self.input_suites

    @property
    def workload_keys(self) -> list[tuple[str, str]]:
        """The workloads as pairs that can be looked up."""
        return [(provider, operation) for provider, operation in self.workloads]

    @property
    def has_gate(self) -> bool:
        """Whether there are budgets, and results to check against them."""
        return bool(self.budgets and self.workloads)

    def cited_files(self) -> Iterator[CitedFile]:
        yield from _cited("input_file", self.input_file)
        yield from _cited("budget_file", self.budget_file)


@record(kw_only=True)
class GateHeader(RunHeader):
    """Budgets applied to an earlier benchmark. `subject` is part of that one's provenance.

    `unmeasured` are its providers and operations of which every call failed.
    """

    kind = "gate"

    parent: Parent
    providers: list[ProviderRecord]
    subject: JSONDict
    budget_file: Citation | None = sparse()
    budgets: list[JSONDict]
    unmeasured: list[list[str]] = sparse([])

    def cited_files(self) -> Iterator[CitedFile]:
        return _cited("budget_file", self.budget_file)


@record()
class Tolerance(Record):
    """Numbers agree within `atol + rtol * |recorded|`. `ignore` holds patterns of fields."""

    atol: float
    rtol: float
    ignore: list[str] = attrs.Factory(list)


@record(kw_only=True)
class DriftHeader(RunHeader):
    """An earlier run's requests, sent to a provider again."""

    kind = "drift"

    parent: Parent
    providers: list[ProviderRecord]
    recorded_provider: ProviderRecord
    recorded_complete: bool
    operations: list[str]
    call_count: int
    tolerance: Tolerance
    record: str
    timeout_seconds: float | None

    @property
    def keeps_arrays(self) -> bool:
        return self.record != "digests"


@record(kw_only=True)
class DemoHeader(RunHeader):
    """The summary of a demo. Its parent is the evaluation that it ran."""

    kind = "demo_showcase"

    workflow: str
    providers: list[ProviderRecord]


@record(kw_only=True)
class SignatureHeader(RunHeader):
    """A signature of its parent's head."""

    kind = "signature"

    parent: Parent


@record(kw_only=True)
class VerdictHeader(RunHeader):
    """A `gate` that a command applied to stored runs: to its parent, against its `baselines`."""

    kind = "verdict"

    gate: str


class DeletionHeader(RunHeader):
    """A record of the runs, or the frames, that were deleted."""

    kind = "deletion"


class CheckHeader(RunHeader):
    """The calls of a conformance check."""

    kind = "check"


class AdhocHeader(RunHeader):
    """Calls made from Python outside any other run."""

    kind = "adhoc"


class ImportHeader(RunHeader):
    """A note of runs that were copied here from another log."""

    kind = "import"


class UnreportedHeader(RunHeader):
    """An imported run that left nothing but its manifest."""

    kind = "unreported"


HEADERS: dict[str, type[RunHeader]] = {header.kind: header for header in RunHeader.__subclasses__()}


# Runs that have no report, and that `latest` passes over.
INCIDENTAL = (
    *(AdhocHeader.kind, ImportHeader.kind, CheckHeader.kind, SignatureHeader.kind),
    *(VerdictHeader.kind, DeletionHeader.kind),
)
# Runs that hold nothing but a verdict on their parent.
GATES = (GateHeader.kind, VerdictHeader.kind)
# Runs that judge an earlier one. A command that builds on a run means that one by `latest`.
JUDGING = (GateHeader.kind, DriftHeader.kind)


def _cited(name: str, citation: Citation | None) -> Iterator[CitedFile]:
    if citation:
        yield CitedFile(name, name, citation["path"], citation["sha256"])
