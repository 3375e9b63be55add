"""The mock provider, where WorldForge 0.5 has it."""

from worldforge_builtin.mock import MockProvider

__all__ = ["MockProvider"]
