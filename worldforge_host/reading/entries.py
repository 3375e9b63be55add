"""A run in one line, from its summary. No call is read."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import attrs

from event_store import BrokenChainError, LogReader, StoredRun
from worldforge_host.kinds import kind_of
from worldforge_host.log.headers import EvaluationHeader, RunHeader
from worldforge_host.log.runs import header_of
from worldforge_host.reports.manifests import Summary
from worldforge_host.reports.outcome import Verdict
from worldforge_host.results.summary import headline_caveat


@attrs.frozen(kw_only=True)
class RunEntry:
    """What a list says of a run.

    `status` is that of `wf runs list`, or `running`. `headline` has each provider's mean of
    `metric`; a suite without metrics has one share of `passed` for them all. `caveat` tells of
    episodes that have no value of their own in those means. `progress` counts an evaluation's
    finished and planned episodes. Until `is_checked`, all is as the file states it.
    """

    run_id: str
    status: str
    verdict: Verdict
    started_at: str = ""
    kind: str = ""
    name: str | None = None
    tags: Mapping[str, str] = attrs.Factory(dict)
    suite: str = ""
    scenarios: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    metric: str | None = None
    headline: Mapping[str, float] = attrs.Factory(dict)
    caveat: str = ""
    progress: tuple[int, int] | None = None
    event_count: int = 0
    head: str = ""
    is_checked: bool = False


def stated_entry(run: StoredRun, *, is_running: bool) -> RunEntry:
    """Summarise a run whose chain may be unchecked. Raise if that shows it to be broken."""
    run.check_start()
    try:
        return _entry(kind_of(run).summarise(run), is_running and run.finish is None)
    except (LookupError, TypeError, ValueError):
        run.check_chain()
        raise


def broken_entry(log: LogReader, run_id: str, error: BrokenChainError) -> RunEntry:
    """A broken run has no figures. It keeps its labels if its first event is sound."""
    verdict = Verdict("failed", "Broken", str(error))
    entry = RunEntry(run_id=run_id, status="broken", verdict=verdict, is_checked=True)
    with suppress(BrokenChainError):
        run = log.unchecked_run(run_id)
        run.check_start()
        header, start = header_of(run, RunHeader), run.start
        entry = attrs.evolve(entry, started_at=start.created_at, kind=start.operation or "")
        return attrs.evolve(entry, name=header.name, tags=header.tags)
    with suppress(ValueError):
        started = datetime.strptime(run_id[:16], "%Y%m%dT%H%M%SZ")
        return attrs.evolve(entry, started_at=f"{started.isoformat()}Z")
    return entry


def _entry(summary: Summary, is_running: bool) -> RunEntry:
    run, header, verdict = summary.run, summary.run.header, summary.outcome.verdict
    gap = f"This run is incomplete: {run.why_incomplete}."
    if is_running:
        verdict = Verdict("unfinished", "Running", verdict.detail.replace(gap, "").strip())
    elif not run.is_complete and verdict.state == "neutral":
        verdict = Verdict("unfinished", "Incomplete", f"{gap} {verdict.detail}".strip())
    entry = RunEntry(
        run_id=run.run_id,
        status="running" if is_running else summary.manifest()["status"],
        verdict=verdict,
        started_at=run.started_at,
        kind=run.kind,
        name=header.name,
        tags=header.tags,
        providers=tuple(header.provider_names),
        event_count=run.event_count,
        head=run.head,
    )
    if not isinstance(header, EvaluationHeader):
        return entry
    finished, headline = summary.results["result_count"], summary.results.get("headline", {})
    if finished and not header.suite.metrics:
        passed = summary.results["passed_count"] / finished
        headline = {"metric": "passed", "means": {", ".join(entry.providers): passed}}
    return attrs.evolve(
        entry,
        suite=summary.operation,
        scenarios=tuple(scenario.name for scenario in header.suite.scenarios),
        metric=headline.get("metric"),
        headline=headline.get("means", {}),
        caveat=headline_caveat(headline),
        progress=(finished, header.planned_episodes),
    )
