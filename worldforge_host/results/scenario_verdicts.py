"""Judging the passes and failures of one provider's scenarios against those of another."""

from collections.abc import Iterator, Sequence

from worldforge_host.compare.differences import beyond_chance
from worldforge_host.compare.findings import Finding, delta_of
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED
from worldforge_host.results.scenario_results import Contrast, ScenarioResults, contrast


def judge_scenarios(
    old: Sequence[ScenarioResults], new: Sequence[ScenarioResults]
) -> Iterator[Finding]:
    known = {row.scenario: row for row in old}
    contrasts = {
        row.scenario: paired
        for row in new
        if row.scenario in known and (paired := contrast(known[row.scenario], row))
    }
    tallies = {name: (c.newly_passed, c.newly_failed) for name, c in contrasts.items()}
    changes = dict.fromkeys(beyond_chance(tallies), REGRESSED)
    changes |= dict.fromkeys(beyond_chance({n: (b, a) for n, (a, b) in tallies.items()}), IMPROVED)
    for row in new:
        if paired := contrasts.get(row.scenario):
            yield _judge_scenario(known[row.scenario], row, paired, changes.get(row.scenario))
        else:
            about = {"provider": row.provider, "scenario": row.scenario}
            yield Finding(about, None, INCONCLUSIVE, "one of the runs has no result for it")


def _judge_scenario(
    old: ScenarioResults, new: ScenarioResults, paired: Contrast, change: str | None
) -> Finding:
    about = {"provider": new.provider, "scenario": new.scenario}
    before, after = old.summary() or {}, new.summary() or {}
    # A scenario that always passed is a test, and one failure breaks it.
    if paired.newly_failed and before["pass_rate"] == 1:
        change = REGRESSED
    elif paired.newly_passed and paired.episode_count == 1:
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


def _reason(old: ScenarioResults, new: ScenarioResults, paired: Contrast) -> str:
    if len(new.cells) > 1:
        errors = [sum(cell.state == "error" for cell in side.cells) for side in (new, old)]
        return (
            f"of {paired.episode_count} paired episodes, {paired.newly_failed} newly failed and "
            f"{paired.newly_passed} newly passed"
        ) + ("; {} errors against {}".format(*errors) if any(errors) else "")
    now, then = (side.state.replace("error", "ended in an error") for side in (new, old))
    return f"{now} in both runs" if now == then else f"{now}, where the baseline {then}"
