"""Makes an evaluation again, or a part of it, and tells whether it came out the same."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from event_store import StoredRun
from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import header_of
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.operations import ROLLOUT
from worldforge_host.providers.rollouts import RolloutSpec
from worldforge_host.providers.session import Session
from worldforge_host.results.summary import played_run
from worldforge_host.running.resume import plan_from_run
from worldforge_host.running.runner import EpisodeExecutor, PreparedEvaluation


class Part(NamedTuple):
    """What to run of an evaluation. By default that is all of it, on the same seeds."""

    episode: int | None = None
    scenario: str | None = None
    providers: Sequence[str] = ()
    fresh_seeds: bool = False

    @property
    def is_whole(self) -> bool:
        return self.episode is None and not any(self)


def prepare_rerun(
    run: StoredRun,
    session: Session,
    selections: Sequence[Selection],
    workers: EpisodeExecutor | None,
    part: Part,
) -> PreparedEvaluation:
    old, (suite, *providers) = header_of(run, EvaluationHeader), selections
    names = [provider.alias or provider.name for provider in providers]
    plan = plan_from_run(run, session, suite, names, video=old.video, **_settings(run, part))
    if part.episode is not None:
        plan = plan._replace(first_episode=old.first_episode + old.wave_of(part.episode).start)
    if part.scenario is not None:
        scenarios = [scenario.name for scenario in old.suite.scenarios]
        require_among(part.scenario, scenarios, "scenario")
        plan = plan._replace(
            only_scenario=scenarios.index(part.scenario) + (old.only_scenario or 0)
        )
    # A suite may choose its starts to fit all the models of a run.
    absent = {
        one.name: RolloutSpec(**one.settings.get(ROLLOUT.name, {}))
        for one in old.providers
        if one.name not in names
    }
    if not workers:
        session.providers.select(providers)
    prepared = PreparedEvaluation(session, plan._replace(absent_models=absent), workers)
    if part.fresh_seeds and (count := prepared.case_count):
        played = {seed % count for seed in old.seeds or ()}
        if any(seed % count in played for seed in prepared.header.seeds or ()):
            raise WorldForgeError(
                f"the run played {len(played)} of the suite's {count} cases, so --fresh-seeds "
                "would repeat some. Evaluate on other recordings"
            )
    prepared.build_on(run, parent=None, rerun_of=run.run_id)
    return prepared


def require_among(name: str, names: Sequence[str], what: str) -> None:
    if name not in names:
        raise WorldForgeError(f"the run has no {what} {name!r}. It has: {', '.join(names[:20])}")


def _settings(run: StoredRun, part: Part) -> dict[str, Any]:
    if part.is_whole:
        return {}
    # Requirements and races are about all of a run.
    old = played_run(run).info.header
    settings: dict[str, Any] = {"require": (), "until_decided": False, "baseline": None}
    settings |= {"shard": None} if part.episode is not None or part.scenario else {}
    settings |= {"episodes": old.episodes, "seeds": old.seeds}
    if part.episode is not None:
        if part.episode >= old.episodes or part.fresh_seeds:
            raise WorldForgeError(
                f"--episode takes a number from 0 to {old.episodes - 1}, and no --fresh-seeds"
            )
        # The other rows of a batch can change the last digits of a network's output.
        wave = old.wave_of(part.episode)
        seeds = old.seeds and old.seeds[wave.start : wave.stop]
        return settings | {"episodes": len(wave), "seeds": seeds}
    if part.fresh_seeds and old.seeds:
        first = max(old.seeds) + 1
        return settings | {"seeds": range(first, first + old.episodes)}
    return settings | {"seed": old.seed + part.fresh_seeds}


def comparable_header(old: EvaluationHeader, new: EvaluationHeader) -> EvaluationHeader:
    """Return `new` with the scenarios that it leaves out, so that those count as no change."""
    is_narrowed = new.only_scenario is not None and new.suite.scenarios[0] in old.suite.scenarios
    suite = attrs.evolve(new.suite, scenarios=old.suite.scenarios) if is_narrowed else new.suite
    return attrs.evolve(new, suite=suite)


def episode_differences(old: StoredRun, new: StoredRun) -> Iterator[str | None]:
    """For each episode of `new` that `old` has finished too, say how it differs, if it does."""
    before, now = _rows_by_episode(old), _rows_by_episode(new)
    for (provider, scenario, number), row in now.items():
        if earlier := before.get((provider, scenario, number)):
            was, has = _results(earlier), _results(row)
            name = next((name for name in was | has if was.get(name) != has.get(name)), None)
            yield name and (
                f"in episode {number} of {scenario} with {provider}, {name} was {was.get(name)} "
                f"and is now {has.get(name)}"
            )


def _rows_by_episode(run: StoredRun) -> dict[tuple[str, str, int], EpisodeRow]:
    played = played_run(run)
    first = played.info.header.first_episode
    rows = {(row.provider, row.scenario, first + row.number): row for row in played.rows}
    return dict(sorted(rows.items()))


def _results(row: EpisodeRow) -> dict[str, object]:
    return {"the error": row.error, **row.metrics, "the score": row.score, "passed": row.passed}
