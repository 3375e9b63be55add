"""0.5's commands about providers, which print JSON. `wf plugins` is their successor."""

from typing import Annotated

import typer

from worldforge_host.cli import console, options, plugins
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.forge.forge import WorldForge
from worldforge_host.providers.profiles import capability_name
from worldforge_host.providers.registry import provider_status

Capability = Annotated[
    str | None, typer.Option("--capability", metavar="NAME", help="Only providers that have it.")
]
RegisteredOnly = Annotated[
    bool, typer.Option("--registered-only", help="Only providers that are ready.")
]


def provider_group() -> None:
    """Describe and check providers, as WorldForge 0.5 did."""


def providers(state_dir: options.StateDir = None) -> None:
    """Print the profiles of the providers that are ready."""
    profiles = _forge(state_dir).list_providers()
    console.result(indented_json([profile.to_dict() for profile in profiles]))


def list_states(
    capability: Capability = None,
    registered_only: RegisteredOnly = False,
    state_dir: options.StateDir = None,
) -> None:
    """Print each installed provider's profile and health."""
    console.result(indented_json(_states(_forge(state_dir), capability, registered_only)))


def info(name: str, state_dir: options.StateDir = None) -> None:
    """Print one provider's profile and health."""
    state = _state(_forge(state_dir), name)
    console.result(indented_json(state | {"info": state["profile"]}))


def health(
    name: Annotated[str | None, typer.Argument(help="Default: every installed provider.")] = None,
    capability: Capability = None,
    registered_only: RegisteredOnly = False,
    state_dir: options.StateDir = None,
) -> None:
    """Print whether providers are ready, and what they lack."""
    forge = _forge(state_dir)
    if name is not None:
        return console.result(indented_json(forge.provider_health(name).to_dict()))
    states = _states(forge, capability, registered_only)
    return console.result(indented_json([state["health"] for state in states]))


def doctor(
    capability: Capability = None,
    registered_only: RegisteredOnly = False,
    state_dir: options.StateDir = None,
) -> None:
    """Print the state of all providers, and what is wrong with any."""
    forge = _forge(state_dir)
    states = _states(forge, capability, registered_only)
    unhealthy = [state["health"] for state in states if not state["health"]["healthy"]]
    report = {
        "state_dir": str(forge.state_dir),
        "world_count": len(list(forge.state_dir.glob("*.json"))),
        "provider_count": len(states),
        "healthy_provider_count": len(states) - len(unhealthy),
        "registered_provider_count": sum(state["registered"] for state in states),
        "providers": states,
        "issues": [f"{one['name']}: {one['details']}" for one in unhealthy],
    }
    console.result(indented_json(report))


def contract(
    name: Annotated[str | None, typer.Argument(help="An installed provider.")] = None,
    factory: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTR", help="A provider that is not installed.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Call it even if it is remote.")] = False,
    output_format: options.ListingFormat = options.ListFormat.MARKDOWN,
    state_dir: options.StateDir = None,
) -> None:
    """The same as `wf plugins check`."""
    if (name is None) == (factory is None):
        raise WorldForgeError("name one provider, or give --factory")
    plugins.check(name or factory, live=live, output_format=output_format)


def _forge(state_dir: options.StateDir) -> WorldForge:
    console.reserve_stdout()
    return WorldForge(state_dir=state_dir)


def _state(forge: WorldForge, name: str) -> JSONDict:
    found = forge.provider_health(name)
    try:
        profile = forge.provider_profile(name).to_dict()
    except ProviderUnavailableError:
        profile = None
    return {
        "name": name,
        "registered": bool(profile),
        "profile": profile,
        "health": found.to_dict(),
    }


def _states(forge: WorldForge, capability: str | None, registered_only: bool) -> list[JSONDict]:
    catalog = forge.session.catalog
    names = set(catalog.names("provider"))
    if capability is not None:
        wanted = capability_name(capability, "--capability")
        statuses = map(provider_status, catalog.entries("provider"))
        names = {status.name for status in statuses if wanted in status.capabilities}
    states = [_state(forge, name) for name in sorted(names)]
    return [state for state in states if state["registered"] or not registered_only]
