"""A run in one line, from its summary. No call is read."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import attrs

from event_store import BrokenChainError, LogReader, StoredRun
from worldforge_host.compare.episodes import metric_named
from worldforge_host.core.json_values import JSONDict
from worldforge_host.kinds import kind_of
from worldforge_host.log.headers import DeletionHeader, EvaluationHeader, RunHeader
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

    `builds_on` says for the id of an earlier run what this run does with it, such as `resumes`.
    A `shard` is the run's number, from 0, and the count of all shards.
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
    higher_is_better: bool | None = None
    caveat: str = ""
    imagined_by: str | None = None
    perturbed_by: str | None = None
    shard: tuple[int, ...] | None = None
    builds_on: Mapping[str, str] = attrs.Factory(dict)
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


def builds_on(header: RunHeader) -> dict[str, str]:
    verb = "resumes" if header.resumes else "judges" if header.baselines else "builds on"
    earlier: dict[str | None, str] = {
        header.parent.run_id if header.parent else None: verb,
        **{shard.run_id: "merges" for shard in header.merged_from},
        **{baseline.run_id: "compares with" for baseline in header.baselines},
        header.rescored_from: "rescores",
        header.rerun_of: "repeats",
    }
    return {run_id: verb for run_id, verb in earlier.items() if run_id}


def _deletion(deleted: list[JSONDict]) -> Verdict:
    what = "Deleted the frames of" if any(one["frames_only"] for one in deleted) else "Deleted"
    names = ", ".join(dict.fromkeys(one["name"] or one["run_id"] for one in deleted))
    count = f"{len(deleted):,} run{'s' * (len(deleted) != 1)}"
    return Verdict("neutral", f"{what} {count}", f"{what} {names}.")


def _entry(summary: Summary, is_running: bool) -> RunEntry:
    run, header, verdict = summary.run, summary.run.header, summary.outcome.verdict
    gap = f"This run is incomplete: {run.why_incomplete}."
    if is_running:
        verdict = Verdict("unfinished", "Running", verdict.detail.replace(gap, "").strip())
    elif not run.is_complete and verdict.state == "neutral":
        verdict = Verdict("unfinished", "Incomplete", f"{gap} {verdict.detail}".strip())
    elif run.kind == DeletionHeader.kind:
        verdict = _deletion(summary.results["deleted_runs"])
    entry = RunEntry(
        run_id=run.run_id,
        status="running" if is_running else summary.manifest()["status"],
        verdict=verdict,
        started_at=run.started_at,
        kind=run.kind,
        name=header.name,
        tags=header.tags,
        providers=tuple(header.provider_names),
        builds_on=builds_on(header),
        event_count=run.event_count,
        head=run.head,
    )
    if not isinstance(header, EvaluationHeader):
        return entry
    finished, headline = summary.results["result_count"], summary.results.get("headline", {})
    if finished and not header.suite.metrics:
        passed = summary.results["passed_count"] / finished
        headline = {"metric": "passed", "means": {", ".join(entry.providers): passed}}
    metric = metric_named(header.suite, headline.get("metric", ""))
    return attrs.evolve(
        entry,
        suite=summary.operation,
        scenarios=tuple(scenario.name for scenario in header.suite.scenarios),
        metric=headline.get("metric"),
        headline=headline.get("means", {}),
        higher_is_better=metric.higher_is_better if metric else None,
        caveat=headline_caveat(headline),
        imagined_by=header.imagined_by,
        shard=tuple(header.shard) if header.shard else None,
        perturbed_by=header.perturbation and str(header.perturbation),
        progress=(finished, header.planned_episodes),
    )
