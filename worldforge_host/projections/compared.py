"""A run as a comparison sees it, and whether several can be compared at all."""

from collections.abc import Callable, Sequence
from functools import cached_property

import attrs

from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict, canonical_json, digest_json
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.demo import Demo
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.provenance import Provenance
from worldforge_host.projections.runs import RunInfo


@attrs.frozen(slots=False)
class ComparedRun:
    """`artifacts` describes its files by label. Unsafe references are only ever a number."""

    subject: Evaluation | Benchmark | Demo
    manifest: JSONDict
    path: str
    report_path: str
    artifacts: dict[str, JSONDict]
    unsafe_reference_count: int

    @property
    def run(self) -> RunInfo:
        return self.subject.run

    @property
    def provenance(self) -> Provenance | None:
        return None if isinstance(self.subject, Demo) else self.subject.provenance

    @property
    def operations(self) -> list[str]:
        if isinstance(self.subject, Benchmark):
            return list(dict.fromkeys(operation for _, operation in self.run.header["workloads"]))
        return [self.manifest["operation"]]

    @property
    def capabilities(self) -> list[str]:
        return self.provenance.capabilities if self.provenance else []

    @property
    def suite_version(self) -> str | None:
        return self.provenance.suite_version if self.provenance else None

    @property
    def fixture_digest(self) -> str | None:
        if cited := self.run.header.get("input_file"):
            return f"sha256:{cited['sha256']}"
        return self.provenance.input_digest if self.provenance else None

    @property
    def budget_digest(self) -> str | None:
        cited = self.run.header.get("budget_file")
        return f"sha256:{cited['sha256']}" if cited else None

    @property
    def budget_ref(self) -> str | None:
        cited = self.run.header.get("budget_file")
        return f"{cited['path']}#{self.budget_digest}" if cited else None

    @property
    def budget_passed(self) -> bool | None:
        passed: bool | None = self.manifest["result_summary"].get("budget_passed")
        return passed

    @property
    def missing_evidence(self) -> list[str]:
        if isinstance(self.subject, Demo):
            return []
        is_present = {
            "capability": self.capabilities,
            "fixture_digest": self.fixture_digest,
            "suite_version": self.suite_version,
            "budget_status": isinstance(self.subject, Evaluation) or self.budget_passed is not None,
        }
        return [name for name, value in is_present.items() if not value]

    @property
    def gaps(self) -> list[str]:
        """The ways in which the run is not whole evidence."""
        name = f"run {self.run.run_id}"
        if not self.run.is_complete:
            return [f"{name} is incomplete: {self.run.why_incomplete}"]
        failed = self.subject.without_success if isinstance(self.subject, Benchmark) else []
        return [f"in {name}, every {r.operation} call to {r.provider!r} failed" for r in failed]

    @cached_property
    def description(self) -> JSONDict:
        """The run's entry in a comparison's `runs`."""
        of_manifest = ("run_id", "created_at", "status", "command", "provider", "operation")
        own = ("path", "report_path", "capabilities", "operations", "fixture_digest")
        own_too = ("suite_version", "budget_ref", "budget_passed", "missing_evidence")
        return {
            **{name: self.manifest[name] for name in (*of_manifest, "event_count")},
            **{name: getattr(self, name) for name in (*own, *own_too)},
            "providers": [provider["name"] for provider in self.run.header["providers"]],
            "artifact_refs": sorted(each["path"] for each in self.artifacts.values()),
            "safe_artifacts": self.artifacts,
            "excluded_unsafe_artifact_count": self.unsafe_reference_count,
            "provenance_refs": self._provenance_refs(),
            "skip_reason": self.manifest["result_summary"].get("skip_reason"),
            "per_call_evidence": self.manifest["per_call_evidence"],
            "log_head": self.run.head,
            **self.run.lineage,
            "host": self.run.header["host"],
        }

    def _provenance_refs(self) -> list[str]:
        cited = {name: self.run.header.get(name) for name in ("input_file", "budget_file")}
        files = [f"{name}:{each['path']}#{each['sha256']}" for name, each in cited.items() if each]
        asked = self.manifest["input_summary"]
        keys = [key for key in ("suite_id", "providers", "operations") if key in asked]
        return files + [f"{key}:{canonical_json(asked[key])}" for key in keys]


_MUST_AGREE: dict[str, Callable[[ComparedRun], object]] = {
    "operation": lambda each: ", ".join(sorted(each.operations)),
    "capability": lambda each: ", ".join(each.capabilities),
    "suite version": lambda each: each.suite_version,
    "fixture digest": lambda each: each.fixture_digest,
    "budget content": lambda each: each.budget_digest,
    "concurrency": lambda each: each.run.header.get("concurrency"),
}


def check_comparable(runs: Sequence[ComparedRun], *, leniency: Sequence[str] = ()) -> None:
    """Refuse runs that did different work. A run that lacks a value is not checked on it."""
    if _have_equal_budgets(runs):
        leniency = (*leniency, "budget content")
    if _digests_cover_providers(runs):
        leniency = (*leniency, "fixture digest")
    mixed = _mismatch("kind", runs, lambda each: each.manifest["kind"])
    others = (_mismatch(name, runs, of) for name, of in _MUST_AGREE.items() if name not in leniency)
    if mismatches := mixed or "; ".join(filter(None, others)):
        raise WorldForgeError(f"these runs did not do the same work: {mismatches}")


def _mismatch(
    name: str, runs: Sequence[ComparedRun], value_of: Callable[[ComparedRun], object]
) -> str | None:
    holders = {value: each for each in reversed(runs) if (value := value_of(each))}
    if len(holders) < 2:
        return None
    values = (f"{value} in {each.path}" for value, each in reversed(holders.items()))
    return f"the {name} is {', but '.join(values)}"


def _have_equal_budgets(runs: Sequence[ComparedRun]) -> bool:
    """Two files that are laid out differently may still hold the same limits."""
    limits = [each.run.header["budgets"] for each in runs if each.budget_digest]
    return all(limits) and len(set(map(digest_json, limits))) == 1


def _digests_cover_providers(runs: Sequence[ComparedRun]) -> bool:
    """0.5's digest of an evaluation differs with the provider. Equal scenarios must do instead."""
    headers = [each.run.header for each in runs]
    if not all("suite" in header and header["host"] is None for header in headers):
        return False
    scenarios = {digest_json(header["suite"]["scenarios"]) for header in headers}
    return len(scenarios) == 1 < len({each.manifest["provider"] for each in runs})
