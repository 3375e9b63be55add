"""The verdict on a candidate run: its findings, and what else changed from the baseline."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from worldforge_host.compare.compared import AnyComparedRun
from worldforge_host.compare.findings import MetricDelta, ResultFinding, overall
from worldforge_host.compare.side_by_side import SideBySide
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.manifests import WHOLE_STATUSES
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    UNCHANGED,
    ExitCode,
)

_BUDGET_STATUS = {True: "passed", False: "failed", None: "not-recorded"}
_PROVENANCE = ("provider", "operation", "command", "fixture_digest", "suite_version", "budget_ref")


@attrs.frozen(slots=False)
class Regression:
    baseline: AnyComparedRun
    candidate: AnyComparedRun
    tolerance: float
    is_strict: bool = False

    def __attrs_post_init__(self) -> None:
        if unmatched := self.side_by_side.unmatched:
            raise WorldForgeError(unmatched[0])

    @cached_property
    def side_by_side(self) -> SideBySide:
        """The two runs, once they are checked to have done the same work."""
        return SideBySide([self.baseline, self.candidate])

    def fails(self, finding: ResultFinding) -> bool:
        return finding.status == REGRESSED or (self.is_strict and finding.is_open)

    def exit_code(self, *, check: bool) -> ExitCode:
        """A gate passes only on evidence. Under `is_strict`, nothing may stay inconclusive."""
        is_complete = self.baseline.run.is_complete and self.candidate.run.is_complete
        if self.status == NOT_COMPARABLE:
            return ExitCode.BAD_INPUT if is_complete else ExitCode.EVIDENCE_NOT_WHOLE
        if check and (self.status == REGRESSED or any(map(self.fails, self.findings))):
            return ExitCode.GATE_REFUSED
        is_undecided = check and any(finding.is_undecided for finding in self.findings)
        return ExitCode.EVIDENCE_NOT_WHOLE if is_undecided or self.gaps else ExitCode.FINISHED

    @property
    def gaps(self) -> list[str]:
        return [*self.baseline.gaps, *self.candidate.gaps]

    @cached_property
    def deltas(self) -> list[tuple[ResultFinding, MetricDelta]]:
        """Every figure that the runs are compared in. Totals come first, and decide nothing."""
        findings = (*self.candidate.totals(self.baseline, self.findings), *self.findings)
        return [(finding, delta) for finding in findings for delta in finding.deltas]

    @property
    def obstacle(self) -> str | None:
        """Why the two runs get no verdict at all, if they get none."""
        old, new = self.baseline.run, self.candidate.run
        if not (old.is_complete and new.is_complete):
            return (self.candidate if old.is_complete else self.baseline).gaps[0]
        is_renamed = any(a != b for a, b in self.candidate.counterparts(self.baseline).items())
        if (old.run_id, old.head) == (new.run_id, new.head) and not is_renamed:
            return f"the baseline and the candidate are the same run, {old.run_id}"
        return None

    @cached_property
    def findings(self) -> list[ResultFinding]:
        old, new = self.baseline.run, self.candidate.run
        if obstacle := self.obstacle:
            return [ResultFinding({"run": new.run_id}, None, NOT_COMPARABLE, obstacle)]

        found = list(self.candidate.findings(self.baseline, self.tolerance))
        used = {*new.header.provider_names, *(one.baseline_provider for one in found)}
        return found + [
            ResultFinding({"provider": name}, name, INCONCLUSIVE, "it is in the baseline alone")
            for name in old.header.provider_names
            if name not in used
        ]

    @cached_property
    def status(self) -> str:
        if any(finding.status == NOT_COMPARABLE for finding in self.findings):
            return NOT_COMPARABLE
        changes = (self.budget_changes["status"], self.failure_changes["status"])
        if changes[0] == "budget-violation" or changes[1] == "new-failures":
            return REGRESSED
        return overall([*(finding.status for finding in self.findings), *changes])

    @cached_property
    def budget_changes(self) -> JSONDict:
        old, new = self.baseline.budget_passed, self.candidate.budget_passed
        baseline_names = {
            finding.about.get("provider"): finding.baseline_provider for finding in self.findings
        }
        before, after = _violations(self.baseline, {}), _violations(self.candidate, baseline_names)
        if new is False and (old is not False or (before and after - before)):
            status = "budget-violation"
        elif old is False and new:
            status = IMPROVED
        else:
            status = UNCHANGED if old == new else "changed"
        return {
            "status": status,
            "baseline_status": _BUDGET_STATUS[old],
            "candidate_status": _BUDGET_STATUS[new],
            "baseline_budget_ref": self.baseline.budget_ref,
            "candidate_budget_ref": self.candidate.budget_ref,
        }

    @cached_property
    def failure_changes(self) -> JSONDict:
        before, after = self.baseline.run_failures, self.candidate.run_failures
        # A candidate that was skipped shows nothing, even if the baseline was skipped too.
        is_whole = self.candidate.manifest["status"] in WHOLE_STATUSES
        new = after - before if is_whole else after
        new |= {name for finding in self.findings for name in finding.new_failures}
        gone = before - after
        gone |= {name for finding in self.findings for name in finding.removed_failures}
        return {
            "status": "new-failures" if new else IMPROVED if gone else UNCHANGED,
            "new_failures": sorted(new),
            "removed_failures": sorted(gone),
            "baseline_failure_count": len(before) + self.baseline.failure_count,
            "candidate_failure_count": len(after) + self.candidate.failure_count,
        }

    @cached_property
    def artifact_changes(self) -> JSONDict:
        old, new = self.baseline.artifacts, self.candidate.artifacts
        # Every file holds its run's id and times, so files count as changed when outcomes do.
        has_changed = self.baseline.results_key() != self.candidate.results_key()
        shared = [label for label in old.keys() & new.keys() if new[label]["exists"]]
        drift = {
            "added": sorted(new.keys() - old.keys()),
            "removed": sorted(old.keys() - new.keys()),
            "changed": sorted(shared) if has_changed else [],
        }
        return {
            "status": "changed" if any(drift.values()) else UNCHANGED,
            **drift,
            "baseline_safe_count": len(old),
            "candidate_safe_count": len(new),
            "excluded_unsafe_count": self.baseline.unsafe_reference_count
            + self.candidate.unsafe_reference_count,
        }

    @cached_property
    def provenance_changes(self) -> JSONDict:
        old, new = self.baseline, self.candidate
        differences = [key for key in _PROVENANCE if old.description[key] != new.description[key]]
        differences += [
            key for key, was in old.settings.items() if new.settings.get(key, was) != was
        ]
        differences += ["host"] if old.run.header.host != new.run.header.host else []
        return {"status": "changed" if differences else UNCHANGED, "differences": differences}

    @property
    def summary(self) -> JSONDict:
        statuses = [delta.status for _, delta in self.deltas]
        drift = self.artifact_changes
        return {
            "status": self.status,
            "metric_delta_count": len(statuses),
            "regressed_metric_count": statuses.count(REGRESSED),
            "improved_metric_count": statuses.count(IMPROVED),
            "inconclusive_metric_count": statuses.count(INCONCLUSIVE),
            "new_failure_count": len(self.failure_changes["new_failures"]),
            "removed_failure_count": len(self.failure_changes["removed_failures"]),
            "artifact_drift_count": sum(len(drift[key]) for key in ("added", "removed", "changed")),
            "provenance_difference_count": len(self.provenance_changes["differences"]),
            "unsafe_artifact_exclusion_count": drift["excluded_unsafe_count"],
        }


def _violations(
    compared: AnyComparedRun, baseline_names: Mapping[Any, str | None]
) -> set[tuple[str, ...]]:
    """Return a run's budget violations, keyed by the baseline's provider names."""
    return {
        (c.budget_selector, baseline_names.get(c.provider) or c.provider, c.operation, c.metric)
        for c in compared.violations
    }
