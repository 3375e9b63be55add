"""A WorldForge Host provider that asks an openpi policy server for actions."""

from worldforge_provider_openpi.provider import OpenPiProvider

__all__ = ["OpenPiProvider"]
