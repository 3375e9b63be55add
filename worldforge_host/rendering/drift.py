"""A drift report in each format."""

from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.drift import covers_the_run, has_evidence
from worldforge_host.projections.provenance import Provenance
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.verdicts import Verdict


def verdict_of(drift: JSONDict) -> Verdict:
    detail = (
        f"{drift['differing_count']:,} of {drift['compared_count']:,} compared calls differ. "
        f"Of {drift['call_count']:,} recorded calls, {drift['not_comparable_count']:,} could not "
        "be compared."
    )
    if drift["both_failed_count"]:
        detail += f" Calls that failed both times: {drift['both_failed_count']:,}."
    if not drift["recorded_complete"]:
        detail += " The recorded run is incomplete."
    if drift["differing_count"]:
        return Verdict(
            "failed", "Changed" if drift["complete"] else "Changed, and incomplete", detail
        )
    if not drift["complete"]:
        return Verdict("unfinished", "Incomplete", detail)
    if not has_evidence(drift):
        return Verdict("unfinished", "Nothing to compare", detail)
    if not covers_the_run(drift):
        return Verdict("unfinished", "Compared only in part", detail)
    return Verdict("passed", "Unchanged", detail)


def as_dict(drift: JSONDict, provenance: Provenance) -> JSONDict:
    claims = {name: getattr(provenance, name) for name in ("claim_boundary", "metric_semantics")}
    return {**drift, **claims, "provenance": provenance.to_dict()}


def as_page(suffix: str, drift: JSONDict, provenance: Provenance) -> str:
    named = {"First": drift["first_difference"], "Largest": drift["largest_difference"]}
    differences = {title: each for title, each in named.items() if each}
    values = {"drift": drift, "provenance": provenance, "differences": differences}
    return render(f"drift.{suffix}", verdict=verdict_of(drift), **values)
