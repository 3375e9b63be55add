"""A WorldForge Host provider that predicts, scores and plans with LeWorldModel."""

from worldforge_provider_leworldmodel.provider import LeWorldModelProvider

__all__ = ["LeWorldModelProvider"]
