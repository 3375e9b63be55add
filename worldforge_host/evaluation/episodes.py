"""One episode: one provider in one scenario, from its seed to its outcome."""

import logging
import time
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from event_store import BlobRef, EventBuffer
from worldforge_host.evaluation.plan import SuiteDefinition
from worldforge_host.evaluation.scenarios import EvaluationContext, as_outcome
from worldforge_host.model import kinds
from worldforge_host.model.errors import InvalidOutcomeError, ProviderError
from worldforge_host.model.ids import ids_derived_from
from worldforge_host.model.json_values import JSONDict
from worldforge_host.recording.failures import log_failure
from worldforge_host.recording.journal import Scope
from worldforge_host.worlds.forge import WorldForge, machinery_of
from worldforge_host.worlds.world import World

_log = logging.getLogger("worldforge")


class Episode(NamedTuple):
    """`position` is the scenario's place in the suite."""

    provider: str
    position: int
    scenario: str
    number: int


class Setting(NamedTuple):
    """What all episodes of a run start from. Without a `world`, it is an empty one of that name."""

    seed: int
    world: JSONDict | None
    world_name: str


class EpisodeRunner:
    def __init__(self, forge: WorldForge, suite: SuiteDefinition, setting: Setting) -> None:
        self._forge, self._suite, self._setting = forge, suite, setting
        self._roster, self._recorder = machinery_of(forge)

    def run(self, events: EventBuffer, episode: Episode) -> None:
        """Run an episode into `events`. Its own error costs only itself."""
        _commit(events, kinds.SCENARIO_STARTED, episode, {})
        scope = Scope(events, episode.scenario, episode.number)
        positions: list[JSONDict] = []
        figures: list[JSONDict] = []
        blobs: dict[str, BlobRef] = {}
        started = time.perf_counter()
        try:
            payload = self._measure(episode, scope, positions, figures)
            phase = "passed" if payload["passed"] else "failed"
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            events.flush()  # If it was the log that failed, this ends the run.
            _log.debug("%s failed", episode, exc_info=True)
            payload, blobs = _failure(events, error, _source_of(error, scope))
            phase = "error"
        duration_ms = (time.perf_counter() - started) * 1000
        payload |= {"positions": positions} if positions else {}
        blobs |= {"figures": events.put(figures)} if figures else {}
        _commit(events, kinds.SCENARIO_OUTCOME, episode, payload, phase, duration_ms, blobs)

    def _measure(
        self, episode: Episode, scope: Scope, positions: list[JSONDict], figures: list[JSONDict]
    ) -> JSONDict:
        scenario = self._suite.scenarios[episode.position]
        assert scenario.evaluator is not None
        seed = episode_seed(self._setting.seed, episode.scenario, episode.number)
        with self._recorder.journal.entered(scope), ids_derived_from(seed):
            self._recorder.reset(scope, self._roster.get(episode.provider), provider_seed(seed))
            context = EvaluationContext(
                suite_id=self._suite.suite_id,
                suite=self._suite.name,
                scenario=scenario,
                provider=episode.provider,
                world=self._world_for(episode.provider),
                forge=self._forge,
                index=episode.position,
                seed=seed,
                episode=episode.number,
                positions=positions,
                figures=figures,
            )
            outcome = as_outcome(scenario.evaluator(context), context)
        if scope.fault:
            raise scope.fault
        return {"score": outcome.score, "passed": outcome.passed, "metrics": outcome.metrics}

    def _world_for(self, provider: str) -> World:
        if self._setting.world is None:
            return self._forge.create_world(self._setting.world_name, provider)
        return World.from_state(self._forge, {**self._setting.world, "provider": provider})


def give_up(events: EventBuffer, episode: Episode, error: BaseException) -> None:
    """Count an episode as an error that no worker lived through."""
    payload, blobs = _failure(events, error, "worker")
    _commit(events, kinds.SCENARIO_OUTCOME, episode, payload, "error", None, blobs)


def episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4])


def provider_seed(seed: int) -> int:
    """With the suite's own seed, a provider would draw the numbers that made the hidden truth."""
    return episode_seed(seed, "provider", 0)


def _failure(
    events: EventBuffer, error: BaseException, source: str
) -> tuple[JSONDict, dict[str, BlobRef]]:
    failure, blobs = log_failure(events, error)
    return {"score": 0.0, "passed": False, "metrics": {}, **failure, "error_source": source}, blobs


def _commit(
    events: EventBuffer,
    kind: str,
    episode: Episode,
    payload: JSONDict,
    phase: str | None = None,
    duration_ms: float | None = None,
    blobs: dict[str, BlobRef] | None = None,
) -> None:
    """Append and flush, so that a kill loses no outcome and a hang shows where it was."""
    events.append(
        kind,
        {"index": episode.position, **payload},
        provider=episode.provider,
        scenario=episode.scenario,
        episode=episode.number,
        phase=phase,
        duration_ms=duration_ms,
        blobs=blobs,
    )
    events.flush()


def _source_of(error: BaseException, scope: Scope) -> str:
    """Say whose fault an error was: the provider's, the suite's code's, or its outcome's."""
    if isinstance(error, InvalidOutcomeError) and error is not scope.last_provider_error:
        return "outcome"
    if error is scope.fault:
        return "recording"
    from_provider = any(cause is scope.last_provider_error for cause in _causes(error))
    return "provider" if from_provider or isinstance(error, ProviderError) else "suite"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # Causes can form a cycle.
        if error is None:
            return
        yield error
        error = error.__cause__
