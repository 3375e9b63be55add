"""A gate in each format."""

import attrs

from worldforge_host.model.budgets import BenchmarkGateViolation
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.gate import Gate
from worldforge_host.projections.provenance import Provenance
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.text import csv_table
from worldforge_host.rendering.verdicts import Verdict


def verdict_of(gate: Gate) -> Verdict:
    total, failed = len(gate.checks), len(gate.failures)
    if failed:
        return Verdict("failed", "Over budget", f"{failed} of {total} budget checks failed.")
    return Verdict("passed", "Within budget", f"{total} of {total} budget checks passed.")


def as_dict(gate: Gate, provenance: Provenance | None) -> JSONDict:
    """Beside its benchmark's report, a gate is given no provenance of its own."""
    report = {
        "passed": not gate.failures,
        "budget_count": len(gate.budgets),
        "checked_result_count": gate.checked_result_count,
        "violation_count": len(gate.failures),
        "budgets": [budget.to_dict() for budget in gate.budgets],
        "violations": [check.as_violation().to_dict() for check in gate.failures],
        "checks": [check._asdict() for check in gate.checks],
    }
    if provenance is not None:
        report["claim_boundary"] = provenance.claim_boundary
        report["metric_semantics"] = provenance.metric_semantics
        report["provenance"] = provenance.to_dict()
    return report


def as_csv(gate: Gate) -> str:
    rows = [attrs.astuple(check.as_violation()) for check in gate.failures]
    return csv_table(list(attrs.fields_dict(BenchmarkGateViolation)), rows)


def as_markdown(gate: Gate, provenance: Provenance | None) -> str:
    return render("gate.md", gate=gate, provenance=provenance)


def as_html(gate: Gate, provenance: Provenance) -> str:
    return render("gate.html", gate=gate, provenance=provenance, verdict=verdict_of(gate))


def as_junit(gate: Gate, provenance: Provenance) -> str:
    return render("benchmark.xml", benchmark=None, gate=gate, provenance=provenance)
