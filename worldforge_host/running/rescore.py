"""Rescores a run: the suite runs again, and its calls get the recorded responses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from types import SimpleNamespace

import attrs

from event_store import (
    BlobPacker,
    LogReader,
    NotRestorableError,
    OmittedBlobError,
    Row,
    StoredRun,
    TooLargeError,
    digest_of,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import (
    ProviderReplayed,
    RaceVerdict,
    ScenarioOutcome,
    ScenarioStarted,
    call_payload,
)
from worldforge_host.log.failures import rebuild_error
from worldforge_host.log.headers import EvaluationHeader, Requirement, RunHeader
from worldforge_host.log.journal import Journal, Scope
from worldforge_host.log.origins import Origin, ProviderRecord
from worldforge_host.log.perturbations import PERTURBED_BY
from worldforge_host.log.runs import attempts_of, header_of, info_of, run_with_calls
from worldforge_host.log.upcast import as_lossy_request, has_lossy_requests
from worldforge_host.plugins.entries import Entry
from worldforge_host.portable.generators import seed_generators
from worldforge_host.providers.instance import Instance
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.recorded_setup import Recorded, recorded_suites, selections_of
from worldforge_host.providers.recorder import CallResult, Recorder
from worldforge_host.providers.requests import R, Request
from worldforge_host.providers.session import Session
from worldforge_host.running.resume import plan_from_run
from worldforge_host.running.runner import EvaluationPlan, PreparedEvaluation

_PAGE = 500


class NotRecordedError(WorldForgeError):
    """The log has no answer to a call."""


class Playback(Recorder):
    makes_calls = False

    def __init__(self, journal: Journal, run: StoredRun) -> None:
        super().__init__(journal, None, None)
        self._run = run
        self._spans = dict(_episode_spans(run))
        self._calls: Iterator[Row] = iter(())
        self._number = 0
        self._header = header = header_of(run, EvaluationHeader)
        self._packer = BlobPacker(journal.redactor, keeps_arrays=header.keeps_arrays)
        self._lossy_runs = {
            attempt.run_id
            for attempt in attempts_of(run)
            if has_lossy_requests(header_of(attempt, RunHeader))
        }

    def reset(self, scope: Scope, provider: Provider, seed: int) -> None:
        """Begin a wave at its first episode: seed the generators, and load the recorded calls."""
        seed_generators(seed)
        key = (provider.name, self.journal.redactor.text(scope.scenario or ""), scope.episode)
        self._calls = _calls_within(*self._spans[key]) if key in self._spans else iter(())
        self._number = 0

    def record(
        self, scope: Scope, provider: Provider, request: Request[R], before: object = None
    ) -> CallResult[R]:
        self._number += 1
        try:
            return self._replayed(scope, provider.name, request)
        except (NotRecordedError, OmittedBlobError, TooLargeError) as error:
            scope.fault = scope.fault or NotRecordedError(
                f"call {self._number} ({request.operation.name} of {provider.name!r}) cannot be "
                f"answered from run {self._run.run_id}: {error}"
            )
            raise scope.fault from None

    def _replayed(self, scope: Scope, provider: str, request: Request[R]) -> CallResult[R]:
        event, operation = next(self._calls, None), request.operation
        if event is None:
            raise NotRecordedError("no such call was recorded")
        self._match(event, provider, request)
        payload = call_payload(event)
        if event.is_redacted("response"):
            raise NotRecordedError("the response was redacted")
        call: CallResult[R] = CallResult()
        if event.phase == "success":
            call.result = operation.decode(self._response(event), payload)
        else:
            call.error, call.passes_through = rebuild_error(payload), "raised_as" in payload
        scope.last_call = ProviderReplayed(
            provider=provider,
            operation=operation.name,
            scenario=scope.scenario,
            episode=scope.episode,
            phase=event.phase,
            run_id=event.run_id,
            seq=event.seq,
        ).append_to(scope.writer)
        return call

    def _match(self, event: Row, provider: str, request: Request[R]) -> None:
        """Raise unless the request is certain to equal the recorded one."""
        arguments, operation = request.arguments(), request.operation
        is_lossy = event.run_id in self._lossy_runs
        if is_lossy:
            arguments = as_lossy_request(arguments)
        asked = self._packer.pack(arguments, digest_of, operation.is_logged_inline)
        if asked.redacted or event.is_redacted("request"):
            raise NotRecordedError("the request was redacted, so it cannot be matched")
        if not asked.is_exact:
            raise NotRecordedError("the request was not recorded whole, so it cannot be matched")
        recorded = (event.provider, event.operation, event.digests()["request"])
        if recorded != (provider, operation.name, asked.digest):
            doubt = ", or that release did not record it whole" if is_lossy else ""
            raise NotRecordedError(f"its request differs from that of event {event.seq}{doubt}")

    def _response(self, event: Row) -> JSONDict:
        try:
            response: JSONDict = self._run.document(event, "response", exactly=True)
        except NotRestorableError as error:
            raise NotRecordedError(
                f"the response {error}{self._header.how_to_keep_arrays}"
            ) from None
        return response


def _calls_within(run: StoredRun, first: int, last: int) -> Iterator[Row]:
    """Read a page at a time, so that memory does not grow with an episode's length."""
    within = "kind = 'provider.call' AND seq BETWEEN ? AND ?"
    pages = range(first, last + 1, _PAGE)
    return chain.from_iterable(
        list(run.events(within, start, min(start + _PAGE - 1, last))) for start in pages
    )


def _episode_spans(
    run: StoredRun,
) -> Iterator[tuple[tuple[object, ...], tuple[StoredRun, int, int]]]:
    """Yield each finished episode's key, with its attempt and its range of events."""
    columns = "provider, scenario, episode, seq"
    for attempt in attempts_of(run):
        starts = {row[:3]: row[3] for row in attempt.select_of(ScenarioStarted.kind, columns)}
        for *key, seq in attempt.select_of(ScenarioOutcome.kind, columns):
            if tuple(key) in starts:
                yield tuple(key), (attempt, starts[tuple(key)], seq)


def prepare_rescore(
    log: LogReader,
    run: StoredRun,
    session: Session,
    suite: str | None,
    options: Sequence[str],
    requirements: Sequence[Requirement],
) -> PreparedEvaluation:
    """Prepare the new run, and turn `session` into one that calls no provider."""
    source, (recorded,) = run_with_calls(log, run), recorded_suites(run, suite)
    info = info_of(source, EvaluationHeader)
    if why := info.why_incomplete:
        raise WorldForgeError(
            f"run {source.run_id} is incomplete: {why}. Finish it first, with `wf resume`"
        )
    plan = prepare_playback(source, session, recorded, options)
    require = requirements or header_of(run, EvaluationHeader).requirements
    settings = attrs.evolve(plan.settings, require=require)
    if race := next(RaceVerdict.all_in(source), None):  # No later episode has responses.
        played = info.header.cut_to(race.episodes)
        settings = attrs.evolve(settings, episodes=played.episodes, seeds=played.seeds)

    prepared = PreparedEvaluation(session, plan._replace(settings=settings))
    providers, simulator = info.header.providers, info.header.simulator
    prepared.build_on(source, providers=providers, simulator=simulator, rescored_from=source.run_id)
    return prepared


def prepare_playback(
    run: StoredRun, session: Session, suite: Recorded, options: Sequence[str]
) -> EvaluationPlan:
    """Make the session replay `run`. Return a plan for the recorded suite, or the given one."""
    if suite.given and suite.given not in suite.references:  # It has options of its own.
        kept = {key: value for key, value in suite.usable_options().items() if key == PERTURBED_BY}
        suite = suite._replace(origin=Origin(options=kept), local={})
    (selection,) = selections_of([suite], options, session.catalog)
    session.recorder = Playback(session.journal, run)
    for provider in _recorded_providers(run):
        session.providers.replace(provider)
    return plan_from_run(run, session, selection, header_of(run, EvaluationHeader).built_names)


def _recorded_providers(run: StoredRun) -> Iterator[Provider]:
    """Yield a stub for each provider that the run listed or called."""
    records = {one.name: one for one in header_of(run, EvaluationHeader).built_providers}
    operations = defaultdict[str, set[str]](set)
    for name, record in records.items():
        operations[name].update(record.operations or record.capabilities)
    for attempt in attempts_of(run):
        for name, operation in attempt.select(
            "DISTINCT provider, operation", "kind = 'provider.call'"
        ):
            operations[name].add(operation)
    for name, offered in operations.items():
        record = records.get(name) or ProviderRecord(name=name)
        target = SimpleNamespace(queues_actions=record.queues_actions)
        if record.has_memory:
            target.reset = lambda: None
        instance = Instance(target, NoteCollector())
        spec = ProviderProfileSpec(**record.profile)
        entry, settings = Entry(name, "recorded"), dict(record.settings)
        yield Provider(
            name,
            spec,
            instance,
            sorted(offered),
            entry,
            keywords=record.keywords,
            settings=settings,
        )
