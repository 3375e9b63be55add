"""Rebuilding a run's report from the log. This is also how a run gets its first report."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from event_store import StoredRun
from worldforge_host.api.stored_runs import Location, Replay, opened_run
from worldforge_host.model.errors import WorldForgeError

if TYPE_CHECKING:
    from worldforge_host.api.benchmark_report import BenchmarkReport
    from worldforge_host.api.evaluation_report import EvaluationReport
    from worldforge_host.api.gate_report import BenchmarkGateReport

    Report = EvaluationReport | BenchmarkReport | BenchmarkGateReport

# By name, so that replaying one kind of run imports nothing of the others.
_REPLAY_OF_KIND = {
    "evaluation": "evaluation_report:EvaluationReplay",
    "benchmark": "benchmark_report:BenchmarkReplay",
    "gate": "gate_report:GateReplay",
    "drift": "drift_report:DriftReplay",
    "demo_showcase": "demo_report:DemoReplay",
}


def has_report(stored: StoredRun) -> bool:
    return stored.start.operation in _REPLAY_OF_KIND


def replay_of(stored: StoredRun) -> Replay:
    kind = stored.start.operation or ""
    if not has_report(stored):
        raise WorldForgeError(f"run {stored.run_id} has no report: its kind is {kind!r}")
    replayed: Replay = resolve_name(f"{__package__}.{_REPLAY_OF_KIND[kind]}")(stored)
    return replayed


def replay_run(run: Location, workspace: Location | None) -> Replay:
    with opened_run(run, workspace) as stored:
        return replay_of(stored)


def replay(run: Location = "latest", *, workspace: Location | None = None) -> Report:
    """Rebuild a run's report from the log alone. `run` is an id, a prefix, `latest` or a path.

    Raises `LogError` if there is no such run, and `BrokenChainError` if it was tampered with.
    """
    return cast("Report", replay_run(run, workspace).report)
