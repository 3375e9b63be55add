"""The installed benchmark presets."""

from collections.abc import Sequence
from contextlib import suppress

from worldforge_host.benchmark.presets import (
    budget_file_of,
    build_preset,
    inputs_file_of,
    load_preset,
    readiness,
)
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import PluginError
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.inputs.json_files import parse_json
from worldforge_host.model.benchmark_inputs import BenchmarkInputs
from worldforge_host.model.budgets import BenchmarkBudget
from worldforge_host.model.errors import ProviderUnavailableError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.presets import BenchmarkPreset
from worldforge_host.providers.roster import Roster


def list_presets() -> tuple[BenchmarkPreset, ...]:
    """Return the presets that load, the host's own first. `wf plugins` explains the others."""
    presets = []
    for entry in Catalog().entries("preset"):
        with suppress(PluginError):
            presets.append(build_preset(entry))
    return tuple(presets)


def list_preset_names() -> tuple[str, ...]:
    return tuple(preset.name for preset in list_presets())


def get_preset(name: str) -> BenchmarkPreset:
    return load_preset(Catalog(), name)


def load_preset_inputs(preset: BenchmarkPreset) -> BenchmarkInputs | None:
    file = inputs_file_of(preset)
    return file.value if file else None


def load_preset_budgets(preset: BenchmarkPreset) -> list[BenchmarkBudget]:
    file = budget_file_of(preset)
    return file.value if file else []


def preset_details(preset: BenchmarkPreset, roster: Roster, settings: Sequence[str]) -> JSONDict:
    """Return a preset with its files, and what it would do on this host."""
    chosen = assign_options(list(map(Selection, preset.providers)), settings)
    try:
        providers, skips = readiness(preset, roster, chosen)
        reason = "; ".join(skip.reason for skip in skips)
    except ProviderUnavailableError as error:
        providers, reason = [], str(error)
    files = {"inputs_payload": inputs_file_of(preset), "budget_payload": budget_file_of(preset)}
    return {
        "preset": preset.to_dict(),
        "skip_reason": None if providers else reason,
        "configured_providers": providers,
        **{key: file and parse_json(file.content.decode()) for key, file in files.items()},
    }
