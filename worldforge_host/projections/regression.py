"""The verdict on a candidate run: its findings, and what else changed from the baseline."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.compared import ComparedRun
from worldforge_host.projections.comparison import paired_results
from worldforge_host.projections.demo import Demo
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.findings import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    UNCHANGED,
    Finding,
    delta_of,
    overall,
)
from worldforge_host.projections.outcome_changes import judge_scenarios, provider_totals
from worldforge_host.projections.timing_changes import judge_result

_BUDGET_STATUS = {True: "passed", False: "failed", None: "not-recorded"}
_PROVENANCE = ("provider", "operation", "command", "fixture_digest", "suite_version", "budget_ref")
_WHOLE = ("completed", "passed", "failed")


@attrs.frozen(slots=False)
class Regression:
    baseline: ComparedRun
    candidate: ComparedRun
    tolerance: float

    @cached_property
    def findings(self) -> list[Finding]:
        found = self._judged()
        used = {each.baseline_provider for each in found} | set(
            self.candidate.description["providers"]
        )
        dropped = [name for name in self.baseline.description["providers"] if name not in used]
        reason = "it is in the baseline alone"
        return found + [Finding({"provider": name}, name, INCONCLUSIVE, reason) for name in dropped]

    def _judged(self) -> list[Finding]:
        old, new = self.baseline.subject, self.candidate.subject
        if isinstance(old, Benchmark) and isinstance(new, Benchmark):
            return [judge_result(*pair, self.tolerance) for pair in paired_results(old, new)]
        if isinstance(old, Evaluation) and isinstance(new, Evaluation):
            return list(judge_scenarios(old, new))
        assert isinstance(old, Demo)
        assert isinstance(new, Demo)
        is_safe = (float(each.summary["safe_to_attach"]) for each in (old, new))
        delta = delta_of("safe_to_attach", *is_safe, higher_is_better=True)
        reason = "safe to attach" if delta.candidate else "not safe to attach"
        return [Finding({"workflow": new.workflow}, None, delta.status, reason, [delta])]

    @cached_property
    def totals(self) -> list[Finding]:
        old, new = self.baseline.subject, self.candidate.subject
        if isinstance(old, Evaluation) and isinstance(new, Evaluation):
            return list(provider_totals(old, new, self.findings))
        return []

    @cached_property
    def status(self) -> str:
        changes = (self.budget_changes["status"], self.failure_changes["status"])
        if changes[0] == "budget-violation" or changes[1] == "new-failures":
            return REGRESSED
        return overall([*(each.status for each in self.findings), *changes])

    @cached_property
    def budget_changes(self) -> JSONDict:
        old, new = self.baseline.budget_passed, self.candidate.budget_passed
        stand_in = {each.about.get("provider"): each.baseline_provider for each in self.findings}
        before, after = _violations(self.baseline, {}), _violations(self.candidate, stand_in)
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
        before, after = map(_run_failures, (self.baseline, self.candidate))
        # A candidate that did not finish shows nothing, even if the baseline did not either.
        is_whole = self.candidate.manifest["status"] in _WHOLE
        new = after - before if is_whole else after
        new |= {name for each in self.findings for name in each.new_failures}
        gone = before - after
        gone |= {name for each in self.findings for name in each.removed_failures}
        return {
            "status": "new-failures" if new else IMPROVED if gone else UNCHANGED,
            "new_failures": sorted(new),
            "removed_failures": sorted(gone),
            "baseline_failure_count": len(before) + _failure_count(self.baseline),
            "candidate_failure_count": len(after) + _failure_count(self.candidate),
        }

    @cached_property
    def artifact_changes(self) -> JSONDict:
        old, new = self.baseline.artifacts, self.candidate.artifacts
        # Every file holds its run's id and times, so files count as changed when outcomes do.
        shared = [label for label in old.keys() & new.keys() if new[label]["exists"]]
        drift = {
            "added": sorted(new.keys() - old.keys()),
            "removed": sorted(old.keys() - new.keys()),
            "changed": sorted(
                shared if _outcomes(self.baseline) != _outcomes(self.candidate) else []
            ),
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
        for key in ("iterations", "warmup", "host"):
            if old.run.header.get(key) != new.run.header.get(key):
                differences.append(key)
        return {"status": "changed" if differences else UNCHANGED, "differences": differences}

    @property
    def summary(self) -> JSONDict:
        statuses = [d.status for each in (*self.totals, *self.findings) for d in each.deltas]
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


def _violations(compared: ComparedRun, stand_in: Mapping[Any, str | None]) -> set[tuple[str, ...]]:
    """Name each under the provider that it is held against."""
    gate = compared.subject.gate if isinstance(compared.subject, Benchmark) else None
    return {
        (c.budget_selector, stand_in.get(c.provider) or c.provider, c.operation, c.metric)
        for c in (gate.failures if gate else ())
    }


def _run_failures(compared: ComparedRun) -> set[str]:
    status, subject = compared.manifest["status"], compared.subject
    if isinstance(subject, Demo) and status == "failed":
        return {f"run:failed:{subject.summary['summary']}"}
    if status in _WHOLE:
        return set()
    return {
        f"run:{status}:{compared.run.why_incomplete or compared.description['skip_reason'] or ''}"
    }


def _failure_count(compared: ComparedRun) -> int:
    if isinstance(subject := compared.subject, Evaluation):
        return len(subject.in_state("failed", "error"))
    results = subject.results if isinstance(subject, Benchmark) else []
    return len({(result.operation, error) for result in results for error in result.errors})


def _outcomes(compared: ComparedRun) -> object:
    if isinstance(subject := compared.subject, Benchmark):
        counts = ("provider", "operation", "success_count", "error_count", "retry_count")
        return [[getattr(result, name) for name in counts] for result in subject.results]
    if isinstance(subject, Evaluation):
        return subject.provenance.result_digest
    return [subject.summary[name] for name in ("status", "summary", "safe_to_attach")]
