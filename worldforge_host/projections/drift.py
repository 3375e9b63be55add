"""A drift run as values: how many answers differ, the first, and the largest difference."""

from collections import Counter

from event_store import StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict, digest_json
from worldforge_host.projections.provenance import Provenance
from worldforge_host.projections.runs import RunInfo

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


def project_drift(run: StoredRun) -> tuple[JSONDict, Provenance]:
    info, phases, reasons = RunInfo.of(run), Counter[str | None](), Counter[str]()
    first: JSONDict = {}
    largest: JSONDict = {}
    both_failed = 0
    for number, event in enumerate(run.events_of(kinds.DRIFT_COMPARED), 1):
        found = event.data()
        phases[event.phase] += 1
        both_failed += "both_failed" in found
        reasons.update([found["reason"]] if "reason" in found else [])
        labels = {name: getattr(event, name) for name in ("operation", "scenario", "episode")}
        where = {"call": number, "run_id": found["run_id"], "seq": found["seq"], **labels}
        if not first and "first" in found:
            first = where | found["first"]
        if found.get("largest", {}).get("difference", 0) > largest.get("difference", 0):
            largest = where | found["largest"]
    header = info.header
    findings = {
        "recorded_run_id": header["parent"]["run_id"],
        "recorded_provider": header["recorded_provider"],
        "recorded_complete": header["recorded_complete"],
        "provider": header["providers"][0]["name"],
        "setup_changes": _setup_changes(header["recorded_provider"], header["providers"][0]),
        "tolerance": header["tolerance"],
        "complete": info.is_complete,
        "call_count": header["call_count"],
        "compared_count": phases["same"] + phases["differs"],
        "differing_count": phases["differs"],
        "both_failed_count": both_failed,
        "not_comparable_count": phases["not_comparable"],
        "not_comparable_reasons": dict(reasons),
        "first_difference": first or None,
        "largest_difference": largest or None,
    }
    provenance = Provenance.of(
        info,
        suite_id="drift",
        suite_version="drift:1",
        capabilities=header["operations"],
        input_digest=f"sha256:{header['parent']['log_head']}",
        result_digest=digest_json(findings),
        claim_boundary=_CLAIM_BOUNDARY,
        metric_semantics=_METRIC_SEMANTICS,
    )
    return findings, provenance


def has_evidence(drift: JSONDict) -> bool:
    """Two providers that fail on every request have shown nothing of their models."""
    return bool(drift["compared_count"] > drift["both_failed_count"])


def covers_the_run(drift: JSONDict) -> bool:
    return bool(drift["recorded_complete"] and drift["compared_count"] == drift["call_count"])


def _setup_changes(then: JSONDict, now: JSONDict) -> list[JSONDict]:
    """Say how the two providers differ, if the run described the one that it called."""
    if "options" not in then:
        return []
    old, new = (
        {key: each[key] for key in ("target", "version", "source_digest", "model")}
        | {f"option {key}": value for key, value in each["options"].items()}
        | {f"runtime {key}": value for key, value in each["runtime"].items()}
        for each in (then, now)
    )
    return [
        {"setting": key, "recorded": old.get(key), "now": new.get(key)}
        for key in sorted({*old, *new})
        if old.get(key) != new.get(key)
    ]
