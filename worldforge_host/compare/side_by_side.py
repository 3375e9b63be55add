"""Runs side by side: the work that they share, and one row for each of their results."""

from collections.abc import Iterator, Sequence

import attrs

from worldforge_host.compare.compared import AnyComparedRun, check_comparable
from worldforge_host.compare.findings import DEFAULT_TOLERANCE
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_text

CLAIM_BOUNDARY = (
    "This comparison holds for these runs, on their inputs and machines. It ranks no provider, and "
    "says nothing of physical fidelity, media quality, safety or performance on a real robot."
)
METRIC_SEMANTICS = (
    "The first run is the baseline, and a delta is the later value minus the baseline's. A result "
    "is compared with the same provider in the baseline or, without one, with the one it replaces."
)


@attrs.frozen
class SideBySide:
    runs: Sequence[AnyComparedRun]

    def __attrs_post_init__(self) -> None:
        check_comparable(self.runs)
        old, *others = (run.run.header.provider_names for run in self.runs)
        for name, other in self.runs[0].criteria.pairs.items():
            if other not in old or not any(name in names for names in others):
                raise WorldForgeError(
                    f"--pair {name}={other} must name a provider of a later run, and then one of "
                    f"the baseline's: {', '.join(old)}"
                )

    @property
    def context(self) -> JSONDict:
        described = [run.description for run in self.runs]
        lists = ("providers", "capabilities", "operations", "missing_evidence")
        shared = ("fixture_digest", "suite_version")
        return {
            "kind": self.runs[0].manifest["kind"],
            **{key: sorted({item for run in described for item in run[key]}) for key in lists},
            **{key: next(filter(None, (run[key] for run in described)), None) for key in shared},
            "budget_refs": sorted({run.budget_ref for run in self.runs if run.budget_ref}),
        }

    @property
    def unmatched(self) -> list[str]:
        """Say which providers could be compared with several of the baseline's."""
        baseline, *others = self.runs
        old = baseline.run.header.provider_names
        return [
            f"{name!r} of {run.path} could be compared with {' or '.join(map(repr, old))}. "
            f"Say which, with --pair {name}=NAME"
            for run in others
            for name, other in run.counterparts(baseline).items()
            if other is None and old
        ]

    def rows_of(self, compared: AnyComparedRun) -> Iterator[JSONDict]:
        return ({"run_id": compared.run.run_id, **row} for row in compared.rows(self.runs[0]))


def shared_keys(comparison: SideBySide) -> JSONDict:
    """Return the keys that both modes have."""
    return {
        "kind": comparison.context["kind"],
        "baseline_run_id": comparison.runs[0].run.run_id,
        "run_count": len(comparison.runs),
        "claim_boundary": CLAIM_BOUNDARY,
        "metric_semantics": METRIC_SEMANTICS,
        "comparison_context": comparison.context,
        "runs": [run.description for run in comparison.runs],
    }


def as_dict(comparison: SideBySide) -> JSONDict:
    rows = [row for run in comparison.runs for row in comparison.rows_of(run)]
    return {"schema_version": 2, **shared_keys(comparison), "rows": rows}


def as_csv(comparison: SideBySide) -> str:
    header = (
        *("run_id", "created_at", "command", "provider"),
        *comparison.runs[0].csv_columns,
        *("artifact_refs_json", "provenance_refs_json", "missing_evidence_json", "skip_reason"),
    )
    if any(run.description["rescored_from"] for run in comparison.runs):
        header += ("rescored_from",)
    rows = ([row[name] for name in header] for row in _whole_rows(comparison))
    return csv_text(header, rows)


def _whole_rows(comparison: SideBySide) -> Iterator[JSONDict]:
    for number, compared in enumerate(comparison.runs, 1):
        run = compared.description
        lists = ("artifact_refs", "provenance_refs", "missing_evidence")
        refs = {f"{key}_json": canonical_json(run[key]) for key in lists}
        for row in comparison.rows_of(compared):
            yield {"number": number, **run, **refs, **row}


def as_markdown(comparison: SideBySide) -> str:
    return _render("comparison.md", comparison)


def as_html(comparison: SideBySide) -> str:
    baseline, *others = comparison.runs
    findings = [
        finding._replace(about={"run": f"{number}:", **finding.about}, status="")
        for number, run in enumerate(others, 2)
        for finding in run.findings(baseline, DEFAULT_TOLERANCE)
    ]
    detail = "Run 1 is the baseline. This mode shows differences, and passes no verdict on them."
    verdict = Verdict("neutral", f"{len(comparison.runs)} runs compared", detail)
    plot, caption = baseline.plot(findings, None), others[0].caption(baseline)
    return _render("comparison.html", comparison, verdict=verdict, plot=plot, caption=caption)


def _render(template: str, comparison: SideBySide, **values: object) -> str:
    return render(
        template,
        report=shared_keys(comparison),
        rows=list(_whole_rows(comparison)),
        columns=comparison.runs[0].shown_columns,
        **values,
    )
