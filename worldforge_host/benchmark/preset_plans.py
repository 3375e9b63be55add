"""Turns a preset into a plan, with those of its providers that can run on this host."""

from collections.abc import Sequence

from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.preset_loading import budget_file_of, inputs_file_of
from worldforge_host.benchmark.presets import (
    RUNTIME_PROFILES,
    SKIP_WHEN_ENV_MISSING,
    BenchmarkPreset,
    provider_profile_skip_reason,
)
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.core.json_files import parse_json
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import BenchmarkSkipped
from worldforge_host.plugins.selection import Selection, assign_options
from worldforge_host.portable.plugin_errors import NotConfiguredError
from worldforge_host.providers.registry import ProviderRegistry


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
