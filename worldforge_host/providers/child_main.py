"""The program that runs a provider in a process of its own, and answers `child.Child`.

It needs only Python 3.9 and the folder `portable`. Where the host's dependencies are installed
too, it can build any provider, and elsewhere one with a plain `act`, `act_batch` or `rollout`.
"""

from __future__ import annotations

import importlib.util
import os
import sys


def _mount(package: str, *, is_whole: bool) -> None:
    """Make the parent's copy of a package importable here, and nothing else of its environment."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    spec = importlib.util.spec_from_file_location(package, f"{root}/{package}/__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules[package] = importlib.util.module_from_spec(spec)
    if is_whole:
        spec.loader.exec_module(sys.modules[package])


if __name__ == "__main__":
    sys.path[:] = [
        entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))
    ]
    needed = ("worldforge_host", "lazy_loader", "orjson")
    has_host = sys.version_info >= (3, 11) and all(map(importlib.util.find_spec, needed))
    for name in ("event_store", "worldforge_host"):
        _mount(name, is_whole=has_host)
    importlib.import_module("worldforge_host.providers.child_server").serve(*map(int, sys.argv[1:]))
