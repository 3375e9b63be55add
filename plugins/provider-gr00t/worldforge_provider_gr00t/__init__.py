"""A WorldForge Host provider that asks a GR00T policy server for actions."""

from worldforge_provider_gr00t.provider import Gr00tProvider

__all__ = ["Gr00tProvider"]
