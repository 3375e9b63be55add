"""From a preset to a plan: its files, and which of its providers this host can run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import attrs

from worldforge_host.benchmark.plan import BenchmarkPlan, Skip
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import Entry, NotConfiguredError, PluginError, plugin_code
from worldforge_host.discovery.selection import Selection
from worldforge_host.inputs.benchmark_files import SourceFile, read_budget_file, read_inputs_file
from worldforge_host.model.benchmark_inputs import BenchmarkInputs
from worldforge_host.model.budgets import BenchmarkBudget
from worldforge_host.model.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.model.json_values import type_name
from worldforge_host.model.presets import SKIP_WHEN_ENV_MISSING, BenchmarkPreset
from worldforge_host.model.runtime_profiles import RUNTIME_PROFILES, provider_profile_skip_reason
from worldforge_host.providers.roster import Roster

T = TypeVar("T")


class Readiness(NamedTuple):
    providers: list[str]
    skips: list[Skip]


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


def plan_of(preset: BenchmarkPreset, roster: Roster, chosen: Sequence[Selection]) -> BenchmarkPlan:
    """`chosen` are the preset's providers, with any options that the user gave them."""
    input_file, budget_file = inputs_file_of(preset), budget_file_of(preset)
    providers, skips = readiness(preset, roster, chosen)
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


def readiness(preset: BenchmarkPreset, roster: Roster, chosen: Sequence[Selection]) -> Readiness:
    """Build the providers that are configured. If a requirement is unmet, none is to run."""
    may_be_absent = set(preset.requires_provider_profiles + preset.requires_provider_choice)
    if preset.failure_tolerance == SKIP_WHEN_ENV_MISSING:
        may_be_absent.update(preset.providers)
    selections = {name: Selection(name) for name in sorted(may_be_absent)}
    selections = {each.name: each for each in chosen} | {
        name: each for name, each in selections.items() if name not in preset.providers
    }
    ready, skips = {}, {}
    for name, selection in selections.items():
        if name in may_be_absent and (skip := _skip_by_profile(selection)):
            skips[name] = skip
        elif name in preset.providers or name not in RUNTIME_PROFILES:
            try:
                (ready[name],) = roster.select([selection])
            except ProviderUnavailableError as error:
                # A provider that is broken, or set up but not installed, is never passed over.
                if name not in may_be_absent or not isinstance(error.__cause__, NotConfiguredError):
                    raise
                skips[name] = Skip(name, "not_configured", str(error))
    choice = preset.requires_provider_choice
    is_unmet = any(name in skips for name in preset.requires_provider_profiles) or (
        choice and all(name in skips for name in choice)
    )
    providers = [] if is_unmet else [ready[name] for name in preset.providers if name in ready]
    return Readiness(providers, list(skips.values()))


def _skip_by_profile(selection: Selection) -> Skip | None:
    """Options may stand in for the variables, so with any the provider itself is asked."""
    if selection.options or selection.name not in RUNTIME_PROFILES:
        return None
    reason = provider_profile_skip_reason(selection.name)
    return None if reason is None else Skip(selection.name, "missing_environment", reason)


def _data_file(
    preset: BenchmarkPreset, name: str | None, read: Callable[[Path], SourceFile[T]]
) -> SourceFile[T] | None:
    if name is None or preset.data_directory is None:
        return None
    # Where a package is installed is a host path, so the file is cited by a fixed prefix.
    return attrs.evolve(read(preset.data_directory / name), path=f"benchmark_presets/_data/{name}")
