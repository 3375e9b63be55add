"""A run as a comparison sees it, and whether several can be compared at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, islice
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

import attrs

from worldforge_host.compare.findings import Criteria, ResultFinding, counterparts
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.events import BudgetVerdict
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.manifests import WHOLE_STATUSES
from worldforge_host.reports.phrases import setting
from worldforge_host.reports.plots import DifferencePlot, Mark, delta_plot
from worldforge_host.reports.provenance import Provenance
from worldforge_host.reports.replay import Replay

P = TypeVar("P", bound=Replay, covariant=True)

_MOST_MISMATCHES_NAMED = 8


@attrs.frozen(slots=False)
class ComparedRun(ABC, Generic[P]):
    """Each kind of run that can be compared has a subclass.

    `artifacts` describes its files by label. Unsafe references are only ever a number.
    """

    csv_columns: ClassVar[tuple[str, ...]]
    # The titles of the columns that pages show.
    shown_columns: ClassVar[dict[str, str]]
    plot_caption: ClassVar[str]
    # What to do about an inconclusive finding.
    advice: ClassVar[str | None] = None

    replay: P
    path: str
    report_path: str
    artifacts: dict[str, JSONDict]
    unsafe_reference_count: int
    # Without a file, `report_path` is where the report would lie in a run directory or a bundle.
    report_file: Path | None
    criteria: Criteria = attrs.Factory(Criteria)

    def judged_by(self, criteria: Criteria) -> "AnyComparedRun":
        """Return the run as a comparison with these criteria sees it."""
        if (
            criteria.metric is not None
            or criteria.margin is not None
            or criteria.varied
            or criteria.unpaired
        ):
            raise WorldForgeError(
                f"--metric, --margin, --vary and --unpaired are for evaluations, "
                f"and {self.path} is not one"
            )
        return attrs.evolve(self, criteria=criteria)

    @property
    def defaults_to_regression_mode(self) -> bool:
        """Whether two such runs get a verdict by default, and not a table."""
        return False

    def counterparts(self, baseline: Self) -> dict[str, str | None]:
        """Name the baseline's provider that each of this run's is compared with."""
        old, new = (run.run.header.provider_names for run in (baseline, self))
        return counterparts(old, new, {} if baseline is self else self.criteria.pairs)

    @abstractmethod
    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        """Yield a row for each result, with its difference from the baseline's."""

    @abstractmethod
    def findings(self, baseline: Self, tolerance: float) -> Iterator[ResultFinding]:
        """Judge each result against the baseline's."""

    def totals(self, baseline: Self, findings: Sequence[ResultFinding]) -> Iterator[ResultFinding]:
        """Yield sums over the findings, which decide nothing."""
        return iter(())

    @abstractmethod
    def results_key(self) -> object:
        """Return a value that is equal for two runs that came out the same, timings aside."""

    def caption(self, baseline: Self) -> str:
        return self.plot_caption

    @staticmethod
    def plot(findings: Sequence[ResultFinding], tolerance: float | None) -> DifferencePlot | None:
        """Plot the main delta of each finding."""
        return delta_plot(
            [
                Mark(found.label, found.deltas[0].delta or 0.0, found.status, *found.interval or ())
                for found in findings
                if found.deltas
            ]
        )

    @property
    def run(self) -> RunInfo[RunHeader]:
        return self.replay.run

    @property
    def manifest(self) -> JSONDict:
        return self.replay.manifest

    @property
    def report_source(self) -> str:
        """The file that was read or imported, or else the command that writes the report."""
        if self.report_file:
            return self.report_path
        if self.run.imported:
            return f"imported from {self.run.imported.source}"
        file = self.manifest["artifact_paths"]["json"]
        return f"{file} of wf replay {self.run.run_id} --output DIR"

    @property
    def provenance(self) -> Provenance | None:
        return None

    @property
    def operations(self) -> list[str]:
        return [self.manifest["operation"]]

    @property
    def settings(self) -> Mapping[str, object]:
        """How the work was done. A difference in these is reported."""
        return {}

    @property
    def work(self) -> Mapping[str, object]:
        """The values that must be equal in compared runs. A missing value is not checked."""
        return {
            "operation": ", ".join(sorted(self.operations)),
            "capability": ", ".join(self.capabilities),
            "suite version": self.suite_version,
            "fixture digest": self.fixture_digest,
        }

    @property
    def inputs(self) -> Mapping[str, object] | None:
        """What the fixture digest covers, if the run says. `--vary` takes the names of one word."""
        return None

    def changed_input(self, earlier: Self) -> str | None:
        """Describe a file or package that the work rests on, and that differs between the runs."""
        return None

    @classmethod
    def allowed_differences(cls, runs: Sequence[Self]) -> list[str]:
        """Name the parts of `work` that may differ among these runs, as they mean the same."""
        return []

    @property
    def capabilities(self) -> list[str]:
        return self.provenance.capabilities if self.provenance else []

    @property
    def suite_version(self) -> str | None:
        return self.provenance.suite_version if self.provenance else None

    @property
    def fixture_digest(self) -> str | None:
        return self.provenance.input_digest if self.provenance else None

    @property
    def budget_ref(self) -> str | None:
        return None

    @property
    def budget_passed(self) -> bool | None:
        passed: bool | None = self.manifest["result_summary"].get("budget_passed")
        return passed

    @property
    def violations(self) -> list[BudgetVerdict]:
        return []

    @property
    def failure_count(self) -> int:
        return 0

    @property
    def run_failures(self) -> set[str]:
        """Name what went wrong with the run as a whole."""
        if (status := self.manifest["status"]) in WHOLE_STATUSES:
            return set()
        return {f"run:{status}:{self.run.why_incomplete or self.description['skip_reason'] or ''}"}

    @property
    def missing_evidence(self) -> list[str]:
        evidence = {
            "capability": self.capabilities,
            "fixture_digest": self.fixture_digest,
            "suite_version": self.suite_version,
        }
        return [name for name, value in evidence.items() if self.provenance and not value]

    @property
    def gaps(self) -> list[str]:
        """The reasons why the run's evidence is incomplete."""
        why = self.run.why_incomplete
        return [f"run {self.run.run_id} is incomplete: {why}"] if why else []

    @cached_property
    def description(self) -> JSONDict:
        """The run's entry in a comparison's `runs`."""
        of_manifest = ("run_id", "created_at", "status", "command", "provider", "operation")
        own = ("path", "report_path", "capabilities", "operations", "fixture_digest")
        own_too = ("suite_version", "budget_ref", "budget_passed", "missing_evidence")
        return {
            **{name: self.manifest[name] for name in (*of_manifest, "event_count")},
            **{name: getattr(self, name) for name in (*own, *own_too)},
            "providers": self.run.header.provider_names,
            "artifact_refs": sorted(artifact["path"] for artifact in self.artifacts.values()),
            "safe_artifacts": self.artifacts,
            "excluded_unsafe_artifact_count": self.unsafe_reference_count,
            "provenance_refs": self._provenance_refs(),
            "report_source": self.report_source,
            "skip_reason": self.manifest["result_summary"].get("skip_reason"),
            "per_call_evidence": self.manifest["per_call_evidence"],
            "log_head": self.run.head,
            **self.run.lineage,
            "host": self.run.header.host,
        }

    def shared_columns(self) -> JSONDict:
        """Return what each of the run's rows says of its work."""
        return {
            "capability": ",".join(self.capabilities),
            "fixture_digest": self.fixture_digest,
            "suite_version": self.suite_version,
        }

    def _provenance_refs(self) -> list[str]:
        asked = self.manifest["input_summary"]
        keys = [key for key in ("suite_id", "providers", "operations") if key in asked]
        return [f"{key}:{canonical_json(asked[key])}" for key in keys]


AnyComparedRun = ComparedRun[Replay]


def check_comparable(runs: Sequence[AnyComparedRun], *, allowed: Sequence[str] = ()) -> None:
    """Refuse runs that did different work, but for the parts of it that are `allowed` to differ."""
    mismatches = _mismatch("kind", runs, [run.manifest["kind"] for run in runs])
    if not mismatches:
        allowed = [*allowed, *runs[0].allowed_differences(runs)]
        works = [run.work for run in runs]
        names = [name for name in works[0] if name not in allowed]
        found = _other_inputs(runs) or [
            _mismatch(name, runs, [work.get(name) for work in works]) for name in names
        ]
        found += [later.changed_input(earlier) for earlier, later in combinations(runs, 2)]
        mismatches = "; ".join(islice(filter(None, found), _MOST_MISMATCHES_NAMED))
    if mismatches:
        raise WorldForgeError(f"these runs did not do the same work: {mismatches}")


def differing_inputs(runs: Sequence[AnyComparedRun]) -> dict[str, list[object]]:
    """Return the values of each input that is not the same in all runs that state theirs."""
    stated = [inputs for run in runs if (inputs := run.inputs) is not None]
    names = dict.fromkeys(name for inputs in stated for name in inputs)
    values = {
        name: list({canonical_json(one.get(name)): one.get(name) for one in stated}.values())
        for name in names
    }
    return {name: distinct for name, distinct in values.items() if len(distinct) > 1}


def _other_inputs(runs: Sequence[AnyComparedRun]) -> list[str | None]:
    return [
        f"{name}: {' against '.join(map(setting, values))}"
        + ("" if " " in name else f" (to allow that, give --vary {name})")
        for name, values in differing_inputs(runs).items()
        if name not in runs[0].criteria.varied
    ]


def _mismatch(name: str, runs: Sequence[AnyComparedRun], values: Sequence[object]) -> str | None:
    holders = {value: run for run, value in reversed(list(zip(runs, values, strict=True))) if value}
    if len(holders) < 2:
        return None
    places = (f"{value} in {run.path}" for value, run in reversed(holders.items()))
    return f"the {name} is {', but '.join(places)}"
