"""Appending verdicts: to the run that they judge, or as a later run that cites it."""

from collections.abc import Iterable, Sequence

from event_store import RunWriter
from worldforge_host.inputs.benchmark_files import SourceFile
from worldforge_host.model import kinds
from worldforge_host.model.budgets import BenchmarkBudget, BudgetCheck
from worldforge_host.model.json_values import JSONDict
from worldforge_host.recording.journal import Invocation, Journal


def append_checks(writer: RunWriter, checks: Iterable[BudgetCheck]) -> None:
    for check in checks:
        payload = check._asdict()
        labels = {name: payload.pop(name) for name in ("provider", "operation")}
        phase = "passed" if payload.pop("passed") else "failed"
        writer.append(kinds.BUDGET_VERDICT, payload, phase=phase, **labels)


def append_paired_verdict(writer: RunWriter, verdict: JSONDict) -> None:
    payload = dict(verdict)
    labels = {name: payload.pop(name) for name in ("provider", "operation")}
    writer.append(kinds.PAIRED_VERDICT, payload, phase=payload.pop("status"), **labels)


def run_gate(
    journal: Journal,
    invocation: Invocation,
    subject: JSONDict,
    budgets: Sequence[BenchmarkBudget] | SourceFile[list[BenchmarkBudget]],
    checks: Iterable[BudgetCheck],
) -> str:
    """Log checks as a run of their own. `subject` is what it records of the run that it judges."""
    header, blobs = dict(subject), {}
    if isinstance(budgets, SourceFile):
        header["budget_file"], blobs["budget_file"] = budgets.citation(), budgets.content
        budgets = budgets.value
    header["budgets"] = [budget.to_dict() for budget in budgets]
    with journal.run("gate", invocation, header, blobs) as writer:
        append_checks(writer, checks)
    return writer.run_id
