"""Exported names are in the manual's prose or tables. An example alone explains nothing."""

import importlib
import re

import pytest

from support import manual

MODULES = [
    "worldforge_host",
    "worldforge_host.reading",
    "worldforge_host.testing",
    "worldforge_suite_standard.datasets",
]
UPGRADE_NOTES = {"CHANGELOG.md", "from-0.5.md"}


def quoted_names():
    pages = manual.REPOSITORY.glob("docs/**/*.md")
    text = "\n".join(page.read_text("utf-8") for page in pages if page.name not in UPGRADE_NOTES)
    prose = re.sub(r"(?s)```.*?```", "", text)
    return {name for span in re.findall(r"`([^`]+)`", prose) for name in re.findall(r"\w+", span)}


@pytest.mark.parametrize("module", MODULES)
def test_every_exported_name_is_in_the_manual(module):
    assert set(importlib.import_module(module).__all__) - quoted_names() == set()
