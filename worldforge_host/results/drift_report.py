"""A drift run's report: how many answers differ, the first, and the largest difference."""

from collections import Counter

import attrs

from event_store import StoredRun
from worldforge_host.core.json_values import JSONDict, canonical_json, digest_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import DriftCompared
from worldforge_host.log.headers import DriftHeader
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.log.runs import RunInfo, info_of
from worldforge_host.reports.notebook import NotebookReport
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.provenance import Provenance, input_mappings_of
from worldforge_host.reports.replay import Replay
from worldforge_host.reports.templating import render
from worldforge_host.results.drift_summary import DriftCounts, summarise_drift

_CLAIM_BOUNDARY = (
    "This shows whether a provider answers these recorded requests as another did. It does not say "
    "which is right, and nothing of other inputs, physical fidelity, media quality, safety or "
    "performance on a real robot."
)
_METRIC_SEMANTICS = (
    "Numbers agree within atol + rtol times the recorded value, and all else must be equal, apart "
    "from the names of provider and model. Failures of the same type agree. Requests are sent as "
    "they were recorded, so one difference does not carry into later requests."
)


@attrs.frozen
class DriftReport(NotebookReport):
    """Where a provider's answers differ from recorded ones. Get one from `replay`."""

    _findings: JSONDict
    _verdict: Verdict
    provenance: Provenance

    @property
    def run_id(self) -> str:
        """The id of the drift run itself."""
        return self.provenance.run_id

    @property
    def complete(self) -> bool:
        """False if the run was cut short, so that some calls were not compared."""
        return bool(self._findings["complete"])

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        claims = {"claim_boundary": _CLAIM_BOUNDARY, "metric_semantics": _METRIC_SEMANTICS}
        return {**self._findings, **claims, "provenance": self.provenance.to_dict()}

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return self._page("drift.md")

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        return self._page("drift.html")

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`, by format."""
        return {"json": self.to_json(), "markdown": self.to_markdown(), "html": self.to_html()}

    def _page(self, template: str) -> str:
        drift = self._findings
        named = {"First": drift["first_difference"], "Largest": drift["largest_difference"]}
        return render(
            template,
            drift=drift,
            verdict=self._verdict,
            provenance=self.provenance,
            differences={title: found for title, found in named.items() if found},
        )


class DriftReplay(Replay):
    def __init__(self, stored: StoredRun) -> None:
        super().__init__(summarise_drift(stored))
        info = info_of(stored, DriftHeader)
        findings = _findings(stored, info)
        provenance = Provenance.of(
            info,
            suite_id="drift",
            suite_version="drift:1",
            capabilities=info.header.operations,
            input_digest=f"sha256:{info.header.parent.log_head}",
            result_digest=digest_json(findings),
            input_mappings=input_mappings_of(stored),
            claim_boundary=_CLAIM_BOUNDARY,
            metric_semantics=_METRIC_SEMANTICS,
        )
        self.report = DriftReport(findings, self.outcome.verdict, provenance)


def _findings(run: StoredRun, info: RunInfo[DriftHeader]) -> JSONDict:
    header, counts, reasons = info.header, DriftCounts.of(run), Counter[str]()
    first: JSONDict = {}
    largest: JSONDict = {}
    for number, call in enumerate(DriftCompared.all_in(run), 1):
        reasons.update([call.reason] if call.reason else [])
        where = {
            "call": number,
            "run_id": call.run_id,
            "seq": call.seq,
            "operation": call.operation,
            "scenario": call.scenario,
            "episode": call.episode,
        }
        if call.first and not first:
            first = {**where, **call.first}
        if call.largest and call.largest["difference"] > largest.get("difference", 0):
            largest = {**where, **call.largest}
    return {
        "recorded_run_id": header.parent.run_id,
        "recorded_provider": to_stored(header.recorded_provider),
        "recorded_complete": header.recorded_complete,
        "provider": header.providers[0].name,
        "setup_changes": _setup_changes(header.recorded_provider, header.providers[0]),
        "tolerance": to_stored(header.tolerance),
        "complete": info.is_complete,
        "call_count": header.call_count,
        "compared_count": counts.compared,
        "differing_count": counts.differing,
        "both_failed_count": counts.both_failed,
        "not_comparable_count": counts.not_comparable,
        "not_comparable_reasons": dict(reasons),
        "first_difference": first or None,
        "largest_difference": largest or None,
    }


def _setup_changes(then: ProviderRecord, now: ProviderRecord) -> list[JSONDict]:
    """Say how the two providers differ, if the run described the one that it called."""
    if then.target is None:
        return []
    old, new = (
        {key: getattr(provider, key) for key in ("target", "version", "source_digest", "model")}
        | {f"option {key}": value for key, value in provider.options.items()}
        | {f"runtime {key}": value for key, value in (provider.runtime or {}).items()}
        # Of a run that recorded no digests, nobody can say which file has changed.
        | (provider.digests if then.digests else {})
        for provider in (then, now)
    )
    return [
        {"setting": key, "recorded": old.get(key), "now": new.get(key)}
        for key in sorted({*old, *new})
        if old.get(key) != new.get(key)
    ]
