"""Presets: named benchmark workloads, which plugins register."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.providers.operations import operation_name

FAIL_ON_VIOLATION = "fail-on-violation"
SKIP_WHEN_ENV_MISSING = "skip-when-env-missing"


def _providers(value: Any, name: str) -> tuple[str, ...]:
    return tuple(checks.list_of(checks.text, may_be_empty=False)(value, name))


def _operations(value: Any, name: str) -> tuple[str, ...]:
    return tuple(checks.list_of(operation_name, may_be_empty=False)(value, name))


def _tolerance(value: Any, name: str) -> str:
    if value not in (FAIL_ON_VIOLATION, SKIP_WHEN_ENV_MISSING):
        checks.refuse(name, f"{FAIL_ON_VIOLATION!r} or {SKIP_WHEN_ENV_MISSING!r}", value)
    return str(value)


@attrs.frozen(kw_only=True, field_transformer=checked)
class BenchmarkPreset:
    """A named benchmark. Each provider runs those of `operations` that it supports.

    `inputs_file` and `budget_file` are relative to `data_directory`. All runtime profiles in
    `requires_provider_profiles` must be configured, and at least one in `requires_provider_choice`.
    """

    name: Annotated[str, checks.text]
    title: Annotated[str, checks.text]
    summary: Annotated[str, checks.text]
    category: Annotated[str, checks.text]
    providers: Annotated[tuple[str, ...], _providers]
    operations: Annotated[tuple[str, ...], _operations]
    iterations: Annotated[int, checks.positive_count] = 5
    concurrency: Annotated[int, checks.positive_count] = 1
    inputs_file: Annotated[str | None, optional(checks.text)] = None
    budget_file: Annotated[str | None, optional(checks.text)] = None
    failure_tolerance: Annotated[str, _tolerance] = FAIL_ON_VIOLATION
    requires_provider_profiles: Annotated[tuple[str, ...], checks.texts] = ()
    requires_provider_choice: Annotated[tuple[str, ...], checks.texts] = ()
    notes: Annotated[str, checks.any_text] = ""
    tags: Annotated[tuple[str, ...], checks.texts] = ()
    data_directory: Annotated[Path | None, optional(checks.instance(Path))] = None

    def __attrs_post_init__(self) -> None:
        if (self.inputs_file or self.budget_file) and self.data_directory is None:
            raise WorldForgeError(f"the preset {self.name!r} names files but no data_directory")

    def to_dict(self) -> JSONDict:
        """Return the preset as runs record it, without the folder of its files."""
        values = attrs.asdict(self, filter=lambda field, _: field.name != "data_directory")
        return {key: list(item) if type(item) is tuple else item for key, item in values.items()}


RUNTIME_PROFILES = {
    "leworldmodel": ("LEWORLDMODEL_POLICY", "LEWM_POLICY"),
    "lerobot": ("LEROBOT_POLICY_PATH", "LEROBOT_POLICY"),
    "gr00t": ("GROOT_POLICY_HOST",),
}


def provider_profile_skip_reason(
    profile_name: str, environ: Mapping[str, str] | None = None
) -> str | None:
    """Return `None` if the runtime is configured, else what it lacks."""
    if profile_name not in RUNTIME_PROFILES:
        known = ", ".join(RUNTIME_PROFILES)
        return f"{profile_name!r} is an unknown runtime profile; the profiles are {known}"
    variables = RUNTIME_PROFILES[profile_name]
    if any((os.environ if environ is None else environ).get(v, "").strip() for v in variables):
        return None
    return f"{profile_name} needs {' or '.join(variables)}"
