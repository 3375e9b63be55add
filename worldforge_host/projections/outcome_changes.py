"""Judging the scenarios of one evaluation against those of another."""

from collections.abc import Iterator, Sequence

from worldforge_host.projections.comparison import counterpart, paired_summaries
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.findings import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    Finding,
    delta_of,
    overall,
)
from worldforge_host.projections.trials import Contrast, Trials, contrast

_TOTALS = ("average_score", "pass_rate", "passed_scenario_count", "failed_scenario_count")


def judge_scenarios(baseline: Evaluation, candidate: Evaluation) -> Iterator[Finding]:
    known = {(trials.provider, trials.scenario): trials for trials in baseline.trials}
    providers = baseline.provenance.providers
    for trials in candidate.trials:
        provider = counterpart(trials.provider, providers, str) or ""
        yield _judge_trials(known.get((provider, trials.scenario)), trials)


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


def _judge_trials(old: Trials | None, new: Trials) -> Finding:
    about = {"provider": new.provider, "scenario": new.scenario}
    if old is None or (paired := contrast(old, new)) is None:
        return Finding(about, None, INCONCLUSIVE, "one of the runs has no result for it")
    before, after = old.summary() or {}, new.summary() or {}
    change = paired.significant_change
    # Where one side always passes, any failure of the other is a change.
    if paired.newly_failed and before["pass_rate"] == 1:
        change = REGRESSED
    elif paired.newly_passed and after["pass_rate"] == 1:
        change = IMPROVED
    errors = after["error_count"] - before["error_count"]
    status = REGRESSED if errors > 0 else change
    scores = before["average_score"], after["average_score"]
    score = delta_of("score", *scores, higher_is_better=True, supported=[status] if status else [])
    has_moved = paired.newly_failed or paired.newly_passed or errors
    word = "failed" if change else "error"
    appeared = [f"eval:{new.provider}:{new.scenario}:{word}"] if status == REGRESSED else []
    vanished = (
        [f"eval:{old.provider}:{old.scenario}:{word}"] if change == IMPROVED or errors < 0 else []
    )
    status = status or (INCONCLUSIVE if has_moved else score.status)
    return Finding(
        about,
        old.provider,
        status,
        _reason(old, new, paired),
        [score],
        appeared,
        vanished,
        paired.score_difference_interval,
    )


def _reason(old: Trials, new: Trials, paired: Contrast) -> str:
    if len(new.cells) > 1:
        errors = [sum(cell.state == "error" for cell in each.cells) for each in (new, old)]
        return (
            f"of {paired.episode_count} paired episodes, {paired.newly_failed} newly failed and "
            f"{paired.newly_passed} newly passed"
        ) + ("; {} errors against {}".format(*errors) if any(errors) else "")
    now, then = (each.state.replace("error", "ended in an error") for each in (new, old))
    return f"{now} in both runs" if now == then else f"{now}, where the baseline {then}"
