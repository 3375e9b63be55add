"""A wave of episodes: one provider in one scenario, from the seeds to the outcomes."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypedDict

import attrs

from event_store import BlobRef, EventBuffer
from worldforge_host.core.errors import (
    CannotBatchError,
    CannotPerturbError,
    CannotRunError,
    EnvironmentFailedError,
    InvalidOutcomeError,
    ProviderError,
    causes_of,
)
from worldforge_host.core.ids import ids_derived_from, new_id
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import PHASE_OF_PASSED, Event, ScenarioOutcome, ScenarioStarted
from worldforge_host.log.failures import log_failure
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Scope
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.log.seeds import provider_seed, reset_seed, seed_of
from worldforge_host.portable.generators import OwnRandomState
from worldforge_host.portable.plugin_errors import place_of_error
from worldforge_host.portable.process import exiting_forks
from worldforge_host.portable.reads import observing
from worldforge_host.providers.forge import SessionForge, WorldForge, episode_world
from worldforge_host.providers.late_inputs import LateInputs
from worldforge_host.providers.session import Session
from worldforge_host.suites.scenarios import Attachments, EvaluationContext, as_outcome
from worldforge_host.suites.suite import SuiteDefinition
from worldforge_host.suites.videos import Camera, ClipCamera, is_failure

_log = logging.getLogger("worldforge")
_NOT_ON_THE_LOOP = "the suite does not play its episodes with run_episode"
_WOULD_MIX_EPISODES = (
    "the world model {!r} has a reset(), so it may remember its calls and mix up the episodes of "
    "a wave. If it only needs a seed, let rollout() name `seed` instead"
)


class PlannedEpisode(NamedTuple):
    """`position` is the scenario's place in the suite."""

    provider: str
    position: int
    scenario: str
    number: int

    @property
    def labels(self) -> "_Labels":
        return {"provider": self.provider, "scenario": self.scenario, "episode": self.number}


# The episodes that play side by side. Without `--num-envs`, a wave has one.
Wave = tuple[PlannedEpisode, ...]
_Ending = tuple[ScenarioOutcome, dict[str, BlobRef]]


def planned_wave(header: EvaluationHeader, episode: PlannedEpisode) -> Wave:
    return tuple(episode._replace(number=number) for number in header.wave_of(episode.number))


class _Labels(TypedDict):
    provider: str
    scenario: str
    episode: int


class EpisodeStart(NamedTuple):
    """What all episodes of a run start from. Without a `world`, each gets an empty one."""

    header: EvaluationHeader
    world: JSONDict | None


class EpisodeRunner:
    def __init__(
        self,
        session: Session,
        suite: SuiteDefinition,
        start: EpisodeStart,
        forge: WorldForge | None = None,
        late_inputs: LateInputs | None = None,
    ) -> None:
        self._session, self._suite, self._start = session, suite, start
        self._forge = forge or SessionForge(session)
        self._late_inputs = late_inputs or LateInputs()
        # The user's lines that a warning has pointed at already.
        self._named_places: set[str] = set()

    def run(
        self, events: EventBuffer, wave: Wave, cameras: Mapping[int, Camera] | None = None
    ) -> list[ScenarioOutcome]:
        """Run a wave into `events`. An episode's own error costs only itself.

        `cameras`, by episode, take the place of those for the log, which the header may ask for.
        """
        header, first = self._start.header, wave[0]
        _commit(events, ((ScenarioStarted(**one.labels, index=one.position), {}) for one in wave))
        perturbation = self._suite.perturbation
        scopes = [
            Scope(events, first.scenario, one.number, perturbation=perturbation) for one in wave
        ]
        failed_reset = self._reset(first, scopes)
        tasks = [
            partial(self._episode, episode, scope, failed_reset, cameras)
            for episode, scope in zip(wave, scopes, strict=True)
        ]
        if header.num_envs == 1:
            with observing(self._suite.inputs.reads):
                endings = [tasks[0]()]
        else:
            from worldforge_host.running.loop import play_wave
            from worldforge_host.running.side_by_side import run_side_by_side

            states = [OwnRandomState(provider_seed(self._seed(episode))) for episode in wave]
            for scope, state in zip(scopes, states, strict=True):
                scope.batched_provider, scope.random_state = first.provider, state
            with observing(self._suite.inputs.reads):
                endings = run_side_by_side(list(zip(tasks, states, strict=True)), play_wave)
        # Before the outcomes, so that no finished episode rests on an input that the log lacks.
        self._late_inputs.log(events, None, self._suite.inputs)
        for name in filter(None, (first.provider, header.imagined_by)):
            self._late_inputs.log(events, name, self._session.providers.get(name).inputs)
        _commit(events, endings)
        return [outcome for outcome, _ in endings]

    def rehearse(self, perturbations: Sequence[Perturbation]) -> None:
        """Begin the first episode, unlogged, and raise unless the perturbations can apply to it."""
        from worldforge_host.running.perturbing import Rehearsed

        first = PlannedEpisode(
            self._start.header.provider_names[0], 0, self._suite.scenarios[0].name, 0
        )
        unlogged = EventBuffer("", self._session.journal.redactor)
        scope = Scope(unlogged, first.scenario, first.number, is_rehearsal=True)
        try:
            self._measure(first, scope, Attachments(), None)
        except Rehearsed as start:
            return start.check(perturbations)
        except Exception:  # The clean run will report it.
            return None
        raise CannotPerturbError(_NOT_ON_THE_LOOP)

    def _seed(self, episode: PlannedEpisode) -> int:
        return seed_of(self._start.header, episode.scenario, episode.number)

    def _reset(self, first: PlannedEpisode, scopes: list[Scope]) -> Exception | None:
        """Reset the providers, and return the error that the wave's episodes then end in."""
        session, header = self._session, self._start.header
        for name in filter(None, (header.imagined_by, first.provider)):
            seed, own = reset_seed(header, name, first.scenario, first.number), None
            if name == header.imagined_by:
                if header.num_envs > 1 and session.providers.get(name).has_memory:
                    raise CannotBatchError(_WOULD_MIX_EPISODES.format(name))
                own = OwnRandomState(seed)
                for scope in scopes:
                    scope.simulator_state = own
            try:
                with exiting_forks(), session.journal.entered(scopes[0]), own or nullcontext():
                    session.recorder.reset(scopes[0], session.providers.get(name), seed)
            except ProviderError as error:
                return error if name == first.provider else EnvironmentFailedError(str(error))
        return None

    def _episode(
        self,
        episode: PlannedEpisode,
        scope: Scope,
        failed_reset: Exception | None,
        cameras: Mapping[int, Camera] | None,
    ) -> _Ending:
        events, wanted = scope.writer, self._start.header.video
        clip = ClipCamera() if wanted and cameras is None else None
        attached = Attachments()
        blobs: dict[str, BlobRef] = {}
        started = time.perf_counter()
        try:
            with exiting_forks():
                if failed_reset:
                    raise failed_reset
                camera = cameras.get(episode.number) if cameras else clip
                outcome = self._measure(episode, scope, attached, camera)
        except (KeyboardInterrupt, CannotRunError):
            raise
        except BaseException as error:
            events.flush()  # If it was the log that failed, this ends the run.
            source = _source_of(error, scope)
            self._warn_with_location(error, episode, source)
            outcome, blobs = _failure(events, self._start.header, episode, error, source)
        duration_ms = (time.perf_counter() - started) * 1000
        blobs |= {"figures": events.put(attached.figures)} if attached.figures else {}
        blobs |= {"data": events.put(attached.data)} if attached.data else {}
        if clip is not None and (wanted == "all" or is_failure(outcome)):
            blobs["video"] = events.put(clip.to_dict())
        positions = attached.positions or None
        outcome = attrs.evolve(
            outcome, duration_ms=duration_ms, positions=positions, **attached.start
        )
        return outcome, blobs

    def _warn_with_location(
        self, error: BaseException, episode: PlannedEpisode, source: str
    ) -> None:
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
        seed, header = self._seed(episode), self._start.header
        with self._session.journal.entered(scope), ids_derived_from(seed):
            context = EvaluationContext(
                suite_id=self._suite.suite_id,
                suite=self._suite.name,
                scenario=scenario,
                provider=episode.provider,
                make_world=self._world_maker(episode.provider),
                forge=self._forge,
                index=episode.position + (header.only_scenario or 0),
                seed=seed,
                episode=episode.number + header.first_episode,
                providers=header.provider_names,
                simulator=header.imagined_by,
                camera=camera,
                attached=attached,
            )
            outcome = as_outcome(scenario.evaluator(context), context, self._suite.metrics)
        if scope.fault:
            raise scope.fault
        if scope.perturbation and not scope.is_perturbed:
            raise CannotPerturbError(_NOT_ON_THE_LOOP)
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


def record_lost_wave(
    events: EventBuffer, header: EvaluationHeader, wave: Wave, error: BaseException
) -> list[ScenarioOutcome]:
    """Record an error for each episode of a wave whose worker died on every try."""
    endings = [_failure(events, header, episode, error, "worker") for episode in wave]
    _commit(events, endings)
    return [outcome for outcome, _ in endings]


def _failure(
    events: EventBuffer,
    header: EvaluationHeader,
    episode: PlannedEpisode,
    error: BaseException,
    source: str,
) -> _Ending:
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


def _commit(events: EventBuffer, entries: Iterable[tuple[Event, Mapping[str, BlobRef]]]) -> None:
    """Commit all or none, so that a kill leaves whole waves and a hang shows where it was."""
    together = EventBuffer(events.run_id, events.redactor)
    for event, blobs in entries:
        event.append_to(together, blobs)
    events.absorb(together.batch)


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
