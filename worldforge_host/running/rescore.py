"""Rescores a run: the suite runs again, and its calls get the recorded responses."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from event_store import BlobPacker, Row, StoredRun, TooLargeError, digest_of
from worldforge_host.core.errors import WorldForgeError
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
from worldforge_host.log.runs import attempts_of, header_of, info_of
from worldforge_host.log.upcast import as_lossy_request, has_lossy_requests
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.generators import seed_generators
from worldforge_host.providers.instance import Instance
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.recorded_setup import recorded_suites, selections_of
from worldforge_host.providers.recorder import CallResult, Recorder
from worldforge_host.providers.requests import R, Request
from worldforge_host.providers.session import Session
from worldforge_host.running.recorded_calls import (
    NotRecordedError,
    call_counts,
    exact_document,
    paged_events,
)
from worldforge_host.running.recorded_runs import Overrides, RecordedSetup
from worldforge_host.running.runner import PreparedEvaluation


class Playback(Recorder):
    """Answers each call with the response that a run recorded in its place."""

    makes_calls = False

    def __init__(self, journal: Journal, run: StoredRun) -> None:
        super().__init__(journal, None, None)
        self._run = run
        self._unplayed = dict(_calls_by_episode(run))
        self._calls: Iterator[Row] = iter(())
        self._number = 0
        header = header_of(run, EvaluationHeader)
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
        self._calls = self._unplayed.pop(key, iter(()))
        self._number = 0

    def record(
        self, scope: Scope, provider: Provider, request: Request[R], before: object = None
    ) -> CallResult[R]:
        self._number += 1
        try:
            return self._replayed(scope, provider.name, request)
        except (NotRecordedError, TooLargeError) as error:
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
        payload, response = call_payload(event), exact_document(self._run, event, "response")
        call: CallResult[R] = CallResult()
        if event.phase == "success":
            call.result = operation.decode(response, payload)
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


def _calls_by_episode(run: StoredRun) -> Iterator[tuple[tuple[object, ...], Iterator[Row]]]:
    """Yield the provider, scenario and number of each finished episode, with its calls."""
    columns = "provider, scenario, episode, seq"
    for attempt in attempts_of(run):
        starts = {row[:3]: row[3] for row in attempt.select_of(ScenarioStarted.kind, columns)}
        for *key, seq in attempt.select_of(ScenarioOutcome.kind, columns):
            if start := starts.get(tuple(key)):
                yield tuple(key), paged_events(attempt, range(start, seq), "kind = 'provider.call'")


def prepare_rescore(
    run: StoredRun, setup: RecordedSetup, requirements: Sequence[Requirement]
) -> PreparedEvaluation:
    """`setup` plays back the run that made the calls, which `run` may rescore already."""
    source, info = setup.run, info_of(setup.run, EvaluationHeader)
    if why := info.why_incomplete:
        raise WorldForgeError(
            f"run {source.run_id} is incomplete: {why}. Finish it first, with `wf resume`"
        )
    changes: dict[str, Any] = {}
    if race := next(RaceVerdict.all_in(source), None):  # No later episode has responses.
        played = info.header.cut_to(race.episodes)
        changes = {"episodes": played.episodes, "seeds": played.seeds}
    require = requirements or header_of(run, EvaluationHeader).requirements
    prepared = PreparedEvaluation(setup.session, setup.plan(require=require, **changes))
    providers, simulator = info.header.providers, info.header.simulator
    prepared.build_on(source, providers=providers, simulator=simulator, rescored_from=source.run_id)
    return prepared


def played_back(run: StoredRun, source: StoredRun, given: Overrides) -> RecordedSetup:
    """Set up the suite of `run`, or the given one, with the calls of `source` as its providers."""
    (suite,) = recorded_suites(run, given.suite)
    if suite.given and suite.given not in suite.references:  # It has options of its own.
        kept = {key: value for key, value in suite.usable_options().items() if key == PERTURBED_BY}
        suite = suite._replace(origin=Origin(options=kept), local={})
    session = Session(run.log_path.parent)
    suites = selections_of([suite], given.options, session.catalog)
    session.recorder = Playback(session.journal, source)
    records = {one.name: one for one in header_of(source, EvaluationHeader).built_providers}
    called = call_counts(source)
    for name in {**records, **called}:
        record = records.get(name) or ProviderRecord(name=name)
        session.providers.replace(_stub(record, list(called.get(name, ()))))
    return RecordedSetup(source, session, suites, list(map(Selection, records)))


def _stub(record: ProviderRecord, called: Sequence[str]) -> Provider:
    """Return a provider that looks to a suite as the recorded one did."""
    target = SimpleNamespace(queues_actions=record.queues_actions)
    if record.has_memory:
        target.reset = lambda: None
    return Provider(
        record.name,
        ProviderProfileSpec(**record.profile),
        Instance(target, NoteCollector()),
        sorted({*(record.operations or record.capabilities), *called}),
        Entry(record.name, "recorded"),
        keywords=record.keywords,
        settings=dict(record.settings),
    )
