"""The records that describe providers and suites in a run header."""

from collections.abc import Iterable, Mapping
from typing import NotRequired, Self, TypedDict

import attrs

from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.converter import Record, record, sparse, to_stored, unstored


class MemberDigest(TypedDict):
    """The digest of a file, with its path relative to a folder."""

    path: str
    digest: str


class FileDigest(TypedDict):
    """The digest of a file or folder that a run used, and any option that named it."""

    option: NotRequired[str]
    path: str
    digest: str
    members: NotRequired[list[MemberDigest]]


class Observed:
    """Inputs of a provider or suite. `outputs` are named files and folders that are written to.

    `paths` maps real paths to their recorded names, and `written` names the files that it wrote.
    """

    def __init__(
        self,
        *,
        files: Iterable[FileDigest] = (),
        modules: Iterable[FileDigest] = (),
        imports: Iterable[str] = (),
        outputs: Iterable[str] = (),
        paths: Mapping[str, str] = {},
    ) -> None:
        self.files, self.modules, self.imports = list(files), list(modules), list(imports)
        self.outputs, self.paths, self.written = list(outputs), dict(paths), list[str]()

    def extend(self, later: "Observed") -> None:
        self.files += later.files
        self.modules += later.modules
        self.imports += later.imports
        self.outputs += later.outputs
        self.paths |= later.paths

    def settled(self, files: list[FileDigest]) -> list[FileDigest]:
        """Return each input once: the named ones as given, and then the others by name."""
        named = [one for one in files if "option" in one and one["path"] not in self.outputs]
        # The last digest counts, except that paths outside the directory can share a name.
        read = {
            (one["path"], one["digest"] if one["path"].startswith("<") else ""): one
            for one in files
            if "option" not in one
        }
        return named + [read[key] for key in sorted(read)]


@record(kw_only=True)
class Origin(Record):
    """Where a provider or suite came from, and how it was set up.

    `files` are those that it read or that its options name, `modules` the user's own code that it
    imported, and `imports` the distributions, each as `name version`. `local` goes into the run's
    local blob.
    """

    plugin: str | None = None
    target: str | None = None
    distribution: str | None = None
    version: str | None = None
    source_digest: str | None = None
    options: JSONDict = attrs.Factory(dict)
    redacted_options: list[str] = attrs.Factory(list)
    files: list[FileDigest] = sparse([])
    modules: list[FileDigest] = sparse([])
    imports: list[str] = sparse([])
    local: JSONDict = unstored()

    def with_inputs(self, found: Observed) -> Self:
        return attrs.evolve(
            self,
            files=found.settled(self.files + found.files),
            modules=found.settled(self.modules + found.modules),
            imports=sorted({*self.imports, *found.imports}),
        )

    @property
    def digest_keys(self) -> list[str]:
        """The names of the fields among `files`, `modules` and `imports` that are not empty."""
        return [key for key in ("files", "modules", "imports") if getattr(self, key)]

    @property
    def digests(self) -> dict[str, str]:
        """The digest of each file, folder and module, keyed by its name in messages."""
        return named_digests(self.files) | named_digests(self.modules, "module")


def named_digests(files: list[FileDigest], kind: str = "file") -> dict[str, str]:
    """Key digests by name. Files precede their folder, so a change names the file first."""
    digests: dict[str, str] = {}
    for file in files:
        members = [
            (f"{file['path']}/{member['path']}", member["digest"])
            for member in file.get("members", ())
        ]
        for path, digest in [*members, (file["path"], file["digest"])]:
            name = f"{kind} {path}"
            # Two paths can become equal once their host-specific part is removed.
            while name in digests:
                name += "'"
            digests[name] = digest
    return digests


@record(kw_only=True)
class ProviderRecord(Origin):
    """A provider as a run used it. `runtime` is what its `runtime_manifest()` returned.

    `operations` is set only if it differs from `capabilities`. See `Provider` for `keywords`,
    `settings`, `given_as`, `queues_actions` and `has_memory`, which matters only to a batch.
    """

    name: str
    capabilities: list[str] = attrs.Factory(list)
    model: str | None = None
    profile: JSONDict = attrs.Factory(dict)
    runtime: JSONDict | None = None
    operations: list[str] | None = sparse()
    keywords: dict[str, dict[str, bool]] = sparse({})
    settings: dict[str, dict[str, int]] = sparse({})
    given_as: str | None = sparse()
    queues_actions: bool = sparse(False)
    has_memory: bool = sparse(False)


@record()
class ScenarioRecord(Record):
    """A scenario of a suite."""

    name: str
    description: str
    required_capabilities: list[str]


@record()
class MetricRecord(Record):
    """A `Metric` that a suite declares."""

    name: str
    higher_is_better: bool | None = True
    unit: str = ""
    low: float | None = None
    high: float | None = None
    if_missing: float | None = sparse()


@record(kw_only=True)
class SuiteRecord(Origin):
    """A suite as a run used it. Only an imported suite can have a `model`.

    A suite that declares `metrics` reports measurements instead of pass or fail. `packages` maps
    distribution names to versions.
    """

    id: str
    name: str
    suite_version: str | None
    claim_boundary: str
    metric_semantics: str
    scenarios: list[ScenarioRecord]
    model: str | None = sparse()
    metrics: list[MetricRecord] = sparse([])
    packages: dict[str, str] = sparse({})

    @property
    def required_capabilities(self) -> list[str]:
        """The capabilities that a provider needs to run all scenarios."""
        return sorted({need for one in self.scenarios for need in one.required_capabilities})

    @property
    def scenarios_digest(self) -> str:
        """A digest that changes when a scenario is added, renamed, moved or redescribed."""
        return digest_json(list(map(to_stored, self.scenarios)))
