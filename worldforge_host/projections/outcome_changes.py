"""Judging the scenarios of one evaluation against those of another."""

from collections.abc import Iterator, Sequence

from worldforge_host.projections.comparison import counterpart, paired_summaries
from worldforge_host.projections.evaluation import Cell, Evaluation
from worldforge_host.projections.findings import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    Finding,
    delta_of,
    overall,
)

_BEST_FIRST = ("passed", "failed", "error")
_SPELT = {"passed": "passed", "failed": "failed", "error": "ended in an error"}
_TOTALS = ("average_score", "pass_rate", "passed_scenario_count", "failed_scenario_count")


def judge_scenarios(baseline: Evaluation, candidate: Evaluation) -> Iterator[Finding]:
    known = {(cell.provider, cell.scenario): cell for cell in baseline.cells}
    providers = baseline.provenance.providers
    for cell in candidate.cells:
        provider = counterpart(cell.provider, providers, str) or ""
        yield _judge_cell(known.get((provider, cell.scenario)), cell)


def provider_totals(
    baseline: Evaluation, candidate: Evaluation, findings: Sequence[Finding]
) -> Iterator[Finding]:
    """Yield each provider's totals. They decide nothing: they only follow its scenarios."""
    for old, new in paired_summaries(baseline, candidate):
        supported = {each.status for each in findings if each.about["provider"] == new.provider}
        deltas = [
            delta_of(
                metric,
                getattr(old, metric, None),
                getattr(new, metric),
                higher_is_better=metric != "failed_scenario_count",
                supported=supported,
            )
            for metric in _TOTALS
        ]
        about = {"provider": new.provider}
        yield Finding(about, old.provider if old else None, overall(supported), "", deltas)


def _judge_cell(old: Cell | None, new: Cell) -> Finding:
    about = {"provider": new.provider, "scenario": new.scenario}
    if old is None or old.result is None or new.result is None:
        return Finding(about, None, INCONCLUSIVE, "one of the runs has no result for it")
    worsening = _BEST_FIRST.index(new.state) - _BEST_FIRST.index(old.state)
    change = REGRESSED if worsening > 0 else IMPROVED if new.result.passed and worsening else None
    score = delta_of(
        "score",
        old.result.score,
        new.result.score,
        higher_is_better=True,
        supported=[change] if change else [],
    )
    status = change or (INCONCLUSIVE if worsening else score.status)
    reason = f"{_SPELT[new.state]} in both runs"
    if worsening:
        reason = f"{_SPELT[new.state]}, where the baseline {_SPELT[old.state]}"
    # From failed to error, or back, it is the error that is new or gone.
    word = "failed" if "passed" in (old.state, new.state) else "error"
    appeared = [f"eval:{new.provider}:{new.scenario}:{word}"] if worsening > 0 else []
    vanished = [f"eval:{old.provider}:{old.scenario}:{word}"] if worsening < 0 else []
    return Finding(about, old.provider, status, reason, [score], appeared, vanished)
