"""A provider's live object in the host's own process, and how its code is run."""

from collections.abc import Callable
from functools import cached_property, partial
from time import perf_counter_ns
from typing import Any, TypeVar

from worldforge_host.core.errors import ProviderTimeoutError
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.lifecycle import Reset, finish
from worldforge_host.portable.plugin_errors import plugin_code
from worldforge_host.portable.process import OwnDirectory
from worldforge_host.portable.time_limits import TimeLimits, call_with_deadline, notes_of_call
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.portable.waiting import OverdueError, wait_for
from worldforge_host.providers.notes import Note, NoteCollector

T = TypeVar("T")


class LoadTimeoutError(ProviderTimeoutError):
    """Building a provider or warming it up outlasted the load timeout."""


class CallTiming:
    """How long a call took, if it began, and the events that the provider emitted in it."""

    __slots__ = ("duration_ms", "notes")

    def __init__(self) -> None:
        self.duration_ms: float | None = None
        self.notes: list[Note] = []


def timed(invoke: Callable[[], object], timing: CallTiming) -> object:
    token = notes_of_call.set(timing.notes)
    started = perf_counter_ns()
    try:
        return invoke()
    finally:
        timing.duration_ms = (perf_counter_ns() - started) / 1e6
        notes_of_call.reset(token)


class Instance:
    """A provider's live object. With a timeout, calls run on threads and an overrun retires it."""

    is_in_process = True

    def __init__(self, target: Any, notes: NoteCollector, inputs: Inputs | None = None) -> None:
        self.target, self.notes, self.inputs = target, notes, inputs or Inputs()
        self.directory = OwnDirectory(self.inputs.reads)
        self.is_warmed = self._has_hung = False

    @property
    def is_retired(self) -> bool:
        return self._has_hung

    def close(self) -> None:
        """Release whatever the host has started for the instance."""

    def call(
        self,
        invoke: Callable[[], object],
        timing: CallTiming,
        limits: TimeLimits,
        mode: EvalMode | None,
    ) -> object:
        """Call one of the target's methods, as `Request.bind` gives it."""
        invoke = mode.guarded(self, invoke, "call") if mode else invoke
        if limits.call is None:
            return self.directory.run(timed, invoke, timing)
        # The thread gets a record of its own, which it may still change after a timeout.
        own, started = CallTiming(), perf_counter_ns()
        try:
            return self._call_with_timeout(limits, partial(timed, invoke, own))
        finally:
            waited_ms = (perf_counter_ns() - started) / 1e6
            timing.duration_ms = waited_ms if own.duration_ms is None else own.duration_ms
            timing.notes = list(own.notes)

    def run_reset(self, seed: int, limits: TimeLimits, mode: EvalMode | None) -> None:
        if self.reset:
            invoke = partial(self.reset, seed)
            self._call_with_timeout(limits, mode.guarded(self, invoke, "reset") if mode else invoke)

    def seed_generators(self, seed: int | None) -> None:
        """Repeat `seed_or_shift` in the instance's own process, if it has one."""

    def switch(self, mode: EvalMode, stage: str) -> None:
        mode.switch(self, stage)

    def warm_up(self, limits: TimeLimits) -> None:
        """Call the object's `warmup()`, if it has one, once."""
        if not self.is_warmed:
            self.is_warmed = True
            if callable(warmup := getattr(self.target, "warmup", None)):
                self.load(lambda: finish(warmup()), limits, "warmup()")

    def load(self, step: Callable[[], T], limits: TimeLimits, what: str) -> T:
        """Run a loading step under the load timeout. `what` names the step in the error."""
        step = partial(call_with_deadline, step, limits.load, limits.call)
        try:
            return self.directory.run(lambda: wait_for(step, limits.load))
        except OverdueError:
            self._has_hung = True
            raise LoadTimeoutError(f"{what} did not end within {limits.load:g} s") from None

    def _call_with_timeout(self, limits: TimeLimits, call: Callable[[], object]) -> object:
        try:
            call = partial(call_with_deadline, call, limits.call)
            return self.directory.run(wait_for, call, limits.call)
        except OverdueError:
            self._has_hung = True
            raise ProviderTimeoutError(f"no answer within {limits.call:g} s") from None

    @property
    def has_reset(self) -> bool:
        return callable(getattr(self.target, "reset", None))

    @cached_property
    def keeps_training_mode(self) -> bool:
        return self.has_flag("keeps_training_mode")

    @cached_property
    def owns_its_modules(self) -> bool:
        return self.has_flag("owns_its_modules")

    @cached_property
    def reset(self) -> Callable[[int], object] | None:
        method = getattr(self.target, "reset", None)
        return Reset(method, type(self.target).__name__) if callable(method) else None

    def has_flag(self, attribute: str) -> bool:
        with plugin_code():
            return getattr(self.target, attribute, False) is True
