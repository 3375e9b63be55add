"""Settings for every test in the repository, the plugins' included."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from worldforge_host import WorldForge

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Or each of the thousands of commands that the tests start would compile the host again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_configure(config):
    """A bare `pytest` leaves out the slow tests. With files or markers it runs them."""
    if config.args_source is not pytest.Config.ArgsSource.ARGS and not config.option.markexpr:
        config.option.markexpr = "not slow"


def pytest_sessionfinish(session):
    """A skip fails the run: a missing runtime must not pass for a working one."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    """Give each test its own working directory, and so its own default workspace."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.startswith(("WORLDFORGE_", "LEW", "LEROBOT_POLICY", "GROOT_", "SSH_")):
            monkeypatch.delenv(name)


@pytest.fixture
def forge():
    with WorldForge() as forge:
        yield forge
