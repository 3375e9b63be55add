"""An evaluation's episodes, as rows."""

import attrs

from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import RunInfo


@attrs.frozen(kw_only=True)
class Episode:
    """One provider from one start.

    `key` names it within its run. `state` is `passed`, `failed`, `measured`, `error` or
    `unfinished`. `metrics` includes the `score`, if the suite gives one. `start` is a digest
    of what the episode began from, which is equal for a real episode and its imagined twin.
    """

    run_id: str
    key: str
    provider: str
    scenario: str
    number: int
    seed: int | None
    state: str
    metrics: JSONDict
    error: str | None
    start: str | None = None

    @property
    def is_failure(self) -> bool:
        """Whether it failed, ended in an error, diverged, or reported that it had no success."""
        if self.state == "measured":
            return self.metrics.get("success") == 0 or self.metrics.get("diverged") == 1
        return self.state in ("failed", "error")


def episode_of(run: RunInfo[EvaluationHeader], row: EpisodeRow) -> Episode:
    # A comparison may have given the only scenario the name that the other run has for it.
    scenarios = [scenario.name for scenario in run.header.suite.scenarios]
    position = scenarios.index(row.scenario) if scenarios[1:] else 0
    score = {} if row.score is None else {"score": row.score}
    return Episode(
        run_id=run.run_id,
        key=f"{run.header.provider_names.index(row.provider)}.{position}.{row.number}",
        provider=row.provider,
        scenario=scenarios[position],
        number=row.number,
        seed=row.seed,
        state=row.state,
        metrics=score | row.metrics | score,
        error=row.error,
        start=row.start,
    )
