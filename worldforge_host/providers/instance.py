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
from worldforge_host.portable.time_limits import CallTiming, TimeLimits, call_with_deadline, timed
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.portable.waiting import OverdueError, wait_for
from worldforge_host.providers.notes import NoteCollector

T = TypeVar("T")


class LoadTimeoutError(ProviderTimeoutError):
    """Building a provider or warming it up outlasted the load timeout."""


class Instance:
    """A provider's live object. With a timeout, calls run on threads and an overrun retires it."""

    is_in_process = True

    def __init__(self, target: Any, notes: NoteCollector, inputs: Inputs | None = None) -> None:
        self.target, self.notes, self.inputs = target, notes, inputs or Inputs()
        self.directory = OwnDirectory(self.inputs.reads)
        self.limits = TimeLimits()
        self.is_warmed = self._has_hung = False

    @property
    def is_retired(self) -> bool:
        return self._has_hung

    def close(self) -> None:
        """Release whatever the host has started for the instance."""

    def call(self, invoke: Any, timing: CallTiming, mode: EvalMode | None) -> object:
        """Call one of the target's methods, as `Request.bind` gives it."""
        invoke = mode.guarded(self, invoke, "call") if mode else invoke
        if self.limits.call is None:
            return self.directory.run(timed, invoke, timing)
        # The thread gets a record of its own, which it may still change after a timeout.
        own, started = CallTiming(), perf_counter_ns()
        try:
            return self._call_with_timeout(partial(timed, invoke, own))
        finally:
            waited_ms = (perf_counter_ns() - started) / 1e6
            timing.duration_ms = waited_ms if own.duration_ms is None else own.duration_ms
            timing.notes = list(own.notes)

    def run_reset(self, seed: int, mode: EvalMode | None) -> None:
        if self.reset:
            invoke = partial(self.reset, seed)
            self._call_with_timeout(mode.guarded(self, invoke, "reset") if mode else invoke)

    def seed_generators(self, seed: int | None) -> None:
        """Repeat `seed_or_shift` in the instance's own process, if it has one."""

    def switch(self, mode: EvalMode, stage: str) -> None:
        mode.switch(self, stage)

    def warm_up(self) -> None:
        """Call the object's `warmup()`, if it has one, once."""
        if not self.is_warmed:
            if callable(warmup := getattr(self.target, "warmup", None)):
                self.load(lambda: finish(warmup()), "warmup()")
            self.is_warmed = True

    def load(self, step: Callable[[], T], what: str) -> T:
        """Run a loading step under the load timeout. `what` names the step in the error."""
        limits = self.limits
        step = partial(call_with_deadline, step, limits.load, limits.call)
        try:
            return self.directory.run(lambda: wait_for(step, limits.load))
        except OverdueError:
            self._has_hung = True
            raise LoadTimeoutError(f"{what} did not end within {limits.load:g} s") from None

    def _call_with_timeout(self, call: Callable[[], object]) -> object:
        seconds = self.limits.call
        try:
            return self.directory.run(wait_for, partial(call_with_deadline, call, seconds), seconds)
        except OverdueError:
            self._has_hung = True
            raise ProviderTimeoutError(f"no answer within {seconds:g} s") from None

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
        return Reset(self.target) if self.has_reset else None

    def has_flag(self, attribute: str) -> bool:
        with plugin_code():
            return getattr(self.target, attribute, False) is True
