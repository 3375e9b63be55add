"""An evaluation's episodes, as rows."""

import attrs

from worldforge_host.core.json_values import JSONDict
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.scenario_results import EpisodeRow


@attrs.frozen(kw_only=True)
class Episode:
    """One provider from one start.

    `key` names it within its run. `state` is `passed`, `failed`, `measured`, `error` or
    `unfinished`. `metrics` includes the `score`, if the suite gives one.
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

    @property
    def is_failure(self) -> bool:
        """Whether it failed, ended in an error, or was only measured and had no success."""
        if self.state == "measured":
            return self.metrics.get("success") == 0
        return self.state in ("failed", "error")


def episode_of(evaluation: Evaluation, cell: EpisodeRow) -> Episode:
    result, number = cell.result, cell.episode or 0
    provider = evaluation.run.header.provider_names.index(cell.provider)
    scenario = [one.name for one in evaluation.suite.scenarios].index(cell.scenario)
    score = {"score": result.score} if result and result.score is not None else {}
    return Episode(
        run_id=evaluation.run.run_id,
        key=f"{provider}.{scenario}.{number}",
        provider=cell.provider,
        scenario=cell.scenario,
        number=number,
        seed=cell.seed,
        state=cell.state,
        metrics=score | result.metrics | score if result else {},
        error=result.error if result else None,
    )
