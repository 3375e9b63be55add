"""Answering a suite's calls from the log. An answer is the recorded one, or there is none."""

from collections import deque
from collections.abc import Iterator

from event_store import OmittedBlobError, Row, StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.projections.runs import attempts_of
from worldforge_host.providers.instances import Provider
from worldforge_host.providers.operations import R, Request, result_of
from worldforge_host.providers.recorder import Call, Recorder
from worldforge_host.recording.failures import error_like
from worldforge_host.recording.journal import Journal, Scope


class NotRecordedError(WorldForgeError):
    """The log has no answer to a call."""


class Playback(Recorder):
    def __init__(self, journal: Journal, run: StoredRun) -> None:
        super().__init__(journal, None, None)
        self._run = run
        self._spans = dict(_episode_spans(run))
        self._calls: deque[Row] = deque()
        self._number = 0

    def reset(self, scope: Scope, provider: Provider, seed: int) -> None:
        """Turn to the calls of the episode that begins."""
        key = (provider.name, self.journal.redactor.text(scope.scenario or ""), scope.episode)
        self._calls, self._number = deque(), 0
        if key in self._spans:
            attempt, first, last = self._spans[key]
            within = "kind = 'provider.call' AND seq BETWEEN ? AND ?"
            self._calls.extend(attempt.events(within, first, last))

    def record(self, scope: Scope, provider: Provider, request: Request[R]) -> Call[R]:
        self._number += 1
        try:
            return self._replayed(scope, provider.name, request)
        except (NotRecordedError, OmittedBlobError) as error:
            scope.fault = scope.fault or NotRecordedError(
                f"call {self._number} ({request.operation} of {provider.name!r}) cannot be "
                f"answered from run {self._run.run_id}: {error}"
            )
            raise scope.fault from None

    def _replayed(self, scope: Scope, provider: str, request: Request[R]) -> Call[R]:
        if not self._calls:
            raise NotRecordedError("no such call was recorded")
        event, asked = self._calls.popleft(), request.stored_in(scope.writer)
        payload = event.data()
        recorded = (event.provider, event.operation, payload["blobs"]["request"])
        if recorded != (provider, request.operation, asked.digest):
            raise NotRecordedError(f"its request differs from that of event {event.seq}")
        if "response" in payload.get("redacted", ()):
            raise NotRecordedError("the response was redacted")
        call: Call[R] = Call()
        if event.phase == "success":
            call.result = result_of(
                request.operation, self._run.document(event, "response"), payload
            )
        else:
            call.error, call.passes_through = error_like(payload), "raised_as" in payload
        scope.writer.append(
            kinds.PROVIDER_REPLAYED,
            {"run_id": event.run_id, "seq": event.seq},
            provider=provider,
            operation=request.operation,
            scenario=scope.scenario,
            episode=scope.episode,
            phase=event.phase,
        )
        return call


def _episode_spans(
    run: StoredRun,
) -> Iterator[tuple[tuple[object, ...], tuple[StoredRun, int, int]]]:
    """An episode's events lie together. Those of one that was cut short are passed over."""
    columns = "provider, scenario, episode, seq"
    for attempt in attempts_of(run):
        starts = {each[:3]: each[3] for each in attempt.select_of(kinds.SCENARIO_STARTED, columns)}
        for *key, seq in attempt.select_of(kinds.SCENARIO_OUTCOME, columns):
            if tuple(key) in starts:
                yield tuple(key), (attempt, starts[tuple(key)], seq)
