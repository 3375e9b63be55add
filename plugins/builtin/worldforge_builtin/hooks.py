"""Registers the presets. Every run imports this module, so they are named and not imported."""

from collections.abc import Callable

from worldforge_host import hookimpl

_PRESETS = ("mock-smoke", "parser-overhead", "prepared-host", "release-evidence")


@hookimpl
def register_presets(register: Callable[[str, object], None]) -> None:
    for name in _PRESETS:
        register(name, f"worldforge_builtin.benchmark_presets:{name.replace('-', '_').upper()}")
