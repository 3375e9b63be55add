"""0.5's pytest plugin: a test that is marked as costly runs only when a flag asks for it.

pytest loads this wherever the host is installed, so it imports nothing at first and leaves a
project's own flags and markers alone.
"""

import sys
from argparse import ArgumentError
from collections.abc import Generator, Iterator
from contextlib import suppress

import pytest

_NEEDS = {
    "live": "a live provider",
    "network": "the network",
    "gpu": "a GPU",
    "robotics": "a robot or its simulator",
    "credentialed": "credentials",
}
_PROFILE = "provider_profile"
_GATED = pytest.StashKey[set[str]]()


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, None, None]:
    """Add the flags after the project's own. If it has `--run-gpu`, it gates `gpu` itself."""
    yield
    gated = early_config.stash[_GATED] = set()
    for marker, need in _NEEDS.items():
        with suppress(ValueError, ArgumentError):
            parser.addoption(f"--run-{marker}", action="store_true", help=f"run tests of {need}")
            gated.add(marker)
    with suppress(ValueError, ArgumentError):
        parser.addoption("--provider-profile", metavar="NAME", help="run tests of this runtime")
        gated.add(_PROFILE)


def pytest_configure(config: pytest.Config) -> None:
    """Declare the markers, for `--strict-markers`."""
    for marker, need in _NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {need}")
    config.addinivalue_line("markers", f"{_PROFILE}(name): needs that runtime to be configured")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Skip each marked test that no flag asks for."""
    gated = config.stash.get(_GATED, {*_NEEDS, _PROFILE})
    if "worldforge" not in sys.modules:  # Projects that never knew 0.5 use `gpu` and the like too.
        gated = gated & {"live", _PROFILE}
    for item in items:
        if reasons := list(_reasons_to_skip(item, gated)):
            item.add_marker(pytest.mark.skip(reason="; ".join(reasons)))


def _reasons_to_skip(item: pytest.Item, gated: set[str]) -> Iterator[str]:
    for mark in item.iter_markers():
        if mark.name not in gated:
            continue
        if mark.name != _PROFILE:
            if not item.config.getoption(f"run_{mark.name}", False):
                yield f"needs --run-{mark.name}"
        elif (name := str(*mark.args[:1])) != item.config.getoption(_PROFILE, None):
            yield f"needs --provider-profile {name}"
        else:
            from worldforge_host import provider_profile_skip_reason

            yield from filter(None, [provider_profile_skip_reason(name)])
