"""The hooks that a module in the `worldforge` entry-point group may implement."""

from collections.abc import Callable
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("worldforge")
hookimpl = pluggy.HookimplMarker("worldforge")

Register = Callable[[str, object], None]


@hookspec
def register_providers(register: Register) -> None:
    """Call `register(name, target)` for each provider.

    A target is what an entry point would name, or `"module:attr"` to import it only when used.
    """


@hookspec
def register_suites(register: Register) -> None:
    """Call `register(name, target)` for each suite."""


@hookspec
def register_presets(register: Register) -> None:
    """Call `register(name, target)` for each `BenchmarkPreset`."""


@hookspec
def register_executors(register: Register) -> None:
    """Call `register(name, target)` for each way of running episodes elsewhere.

    The target is called with `workers` and `scheduler`, either of which may be `None`. It returns
    a context manager that gives a `concurrent.futures.Executor`. A future that fails counts as a
    lost try of its episode, and one that is cancelled ends the run.
    """


@hookspec
def register_commands(register: Register) -> None:
    """Call `register(name, target)` for each `wf` command.

    The target is a function whose parameters Typer can read, or a `typer.Typer` of subcommands.
    """


@hookspec(firstresult=True)
def claim_model(model: object) -> tuple[str, object] | None:
    """Recognise a model that is given in place of a provider: a file's `Path`, or a live object.

    Return the name of the provider that runs it, and the value for its option `checkpoint`.
    Return `None` for any other model, without importing a large library.
    """


@hookspec
def event_committed(event: Any) -> None:
    """Observe a `ProviderEvent` after it is committed. Each observer gets its own copy."""
