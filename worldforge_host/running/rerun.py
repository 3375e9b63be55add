"""Makes an evaluation again, or a part of it, and tells what changed and what came out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from event_store import StoredRun
from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import BenchmarkHeader, EvaluationHeader, RunHeader
from worldforge_host.log.runs import header_of
from worldforge_host.providers.changes import changes_around, changes_since
from worldforge_host.providers.operations import ROLLOUT
from worldforge_host.providers.rollouts import RolloutSpec
from worldforge_host.results.summary import PlayedRun, played_run
from worldforge_host.running.recorded_runs import RecordedSetup
from worldforge_host.running.runner import PreparedEvaluation


class Part(NamedTuple):
    """What to run of an evaluation. By default that is all of it, on the same seeds."""

    episode: int | None = None
    scenario: str | None = None
    providers: Sequence[str] = ()
    fresh_seeds: bool = False

    @property
    def is_whole(self) -> bool:
        return self.episode is None and not any(self)


def prepare_rerun(setup: RecordedSetup, part: Part) -> PreparedEvaluation:
    run, old = setup.run, header_of(setup.run, EvaluationHeader)
    for name in part.providers:
        _require_among(name, old.provider_names, "provider")
    plan = setup.plan(video=old.video, **_settings(run, part))
    if part.episode is not None:
        plan = plan._replace(first_episode=old.first_episode + old.wave_of(part.episode).start)
    if part.scenario is not None:
        scenarios = [scenario.name for scenario in old.suite.scenarios]
        _require_among(part.scenario, scenarios, "scenario")
        plan = plan._replace(
            only_scenario=scenarios.index(part.scenario) + (old.only_scenario or 0)
        )
    # A suite may choose its starts to fit all the models of a run.
    absent = {
        one.name: RolloutSpec(**one.settings.get(ROLLOUT.name, {}))
        for one in old.providers
        if one.name not in plan.providers
    }
    prepared = setup.prepared(plan._replace(absent_models=absent))
    if part.fresh_seeds and (count := prepared.case_count):
        played = {seed % count for seed in old.seeds or ()}
        if any(seed % count in played for seed in prepared.header.seeds or ()):
            raise WorldForgeError(
                f"the run played {len(played)} of the suite's {count} cases, so --fresh-seeds "
                "would repeat some. Evaluate on other cases"
            )
    prepared.build_on(run, parent=None, rerun_of=run.run_id)
    return prepared


def _require_among(name: str, names: Sequence[str], what: str) -> None:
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


def changes_before(setup: RecordedSetup, source: StoredRun, planned: RunHeader) -> list[str]:
    """Say how a planned run differs from the recorded one. `source` made that run's calls."""
    run, new = setup.run, setup.session.as_stored(planned)
    if isinstance(new, EvaluationHeader) and new.only_scenario is not None:
        scenarios = header_of(run, EvaluationHeader).suite.scenarios
        if new.suite.scenarios[0] in scenarios:  # Leaving the others out is no change.
            new = attrs.evolve(new, suite=attrs.evolve(new.suite, scenarios=scenarios))
    changes = list(map(str, [*changes_since(run, new, source), *changes_around(run)]))
    inputs = new.input_digest if isinstance(new, BenchmarkHeader) else None
    if inputs and inputs != header_of(run, BenchmarkHeader).input_digest:
        changes.append("the inputs of the calls have changed")
    return list(dict.fromkeys(changes)) or [f"nothing that run {run.run_id} recorded has changed"]


def episode_differences(old: StoredRun, new: StoredRun, part: Part) -> Iterator[str | None]:
    """For each episode of `old` that `new` was to repeat, say how it differs, if it does."""
    played = played_run(new)
    now, has_all = _rows_by_episode(played), part.is_whole and played.info.is_complete
    for (provider, scenario, number), earlier in _rows_by_episode(played_run(old)).items():
        episode = f"episode {number} of {scenario} with {provider}"
        if row := now.get((provider, scenario, number)):
            was, has = _results(earlier), _results(row)
            name = next((name for name in was | has if was.get(name) != has.get(name)), None)
            yield name and f"in {episode}, {name} was {was.get(name)} and is now {has.get(name)}"
        elif has_all:
            yield f"{episode} is no longer played"


def verdict_on(run_id: str, differences: Sequence[str | None], unit: str) -> tuple[str, str]:
    """Return the status of a comparison with the recorded run, and a sentence about it."""
    count, earlier = f"{len(differences):,} {unit}", f"that of run {run_id}"
    if found := list(filter(None, differences)):
        detail = f"the result differs from {earlier} in {len(found):,} of {count}: {found[0]}"
        return "differs", detail
    if differences:
        return "same", f"the result is the same as {earlier}, in {count}"
    detail = f"the result cannot be compared, as run {run_id} has none of its {unit}"
    return "not_comparable", detail


def _rows_by_episode(played: PlayedRun) -> dict[tuple[str, str, int], EpisodeRow]:
    first = played.info.header.first_episode
    rows = {(row.provider, row.scenario, first + row.number): row for row in played.rows}
    return dict(sorted(rows.items()))


def _results(row: EpisodeRow) -> dict[str, object]:
    return {"the error": row.error, **row.metrics, "the score": row.score, "passed": row.passed}
