import os

import pytest

from support.plugins import PluginSite


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    """A folder of installed distributions, seen by this process and by those that it starts."""
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return PluginSite(folder)
