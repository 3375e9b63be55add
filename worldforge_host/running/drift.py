"""Sending a run's recorded requests to a provider, and logging where its answers differ."""

from collections.abc import Iterator
from functools import cached_property

from event_store import Row, StoredRun
from worldforge_host.core.errors import ProviderError, WorldForgeError
from worldforge_host.log.events import (
    Difference,
    DriftCompared,
    DriftFinding,
    ScenarioStarted,
    call_payload,
)
from worldforge_host.log.failures import describe_safely
from worldforge_host.log.headers import DriftHeader, EvaluationHeader, Tolerance
from worldforge_host.log.journal import Invocation, Scope
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.log.runs import attempts_of, citing, header_of, header_type_of, info_of
from worldforge_host.log.seeds import reset_seed
from worldforge_host.portable.generators import preserving_rng_state
from worldforge_host.providers.behaviour import events_of
from worldforge_host.providers.differences import compare_responses
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.session import Session
from worldforge_host.running.recorded_calls import (
    NotRecordedError,
    call_counts,
    exact_document,
    paged_events,
)


class Drift:
    def __init__(
        self,
        run: StoredRun,
        session: Session,
        provider: str,
        recorded: str | None,
        tolerance: Tolerance,
    ) -> None:
        """`recorded` names the provider whose calls to send, if the run had several."""
        self._run, self._tolerance = run, tolerance
        # Once an episode has diverged from its recording, the finding for its remaining calls.
        self._rest_of_episode: DriftFinding | None = None
        self._recorder, self._provider = session.recorder, session.providers.get(provider)
        counts = call_counts(run)
        self._recorded = _recorded_provider_name(sorted(counts), recorded, self._provider)
        operations = counts[self._recorded]
        if lacking := operations.keys() - set(self._provider.operations):
            raise WorldForgeError(f"provider {provider!r} does not support {min(lacking)}")
        info = info_of(run, header_type_of(run))
        if isinstance(info.header, EvaluationHeader):
            self._provider.check_reset()
        then = (record for record in info.header.built_providers if record.name == self._recorded)
        self._header = DriftHeader(
            parent=citing(run),
            providers=[session.providers.describe(self._provider)],
            recorded_provider=next(then, ProviderRecord(name=self._recorded)),
            recorded_complete=info.is_complete,
            operations=sorted(operations),
            call_count=operations.total(),
            tolerance=tolerance,
            record="full" if info.header.keeps_arrays else "digests",
            timeout_seconds=self._recorder.timeout,
        )
        for operation in operations:
            self._require_same_requests(operation)

    def _require_same_requests(self, operation: str) -> None:
        """Refuse a provider that a suite would have sent other requests."""
        recorded = self._header.recorded_provider.keywords.get(operation, {})
        if missing := self._provider.keywords.get(operation, {}).keys() - recorded.keys():
            raise WorldForgeError(
                f"provider {self._provider.name!r} takes {min(missing)}, which was not logged, "
                f"as {self._recorded!r} does not take it"
            )
        now = self._provider.settings_for(OPERATIONS[operation])
        for name, then in self._header.recorded_provider.settings.get(operation, {}).items():
            if now[name] != then:
                raise WorldForgeError(
                    f"provider {self._provider.name!r} has a {name} of {now[name]}, and the "
                    f"requests were made for the {then} of {self._recorded!r}"
                )

    def run(self, invocation: Invocation) -> str:
        done = 0
        with (
            preserving_rng_state(),
            self._recorder.evaluating(invocation),
            self._recorder.journal.run(self._header, invocation) as writer,
        ):
            for event in self._events():
                scope = Scope(writer, event.scenario, event.episode)
                scope.episodes = call_payload(event).get("episodes")
                if event.kind == ScenarioStarted.kind:
                    self._reset(scope, ScenarioStarted.from_row(event))
                    continue
                found = self._rest_of_episode or self._compare(scope, event)
                DriftCompared(
                    provider=self._provider.name,
                    operation=event.operation,
                    scenario=event.scenario,
                    episode=event.episode,
                    phase=_phase_of(found),
                    run_id=event.run_id,
                    seq=event.seq,
                    **found,
                ).append_to(writer)
                if invocation.on_progress:
                    invocation.on_progress(
                        self._provider.name, done := done + 1, self._header.call_count
                    )
        return writer.run_id

    def _events(self) -> Iterator[Row]:
        wanted = events_of(self._run, self._recorded, ScenarioStarted.kind)
        for attempt in attempts_of(self._run):
            yield from paged_events(attempt, range(1, attempt.head.seq + 1), wanted, self._recorded)

    @cached_property
    def _evaluation(self) -> EvaluationHeader:
        return header_of(self._run, EvaluationHeader)

    def _reset(self, scope: Scope, started: ScenarioStarted) -> None:
        if started.episode % self._evaluation.num_envs:  # A wave has one reset.
            return
        seed = reset_seed(self._evaluation, self._recorded, started.scenario, started.episode)
        self._rest_of_episode = None
        try:
            self._recorder.reset(scope, self._provider, seed)
        except ProviderError as error:
            now = describe_safely(error, scope.writer.redactor).removeprefix("ProviderError: ")
            first: Difference = {"field": "(reset)", "recorded": "success", "answered": now}
            self._rest_of_episode = {"first": first}

    def _unsent(self, reason: str) -> DriftFinding:
        if self._provider.has_memory:
            self._rest_of_episode = {"reason": "the provider missed an earlier call of the episode"}
        return {"reason": reason}

    def _compare(self, scope: Scope, event: Row) -> DriftFinding:
        payload, operation = call_payload(event), OPERATIONS[event.operation or ""]
        try:
            arguments = exact_document(self._run, event, "request")
        except NotRecordedError as error:
            return self._unsent(str(error))
        call = self._recorder.record(
            scope, self._provider, self._provider.request(operation, arguments)
        )
        try:
            recorded = exact_document(self._run, event, "response")
        except NotRecordedError as error:
            return {"reason": str(error)}
        if payload.get("error_type") == "KeyboardInterrupt":
            return {"reason": "the call was interrupted"}
        if recorded is not None and call.result is not None:
            return compare_responses(recorded, operation.encode(call.result), self._tolerance)
        if payload.get("error_type") == type(call.error).__name__:
            return {"both_failed": True}
        then = "success" if recorded else f"{payload['error_type']}: {payload['message']}"
        now = describe_safely(call.error, scope.writer.redactor) if call.error else "success"
        return {"first": {"field": "(outcome)", "recorded": then, "answered": now}}


def _phase_of(found: DriftFinding) -> str:
    if "reason" in found:
        return "not_comparable"
    return "differs" if "first" in found else "same"


def _recorded_provider_name(names: list[str], asked: str | None, provider: Provider) -> str:
    if not names:
        raise WorldForgeError("the run made no calls")
    guesses = names if len(names) == 1 else [provider.name, provider.entry.name]
    for name in [asked] if asked else guesses:
        if name in names:
            return name
    raise WorldForgeError(
        f"choose the provider whose calls to send, with --from: {', '.join(names)}"
    )
