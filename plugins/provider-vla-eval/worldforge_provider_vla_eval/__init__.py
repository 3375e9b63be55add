"""A WorldForge Host provider that asks a vla-eval model server for actions."""

from worldforge_provider_vla_eval.provider import VlaEvalProvider

__all__ = ["VlaEvalProvider"]
