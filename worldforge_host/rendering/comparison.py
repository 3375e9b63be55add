"""A comparison of runs in each format."""

from collections.abc import Iterator, Sequence

from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.projections.comparison import CLAIM_BOUNDARY, METRIC_SEMANTICS, Comparison
from worldforge_host.projections.findings import Finding
from worldforge_host.projections.regression import Regression
from worldforge_host.projections.timing_changes import DEFAULT_TOLERANCE
from worldforge_host.rendering.difference_plots import DifferencePlot, Mark, delta_plot, ratio_plot
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.text import csv_lines
from worldforge_host.rendering.verdicts import Verdict

_CSV_COLUMNS = {
    "benchmark": (
        *("capability", "operation", "fixture_digest", "suite_version", "budget_ref"),
        *("budget_passed", "iterations", "success_count", "error_count", "retry_count"),
        *("average_latency_ms", "delta_average_latency_ms", "p95_latency_ms"),
        *("throughput_per_second", "event_count"),
    ),
    "eval": (
        *("capability", "suite_id", "fixture_digest", "suite_version", "average_score"),
        *("delta_average_score", "scenario_count", "passed_scenario_count"),
        *("failed_scenario_count", "event_count"),
    ),
    "demo_showcase": ("workflow", "status", "safe_to_attach", "summary"),
}
_SHOWN_COLUMNS = {
    "benchmark": {
        "operation": "operation",
        "success_count": "succeeded",
        "error_count": "errors",
        "retry_count": "retries",
        "average_latency_ms": "mean ms",
        "delta_average_latency_ms": "delta ms",
        "p95_latency_ms": "p95 ms",
        "throughput_per_second": "per second",
    },
    "eval": {
        "average_score": "mean score",
        "delta_average_score": "delta",
        "passed_scenario_count": "passed",
        "failed_scenario_count": "failed",
    },
    "demo_showcase": {"status": "status", "safe_to_attach": "safe to attach", "summary": "summary"},
}


def shared_keys(comparison: Comparison) -> JSONDict:
    """Return the keys that both modes have."""
    return {
        "kind": comparison.kind,
        "baseline_run_id": comparison.runs[0].run.run_id,
        "run_count": len(comparison.runs),
        "claim_boundary": CLAIM_BOUNDARY,
        "metric_semantics": METRIC_SEMANTICS,
        "comparison_context": comparison.context,
        "runs": [each.description for each in comparison.runs],
    }


def as_dict(comparison: Comparison) -> JSONDict:
    rows = [row for each in comparison.runs for row in comparison.rows_of(each)]
    return {"schema_version": 2, **shared_keys(comparison), "rows": rows}


def as_csv(comparison: Comparison) -> str:
    header = (
        *("run_id", "created_at", "command", "provider"),
        *_CSV_COLUMNS[comparison.kind],
        *("artifact_refs_json", "provenance_refs_json"),
    )
    if any(each.description["rescored_from"] for each in comparison.runs):
        header += ("rescored_from",)
    rows = ([row[name] for name in header] for row in _whole_rows(comparison))
    return "\r\n".join(csv_lines(header, rows))


def _whole_rows(comparison: Comparison) -> Iterator[JSONDict]:
    for number, compared in enumerate(comparison.runs, 1):
        run = compared.description
        refs = {f"{k}_json": canonical_json(run[k]) for k in ("artifact_refs", "provenance_refs")}
        for row in comparison.rows_of(compared):
            yield {"number": number, **run, **refs, **row}


def as_markdown(comparison: Comparison) -> str:
    return _render("comparison.md", comparison)


def as_html(comparison: Comparison) -> str:
    baseline, *others = comparison.runs
    findings = [
        finding._replace(about={"run": f"{number}:", **finding.about}, status="")
        for number, each in enumerate(others, 2)
        for finding in Regression(baseline, each, DEFAULT_TOLERANCE).findings
    ]
    detail = "Run 1 is the baseline. This mode shows differences, and passes no verdict on them."
    verdict = Verdict("neutral", f"{len(comparison.runs)} runs compared", detail)
    plot = plot_of(comparison.kind, findings)
    return _render("comparison.html", comparison, verdict=verdict, plot=plot)


def plot_of(
    kind: str, findings: Sequence[Finding], tolerance: float | None = None
) -> DifferencePlot | None:
    main = [(each, each.deltas[0]) for each in findings if each.deltas]
    if kind != "benchmark":
        return delta_plot(
            [Mark(f.label, d.delta or 0.0, f.status, *f.interval or ()) for f, d in main]
        )
    marks = [
        Mark(f.label, d.candidate / d.baseline, f.status and d.status)
        for f, d in main
        if d.baseline and d.candidate
    ]
    return ratio_plot(marks, tolerance)


def _render(template: str, comparison: Comparison, **values: object) -> str:
    return render(
        template,
        report=shared_keys(comparison),
        rows=list(_whole_rows(comparison)),
        columns=_SHOWN_COLUMNS[comparison.kind],
        **values,
    )
