"""Runs blocks. A block is the calls to one provider and operation, timed together."""

import itertools
import logging
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from event_store import RunWriter
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.workloads import Workload
from worldforge_host.core.errors import ProviderError
from worldforge_host.log.events import BenchmarkFinished, BenchmarkStarted, Event
from worldforge_host.log.failures import describe_safely
from worldforge_host.log.journal import Scope
from worldforge_host.log.observers import ProviderEvent
from worldforge_host.portable.waiting import abandon_thread
from worldforge_host.providers.late_inputs import LateInputs
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.recorder import CallResult, Recorder, append_note

_log = logging.getLogger("worldforge")


class BlockRunner:
    def __init__(
        self, recorder: Recorder, writer: RunWriter, plan: BenchmarkPlan, planned_calls: int
    ) -> None:
        self._recorder = recorder
        self._writer = writer
        self._plan = plan
        self._on_progress = plan.invocation.on_progress
        self._counted = Scope(writer)
        self._warming = Scope(writer, is_warmup=True)
        self._planned_calls = planned_calls
        self._calls_made = 0
        self._errors = 0
        self._reset: Callable[[], None] | None = None
        self._resetting_ms = 0.0
        self._first: CallResult[Any] | None = None
        self._lock = threading.Lock()
        self._late_inputs = LateInputs()

    def run(self, workload: Workload, iterations: int, warmup: int) -> None:
        provider, operation = workload.key
        self._commit(
            BenchmarkStarted(
                provider=provider, operation=operation, iterations=iterations, warmup=warmup
            )
        )
        self._load(workload)
        if not workload.is_queued:
            self._begin_episode(workload.provider)
        threads, self._first = self._plan.concurrency, None
        self._reset = partial(self._empty_queue, workload.provider) if workload.is_queued else None
        run_on_threads(warmup, threads, partial(self._call, self._warming, workload))
        # Store the requests before the clock starts, because that is slow.
        for request in workload.requests[:iterations]:
            request.stored_in(self._writer)
        self._late_inputs.log(self._writer, provider, workload.provider.inputs)
        self._writer.flush()
        self._errors, self._resetting_ms, reloaded_ms = 0, 0.0, workload.provider.reloading_ms
        calls = partial(
            run_on_threads, iterations, threads, partial(self._call, self._counted, workload)
        )
        # With no other code between the calls, the provider's directory is entered only once.
        is_alone = not (self._plan.on_sample or any(workload.provider.limits))
        directory = workload.provider.instance.directory
        elapsed_ms = directory.run(calls) if is_alone else calls()
        elapsed_ms -= workload.provider.reloading_ms - reloaded_ms + self._resetting_ms
        self._late_inputs.log(self._writer, provider, workload.provider.inputs)
        self._commit(
            BenchmarkFinished(
                provider=provider,
                operation=operation,
                duration_ms=elapsed_ms,
                iterations=iterations,
                errors=self._errors,
                first_call_ms=self._first_call_ms(),
            )
        )

    def _first_call_ms(self) -> float | None:
        """Return the first call's latency. Log order cannot tell: a cold call may finish last."""
        first = self._first
        return first.duration_ms if first and first.error is None else None

    def _load(self, workload: Workload) -> None:
        """Warm up the provider. If that fails, its calls will fail and be counted."""
        name = workload.provider.name
        instance = workload.provider.instance
        try:
            self._recorder.warm_up(workload.provider)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            message = describe_safely(error, self._writer.redactor)
            _log.warning("warmup() of provider %r failed: %s", name, message)
            instance.notes(ProviderEvent(name, "warmup", "failure", message=message))
        for note in instance.notes.take_unclaimed():
            append_note(self._warming, name, note)

    def _begin_episode(self, provider: Provider) -> None:
        """A provider may set up its memory only in `reset`, and for one number of rows."""
        try:
            self._recorder.reset_provider(self._warming, provider, 0)
        except ProviderError as error:
            _log.warning("%s", self._writer.redactor.text(str(error)))

    def _empty_queue(self, provider: Provider) -> None:
        """Reset the provider, so that popping a queued action is not timed as inference."""
        started, reloaded_ms = perf_counter(), provider.reloading_ms
        try:
            self._recorder.reset_provider(self._warming, provider, 0)
        finally:
            spent_ms = (perf_counter() - started) * 1000
            self._resetting_ms += spent_ms - (provider.reloading_ms - reloaded_ms)

    def _call(self, scope: Scope, workload: Workload, number: int) -> None:
        request = workload.requests[(number - 1) % len(workload.requests)]
        call = self._recorder.record(scope, workload.provider, request, self._reset)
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


def run_on_threads(count: int, threads: int, work: Callable[[int], None]) -> float:
    """Call `work(1)` to `work(count)` on `threads` threads, and return the elapsed milliseconds.

    The first exception or Ctrl-C is raised at once, without waiting for a call that hangs.
    """
    if min(count, threads) <= 1:
        started = perf_counter()
        for number in range(1, count + 1):
            work(number)
        return (perf_counter() - started) * 1000
    return _Threads(count, work).run(min(count, threads))


class _Threads:
    def __init__(self, count: int, work: Callable[[int], None]) -> None:
        self._count = count
        self._work = work
        self._numbers = itertools.count(1)
        self._go = threading.Event()
        self._endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def run(self, size: int) -> float:
        threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(size)]
        try:
            for thread in threads:
                thread.start()
            started = perf_counter()
            self._go.set()
            for _ in threads:
                if error := self._endings.get():
                    raise error
        except BaseException:
            self._count = 0
            self._go.set()
            for thread in threads:
                abandon_thread(thread)
            raise
        return (perf_counter() - started) * 1000

    def _serve(self) -> None:
        self._go.wait()
        try:
            while (number := next(self._numbers)) <= self._count:
                self._work(number)
        except BaseException as error:
            self._endings.put(error)
        else:
            self._endings.put(None)
