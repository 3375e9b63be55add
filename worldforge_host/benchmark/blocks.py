"""Runs blocks. A block is the calls to one provider and operation, timed together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from event_store import RunWriter
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.workloads import Workload
from worldforge_host.core.errors import ProviderError, WorldForgeError
from worldforge_host.log.events import BenchmarkFinished, BenchmarkStarted, Event
from worldforge_host.log.failures import describe_safely
from worldforge_host.log.journal import Scope
from worldforge_host.log.observers import ProviderEvent
from worldforge_host.portable.waiting import abandon_thread
from worldforge_host.providers.late_inputs import LateInputs
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.recorder import CallResult, Recorder, append_note


class BlockRunner:
    def __init__(
        self, recorder: Recorder, writer: RunWriter, plan: BenchmarkPlan, planned_calls: int
    ) -> None:
        self._recorder = recorder
        self._writer = writer
        self._plan = plan
        self._on_progress = plan.invocation.on_progress
        self._warming = Scope(writer, is_warmup=True)
        self._planned_calls = planned_calls
        self._calls_made = 0
        self._warmup_errors: dict[str, str] = {}
        self._lock = threading.Lock()
        self._late_inputs = LateInputs()
        # Of the current block.
        self._errors = 0
        self._resetting_ms = 0.0
        # Log order cannot tell which call was the first: a cold call may finish last.
        self._first: CallResult[Any] | None = None

    def run(self, workload: Workload, iterations: int, warmup: int) -> None:
        provider, (name, operation) = workload.provider, workload.key
        self._commit(
            BenchmarkStarted(
                provider=name, operation=operation, iterations=iterations, warmup=warmup
            )
        )
        call = partial(self._call, workload, self._prepare(workload))
        threads, self._first = self._plan.concurrency, None
        run_on_threads(warmup, threads, partial(call, self._warming))
        # Store the requests before the clock starts, because that is slow.
        for request in workload.requests[:iterations]:
            request.stored_in(self._writer)
        self._late_inputs.log(self._writer, name, provider.inputs)
        self._writer.flush()

        self._errors, self._resetting_ms, reloaded_ms = 0, 0.0, provider.reloading_ms
        calls = partial(run_on_threads, iterations, threads, partial(call, Scope(self._writer)))
        # With no other code between the calls, the provider's directory is entered only once.
        is_alone = not (self._plan.on_sample or any(provider.limits))
        elapsed_ms = provider.instance.directory.run(calls) if is_alone else calls()
        elapsed_ms -= provider.reloading_ms - reloaded_ms + self._resetting_ms

        self._late_inputs.log(self._writer, name, provider.inputs)
        first = self._first
        self._commit(
            BenchmarkFinished(
                provider=name,
                operation=operation,
                duration_ms=elapsed_ms,
                iterations=iterations,
                errors=self._errors,
                first_call_ms=first.duration_ms if first and first.error is None else None,
            )
        )

    def _prepare(self, workload: Workload) -> Callable[[], None] | None:
        """Warm up and reset the provider. Return what must run before each call, if anything.

        If either step fails, so does each call: it would time loading, or a half-built model.
        """
        provider = workload.provider
        try:
            if provider.name not in self._warmup_errors:
                self._warm_up(provider)
            if message := self._warmup_errors.get(provider.name):
                raise ProviderError(f"warmup() of {provider.name!r} failed: {message}")
            if workload.is_queued:
                return partial(self._empty_queue, provider)
            # A provider may set up its memory only in `reset`, and for one number of rows.
            with suppress(WorldForgeError):  # A `reset` that takes more than a seed is not ours.
                provider.check_reset()
                self._recorder.reset_provider(self._warming, provider, 0)
        except ProviderError as error:
            return partial(_fail, str(error))
        return None

    def _warm_up(self, provider: Provider) -> None:
        """Call the provider's `warmup()` if it is cold, and log its events and its error."""
        name, instance = provider.name, provider.live_instance()
        try:
            self._recorder.warm_up(provider)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            message = self._warmup_errors[name] = describe_safely(error, self._writer.redactor)
            instance.notes(ProviderEvent(name, "warmup", "failure", message=message))
        for note in instance.notes.take_unclaimed():
            append_note(self._warming, name, note)

    def _empty_queue(self, provider: Provider) -> None:
        """Reset the provider, so that popping a queued action is not timed as inference."""
        started, reloaded_ms = perf_counter(), provider.reloading_ms
        try:
            self._recorder.reset_provider(self._warming, provider, 0)
        finally:
            spent_ms = (perf_counter() - started) * 1000
            self._resetting_ms += spent_ms - (provider.reloading_ms - reloaded_ms)

    def _call(
        self, workload: Workload, before: Callable[[], None] | None, scope: Scope, number: int
    ) -> None:
        request = workload.requests[(number - 1) % len(workload.requests)]
        call = self._recorder.record(scope, workload.provider, request, before)
        if number == 1 and self._first is None:
            self._first = call
        if call.error is not None or self._plan.on_sample or self._on_progress:
            with self._lock:
                self._errors += call.error is not None
                self._notify(scope, workload, number, call)

    def _notify(self, scope: Scope, workload: Workload, number: int, call: CallResult[Any]) -> None:
        provider, operation = workload.key
        if self._on_progress:
            self._calls_made += 1
            self._on_progress(f"{provider} {operation}", self._calls_made, self._planned_calls)
        if self._plan.on_sample and not scope.is_warmup:
            redactor = self._writer.redactor
            error = None if call.error is None else describe_safely(call.error, redactor)
            self._plan.on_sample(
                {
                    "provider": provider,
                    "operation": operation,
                    "iteration": number,
                    "latency_ms": call.duration_ms,
                    "error": error,
                    "succeeded": error is None,
                }
            )

    def _commit(self, event: Event) -> None:
        event.append_to(self._writer)
        self._writer.flush()


def _fail(message: str) -> None:
    raise ProviderError(message)


def run_on_threads(count: int, threads: int, work: Callable[[int], None]) -> float:
    """Call `work(1)` to `work(count)` on `threads` threads, and return the elapsed milliseconds.

    The first exception or Ctrl-C is raised at once, without waiting for a call that hangs.
    """
    numbers = iter(range(1, count + 1))
    if min(count, threads) > 1:
        return _run_on_pool(numbers, min(count, threads), work)
    started = perf_counter()
    for number in numbers:
        work(number)
    return (perf_counter() - started) * 1000


def _run_on_pool(numbers: Iterator[int], threads: int, work: Callable[[int], None]) -> float:
    go, stop = threading.Event(), threading.Event()
    endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def serve() -> None:
        go.wait()
        try:
            while not stop.is_set() and (number := next(numbers, None)):
                work(number)
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    pool = [threading.Thread(target=serve, daemon=True) for _ in range(threads)]
    try:
        for thread in pool:
            thread.start()
        started = perf_counter()
        go.set()
        for _ in pool:
            if failure := endings.get():
                raise failure
    except BaseException:
        stop.set()
        go.set()
        for thread in pool:
            abandon_thread(thread)
        raise
    return (perf_counter() - started) * 1000
