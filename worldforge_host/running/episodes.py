"""One episode: one provider in one scenario, from its seed to its outcome."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypedDict

import attrs

from event_store import BlobRef, EventBuffer
from worldforge_host.core.errors import (
    EnvironmentFailedError,
    InvalidOutcomeError,
    ProviderError,
    causes_of,
)
from worldforge_host.core.ids import ids_derived_from, new_id
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.process import forks_ending_here
from worldforge_host.log.events import PHASE_OF_PASSED, Event, ScenarioOutcome, ScenarioStarted
from worldforge_host.log.failures import log_failure
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Scope
from worldforge_host.log.seeds import provider_seed, seed_of
from worldforge_host.plugins.error_places import place_of_error
from worldforge_host.providers.forge import SessionForge, WorldForge, episode_world
from worldforge_host.providers.session import Session
from worldforge_host.suites.scenarios import Attachments, EvaluationContext, as_outcome
from worldforge_host.suites.suite import SuiteDefinition
from worldforge_host.suites.videos import Camera, ClipCamera, is_failure

_log = logging.getLogger("worldforge")


class PlannedEpisode(NamedTuple):
    """`position` is the scenario's place in the suite."""

    provider: str
    position: int
    scenario: str
    number: int

    @property
    def labels(self) -> "_Labels":
        return {"provider": self.provider, "scenario": self.scenario, "episode": self.number}


class _Labels(TypedDict):
    provider: str
    scenario: str
    episode: int


class EpisodeStart(NamedTuple):
    """What all episodes of a run start from. Without a `world`, each gets an empty one."""

    header: EvaluationHeader
    world: JSONDict | None


class EpisodeRunner:
    """`named_places` are the user's lines that a warning has pointed at already."""

    def __init__(
        self,
        session: Session,
        suite: SuiteDefinition,
        start: EpisodeStart,
        forge: WorldForge | None = None,
        named_places: set[str] | None = None,
    ) -> None:
        self._session, self._suite, self._start = session, suite, start
        self._forge = forge or SessionForge(session)
        self._named_places = set() if named_places is None else named_places

    def run(
        self, events: EventBuffer, episode: PlannedEpisode, camera: Camera | None = None
    ) -> ScenarioOutcome:
        """Run an episode into `events`. Its own error costs only itself.

        A `camera` takes the place of the one for the log, which the run's header may ask for.
        """
        wanted = self._start.header.video
        clip = ClipCamera() if wanted and camera is None else None
        _commit(events, ScenarioStarted(**episode.labels, index=episode.position))
        scope = Scope(events, episode.scenario, episode.number)
        attached = Attachments()
        blobs: dict[str, BlobRef] = {}
        started = time.perf_counter()
        try:
            with forks_ending_here():
                outcome = self._measure(episode, scope, attached, camera or clip)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            events.flush()  # If it was the log that failed, this ends the run.
            source = _source_of(error, scope)
            self._point_at(error, episode, source)
            outcome, blobs = _failure(events, self._start.header, episode, error, source)
        duration_ms = (time.perf_counter() - started) * 1000
        blobs |= {"figures": events.put(attached.figures)} if attached.figures else {}
        blobs |= {"data": events.put(attached.data)} if attached.data else {}
        if clip is not None and (wanted == "all" or is_failure(outcome)):
            blobs["video"] = events.put(clip.to_dict())
        _commit(
            events,
            attrs.evolve(
                outcome,
                duration_ms=duration_ms,
                positions=attached.positions or None,
                **attached.start,
            ),
            blobs,
        )
        return outcome

    def _point_at(self, error: BaseException, episode: PlannedEpisode, source: str) -> None:
        """Name the user's line once. The log cannot: it keeps no paths of this machine."""
        _log.debug("%s failed", episode, exc_info=error)
        if (place := place_of_error(error)) and place not in self._named_places:
            self._named_places.add(place)
            culprits = {"provider": repr(episode.provider), "environment": "the environment"}
            culprit = culprits.get(source, "the suite")
            _log.warning("%s failed at %s; --debug shows the traceback", culprit, place)

    def _measure(
        self,
        episode: PlannedEpisode,
        scope: Scope,
        attached: Attachments,
        camera: Camera | None,
    ) -> ScenarioOutcome:
        scenario = self._suite.scenarios[episode.position]
        seed = seed_of(self._start.header, episode.scenario, episode.number)
        with self._session.journal.entered(scope), ids_derived_from(seed):
            provider = self._session.providers.get(episode.provider)
            self._session.recorder.reset(scope, provider, provider_seed(seed))
            context = EvaluationContext(
                suite_id=self._suite.suite_id,
                suite=self._suite.name,
                scenario=scenario,
                provider=episode.provider,
                make_world=self._world_maker(episode.provider),
                forge=self._forge,
                index=episode.position,
                seed=seed,
                episode=episode.number,
                providers=self._start.header.provider_names,
                camera=camera,
                attached=attached,
            )
            outcome = as_outcome(scenario.evaluator(context), context, self._suite.metrics)
        if scope.fault:
            raise scope.fault
        return ScenarioOutcome(
            **episode.labels,
            phase=PHASE_OF_PASSED[outcome.passed],
            seed=seed,
            index=episode.position,
            score=outcome.score,
            passed=outcome.passed,
            metrics=outcome.metrics,
        )

    def _world_maker(self, provider: str) -> Callable[[], Any]:
        # The id is drawn now, so that the ids of objects do not depend on when the world is made.
        header, world = self._start
        identifier = "" if world else new_id("world")
        return partial(episode_world, self._forge, world, identifier, header.world_name, provider)


def record_lost_episode(
    events: EventBuffer, header: EvaluationHeader, episode: PlannedEpisode, error: BaseException
) -> None:
    """Record an error for an episode whose worker died on every try."""
    _commit(events, *_failure(events, header, episode, error, "worker"))


def _failure(
    events: EventBuffer,
    header: EvaluationHeader,
    episode: PlannedEpisode,
    error: BaseException,
    source: str,
) -> tuple[ScenarioOutcome, dict[str, BlobRef]]:
    failure = log_failure(events, error)
    outcome = ScenarioOutcome(
        **episode.labels,
        phase="error",
        index=episode.position,
        score=None if header.suite.metrics else 0.0,
        passed=None if header.suite.metrics else False,
        seed=seed_of(header, episode.scenario, episode.number),
        metrics={},
        error_type=failure.error_type,
        message=failure.message,
        error_source=source,
    )
    return outcome, failure.blobs


def _commit(events: EventBuffer, event: Event, blobs: dict[str, BlobRef] | None = None) -> None:
    """Append and flush, so that a kill loses no outcome and a hang shows where it was."""
    event.append_to(events, blobs)
    events.flush()


def _source_of(error: BaseException, scope: Scope) -> str:
    """Say whose fault an error was: the provider's, the environment's or the suite's."""
    if isinstance(error, InvalidOutcomeError) and error is not scope.last_provider_error:
        return "outcome"
    if error is scope.fault:
        return "recording"
    if isinstance(error, EnvironmentFailedError):
        return "environment"
    from_provider = any(cause is scope.last_provider_error for cause in causes_of(error))
    return "provider" if from_provider or isinstance(error, ProviderError) else "suite"
