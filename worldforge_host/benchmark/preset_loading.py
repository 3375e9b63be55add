"""Finds the installed presets, and reads their input and budget files."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget
from worldforge_host.benchmark.files import SourceFile, read_budget_file, read_inputs_file
from worldforge_host.benchmark.presets import BenchmarkPreset
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import type_name
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry
from worldforge_host.portable.plugin_errors import PluginError, plugin_code
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs

T = TypeVar("T")


def build_preset(entry: Entry) -> BenchmarkPreset:
    preset = entry.load()
    if callable(preset):
        with plugin_code():
            preset = preset()
    if not isinstance(preset, BenchmarkPreset):
        raise PluginError(f"it gives {type_name(preset)}, not a BenchmarkPreset")
    return attrs.evolve(preset, name=entry.name) if entry.distribution else preset


def load_preset(catalog: Catalog, name: str) -> BenchmarkPreset:
    entry = catalog.find("preset", name)
    if entry is None:
        raise WorldForgeError(f"unknown preset {name!r}. {catalog.hint('preset')}")
    try:
        return build_preset(entry)
    except PluginError as error:
        raise WorldForgeError(error.naming("preset", name, entry.distribution)) from error


def inputs_file_of(preset: BenchmarkPreset) -> SourceFile[BenchmarkInputs] | None:
    return _data_file(preset, preset.inputs_file, read_inputs_file)


def budget_file_of(preset: BenchmarkPreset) -> SourceFile[list[BenchmarkBudget]] | None:
    return _data_file(preset, preset.budget_file, read_budget_file)


def list_presets() -> tuple[BenchmarkPreset, ...]:
    """Return the presets that load, the host's own first. `wf plugins` explains the others."""
    presets = []
    for entry in Catalog().entries("preset"):
        with suppress(PluginError):
            presets.append(build_preset(entry))
    return tuple(presets)


def get_preset(name: str) -> BenchmarkPreset:
    """Return an installed preset, or raise `WorldForgeError` with the names that there are."""
    return load_preset(Catalog(), name)


def load_preset_inputs(preset: BenchmarkPreset) -> BenchmarkInputs | None:
    """Read a preset's inputs, if it has an input file."""
    file = inputs_file_of(preset)
    return file.value if file else None


def load_preset_budgets(preset: BenchmarkPreset) -> list[BenchmarkBudget]:
    """Read a preset's budgets. Without a budget file there are none."""
    file = budget_file_of(preset)
    return file.value if file else []


def _data_file(
    preset: BenchmarkPreset, name: str | None, read: Callable[[Path], SourceFile[T]]
) -> SourceFile[T] | None:
    if name is None or preset.data_directory is None:
        return None
    # The package's location is a host path, so cite the file under a fixed prefix.
    return attrs.evolve(read(preset.data_directory / name), path=f"benchmark_presets/_data/{name}")
