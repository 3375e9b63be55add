"""The child's side of `child.Child`: builds one provider, and answers requests to it.

Like the folder `portable`, this file must run on Python 3.9 with nothing installed.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from worldforge_host.core.errors import message_of
from worldforge_host.portable import generators
from worldforge_host.portable.libraries import imported_versions
from worldforge_host.portable.lifecycle import Reset, finish
from worldforge_host.portable.loading import load
from worldforge_host.portable.option_texts import as_json
from worldforge_host.portable.option_values import has_host
from worldforge_host.portable.plugin_errors import PluginError, frames_of, plugin_code
from worldforge_host.portable.process import exit_if_forked, line_buffer_stdout
from worldforge_host.portable.reads import IMPORTED, Reads
from worldforge_host.portable.shapes import Shapes
from worldforge_host.portable.time_limits import CallTiming, TimeLimits, call_with_deadline, timed
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.portable.wire import Channel, Packer, unpack

_NEEDS_THE_HOST = "which needs worldforge-host to be installed for this Python too"
_COMMON_MODULES = ("builtins", "worldforge_host.core.errors", PluginError.__module__)


def serve(incoming: int, outgoing: int, control: int, lifeline: int) -> None:
    del sys.argv[1:]
    line_buffer_stdout()
    for descriptor in (incoming, outgoing, control, lifeline):
        os.set_inheritable(descriptor, False)
    # A fork that held the pipes open would hide a crash from the parent.
    os.register_at_fork(after_in_child=partial(_disconnect, outgoing))
    server = _Server()
    threading.Thread(target=server.accept_channels, args=[control], daemon=True).start()
    server.answer_all(Channel(incoming, outgoing))


def _disconnect(descriptor: int) -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor, inheritable=False)


class _Server:
    """Each method `do_VERB` answers the request of that name."""

    def __init__(self) -> None:
        self.target: Any = None
        self.keeps_training_mode = self.owns_its_modules = False
        self._reads = Reads()
        Reads.current, self._process_id = self._reads, os.getpid()
        self._limits = TimeLimits()
        self._take_unclaimed: Callable[[], list[Any]] = list
        self._reset: Reset | None = None
        self._eval_mode: EvalMode | None = None
        self._lock = threading.Lock()

    def accept_channels(self, control: int) -> None:
        """Serve each further pair of pipes on a thread, for calls that overlap in time."""
        with suppress(OSError), socket.socket(fileno=control) as connection:
            while pipes := socket.recv_fds(connection, 1, 2)[1]:
                channel = Channel(pipes[0], pipes[1])
                threading.Thread(target=self.answer_all, args=[channel], daemon=True).start()

    def answer_all(self, channel: Channel) -> None:
        with suppress(EOFError, BrokenPipeError):
            while True:
                channel.send(self._answer(channel.receive()))

    def _answer(self, request: tuple[Any, memoryview]) -> list[Any]:
        timing, value, failure = CallTiming(), None, None
        try:
            verb, *arguments = unpack(*request)
            value = getattr(self, f"do_{verb}")(timing, *arguments)
        except BaseException as error:
            verb, failure = None, error
        exit_if_forked(self._process_id, failure)
        news = timing.notes, self._take_unclaimed(), self._reads.take()
        rest = timing.duration_ms, news if any(news) else None
        try:
            packer = Packer(is_answer=True, keeps_tensors=verb != "call")
            return packer.message(None if failure is None else _described(failure), value, *rest)
        except Exception as error:
            return Packer(is_answer=True).message(_described(error), None, *rest)

    def do_build(self, _: Any, order: dict[str, Any]) -> dict[str, Any]:
        self._limits = TimeLimits(*order["limits"])
        sys.path[:] = order["path"] or sys.path
        generators.seed_generators(generators.BUILDING_SEED)
        with self._reads.building():
            described: dict[str, Any] = self._loading(partial(self._build, order))
        self.keeps_training_mode = getattr(self.target, "keeps_training_mode", False) is True
        self.owns_its_modules = getattr(self.target, "owns_its_modules", False) is True
        if not order["path"]:  # Another interpreter, of which the parent knows nothing.
            for package in (*imported_versions(), "python {}.{}.{}".format(*sys.version_info)):
                if not package.startswith("worldforge-host "):  # That is the parent's copy.
                    self._reads.add(IMPORTED, package)
        return described

    def _build(self, order: dict[str, Any]) -> dict[str, Any]:
        if has_host():
            from worldforge_host.providers.building import build_for_parent

            instance, described = build_for_parent(order)
            self.target, self._take_unclaimed = instance.target, instance.notes.take_unclaimed
            return described
        reference, wanted = order["name"], order["given_as"]
        if ":" not in reference:
            raise PluginError(f"it is a plugin, {_NEEDS_THE_HOST}")
        shapes = Shapes({one["name"]: SimpleNamespace(**one) for one in order["operations"]})
        name, (target, module) = reference.rpartition(":")[2], load(reference)
        factory = shapes.factory_of(name, target, order["options"], wanted)
        generators.restore_rng_state(module)
        made = factory()
        with plugin_code():
            self.target, offered = shapes.served_by(
                made, wanted, module if made is target else None
            )
            own_name = getattr(made, "name", None)
        if not (operations := [one for one in offered if shapes.operations[one].is_standalone]):
            raise PluginError(f"it serves only {', '.join(offered)}, {_NEEDS_THE_HOST}")
        return {
            "name": own_name if isinstance(own_name, str) and own_name.strip() else name,
            "entry": {"name": name, "target": reference},
            "file": getattr(module, "__file__", None),
            "operations": operations,
            "keywords": shapes.keywords_of(self.target, operations),
            "options": as_json(factory.options),
            "option_texts": factory.texts,
            "given_as": wanted,
        }

    def do_get(self, _: Any, name: str) -> tuple[str, object]:
        try:
            value = self._loading(partial(getattr, self.target, name))
        except AttributeError:
            return "missing", None
        return ("method", None) if callable(value) else ("value", value)

    def do_load(self, _: Any, method: str, arguments: Any, keywords: Any) -> object:
        """Call a method such as `warmup`, under the load timeout."""
        call = partial(getattr(self.target, method), *arguments, **keywords)
        return self._loading(lambda: finish(call()) if method == "warmup" else call())

    def do_call(
        self, timing: Any, checks_layers: bool | None, method: str, arguments: Any, keywords: Any
    ) -> object:
        call = partial(getattr(self.target, method), *arguments, **keywords)
        guarded = self._guarded(call, checks_layers, "call")
        return call_with_deadline(partial(timed, guarded, timing), self._limits.call)

    def do_check_reset(self, _: Any) -> bool:
        if callable(getattr(self.target, "reset", None)):
            self._reset = Reset(self.target)
        return self._reset is not None

    def do_reset(self, _: Any, checks_layers: bool | None, seed: int) -> None:
        assert self._reset is not None
        guarded = self._guarded(partial(self._reset, seed), checks_layers, "reset")
        call_with_deadline(guarded, self._limits.call)

    def do_switch(self, _: Any, checks_layers: bool, stage: str) -> None:
        self._guarded(list, checks_layers, stage)

    def do_seed(self, _: Any, seed: int | None) -> None:
        generators.seed_or_shift(seed)

    def _loading(self, step: Callable[[], Any]) -> Any:
        return call_with_deadline(step, self._limits.load, self._limits.call)

    def _guarded(
        self, call: Callable[[], object], checks_layers: bool | None, stage: str
    ) -> Callable[[], object]:
        """Follow the parent's eval mode. Outside of one, `checks_layers` is `None`."""
        with self._lock:
            if checks_layers != (self._eval_mode and self._eval_mode.checks_layers):
                if self._eval_mode:
                    self._eval_mode.close()
                self._eval_mode = None
                if checks_layers is not None:
                    self._eval_mode = EvalMode(keeps_values=False, checks_layers=checks_layers)
        return self._eval_mode.guarded(self, call, stage) if self._eval_mode else call


def _described(error: BaseException, has_cause: bool = True) -> dict[str, Any]:
    kind, cause = type(error), error.__cause__ if has_cause else None
    return {
        "error_type": kind.__name__,
        "message": message_of(error),
        "raised_as": [base.__name__ for base in kind.__mro__ if base.__module__ in _COMMON_MODULES],
        "frames": frames_of(error),
        "traceback": "".join(traceback.format_tb(error.__traceback__)),
        "cause": None if cause is None else _described(cause, has_cause=False),
    }
