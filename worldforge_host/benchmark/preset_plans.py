"""Finding presets, and turning one into a plan: its files, and the providers that can run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget
from worldforge_host.benchmark.files import SourceFile, read_budget_file, read_inputs_file
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.presets import (
    RUNTIME_PROFILES,
    SKIP_WHEN_ENV_MISSING,
    BenchmarkPreset,
    provider_profile_skip_reason,
)
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.core.json_files import parse_json
from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.log.events import BenchmarkSkipped
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.selection import Selection, assign_options
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError, plugin_code
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs
from worldforge_host.providers.registry import ProviderRegistry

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


def plan_of(
    preset: BenchmarkPreset, registry: ProviderRegistry, chosen: Sequence[Selection]
) -> BenchmarkPlan:
    """Return a preset's plan. `chosen` are its providers, with the user's options."""
    input_file, budget_file = inputs_file_of(preset), budget_file_of(preset)
    providers, skips = readiness(preset, registry, chosen)
    if not providers and preset.failure_tolerance != SKIP_WHEN_ENV_MISSING:
        reasons = "; ".join(skip.reason for skip in skips)
        raise WorldForgeError(f"the preset {preset.name!r} cannot run: {reasons}")
    return BenchmarkPlan(
        providers=providers,
        operations=list(preset.operations),
        iterations=preset.iterations,
        concurrency=preset.concurrency,
        input_file=input_file,
        budget_file=budget_file,
        preset=preset,
        skips=skips,
    )


def readiness(
    preset: BenchmarkPreset, registry: ProviderRegistry, chosen: Sequence[Selection]
) -> tuple[list[str], list[BenchmarkSkipped]]:
    """Build the providers. Return those that run (none if a requirement is unmet), and skips."""
    may_be_absent = set(preset.requires_provider_profiles + preset.requires_provider_choice)
    if preset.failure_tolerance == SKIP_WHEN_ENV_MISSING:
        may_be_absent.update(preset.providers)
    others = map(Selection, sorted(may_be_absent.difference(preset.providers)))
    selections = {selection.name: selection for selection in (*chosen, *others)}
    ready, skips = {}, {}
    for name, selection in selections.items():
        if name in may_be_absent and (skip := _skip_by_profile(selection)):
            skips[name] = skip
        elif name in preset.providers or name not in RUNTIME_PROFILES:
            try:
                (ready[name],) = registry.select([selection])
            except ProviderUnavailableError as error:
                # A provider that is broken, or configured but not installed, is never skipped.
                if name not in may_be_absent or not isinstance(error.__cause__, NotConfiguredError):
                    raise
                skips[name] = BenchmarkSkipped(
                    provider=name, phase="not_configured", reason=str(error)
                )
    choice = preset.requires_provider_choice
    is_unmet = any(name in skips for name in preset.requires_provider_profiles) or (
        choice and all(name in skips for name in choice)
    )
    providers = [] if is_unmet else [ready[name] for name in preset.providers if name in ready]
    return providers, list(skips.values())


def _skip_by_profile(selection: Selection) -> BenchmarkSkipped | None:
    """Return a skip if environment variables are missing, unless options may replace them."""
    if selection.options or selection.name not in RUNTIME_PROFILES:
        return None
    reason = provider_profile_skip_reason(selection.name)
    if reason is None:
        return None
    return BenchmarkSkipped(provider=selection.name, phase="missing_environment", reason=reason)


def _data_file(
    preset: BenchmarkPreset, name: str | None, read: Callable[[Path], SourceFile[T]]
) -> SourceFile[T] | None:
    if name is None or preset.data_directory is None:
        return None
    # The package's location is a host path, so cite the file under a fixed prefix.
    return attrs.evolve(read(preset.data_directory / name), path=f"benchmark_presets/_data/{name}")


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


def preset_details(
    preset: BenchmarkPreset, registry: ProviderRegistry, settings: Sequence[str]
) -> JSONDict:
    """Return a preset with its files, and what it would do on this host."""
    chosen = assign_options(list(map(Selection, preset.providers)), settings)
    try:
        providers, skips = readiness(preset, registry, chosen)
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
