"""A block: calls to one provider and operation, between `benchmark.started` and `.finished`."""

import logging
import threading
from functools import partial
from typing import Any

from event_store import RunWriter
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.threads import share
from worldforge_host.benchmark.workloads import Workload
from worldforge_host.model import kinds
from worldforge_host.model.errors import describe
from worldforge_host.model.json_values import JSONDict
from worldforge_host.providers.recorder import Call, Recorder, append_note
from worldforge_host.recording.events import ProviderEvent
from worldforge_host.recording.journal import Scope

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
        self._first: Call[Any] | None = None
        self._lock = threading.Lock()

    def run(self, workload: Workload, iterations: int, warmup: int) -> None:
        self._commit(
            kinds.BENCHMARK_STARTED, workload, {"iterations": iterations, "warmup": warmup}
        )
        self._load(workload)
        threads, self._first = self._plan.concurrency, None
        share(warmup, threads, partial(self._call, self._warming, workload))
        # What is slow and is not a call is got out of the way before the clock starts.
        workload.request.stored_in(self._writer)
        self._writer.flush()
        self._errors, reloaded_ms = 0, workload.provider.reloading_ms
        elapsed_ms = share(iterations, threads, partial(self._call, self._counted, workload))
        elapsed_ms -= workload.provider.reloading_ms - reloaded_ms
        tally = {"iterations": iterations, "errors": self._errors, **self._first_call()}
        self._commit(kinds.BENCHMARK_FINISHED, workload, tally, elapsed_ms)

    def _first_call(self) -> JSONDict:
        """Calls are logged as they end, and on threads a cold first call ends late."""
        first = self._first
        return {"first_call_ms": first.duration_ms if first and first.error is None else None}

    def _load(self, workload: Workload) -> None:
        """Let the provider load. If it cannot, its calls will fail and be counted."""
        name = workload.provider.name
        instance = workload.provider.instances[workload.request.operation]
        try:
            instance.warm_up()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            message = self._writer.redactor.text(describe(error))
            _log.warning("warmup() of provider %r failed: %s", name, message)
            instance.notes(ProviderEvent(name, "warmup", "failure", message=message))
        for note in instance.notes.take_unclaimed():
            append_note(self._warming, name, note)

    def _call(self, scope: Scope, workload: Workload, number: int) -> None:
        call = self._recorder.record(scope, workload.provider, workload.request)
        if number == 1 and self._first is None:
            self._first = call
        if call.error is not None or self._plan.on_sample or self._on_progress:
            with self._lock:
                self._errors += call.error is not None
                self._tell(scope, workload, number, call)

    def _tell(self, scope: Scope, workload: Workload, number: int, call: Call[Any]) -> None:
        provider, operation = workload.provider.name, workload.request.operation
        if self._on_progress:
            self._calls_made += 1
            self._on_progress(f"{provider} {operation}", self._calls_made, self._planned_calls)
        if self._plan.on_sample and not scope.is_warmup:
            error = None if call.error is None else self._writer.redactor.text(describe(call.error))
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

    def _commit(
        self, kind: str, workload: Workload, payload: JSONDict, duration_ms: float | None = None
    ) -> None:
        self._writer.append(
            kind,
            payload,
            provider=workload.provider.name,
            operation=workload.request.operation,
            duration_ms=duration_ms,
        )
        self._writer.flush()
