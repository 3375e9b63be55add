"""A regression verdict in each format."""

from collections import Counter
from collections.abc import Iterator

from worldforge_host.compare import wording
from worldforge_host.compare.findings import ResultFinding
from worldforge_host.compare.regression import Regression
from worldforge_host.compare.side_by_side import shared_keys
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.reports.manifests import WHOLE_STATUSES
from worldforge_host.reports.outcome import (
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    STATE_OF_CHANGE,
    ExitCode,
    Verdict,
    verdict_of_change,
)
from worldforge_host.reports.phrases import figure
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_text

_COLUMNS = ("category", "name", "status", "baseline", "candidate", "delta", "detail")


def verdict_of(regression: Regression) -> Verdict:
    counts = Counter(finding.status for finding in regression.findings)
    tally = ", ".join(f"{counts[status]} {status}" for status in STATE_OF_CHANGE if counts[status])
    sentences = [f"{tally or 'Nothing was measured'}."]
    if obstacles := [one.reason for one in regression.findings if one.status == NOT_COMPARABLE]:
        return verdict_of_change(NOT_COMPARABLE, f"There is no verdict, as {obstacles[0]}.")
    if len(regression.findings) == 1 and (only := regression.findings[0]).judged:
        names = dict.fromkeys([only.about["provider"], only.baseline_provider])
        sentences = [f"{' against '.join(map(str, names))}: {only.reason}."]
    if regression.budget_changes["status"] == "budget-violation":
        sentences.append("The candidate newly violates its budget.")
    if (status := regression.candidate.manifest["status"]) not in WHOLE_STATUSES:
        sentences.append(f"The candidate's status is {status}.")
    return verdict_of_change(regression.status, " ".join(sentences))


def as_dict(regression: Regression) -> JSONDict:
    is_open = any(finding.status == INCONCLUSIVE for finding in regression.findings)
    return {
        "schema_version": 1,
        "mode": "regression",
        **shared_keys(regression.side_by_side),
        "candidate_run_id": regression.candidate.run.run_id,
        "tolerance": regression.tolerance,
        "strict": regression.is_strict,
        "passed": regression.exit_code(check=True) == ExitCode.FINISHED,
        "advice": regression.baseline.advice if is_open else None,
        "regression_summary": regression.summary,
        "verdicts": list(map(finding_dict, regression.findings)),
        "metric_deltas": [
            {**_subject(finding), **delta._asdict(), "delta": delta.delta}
            for finding, delta in regression.deltas
        ],
        "budget_status_changes": regression.budget_changes,
        "failure_changes": regression.failure_changes,
        "artifact_changes": regression.artifact_changes,
        "provenance_changes": regression.provenance_changes,
        "rows": [dict(zip(_COLUMNS, row, strict=True)) for row in _rows(regression)],
    }


def as_csv(regression: Regression) -> str:
    return csv_text(_COLUMNS, _rows(regression))


def as_markdown(regression: Regression) -> str:
    return _render("regression.md", regression)


def as_html(regression: Regression) -> str:
    plot = regression.baseline.plot(regression.findings, regression.tolerance)
    caption = regression.candidate.caption(regression.baseline)
    return _render("regression.html", regression, plot=plot, caption=caption)


def as_junit(regression: Regression) -> str:
    """A case for each finding, and one for each run as a whole if something is wrong with it."""
    cases = [
        (finding.label, _junit_element(regression, finding), finding.status, finding.reason)
        for finding in regression.findings
    ]
    if regression.status == REGRESSED and not any(map(regression.fails, regression.findings)):
        cases.append(("the candidate", "failure", REGRESSED, verdict_of(regression).detail))
    gaps = regression.gaps if regression.status != NOT_COMPARABLE else []
    cases += [("whole evidence", "error", "incomplete", "; ".join(gaps))] if gaps else []
    return _render("regression.xml", regression, cases=cases)


def _junit_element(regression: Regression, finding: ResultFinding) -> str | None:
    if regression.fails(finding):
        return "failure"
    if finding.is_undecided or finding.status == NOT_COMPARABLE:
        return "error"
    return "skipped" if finding.status == INCONCLUSIVE else None


def _render(template: str, regression: Regression, **values: object) -> str:
    return render(
        template,
        report=as_dict(regression),
        verdict=verdict_of(regression),
        findings=sorted(regression.findings, key=lambda finding: finding.status != REGRESSED),
        deltas=regression.deltas,
        artifact_drift=_artifact_drift(regression),
        rule=_rule(regression),
        **values,
    )


def _rule(regression: Regression) -> str:
    """Say whether the candidate passed, and how much worse it was allowed to be."""
    flag = "--strict" if regression.is_strict else "--check"
    judged = [finding.judged for finding in regression.findings if finding.judged]
    margins = dict.fromkeys(figure(one.margin) for one in judged if one.difference is not None)
    allowance = f", with a margin of {' and '.join(margins)}" if margins else ""
    if regression.baseline.run.kind == BenchmarkHeader.kind:
        allowance = f", with a tolerance of {regression.tolerance:g} times"
    results = {ExitCode.FINISHED: "passes", ExitCode.GATE_REFUSED: "fails"}
    result = results.get(regression.exit_code(check=True), "lacks the evidence to pass")
    methods = " or ".join(sorted({one.method for one in judged if one.method}))
    return f"The candidate {result} {flag}{allowance}.{f' Intervals: {methods}.' * bool(methods)}"


def _artifact_drift(regression: Regression) -> str:
    files, ways = regression.artifact_changes, ("added", "removed", "changed")
    return "; ".join(f"{way}: {', '.join(files[way])}" for way in ways if files[way])


def finding_dict(finding: ResultFinding) -> JSONDict:
    found = _subject(finding)
    found |= {"status": finding.status, "reason": finding.reason, "interval": finding.interval}
    if finding.judged:
        names = finding.about["provider"], str(finding.baseline_provider)
        found["figures"] = wording.to_dict(*names, finding.judged)
    return found


def _subject(finding: ResultFinding) -> JSONDict:
    return {**finding.about, "baseline_provider": finding.baseline_provider}


def _rows(regression: Regression) -> Iterator[tuple[object, ...]]:
    for finding, d in regression.deltas:
        detail = f"{finding.label}: {'higher' if d.higher_is_better else 'lower'} is better"
        yield "metric", d.metric, d.status, d.baseline, d.candidate, d.delta, detail
    budget = regression.budget_changes
    sides = budget["baseline_status"], budget["candidate_status"]
    cited = budget["candidate_budget_ref"] or budget["baseline_budget_ref"] or ""
    yield "budget", "budget_status", budget["status"], *sides, "", cited
    failures = regression.failure_changes
    sides = failures["baseline_failure_count"], failures["candidate_failure_count"]
    new = "; ".join(failures["new_failures"])
    yield "failure", "new_failures", failures["status"], *sides, sides[1] - sides[0], new
    files = regression.artifact_changes
    sides = files["baseline_safe_count"], files["candidate_safe_count"]
    drift = _artifact_drift(regression)
    yield "artifact", "artifact_drift", files["status"], *sides, sides[1] - sides[0], drift
    status, keys = (regression.provenance_changes[key] for key in ("status", "differences"))
    yield "provenance", "provenance_differences", status, "", "", len(keys), ", ".join(keys)
