"""The recorder. Every call to a provider is made here: timed, validated and appended, once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic

from event_store import BlobRef, TooLargeError, is_small_array
from worldforge_host.core.errors import CannotBatchError, ProviderError, WorldForgeError, describe
from worldforge_host.log.events import PROVIDER_CALL, PROVIDER_NOTE, CallPayload, InputsMapped
from worldforge_host.log.failures import common_types_of, log_failure
from worldforge_host.log.journal import Invocation, Journal, Scope
from worldforge_host.log.observers import EventHandler, ProviderEvent
from worldforge_host.portable.generators import seed_generators
from worldforge_host.portable.time_limits import CallTiming, timed
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.providers.instance import Instance
from worldforge_host.providers.notes import MappingNote
from worldforge_host.providers.operations import ACT
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.requests import Operation, R, Request

INVALID_RESULT = "invalid result"

_WARMUP = {"warmup": True}
_log = logging.getLogger("worldforge")


class RequestTooLargeError(WorldForgeError):
    """A request is too large to log, so it was not sent. The provider is not at fault."""


class CallResult(CallTiming, Generic[R]):
    """The result or error of one call. A call that never started has no duration.

    If `passes_through`, the caller gets the error itself. Otherwise a `ProviderError` wraps it.
    """

    __slots__ = ("error", "instance", "passes_through", "result")

    def __init__(self, instance: Instance | None = None) -> None:
        self.result: R | None = None
        self.error: BaseException | None = None
        self.passes_through = False
        self.duration_ms = None
        self.instance = instance
        self.notes = []

    def fail(self, error: BaseException, provider: Provider, operation: Operation[R]) -> None:
        is_own = self.instance and operation.name in provider.raises_own_errors
        self.error = error
        self.passes_through = isinstance(error, Exception if is_own else ProviderError)


class Recorder:
    """Makes calls and logs them. `timeout` bounds each, in seconds."""

    makes_calls = True

    def __init__(
        self, journal: Journal, timeout: float | None, event_handler: EventHandler | None
    ) -> None:
        self.journal = journal
        self.timeout = timeout
        self.event_handler = event_handler
        self.eval_mode: EvalMode | None = None

    @contextmanager
    def evaluating(self, invocation: Invocation, *, checks_layers: bool = True) -> Iterator[None]:
        """Run providers' torch modules in eval mode within the block, and then restore them."""
        # After a command, nobody is left to use the weights.
        mode = EvalMode(keeps_values=not invocation.command, checks_layers=checks_layers)
        outer, self.eval_mode = self.eval_mode, mode
        try:
            with mode:
                yield
        finally:
            self.eval_mode = outer

    def call(self, provider: Provider, request: Request[R], scope: Scope | None = None) -> R:
        """Make a call, by default in the current run. Return its result or raise its error."""
        if (operation := request.operation.name) not in provider.operations:
            raise ProviderError(f"provider {provider.name!r} does not support {operation}")
        scope = scope or self.journal.current_scope()
        if scope.batched_provider == provider.name:
            scope.fault = CannotBatchError("the suite calls the provider outside of run_episode")
            raise scope.fault
        try:
            call = self.record(scope, provider, request)
        finally:
            if scope.is_adhoc:  # No runner will commit it, and there may be no next call.
                scope.writer.flush()
        return _result_of(call, scope, provider.name)

    def bind_act(self, scope: Scope, provider: Provider) -> Callable[[Any], Any]:
        """Return `call` for an episode's steps, for an `act` that names no keywords.

        Most steps are a small array and a small array in return. They skip the general layers.
        """

        def in_full(observation: Any) -> Any:
            return self.call(provider, ACT.request_at_once({"observation": observation}), scope)

        instance, eval_mode = provider.instance, self.eval_mode
        if scope.is_adhoc or self.event_handler or not self.makes_calls or instance.is_retired:
            return in_full
        is_direct = instance.is_in_process and not any(provider.limits)
        run, unclaimed = instance.directory.run, instance.notes.unclaimed
        labels = PROVIDER_CALL, provider.name, ACT.name, scope.scenario, scope.episode, "success"
        append = scope.writer.array_appender(
            labels, ("request", "observation"), ("response", "action")
        )

        def act(observation: Any) -> Any:
            if not is_small_array(observation):
                return in_full(observation)
            call: CallResult[Any] = CallResult(instance)
            try:
                invoke: Any = partial(instance.target.act, observation.copy("K"))
                if not is_direct:
                    action: Any = instance.call(invoke, call, eval_mode)
                elif eval_mode:
                    action = run(timed, eval_mode.guarded(instance, invoke, "call"), call)
                else:
                    action = run(timed, invoke, call)
                if call.notes or unclaimed or not is_small_array(action):
                    call.result = _accepted(ACT.accept, action, ACT)
            except BaseException as error:
                call.fail(error, provider, ACT)
            if call.result is None and call.error is None:
                scope.last_call = append(call.duration_ms or 0.0, observation, action)
                return action.copy()
            request = scope.writer.put({"observation": observation}, inline=True)
            self._append(scope, provider.name, ACT, call, {"request": request})
            return _result_of(call, scope, provider.name)

        return act

    def record(
        self,
        scope: Scope,
        provider: Provider,
        request: Request[R],
        before: Callable[[], None] | None = None,
    ) -> CallResult[R]:
        """Make a call and log it. Only Ctrl-C and a failure of the log itself are raised.

        `before` is not timed. If it raises, the call fails with its error.
        """
        call: CallResult[R] = CallResult()
        try:
            blobs = {"request": request.stored_in(scope.writer)}
        except TooLargeError as error:
            blobs = {"request": scope.writer.put(request)}  # Logs a marker in place of the request.
            call.error, call.passes_through = RequestTooLargeError(str(error)), True
        else:
            try:
                if before is not None:
                    before()
                instance = call.instance = provider.live_instance()
                returned = instance.call(request.bind(instance.target), call, self.eval_mode)
                call.result = _accepted(request.accept, returned, request.operation)
            except BaseException as error:
                call.fail(error, provider, request.operation)
        self._append(scope, provider.name, request.operation, call, blobs)
        return call

    def reset(self, scope: Scope, provider: Provider, seed: int) -> None:
        """Begin an episode: seed the global generators, and reset the provider."""
        seed_generators(seed)
        self.reset_provider(scope, provider, seed, is_seeded=True)

    def reset_provider(
        self, scope: Scope, provider: Provider, seed: int, *, is_seeded: bool = False
    ) -> None:
        try:
            instance = provider.live_instance()
        except ProviderError:  # The episode's first call will fail with the same error.
            return
        try:
            if is_seeded:
                instance.seed_generators(seed)
            instance.run_reset(seed, self.eval_mode)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            failure = ProviderError(f"reset() of {provider.name!r} failed: {describe(error)}")
            scope.last_provider_error = failure
            raise failure from error

    def warm_up(self, provider: Provider) -> None:
        """Call a provider's `warmup()` in eval mode. Seeking its modules is then not timed."""
        if self.eval_mode:
            provider.instance.switch(self.eval_mode, "warmup")
        provider.warm_up()
        if self.eval_mode:
            provider.instance.switch(self.eval_mode, "call")

    def _append(
        self,
        scope: Scope,
        provider: str,
        operation: Operation[R],
        call: CallResult[R],
        blobs: dict[str, BlobRef],
    ) -> None:
        writer = scope.writer
        if call.notes or (call.instance is not None and call.instance.notes.unclaimed):
            _append_notes(scope, provider, call)
        if call.result is not None:
            try:
                response = operation.encode(call.result)
                blobs["response"] = writer.put(
                    response, operation.is_logged_inline, whole=operation.keeps_response
                )
            except TooLargeError as error:
                call.result, call.passes_through = None, True
                call.error = ProviderError(f"{INVALID_RESULT} from {operation.name}: {error}")
        if call.result is not None:
            payload, phase = operation.payload(call.result), "success"
        else:
            assert call.error is not None
            failure, phase = log_failure(writer, call.error), "failure"
            payload = {"error_type": failure.error_type, "message": failure.message}
            if call.passes_through:
                payload["raised_as"] = common_types_of(call.error)
            blobs |= failure.blobs
        if scope.is_warmup:
            payload["warmup"] = True
        if scope.episodes:
            payload["episodes"] = scope.episodes
        scope.last_call = writer.append(
            PROVIDER_CALL,
            payload,
            provider=provider,
            operation=operation.name,
            scenario=scope.scenario,
            episode=scope.episode,
            phase=phase,
            duration_ms=call.duration_ms,
            blobs=blobs,
        )
        if self.event_handler is not None:
            _notify(self.event_handler, provider, operation.name, phase, payload, call)
        if isinstance(call.error, KeyboardInterrupt):
            raise call.error


def _append_notes(scope: Scope, provider: str, call: CallResult[R]) -> None:
    if call.instance is not None:
        call.notes[:0] = call.instance.notes.take_unclaimed()
    for note in call.notes:
        if not isinstance(note, MappingNote):
            append_note(scope, provider, note)
        elif (provider, note) not in scope.mappings:
            scope.mappings.add((provider, note))
            InputsMapped(
                provider=provider,
                scenario=scope.scenario,
                episode=scope.episode,
                inputs=list(map(list, note.inputs)),
                unused=list(note.unused),
                chunk_steps=note.chunk_steps,
            ).append_to(scope.writer)


def append_note(scope: Scope, provider: str, note: ProviderEvent) -> None:
    scope.writer.append(
        PROVIDER_NOTE,
        note.details() | _WARMUP if scope.is_warmup else note.details(),
        provider=provider,
        operation=note.operation,
        scenario=scope.scenario,
        episode=scope.episode,
        phase=note.phase,
        duration_ms=note.duration_ms,
    )


def _accepted(accept: Callable[[object], R], returned: object, operation: Operation[R]) -> R:
    try:
        return accept(returned)
    except WorldForgeError as error:
        raise ProviderError(f"{INVALID_RESULT} from {operation.name}: {error}") from None


def _result_of(call: CallResult[R], scope: Scope, provider: str) -> R:
    if call.result is not None:
        return call.result
    error = call.error
    assert error is not None
    if not call.passes_through:
        error = ProviderError(f"provider {provider!r} failed: {describe(error)}")
        error.__cause__ = call.error
    if not isinstance(error, RequestTooLargeError):
        scope.last_provider_error = error
    raise error


def _notify(
    handler: EventHandler,
    provider: str,
    operation: str,
    phase: str,
    payload: CallPayload,
    call: CallResult[R],
) -> None:
    """Give the forge's handler the provider's events, and one event for the call's end."""
    has_them = call.instance is not None and call.instance.notes.downstream == handler
    emitted = [note for note in call.notes if not isinstance(note, MappingNote)]
    events = [] if has_them else list(emitted)
    if all(note.phase != phase for note in emitted):
        end = ProviderEvent(provider, operation, phase, kind=PROVIDER_CALL)
        end.duration_ms, end.message = call.duration_ms, payload.get("message", "")
        events.append(end)
    for event in events:
        try:
            handler(event)
        except Exception as error:
            _log.warning("the event handler failed: %s", describe(error))
