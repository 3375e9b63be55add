"""Finds the installed distributions."""

import os
import sys
from collections.abc import Iterable

import importlib_metadata


def distributions(name: str | None = None) -> Iterable["importlib_metadata.IDistribution"]:
    # Python's path names a zip file that rarely exists. Trying to open it would import zipfile.
    path = [entry for entry in sys.path if os.path.exists(entry or ".")]  # noqa: PTH110 - Path.exists() may raise
    return importlib_metadata.distributions(name=name, path=path)
