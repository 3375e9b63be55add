"""A provider that lives in a child process, as the rest of the host sees it."""

import sys
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import attrs

from worldforge_host.core.errors import ProviderError, ProviderTimeoutError, WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.log.failures import rebuild_error
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError
from worldforge_host.portable.time_limits import CallTiming, TimeLimits
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.portable.waiting import OverdueError
from worldforge_host.portable.wire import unpack
from worldforge_host.providers.child import Child, ProviderCrashError
from worldforge_host.providers.instance import Instance, LoadTimeoutError, T
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import Provider

_SHAPE = ("name", "method", "capability", "keywords", "settings", "companion_of", "is_standalone")


def build_in_child(
    selection: Selection, inputs: Inputs, limits: TimeLimits, *, third_party: bool
) -> Provider:
    """Start a process, and have it build a provider. Raise `PluginError` if that fails."""
    order = {
        "name": selection.name,
        "options": selection.options,
        "given_as": selection.given_as,
        "limits": tuple(limits),
        "third_party": third_party,
        "path": None if selection.python else list(map(str, sys.path)),
        "operations": [{key: getattr(one, key) for key in _SHAPE} for one in OPERATIONS.values()],
    }
    try:
        instance = ChildInstance(Child(selection.python or sys.executable), inputs, limits)
    except OSError as error:
        raise PluginError(f"its Python cannot be started: {error}") from None
    try:
        fields = instance.ask_to_load("building it", "build", order)
    except BaseException as error:
        instance.close()
        if isinstance(error, LoadTimeoutError | ProviderCrashError):
            raise PluginError(str(error)) from None
        raise
    entry = Entry(**fields.pop("entry"))
    if file := fields.pop("file"):
        entry = attrs.evolve(entry, digest=digest_file(Path(file)))
    fields.setdefault("spec", ProviderProfileSpec(is_local=True))
    return Provider(instance=instance, entry=entry, **fields)


class ChildInstance(Instance):
    """Sends requests to a child, and turns its answers into values, errors, notes and inputs."""

    is_in_process = False

    def __init__(self, child: Child, inputs: Inputs, limits: TimeLimits) -> None:
        # Without a cycle of references, the child ends as soon as its provider is dropped.
        self._weak_self: ChildInstance = weakref.proxy(self)
        super().__init__(_Remote(self._weak_self), NoteCollector())
        self.inputs, self.limits, self._child = inputs, limits, child
        inputs.has_own_process = True
        self._stop = weakref.finalize(self, child.stop)

    @property
    def is_retired(self) -> bool:
        return self._child.has_ended

    def close(self) -> None:
        self._stop()

    def call(self, invoke: Any, timing: CallTiming, mode: EvalMode | None) -> object:
        request = "call", _checks_layers(mode), invoke.func.name, invoke.args, invoke.keywords
        return self._ask_in_time(request, timing)

    def run_reset(self, seed: int, mode: EvalMode | None) -> None:
        if self.reset:
            self._ask_in_time(("reset", _checks_layers(mode), seed), CallTiming())

    def seed_generators(self, seed: int | None) -> None:
        self._ask_in_time(("seed", seed), CallTiming())

    def switch(self, mode: EvalMode, stage: str) -> None:
        self.ask_to_load("finding its modules", "switch", mode.checks_layers, stage)

    def load(self, step: Callable[[], T], what: str) -> T:
        return step()  # It calls a `_RemoteMethod`, which has the timeout.

    @cached_property
    def reset(self) -> Callable[[int], object] | None:
        has_reset, instance = self.ask_to_load("reading reset", "check_reset"), self._weak_self
        return (lambda seed: instance.run_reset(seed, None)) if has_reset else None

    def ask_to_load(self, what: str, *request: object) -> Any:
        """Send a request under the load timeout. `what` names the step in the error."""
        try:
            return self._ask(request, self.limits.load, CallTiming())
        except OverdueError:
            message = f"{what} did not end within {self.limits.load:g} s{self._child.last_lines}"
            raise LoadTimeoutError(message) from None

    def _ask_in_time(self, request: tuple[object, ...], timing: CallTiming) -> Any:
        started = perf_counter()
        try:
            return self._ask(request, self.limits.call, timing)
        except OverdueError:
            message = f"no answer within {self.limits.call:g} s{self._child.last_lines}"
            raise ProviderTimeoutError(message) from None
        finally:
            if timing.duration_ms is None:
                timing.duration_ms = (perf_counter() - started) * 1000

    def _ask(self, request: tuple[object, ...], seconds: float | None, timing: CallTiming) -> Any:
        answer = self._child.ask(request, seconds)
        try:
            error, value, timing.duration_ms, news = unpack(*answer)
        except WorldForgeError as invalid:  # It has changed a result since it built it.
            raise ProviderError(f"invalid result: {invalid}") from None
        if news:
            timing.notes, unclaimed, opened = news
            self.notes.unclaimed.extend(unclaimed)
            for kind, what in opened:
                self.inputs.reads.add(kind, what)
        if error:
            raise _rebuilt(error)
        return value


def _checks_layers(mode: EvalMode | None) -> bool | None:
    return None if mode is None else mode.checks_layers


def _rebuilt(described: Any) -> Exception:
    ours = (NotConfiguredError, PluginError)
    kind = next((kind for kind in ours if kind.__name__ in described["raised_as"]), None)
    error = kind(described["message"]) if kind else rebuild_error(described)
    error.__cause__ = described["cause"] and _rebuilt(described["cause"])
    vars(error)["frames_in_child"] = described["frames"]
    error.add_note(f"In the provider's process:\n{described['traceback']}")
    return error


class _Remote:
    """A proxy for the provider's object, with the same attributes and methods."""

    def __init__(self, instance: ChildInstance) -> None:
        self._instance = instance
        self._missing: set[str] = set()

    def __getattr__(self, name: str) -> object:
        if not (name.startswith("_") or name in self._missing):
            kind, value = self._instance.ask_to_load(f"reading {name}", "get", name)
            if kind != "missing":
                vars(self)[name] = value if kind == "value" else _RemoteMethod(self._instance, name)
                return vars(self)[name]
            self._missing.add(name)
        raise AttributeError(name)


@attrs.frozen
class _RemoteMethod:
    instance: ChildInstance
    name: str

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.instance.ask_to_load(f"{self.name}()", "load", self.name, arguments, keywords)
