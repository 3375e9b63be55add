"""A drift run in short, and whether the provider has changed."""

from collections import Counter
from typing import NamedTuple, Self

from event_store import StoredRun
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import DriftCompared
from worldforge_host.log.headers import DriftHeader
from worldforge_host.log.runs import RunInfo, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict


class DriftCounts(NamedTuple):
    """Of the compared calls, those that `both_failed` show nothing of either model."""

    compared: int
    differing: int
    both_failed: int
    not_comparable: int

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        columns = "phase, json_extract(payload, '$.both_failed')"
        counts = Counter(run.select_of(DriftCompared.kind, columns))
        both_failed, differing = counts["same", 1], counts["differs", None]
        compared = counts["same", None] + both_failed + differing
        return cls(compared, differing, both_failed, counts["not_comparable", None])


def summarise_drift(run: StoredRun) -> Summary:
    info, counts = info_of(run, DriftHeader), DriftCounts.of(run)
    return Summary(
        info,
        _outcome(info, counts),
        operation=", ".join(info.header.operations),
        inputs={"providers": info.header.provider_names, "parent": to_stored(info.header.parent)},
        results={
            "call_count": counts.compared + counts.not_comparable,
            "differing_count": counts.differing,
        },
        artifact_paths={key: REPORT_PATHS[key] for key in ("json", "markdown", "html")},
    )


def _outcome(run: RunInfo[DriftHeader], counts: DriftCounts) -> Outcome:
    header, not_whole = run.header, ExitCode.EVIDENCE_NOT_WHOLE
    detail = (
        f"{counts.differing:,} of {counts.compared:,} compared calls differ. "
        f"Of {header.call_count:,} recorded calls, {counts.not_comparable:,} could not be compared."
    )
    if counts.both_failed:
        detail += f" Calls that failed both times: {counts.both_failed:,}."
    if not header.recorded_complete:
        detail += " The recorded run is incomplete."
    code = ExitCode.FINISHED if run.is_complete else not_whole
    if counts.differing:
        verdict = Verdict(
            "failed", "Changed" if run.is_complete else "Changed, and incomplete", detail
        )
        return Outcome("failed", verdict, code, ExitCode.GATE_REFUSED)
    if not run.is_complete:
        return Outcome("incomplete", Verdict("unfinished", "Incomplete", detail), code)
    if counts.compared == counts.both_failed:
        return Outcome("completed", Verdict("unfinished", "Nothing to compare", detail), not_whole)
    if not header.recorded_complete or counts.compared != header.call_count:
        verdict = Verdict("unfinished", "Compared only in part", detail)
        return Outcome("completed", verdict, code, not_whole)
    return Outcome("completed", Verdict("passed", "Unchanged", detail))
