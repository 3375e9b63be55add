"""Programs that look for a feature of 0.5 before they use it."""

import importlib.util

import pytest

import worldforge


def test_a_retired_module_has_no_spec_and_its_error_has_its_name():
    assert importlib.util.find_spec("worldforge.observability") is None
    with pytest.raises(ModuleNotFoundError, match=r"0\.5") as raised:
        importlib.import_module("worldforge.observability")
    assert raised.value.name == "worldforge.observability"


def test_dir_lists_only_what_can_be_had():
    with worldforge.WorldForge() as forge:
        members = {name: getattr(forge, name) for name in dir(forge)}
    assert "embed" in members
    assert "doctor" not in members
